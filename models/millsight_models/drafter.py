"""The network that drafts labels: a U-Net over steps, seconds, four seconds and sixteen.

Input: (batch, features, steps), with steps a multiple of ``STRIDE``. Output: (batch, classes, labels).
"""

from torch import Tensor, nn
from torch.nn import functional

STRIDE = 64
REACH = 10 * STRIDE
"""No output depends on a step further away than this."""


def _convolution(inputs: int, outputs: int, size: int = 3, *, stride: int = 1, dilation: int = 1) -> nn.Module:
    padding = (0, dilation * (size - stride) // 2)
    layer = nn.Conv2d(inputs, outputs, (1, size), (1, stride), padding, (1, dilation), bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Level(nn.Module):
    """Residual convolutions at one time scale, before and after those at every coarser one."""

    def __init__(self, width: int, *coarser: int, dilations: tuple[int, ...] = (1,)) -> None:
        super().__init__()
        self.before = nn.ModuleList(_convolution(width, width, dilation=dilation) for dilation in dilations)
        self.after = nn.ModuleList(_convolution(width, width, dilation=dilation) for dilation in dilations[::-1])
        self.coarser = None
        if coarser:
            self.coarser = nn.Sequential(
                _convolution(width, coarser[0], 4, stride=4),
                Level(*coarser, dilations=(1, 2)),
                nn.Conv2d(coarser[0], width, 1),
            )

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.before:
            x = x + layer(x)
        if self.coarser:
            x = x + functional.interpolate(self.coarser(x), scale_factor=(1, 4))
        for layer in self.after:
            x = x + layer(x)
        return x


class Drafter(nn.Module):
    def __init__(self, inputs: int, classes: int, labels_per_step: int) -> None:
        super().__init__()
        self.classes = classes
        self.layers = nn.Sequential(
            _convolution(inputs, 32), Level(32, 64, 64, 48), nn.Conv2d(32, labels_per_step * classes, 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.layers(x[:, :, None])
        return logits[:, :, 0].mT.reshape(len(x), -1, self.classes).mT.contiguous()
