"""The first layer of every network: fitted scaling and augmentation, on the training device and saved with it."""

import torch
from torch import Tensor, nn

from millsight.config.architectures import GainConfig, ImageConfig


class Encoder(nn.Module):
    inputs: int
    """The channels or features that it gives the network."""
    batch_size = 256
    """For inference."""
    is_large = False
    """Whether its examples are large enough for bfloat16 to pay on a CPU."""

    def __init__(self) -> None:
        super().__init__()
        self.offers: dict[str, int] = {}
        """More arguments for a network that asks for them."""

    def fit(self, x: Tensor) -> None:
        """Set the scaling from a sample of the training examples."""

    def gain(self, config: GainConfig | ImageConfig, x: Tensor, *shape: int) -> Tensor:
        """Random sensor gains while training with that augmentation, otherwise ones."""
        spread = config.gain_spread if self.training and config.augment == "gain" else 0.0
        return (spread * torch.randn(len(x), *shape, device=x.device)).exp()
