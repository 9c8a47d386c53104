"""ResNet-18. Input: (batch, 3, 227, 227)."""

from torch import Tensor, nn
from torch.nn import functional


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.path = nn.Sequential(
            _convolution(inputs, outputs, 3, stride), nn.ReLU(inplace=True), _convolution(outputs, outputs, 3)
        )
        self.shortcut = nn.Identity() if stride == 1 else _convolution(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.path(x) + self.shortcut(x)
        return y.relu_()


class ResNet18(nn.Sequential):
    """With ``downsample``, squares of that many pixels a side are averaged first."""

    def __init__(self, classes: int = 5, downsample: int = 1) -> None:
        widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
        super().__init__(
            _convolution(3, 64, 7, stride=2),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(3, 2, padding=1),
            *map(Residual, widths[:-1], widths[1:], strict=True),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(512, classes),
        )
        self.downsample = downsample

    def forward(self, x: Tensor) -> Tensor:
        x = functional.avg_pool2d(x, self.downsample)
        for layer in self:
            x = layer(x)
        return x
