"""Colouring, augmenting and enlarging scalograms, a batch at a time. Images are (batch, channels, rows, columns)."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from millsight.config.architectures import COPIES

SIZE = 227
_WORKING_SIZE = 64
_MOST_ROTATION = math.pi / 4


def stretched(magnitudes: Tensor) -> Tensor:
    """Each of (batch, scales, columns) scaled by itself to run from 0 to 1."""
    low, high = magnitudes.amin((1, 2), keepdim=True), magnitudes.amax((1, 2), keepdim=True)
    return (magnitudes - low) / (high - low).clamp(min=1e-12)


def squared(image: Tensor) -> Tensor:
    return functional.interpolate(image, (_WORKING_SIZE, _WORKING_SIZE), mode="bilinear")


def enlarge(image: Tensor) -> Tensor:
    return functional.interpolate(image.contiguous(memory_format=torch.channels_last), (SIZE, SIZE), mode="bilinear")


def coloured(log_magnitudes: Tensor) -> Tensor:
    """The paper's picture: magnitudes from blue to red in the jet colour map, as RGB from 0 to 1."""
    value = squared(stretched(log_magnitudes.exp())[:, None])
    peaks = torch.linspace(0.75, 0.25, 3, device=value.device)[:, None, None]
    return (1.5 - 4 * (value - peaks).abs()).clamp(0, 1)


def random_changes(batch: Tensor) -> tuple[Tensor, Tensor]:
    """A random ``change`` and ``amount`` for each example, to pass to ``augment``."""
    return torch.randint(COPIES, (len(batch),), device=batch.device), torch.rand(len(batch), device=batch.device)


def augment(image: Tensor, change: Tensor, amount: Tensor) -> Tensor:
    """The paper's eightfold augmentation of square images. ``change`` 0 keeps one, and ``amount`` is from 0 to 1."""
    factor = 0.7 + 0.6 * amount[:, None, None, None]
    padded = functional.pad(image, (1, 1, 1, 1), mode="replicate")
    variants = [
        image,
        _rotated(image, (2 * amount - 1) * _MOST_ROTATION),
        image.flip(3),
        image.flip(2),
        image * factor,  # brightness
        image.mean(1, keepdim=True).lerp(image, factor),  # saturation
        image.mean((1, 2, 3), keepdim=True).lerp(image, factor),  # contrast
        functional.avg_pool2d(functional.avg_pool2d(padded, 2, 1), 2, 1),  # a Gaussian blur of 3 × 3
    ]
    return torch.stack(variants)[change.long(), torch.arange(len(image), device=image.device)]


def _rotated(image: Tensor, radians: Tensor) -> Tensor:
    cos, sin, zero = radians.cos(), radians.sin(), torch.zeros_like(radians)
    turns = torch.stack([cos, -sin, zero, sin, cos, zero], 1).view(-1, 2, 3).expand(len(image), 2, 3)
    grid = functional.affine_grid(turns, list(image.shape), align_corners=False)
    return functional.grid_sample(image, grid, align_corners=False)
