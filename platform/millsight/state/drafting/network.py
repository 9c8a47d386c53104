"""The drafting network: a U-Net over steps, seconds, four seconds and sixteen. The shipped weights fix its shape."""

from functools import cache
from importlib.resources import files

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from millsight.arrays import Floats
from millsight.state.drafting.features import BEATS_PER_STEP, FEATURES
from millsight.vocabulary import STATES

WEIGHTS = "weights.safetensors"
STRIDE = 64
_MARGIN = 10 * STRIDE
"""No output depends on a step further away than this."""
_TILE = 256 * STRIDE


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
    """From (batch, ``FEATURES``, steps), with steps a multiple of ``STRIDE``, to logits (batch, beats, states)."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            _convolution(FEATURES, 32), Level(32, 64, 64, 48), nn.Conv2d(32, BEATS_PER_STEP * len(STATES), 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.layers(x[:, :, None].contiguous(memory_format=torch.channels_last))
        return logits[:, :, 0].mT.reshape(len(x), -1, len(STATES))


def to_bytes(network: Drafter) -> bytes:
    tensors = {name: value for name, value in network.state_dict().items() if value.is_floating_point()}
    return safetensors.torch.save({name: value.half().contiguous() for name, value in tensors.items()})


def from_bytes(weights: bytes) -> Drafter:
    network = Drafter()
    network.load_state_dict(safetensors.torch.load(weights))
    return network.eval()


@cache
def pretrained() -> Drafter:
    return from_bytes((files(__package__) / WEIGHTS).read_bytes())


@torch.inference_mode()
def state_probabilities(features: Floats, network: Drafter) -> Floats:
    """From (``FEATURES``, steps) to (beats, states), a tile at a time."""
    steps = features.shape[1]
    padded = torch.from_numpy(np.pad(features, ((0, 0), (_MARGIN, _MARGIN + -steps % STRIDE))))
    inner = slice(_MARGIN * BEATS_PER_STEP, -_MARGIN * BEATS_PER_STEP)
    tiles = [network(padded[None, :, at : at + _TILE + 2 * _MARGIN])[0, inner] for at in range(0, steps, _TILE)]
    return torch.cat(tiles)[: steps * BEATS_PER_STEP].softmax(1).numpy()
