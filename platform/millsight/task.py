"""The seam between tasks and stages: all that a stage may ask of ``wear`` or ``state``.

Work has three scopes. Each *file* is read once and reduced to slices. Slices are arranged into *units* (a tool's
cuts; a day of one machine), which become recordings to store or predict, and a *group's* predictions become its
answers. Scoring adds those to a history, by the rules in ``millsight.history``.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

import polars as pl

from millsight.arrays import Batch, Ints, Weights
from millsight.errors import UsageError
from millsight.files.keys import key
from millsight.files.slices import Slice
from millsight.files.sources import SourceFile
from millsight.files.stored import Part
from millsight.settings import Settings

if TYPE_CHECKING:
    from millsight.history import Recorder, Scoring
    from millsight.learning.architecture import Architecture
    from millsight.learning.model import Model

T = TypeVar("T")
Recording = TypeVar("Recording")
Piece = tuple[int, int] | None
Transform = dict[str, Any]
"""A task's settings for turning files into recordings, with nothing left to derive. Datasets and models store it."""
Tables = dict[str, pl.DataFrame]
Probe = Callable[[list[SourceFile], "partial[Any]"], list[Any]]
"""Applies a function to files in the driver, or recalls what it gave the last time. The values come back as JSON."""


@dataclass(frozen=True)
class Job(Generic[T]):
    key: str
    """Derived from all that the result depends on."""
    cost: int
    """The bytes of CSV that would take as long to read."""
    item: T


@dataclass(frozen=True)
class Reduced:
    facts: dict[str, Any]
    arrays: Batch
    counts: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Reader(Protocol):
    """The file scope, as a dataclass of all that it depends on."""

    def pieces(self, file: SourceFile) -> list[Piece]: ...

    def reduce(self, file: SourceFile, piece: Piece) -> Iterator[Reduced]:
        """Raises ``UnusableFileError`` to reject the file."""


@dataclass(frozen=True)
class Unit:
    group: str
    slices: list[Slice]
    about: Any
    """Whatever else its recordings depend on, such as labels; JSON-like."""
    cost: int
    """Roughly, in bytes of raw input."""
    overlaps: bool = False
    """Whether some of its files cover the same ground, and so might contradict each other."""
    stored: tuple[Part, ...] = ()
    """The history that its predictions draw on."""

    @property
    def key(self) -> str:
        return key(self.group, [piece.key for piece in self.slices], self.about, self.stored)


@dataclass(frozen=True)
class Survey:
    """A source before it is read."""

    files: list[SourceFile]
    reader: Reader
    notes: list[str] = field(default_factory=list)


@dataclass
class Arrangement:
    """A source after it is read."""

    transform: Transform
    units: list[Unit] = field(default_factory=list)
    rejects: dict[str, str] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    model_labelled: bool = False
    slices: list[Slice] = field(default_factory=list)
    """Those that are fit for use."""
    partial: set[str] = field(default_factory=set)
    """The files of which something was left out that a later run may take."""
    copies: set[str] = field(default_factory=set)
    """The files that were left out because another has the same content."""
    absent: list[str] = field(default_factory=list)
    """The groups that were asked for and not found."""


class Task(Protocol[Recording]):
    classes: tuple[str, ...]
    groups: str
    """What its groups are called."""
    answers: str
    """Its main result table."""
    architectures: dict[str, "Architecture"]
    """The first is the default."""
    paper: tuple[str, ...]
    """The architectures that its paper compares, the paper's own first."""

    def survey(self, files: list[SourceFile], settings: Settings, fixed: Transform | None, probe: Probe) -> Survey:
        """Choose the files to read, and how. ``fixed`` is a model's transform, when scoring."""

    def arrange(
        self, source: str, files: list[SourceFile], slices: list[Slice], settings: Settings, fixed: Transform | None
    ) -> Arrangement:
        """Settle the transform, attach labels and share the slices out among units."""

    def conflicts(self, unit: Unit, transform: Transform) -> dict[str, str]:
        """The reason to reject each slice, by its key, that contradicts another."""

    def assemble(self, unit: Unit, transform: Transform) -> list[Recording]: ...

    def store(self, recordings: list[Recording], transform: Transform) -> dict[str, tuple[pl.DataFrame, Ints]]:
        """A dataset's tables, each with its count of labelled samples by class."""

    def restore(self, samples: pl.DataFrame, /, transform: Transform) -> list[Recording]: ...

    def differences(self, model: Transform, dataset: Transform) -> list[str]:
        """The options that a dataset must be preprocessed with, for a model to take it."""

    def calibrate(self, recordings: Iterator[Recording], model: "Model") -> Weights:
        """Fit what a model needs besides its classifier, on its training groups."""

    def illustrate(self, parts: Callable[[str], Iterator[pl.DataFrame]], model: "Model") -> Tables:
        """Small tables for a model's report, from the training ``parts`` of a dataset's tables."""

    def predict(
        self, recordings: list[Recording], model: "Model", settings: Settings, *, budget: int | None
    ) -> pl.DataFrame:
        """Raw predictions. With a ``budget``, a slow model may try only that many labelled samples of each class."""

    def answer(
        self, predictions: pl.DataFrame, /, transform: Transform, settings: Settings
    ) -> tuple[pl.DataFrame, dict[str, Any]]:
        """One group's ``answers``, and its tally against the labels: sums that add up over groups."""

    def recorder(self, scoring: "Scoring") -> "Recorder": ...


def task_named(name: str) -> Task[Any]:
    if name not in ("wear", "state"):
        raise UsageError(f"The task must be wear or state, not {name!r}.")
    task: Task[Any] = import_module(f"millsight.{name}.task").TASK
    return task
