"""Colouring, augmenting and enlarging scalograms, a batch at a time. Images are (batch, channels, rows, columns)."""

import torch
from torch import Tensor
from torch.nn import functional

SIZE = 227
_WORKING_SIZE = 64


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
    peaks = torch.tensor([0.75, 0.5, 0.25], device=value.device)[:, None, None]
    return (1.5 - 4 * (value - peaks).abs()).clamp(0, 1)


def augment(image: Tensor) -> Tensor:
    """The paper's eightfold augmentation: each square image stays, or takes one of seven changes at random."""
    count = len(image)
    factor = torch.empty(count, 1, 1, 1, device=image.device).uniform_(0.7, 1.3)
    kernel = torch.tensor([0.25, 0.5, 0.25], device=image.device)
    gaussian = torch.outer(kernel, kernel).expand(image.shape[1], 1, 3, 3)
    variants = [
        image,
        image.rot90(dims=(2, 3)),
        image.flip(3),
        image.flip(2),
        image * factor,  # brightness
        image.mean(1, keepdim=True).lerp(image, factor),  # saturation
        image.mean((1, 2, 3), keepdim=True).lerp(image, factor),  # contrast
        functional.conv2d(functional.pad(image, (1, 1, 1, 1), mode="replicate"), gaussian, groups=image.shape[1]),
    ]
    choice = torch.randint(len(variants), (count,), device=image.device)
    return torch.stack(variants)[choice, torch.arange(count, device=image.device)]
