"""LeNet-5, on images averaged down to its 32 × 32."""

from torch import nn


class LeNet5(nn.Sequential):
    def __init__(self, classes: int = 5) -> None:
        super().__init__(
            nn.AvgPool2d(7),
            nn.Conv2d(3, 6, 5),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Conv2d(6, 16, 5),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Linear(16 * 5 * 5, 120),
            nn.ReLU(),
            nn.Linear(120, 84),
            nn.ReLU(),
            nn.Linear(84, classes),
        )
