"""The state of a training run after an epoch, as one safetensors file."""

import math
from collections.abc import Callable
from dataclasses import astuple, dataclass, field
from typing import Self

import numpy as np
import safetensors.numpy

from millsight.arrays import Ints, Weights, to_bytes
from millsight.training.log import Epoch

FILE = "checkpoint.safetensors"


@dataclass
class Checkpoint:
    state: Weights = field(default_factory=dict)
    """The network's, the optimiser's and the loss's."""
    curve: list[Epoch] = field(default_factory=list)
    seen: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """The ids of the examples so far."""

    def to_bytes(self) -> bytes:
        return to_bytes(
            self.state | {"curve": np.array([astuple(each) for each in self.curve], float), "seen": self.seen}
        )

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """One that is empty or damaged starts the run afresh."""
        try:
            state = safetensors.numpy.load(content)
        except safetensors.SafetensorError:
            return cls()
        curve = [
            Epoch(int(epoch), int(steps), loss, *(None if math.isnan(each) else each for each in others))
            for epoch, steps, loss, *others in state.pop("curve").tolist()
        ]
        return cls(state, curve, state.pop("seen"))


Report = Callable[[Epoch, Checkpoint | None], None]
"""Called on all workers together, now and then. Only the first worker has a checkpoint, and only when one is due."""
