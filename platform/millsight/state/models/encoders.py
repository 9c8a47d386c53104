"""Scaling the state networks' inputs."""

import math
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from millsight.config.architectures import GainConfig, ImageConfig
from millsight.state.models import images
from millsight.state.signals.transform import StateTransform
from millsight.training.encoder import Encoder

FLOORS = (5, 17, 65)
"""In steps: about 1, 4 and 16 seconds."""


def compress(x: Tensor) -> Tensor:
    """Linear near zero and logarithmic far from it, on either side."""
    return x.abs().add_(1).log_().copysign_(x)


def typical_size(x: Tensor) -> Tensor:
    return x.abs().nanmean().clamp(min=1e-12)


def opening(x: Tensor, size: int) -> Tensor:
    """The floor under (batch, 1, steps): what is left when every peak narrower than ``size`` is cut off."""
    return functional.max_pool1d(-functional.max_pool1d(-x, size, 1, size // 2), size, 1, size // 2)


def bounds_of(level: Tensor, gaps_high: Tensor) -> list[Tensor]:
    """Three floors under (batch, 1, steps), and a ceiling over it. The floors pass over what ``gaps_high`` raises."""
    return [opening(gaps_high, size) for size in FLOORS] + [-opening(-level, FLOORS[1])]


class Steps(Encoder):
    """From a signal with NaN gaps, (batch, ticks), to features of each step, (batch, features, steps).

    They are its level, its height over the nearby floor and under the ceiling, the change and the height at each beat,
    the energy in a bank of learned filters, and whether it has data. A light cut shows only in the heights.
    """

    FILTERS = 6
    REACH = max(FLOORS) - 1
    size: Tensor

    def __init__(self, config: GainConfig, transform: StateTransform) -> None:
        super().__init__()
        self.config = config
        self.step, self.beat, beats = transform.step, transform.beat, transform.beats_per_step
        self.inputs = 4 + len(FLOORS) + 2 * beats + self.FILTERS
        self.offers = {"labels_per_step": beats}
        self.register_buffer("size", torch.ones(()))
        self.filters = nn.Conv2d(self.step, 2 * self.FILTERS, (1, 5), padding=(0, 2), bias=False)

    def fit(self, x: Tensor) -> None:
        self.size.copy_(typical_size(x))

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):  # small changes on a large level need all of float32
            x = x * (self.gain(self.config, x, 1) / self.size)
            return self._features(_with_other_loads(x) if self.training and self.config.augment == "gain" else x)

    def _features(self, x: Tensor) -> Tensor:
        changes = functional.pad(x.diff(), (1, 0)).nan_to_num_().unflatten(1, (-1, self.step))
        ticks = x.unflatten(1, (-1, self.step))
        level = ticks @ x.new_full((self.step, 1), 1 / self.step)
        has_data, gaps_high, level = level.isfinite(), level.nan_to_num(1e3).mT, level.nan_to_num()
        bounds = [each.mT for each in bounds_of(level.mT, gaps_high)]
        beats, by_beat = ticks, changes
        if self.beat > 1:
            beats, by_beat = ticks.unflatten(2, (-1, self.beat)).mean(3), changes.unflatten(2, (-1, self.beat)).sum(3)
        heights = torch.cat([level - torch.cat(bounds, 2), beats.nan_to_num() - bounds[1]], 2).mul_(has_data)
        differences = compress(torch.cat([level / 5, heights, by_beat], 2).mul_(100))
        pairs = self.filters(changes.mT[:, :, None])[:, :, 0].mT.square()
        energy = (pairs[:, :, : self.FILTERS] + pairs[:, :, self.FILTERS :]).mul(1e6).add(1).log().div(4)
        return torch.cat([has_data, level.clamp(-4, 4), differences, energy], 2).mT


def _with_other_loads(x: Tensor) -> Tensor:
    """Another machine's base load, a unit that cycles, and more noise, wherever it is on. 1 is the typical level."""
    base, rate, phase, cycles, height, noise = torch.rand(6, len(x), 1, device=x.device)
    running = (1.5 * rate * torch.linspace(0, 1, x.shape[1], device=x.device) + phase) % 1 < 0.5
    loads = 0.3 * base - 0.05 + 0.25 * height * running * (cycles < 0.5) + 0.004 * noise**2 * torch.randn_like(x)
    return torch.where(x > 0.05, x + loads, x)


class AsTheyAre(Encoder):
    """Passes on features that need no scaling, (batch, features, steps)."""

    def __init__(self, inputs: int, *, labels_per_step: int) -> None:
        super().__init__()
        self.inputs, self.offers = inputs, {"labels_per_step": labels_per_step}

    def train(self, mode: bool = True) -> Self:
        self.is_large = mode
        return super().train(mode)

    def forward(self, x: Tensor) -> Tensor:
        return x.float()


class Images(Encoder):
    """From a stored scalogram with its level, (batch, scales + 1, columns), to an image, (batch, 3, 227, 227)."""

    inputs, batch_size, is_large = 3, 16, True
    size: Tensor
    magnitudes: Tensor
    levels: Tensor

    def __init__(self, config: ImageConfig) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("size", torch.ones(()))
        for name in ("magnitudes", "levels"):  # each a mean and a standard deviation
            self.register_buffer(name, torch.ones(2))

    def fit(self, x: Tensor) -> None:
        self.size.copy_(typical_size(x[:, -1]))
        for moments, values in zip((self.magnitudes, self.levels), self._split(x), strict=True):
            moments.copy_(torch.stack([values.mean(), values.std().clamp(min=1e-6)]))

    def forward(self, x: Tensor) -> Tensor:
        def augment(image: Tensor) -> Tensor:
            is_changed = self.training and self.config.augment != "none"
            return images.augment(image, *images.random_changes(x)) if is_changed else image

        if self.config.paper_inputs:
            return images.enlarge(augment(images.coloured(x[:, :-1])) * 2 - 1)
        magnitudes, level = self._split(x)
        absolute = (magnitudes - self.magnitudes[0]) / self.magnitudes[1] / 4 + 0.5
        scalogram = augment(images.squared(torch.stack([absolute, images.stretched(magnitudes)], 1))) * 2 - 1
        level = images.squared(((level - self.levels[0]) / self.levels[1])[:, None, None])
        return images.enlarge(torch.cat([scalogram, level], 1))

    def _split(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x[:, :-1].clamp(min=(self.size * 1e-4).log()), compress(x[:, -1] / self.size * 4)


class Features(Encoder):
    """Standardises a vector of features and, for ``pca``, keeps its first principal components."""

    COMPONENTS = 32
    size: Tensor
    mean: Tensor
    projection: Tensor

    def __init__(self, features: str, *, size: int) -> None:
        super().__init__()
        self.is_pca = features == "pca"
        self.inputs, self.batch_size = min(size, self.COMPONENTS) if self.is_pca else size, 4096
        self.register_buffer("size", torch.ones(size))
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("projection", torch.eye(size, self.inputs))

    def fit(self, x: Tensor) -> None:
        self.size.copy_(x.abs().mean(0).clamp(min=1e-12) / 8)
        x = compress(x / self.size)
        self.mean.copy_(x.mean(0))
        if self.is_pca:
            components = torch.pca_lowrank(x, q=min(self.projection.shape[1], len(x)))[2]
            self.projection.zero_()[:, : components.shape[1]] = components
        self.projection /= ((x - self.mean) @ self.projection).std(0).clamp(min=1e-3)

    def forward(self, x: Tensor) -> Tensor:
        return (compress(x / self.size) - self.mean) @ self.projection


class FeatureImages(Features):
    """Those features as a grey picture, with a square for each."""

    is_large = True

    def __init__(self, features: str, *, size: int) -> None:
        super().__init__(features, size=size)
        self.side, self.inputs, self.batch_size = math.ceil(math.sqrt(self.inputs)), 3, 16

    def forward(self, x: Tensor) -> Tensor:
        x = super().forward(x)
        squares = functional.pad(x, (0, self.side**2 - x.shape[1])).view(-1, 1, self.side, self.side)
        return images.enlarge(images.squared(squares).expand(-1, 3, -1, -1))
