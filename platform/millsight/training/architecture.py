"""An architecture is a view of a task's samples, a network or an estimator, and its config."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import polars as pl

from millsight.arrays import Batch, Floats, Ints, Weights
from millsight.config.architectures import ModelConfig, Space
from millsight.vocabulary import classes_of

if TYPE_CHECKING:
    from millsight.training.encoder import Encoder

Classifier = Callable[[Floats], Floats]
"""From a view's inputs to probabilities over ``all_classes``, on axis 1."""


@dataclass(frozen=True)
class ModelInfo[Config: ModelConfig]:
    """All that a model is, apart from its weights."""

    task: str
    arch: str
    architecture: Architecture
    classes: tuple[str, ...]
    """Those in its training labels."""
    config: Config
    transform: dict[str, Any]
    """The settings with which its dataset was made from raw files."""

    @property
    def view(self) -> Any:
        return self.architecture.view.for_config(self.config)

    @property
    def all_classes(self) -> tuple[str, ...]:
        """Those that have a code in its dataset."""
        return classes_of(self.task, self.transform)

    @property
    def codes(self) -> list[int]:
        """Of each of its own classes."""
        return [self.all_classes.index(name) for name in self.classes]

    def to_json(self) -> dict[str, Any]:
        """As a model's manifest holds it."""
        recipe = self.config.model_dump(mode="json")
        return {
            "task": self.task,
            "arch": self.arch,
            "classes": list(self.classes),
            "recipe": recipe,
            "transform": self.transform,
        }


class View:
    """What a model sees of a task's samples."""

    table: ClassVar[str] = "samples"
    """The dataset table that its examples come from."""

    balance: ClassVar[float] = 1.0
    """Where an example has many labels, a class's weight in the loss is its frequency to minus this power."""

    scored_samples: ClassVar[int] = 0
    """Where an answer pools many examples: on how many of each class and group the network is also scored alone."""

    def for_config(self, config: Any) -> View:
        """Itself, unless the config chooses another."""
        return self

    def check(self, info: ModelInfo[Any]) -> None:
        """Refuse a dataset that lacks what this view needs."""

    def draw(self, rows: pl.DataFrame, info: ModelInfo[Any], quota: Ints, rng: np.random.Generator) -> Batch:
        """``quota[c]`` examples of each class c in turn, from one part of the table.

        They have inputs ``x``, classes ``y``, and an ``id`` that tells which of the part's samples they show.
        """
        raise NotImplementedError

    def copies(self, info: ModelInfo[Any]) -> int:
        """How many versions of each distinct example a fixed set is chosen from."""
        return 1

    def mark_copies(self, examples: Batch, numbers: Ints, rng: np.random.Generator) -> None:
        """Make each example that version of itself. Version 0 is as it was drawn."""

    def encoder(self, info: ModelInfo[Any]) -> Encoder:
        """The first layer of a network that takes this view."""
        raise NotImplementedError


@dataclass(frozen=True)
class Estimator:
    """A model that is no network: it is fitted on all examples at once."""

    fit: Callable[[Batch, ModelInfo[Any]], Weights]
    predict: Callable[[Weights, Floats], Floats]


@dataclass(frozen=True)
class Architecture:
    view: Any
    """A ``View``, with whatever more its task needs in order to predict."""
    learner: str | Estimator
    """A network, as ``package.module:Class``, gets ``inputs``, ``classes`` and any config that it asks for."""
    config: type[ModelConfig]
    paper: dict[str, Any] = field(default_factory=dict)
    """What the ``paper`` preset changes."""
    space: Space = field(default_factory=dict)
    paper_grid: Space = field(default_factory=dict)
    cost: int = 1
    """Roughly, how many times longer predicting takes than reading."""
    caveat: str = ""
    """Shown beside its scores."""

    @property
    def is_network(self) -> bool:
        return isinstance(self.learner, str)
