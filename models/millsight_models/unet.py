"""A small U-Net that labels every step of a power signal.

Input: (batch, features, steps), with steps a multiple of ``STRIDE``. Output: (batch, classes, labels), with
one or several labels to a step. The long context is gathered at a quarter and a sixteenth of the step rate,
where it costs little.
"""

from torch import Tensor, nn
from torch.nn import functional

STRIDE = 16
REACH = 320
"""No output depends on an input more steps away than this."""


def _layer(inputs: int, outputs: int, size: int, *, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    padding = dilation * (size - stride) // 2
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, (1, size), (1, stride), (0, padding), (1, dilation), bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class Context(nn.Module):
    """Looks at a signal four times coarser, and adds what it learns to every step."""

    def __init__(self, inputs: int, width: int, dilations: tuple[int, ...], deeper: nn.Module) -> None:
        super().__init__()
        self.down = _layer(inputs, width, 4, stride=4)
        self.layers = nn.ModuleList(_layer(width, width, 3, dilation=dilation) for dilation in dilations)
        self.deeper = deeper
        self.merge = _layer(width, width, 3)
        self.up = nn.Conv2d(width, inputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        coarse = self.down(x)
        for layer in self.layers:
            coarse = coarse + layer(coarse)
        coarse = self.deeper(coarse)
        return x + functional.interpolate(self.up(coarse + self.merge(coarse)), scale_factor=(1, 4))


class UNet(nn.Module):
    def __init__(self, inputs: int, classes: int, width: int = 32, labels_per_step: int = 1) -> None:
        super().__init__()
        self.classes = classes
        fine = max(width // 2, 8)
        self.layers = nn.Sequential(
            _layer(inputs, fine, 3),
            Context(fine, width, (1, 2), Context(width, width, (1, 2, 4, 8), nn.Identity())),
            _layer(fine, fine, 5),
            nn.Conv2d(fine, labels_per_step * classes, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.layers(x[:, :, None])
        return logits[:, :, 0].mT.reshape(len(x), -1, self.classes).mT.contiguous()
