"""From stretches of signal to the pictures that the image networks see, on their own device."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from millsight.config.architectures import ImageConfig
from millsight.state.models import images
from millsight.state.models.encoders import bounds_of, compress, typical_size
from millsight.state.signals.scalogram import log_scalogram_along
from millsight.state.signals.transform import StateTransform
from millsight.training.encoder import Encoder

_LENS = 3.0
"""Time runs across a picture as the sinh of up to this, so its middle is enlarged ten times more than its edges."""
_QUIETEST = -9.0
"""The least log magnitude that counts, where the typical level is 1."""


class PictureEncoder(Encoder):
    """From the ``Pictures`` view's (tiles, ticks + 2) to (tiles × labels, 3, 227, 227).

    The channels are the scalogram, the level relative to that at the middle, and five bands: the level itself, its
    heights over three floors, and its depth under a ceiling. The paper's picture is the coloured scalogram alone.
    """

    inputs, batch_size, is_large = 3, 16, True
    size: Tensor
    magnitudes: Tensor
    columns: Tensor

    def __init__(self, config: ImageConfig, transform: StateTransform, *, steps: int, label_steps: int) -> None:
        super().__init__()
        self.config, self.transform, self.steps, self.label_steps = config, transform, steps, label_steps
        self.register_buffer("size", torch.ones(()))
        self.register_buffer("magnitudes", torch.ones(2))  # a mean and a standard deviation
        across = torch.linspace(-_LENS, _LENS, images.SIZE, dtype=torch.float64).sinh() / math.sinh(_LENS)
        self.register_buffer("columns", (steps / 2 + across * (steps - 1) / 2).round(decimals=6).long())

    def fit(self, x: Tensor) -> None:
        self.size.copy_(typical_size(x[:, :-2]))
        magnitudes = self._scalogram(x[:256, :-2] / self.size)
        self.magnitudes.copy_(torch.stack([magnitudes.mean(), magnitudes.std().clamp(min=1e-6)]))

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):  # small changes on a large level need all of float32
            signal, (change, amount) = x[:, :-2] * (self.gain(self.config, x, 1) / self.size), x[:, -2:].T
            if self.training and self.config.augment == "paper" and not self.config.has_copies:
                change, amount = images.random_changes(x)
            scalogram = self.windows(self._scalogram(signal))
            if self.config.paper_inputs:
                return images.enlarge(images.augment(images.coloured(scalogram), change, amount) * 2 - 1)
            scalogram = ((scalogram - self.magnitudes[0]) / self.magnitudes[1])[..., self.columns]
            if self.config.augment == "paper":
                scalogram = images.augment(images.squared(scalogram[:, None]), change, amount)[:, 0]
            channels = scalogram, *(rows[..., self.columns] for rows in self._levels(signal))
            square = [functional.interpolate(each[:, None], (images.SIZE, images.SIZE))[:, 0] for each in channels]
            return torch.stack(square, 3).permute(0, 3, 1, 2)

    def windows(self, rows: Tensor) -> Tensor:
        """From (tiles, rows, steps) to (tiles × labels, rows, window), leaving out the margins."""
        inside = rows[..., self.steps // 2 : -self.steps // 2]
        return inside.unfold(2, self.steps, self.label_steps).transpose(1, 2).flatten(0, 1)

    def _scalogram(self, signal: Tensor) -> Tensor:
        return log_scalogram_along(signal, self.transform, window_steps=self.steps).clamp(min=_QUIETEST)

    def _levels(self, signal: Tensor) -> tuple[Tensor, Tensor]:
        """The rows of the second and of the third channel."""
        level = signal.unflatten(1, (-1, self.transform.step)).mean(2)[:, None]
        heights = compress(100 * (level - torch.cat(bounds_of(level, level), 1)))
        window = self.windows(level)
        middle = window[..., self.steps // 2 - 1 : self.steps // 2 + 1].mean(2, keepdim=True)
        return compress(100 * (window - middle)) / 2, self.windows(torch.cat([compress(4 * level) - 1, heights], 1))
