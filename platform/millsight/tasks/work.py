"""The pieces into which the work on a source is cut.

Each *file* is read once and reduced to *slices*. Slices are arranged into *work items* (a tool's cuts; a day of one
machine), which become recordings to store or predict.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import polars as pl

from millsight.arrays import Batch
from millsight.artifacts.artifact import Part
from millsight.artifacts.keys import key
from millsight.artifacts.slices import Slice
from millsight.readers.sources import SourceFile

Piece = tuple[int, int] | None
Transform = dict[str, Any]
"""A task's settings for turning files into recordings, with nothing left to derive. Datasets and models store it."""
Tables = dict[str, pl.DataFrame]
Probe = Callable[[list[SourceFile], "partial[Any]"], list[Any]]
"""Applies a function to files in the driver, or recalls what it gave the last time. The values come back as JSON."""


@dataclass(frozen=True)
class Job[T]:
    key: str
    """Derived from all that the result depends on."""
    cost: int
    """The bytes of CSV that would take as long to read."""
    item: T
    """A dataclass."""


@dataclass(frozen=True)
class Reduced:
    info: object
    """Of its reader's ``info_type``."""
    arrays: Batch
    counts: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Reader(Protocol):
    """The file scope, as a dataclass of all that it depends on."""

    @property
    def info_type(self) -> type:
        """The dataclass that says what one of its slices holds."""

    def pieces(self, file: SourceFile) -> list[Piece]: ...

    def read_ahead(self, files: list[SourceFile]) -> Reader:
        """The reader for these files, which has done whatever is quicker for many at once."""

    def reduce(self, file: SourceFile, piece: Piece) -> Iterator[Reduced]:
        """Raises ``UnusableFileError`` to reject the file."""


@dataclass(frozen=True)
class WorkItem:
    """Each task has a subclass, which gives ``slices`` and ``about`` their types."""

    group: str
    slices: list[Slice[Any]]
    about: list[Any]
    """Whatever else its recordings depend on, such as labels."""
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
    units: list[WorkItem] = field(default_factory=list)
    rejects: dict[str, str] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    model_labelled: bool = False
    slices: list[Slice[Any]] = field(default_factory=list)
    """Those that are fit for use."""
    partial: set[str] = field(default_factory=set)
    """The files of which something was left out that a later run may take."""
    copies: set[str] = field(default_factory=set)
    """The files that were left out because another has the same content."""
    absent: list[str] = field(default_factory=list)
    """The groups that were asked for and not found."""
    known: dict[str, Any] = field(default_factory=dict)
    """What the user's other tables say of each group, whether or not the source holds it."""
