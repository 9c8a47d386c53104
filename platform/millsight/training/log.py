"""What a training run tells of itself. A model's manifest holds it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Epoch:
    epoch: int
    steps: int
    """So far."""
    loss: float
    accuracy: float | None = None
    """On the epoch's own examples, with the classes weighted as in the loss."""
    held_out_loss: float | None = None
    held_out_accuracy: float | None = None


@dataclass(frozen=True)
class Rank:
    """One data-parallel worker."""

    examples: int
    """In each epoch."""
    weights_digest: str


@dataclass(frozen=True)
class TrainingLog:
    curve: list[Epoch] = field(default_factory=list)
    ranks: list[Rank] = field(default_factory=list)
    distinct_examples: int = 0
    """The samples that were shown. Crops of one stretch of signal count once."""
    loop_s: float = 0
    """From the first step to the last."""
    train_s: float = 0
    """With the drawing of examples, and the calibration."""
    predict_s: float = 0
