"""The state paper's baselines on a vector of features."""

from torch import nn


class Linear(nn.Linear):
    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__(inputs, classes)


class Mlp(nn.Sequential):
    """The back-propagation network."""

    def __init__(self, inputs: int, classes: int, width: int = 64) -> None:
        super().__init__(
            nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, classes)
        )
