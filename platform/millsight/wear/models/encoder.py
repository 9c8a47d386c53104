"""Scaling the wear networks' input."""

import torch
from torch import Tensor

from millsight.config.architectures import CnnConfig
from millsight.training.encoder import Encoder


class WindowScaler(Encoder):
    """Min-max scaling of (batch, 3 × channels, windows). Outside the paper's preset it follows a logarithm."""

    batch_size = 512
    unit: Tensor
    low: Tensor
    span: Tensor

    def __init__(self, config: CnnConfig, *, channels: int) -> None:
        super().__init__()
        self.config = config
        self.inputs = 3 * channels
        for name in ("unit", "low", "span"):
            self.register_buffer(name, torch.ones(self.inputs, 1))

    def fit(self, x: Tensor) -> None:
        self.unit[:, 0] = x.abs().mean((0, 2)).clamp(min=1e-20) / 4
        x = self._compress(x)
        self.low[:, 0] = x.amin((0, 2))
        self.span[:, 0] = (x.amax((0, 2)) - self.low[:, 0]).clamp(min=1e-20)

    def forward(self, x: Tensor) -> Tensor:
        gain = self.gain(self.config, x, self.inputs // 3, 1)
        gains = torch.cat([gain, gain, gain * gain], dim=2).flatten(1)[:, :, None]  # on max, mean and variance
        scaled = (self._compress(x * gains) - self.low) / self.span
        return self._hide_channels(scaled) if self.training and self.config.augment == "gain" else scaled

    def _hide_channels(self, x: Tensor) -> Tensor:
        """So that no one sensor, whose gain may differ on the next tool, decides. One channel always stays."""
        lots = torch.rand(len(x), self.inputs // 3, 1, device=x.device)
        hidden = (lots < self.config.channel_dropout) & (lots < lots.amax(1, keepdim=True))
        return x.masked_fill(hidden.repeat_interleave(3, 1), 0.5)

    def _compress(self, x: Tensor) -> Tensor:
        return x if self.config.paper_inputs else (x.abs() / self.unit + 1).log().copysign(x)
