"""An architecture is a view of a task's samples, a learner, and the defaults that suit the two."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import polars as pl

from millsight.arrays import Batch, Floats, Ints, Weights
from millsight.settings import Checked, Recipe, Space

if TYPE_CHECKING:
    from millsight.learning.encoder import Encoder

Classifier = Callable[[Floats], Floats]
"""From a view's inputs to probabilities over all of the task's classes, on axis 1."""


class Card(Checked):
    """All that a model is, apart from its weights."""

    task: str
    arch: str
    classes: tuple[str, ...]
    """Those in its training labels."""
    recipe: Recipe
    transform: dict[str, Any]


class View:
    """What a learner sees of a task's samples."""

    table: str
    """The dataset table that its examples come from."""

    def check(self, card: Card) -> None:
        """Refuse a dataset that lacks what this view needs."""

    def draw(self, rows: pl.DataFrame, card: Card, quota: Ints, rng: np.random.Generator) -> Batch:
        """Training examples from one part of the table: ``quota[c]`` of class c."""
        raise NotImplementedError

    def encoder(self, card: Card) -> "Encoder":
        """The first layer of a network that takes this view."""
        raise NotImplementedError


@dataclass(frozen=True)
class Examples:
    """One worker's training examples, in chunks that fit in memory."""

    rows: int
    chunks: Callable[[], Iterable[Batch]]

    @classmethod
    def held(cls, batch: Batch) -> "Examples":
        """In the order of their ids, so that training does not depend on how they were dealt out."""
        if (np.diff(batch["id"]) < 0).any():  # most draws are in order already, and need no copy
            order = np.argsort(batch["id"], kind="stable")
            batch = {name: array[order] for name, array in batch.items()}
        return cls(len(batch["y"]), lambda: [batch])


@dataclass(frozen=True)
class Fitted:
    weights: Weights
    log: dict[str, Any] = field(default_factory=dict)
    """The learning curve and the like; JSON-like."""


@dataclass(frozen=True)
class Session:
    """How a fit starts, and whom it tells of its progress."""

    start: Weights | None = None
    """Another model's weights, to adapt."""
    checkpoint: Fitted | None = None
    after_epoch: Callable[[int, Callable[[], Fitted]], None] = lambda epochs_done, checkpoint: None


class Learner(Protocol):
    @property
    def iterative(self) -> bool:
        """Whether it trains in epochs, and so can use checkpoints, several workers and GPUs."""

    def fit(self, examples: Examples, card: Card, session: Session) -> Fitted: ...

    def load(self, weights: Weights, card: Card) -> Classifier: ...


@dataclass(frozen=True)
class Architecture:
    view: Any
    """A ``View``, with whatever more its task needs in order to predict."""
    learner: Learner
    defaults: dict[str, Any] = field(default_factory=dict)
    paper: dict[str, Any] = field(default_factory=dict)
    """What the ``paper`` preset changes."""
    space: Space = field(default_factory=dict)
    paper_grid: Space = field(default_factory=dict)
    cost: int = 1
    """Roughly, how many times longer predicting takes than reading."""
    caveat: str = ""
    """Shown beside its scores."""
