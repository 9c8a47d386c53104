"""The state paper's AlexNet. Input: (batch, 3, 227, 227)."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class ResponseNorm(nn.Module):
    """``nn.LocalResponseNorm(5, k=2)``, with the sum over neighbouring channels as one matrix product."""

    band: Tensor

    def __init__(self, channels: int, size: int = 5, alpha: float = 1e-4) -> None:
        super().__init__()
        distance = (torch.arange(channels)[:, None] - torch.arange(channels)).abs()
        self.register_buffer("band", (distance <= size // 2) * alpha / size, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x.permute(0, 2, 3, 1)
        root = functional.linear(x * x, self.band).add_(2.0).rsqrt()
        return (x * root * root.sqrt()).permute(0, 3, 1, 2)  # the power -0.75, which `pow` takes far longer over


class AlexNet(nn.Sequential):
    def __init__(self, classes: int = 5, dropout: float = 0.5) -> None:
        super().__init__(
            nn.Conv2d(3, 96, 11, stride=4),
            nn.ReLU(inplace=True),
            ResponseNorm(96),
            nn.MaxPool2d(3, 2),
            nn.Conv2d(96, 256, 5, padding=2, groups=2),
            nn.ReLU(inplace=True),
            ResponseNorm(256),
            nn.MaxPool2d(3, 2),
            nn.Conv2d(256, 384, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(384, 384, 3, padding=1, groups=2),
            nn.ReLU(inplace=True),
            nn.Conv2d(384, 256, 3, padding=1, groups=2),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(3, 2),
            nn.Flatten(),
            nn.Linear(256 * 6 * 6, 4096),
            nn.ReLU(inplace=True),
            nn.Dropout(dropout),
            nn.Linear(4096, 4096),
            nn.ReLU(inplace=True),
            nn.Dropout(dropout),
            nn.Linear(4096, classes),
        )
        # With no batch normalisation, torch's default start shrinks the signal at every layer and learning stalls.
        for layer in list(self)[:-1]:
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
