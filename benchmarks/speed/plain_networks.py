"""The papers' networks and a training loop, as they are usually written in PyTorch."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from millsight_models.alexnet import AlexNet, ResponseNorm


def alexnet(classes: int) -> nn.Module:
    layers = AlexNet(classes)
    return nn.Sequential(*(nn.LocalResponseNorm(5, k=2) if isinstance(x, ResponseNorm) else x for x in layers))


class CcaCnn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second, self.third = (
            nn.Sequential(nn.Conv1d(inputs, filters, 3), nn.ReLU(), nn.MaxPool1d(2), nn.BatchNorm1d(filters))
            for inputs, filters in ((21, 42), (42, 84), (84, 168))
        )
        self.attention = nn.Conv1d(1, 1, 3, padding=1)
        self.head = nn.Sequential(nn.Flatten(), nn.Linear(1680, 64), nn.ReLU(), nn.Linear(64, 3))

    def forward(self, x: Tensor) -> Tensor:
        x = self.second(self.first(x))
        x = x * self.attention(x.mean(2)[:, None]).sigmoid().mT
        return self.head(self.third(x).mT)


def assert_identical(ours: nn.Module, plain: nn.Module, x: Tensor) -> None:
    """Give the plain network our weights, and compare outputs."""
    pairs = zip(plain.state_dict().items(), ours.state_dict().values(), strict=True)
    plain.load_state_dict({name: weights.reshape(own.shape) for (name, own), weights in pairs})
    torch.testing.assert_close(ours.eval()(x), plain.eval()(x), atol=1e-4, rtol=1e-3)


def train(
    network: nn.Module, batches: Iterable[tuple[Tensor, Tensor]], *, learning_rate: float, bfloat16: bool = False
) -> None:
    optimizer = torch.optim.Adam(network.train().parameters(), learning_rate)
    for x, y in batches:
        optimizer.zero_grad()
        with torch.autocast(x.device.type, torch.bfloat16, enabled=bfloat16):
            loss = nn.functional.cross_entropy(network(x), y)
        loss.backward()
        optimizer.step()
