"""The wear paper's 1DCCA-CNN and its two ablations. Input: (batch, features, 100 windows)."""

from typing import Literal

from torch import Tensor, nn
from torch.nn import functional

Pooling = Literal["mean", "max"]


class Block(nn.Module):
    """Conv1d, ReLU, MaxPool 2, BatchNorm, on (batch, channels, 1, time): the layout with the fastest kernels."""

    def __init__(self, inputs: int, filters: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(inputs, filters, (1, 3))
        self.norm = nn.BatchNorm2d(filters)

    def forward(self, x: Tensor) -> Tensor:
        pooled = functional.max_pool2d(self.convolution(x), (1, 2))
        y: Tensor = self.norm(pooled.relu_())  # ReLU commutes with the maximum, and here has half the work
        return y


class ChannelAttention(nn.Module):
    """Weighs each channel by one convolution across its pooled neighbours."""

    def __init__(self, pooling: Pooling) -> None:
        super().__init__()
        self.pooling = pooling
        self.across = nn.Conv1d(1, 1, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        pooled = x.mean((2, 3)) if self.pooling == "mean" else x.amax((2, 3))
        weights: Tensor = self.across(pooled[:, None])[:, 0].sigmoid()
        return weights


class SqueezeExcitation(nn.Module):
    def __init__(self, channels: int, reduction: int = 16) -> None:
        super().__init__()
        hidden = channels // reduction
        self.excite = nn.Sequential(nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, channels), nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        weights: Tensor = self.excite(x.mean((2, 3)))
        return weights


class Cnn(nn.Module):
    def __init__(
        self, inputs: int = 21, classes: int = 3, sigmoid_output: bool = False, attention: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.first, self.second, self.third = Block(inputs, 42), Block(42, 84), Block(84, 168)
        self.attention = attention
        self.head = nn.Sequential(nn.Flatten(), nn.Linear(1680, 64), nn.ReLU(), nn.Linear(64, classes))
        self.sigmoid_output = sigmoid_output

    def forward(self, x: Tensor) -> Tensor:
        x = self.second(self.first(x[:, :, None]))
        if self.attention is not None:
            x = x * self.attention(x)[:, :, None, None]
        logits: Tensor = self.head(self.third(x).permute(0, 2, 3, 1))
        return logits.sigmoid() if self.sigmoid_output else logits


class CcaCnn(Cnn):
    def __init__(
        self, inputs: int = 21, classes: int = 3, sigmoid_output: bool = False, pooling: Pooling = "mean"
    ) -> None:
        super().__init__(inputs, classes, sigmoid_output, ChannelAttention(pooling))


class SeCnn(Cnn):
    def __init__(self, inputs: int = 21, classes: int = 3, sigmoid_output: bool = False) -> None:
        super().__init__(inputs, classes, sigmoid_output, SqueezeExcitation(84))
