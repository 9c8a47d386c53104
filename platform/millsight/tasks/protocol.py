"""All that a pipeline may ask of ``wear`` or ``state``."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, Protocol

import polars as pl

from millsight.arrays import Ints, Weights
from millsight.artifacts.artifact import Artifact
from millsight.artifacts.slices import Slice
from millsight.config.settings import AnswerSettings, SourceSettings
from millsight.readers.sources import SourceFile
from millsight.tasks.history import Recorder, Scoring
from millsight.tasks.work import Arrangement, Probe, Survey, Tables, Transform, WorkItem
from millsight.training.architecture import Architecture
from millsight.training.metrics import Tally
from millsight.training.model import Model


class Task[Recording](Protocol):
    name: Literal["wear", "state"]
    groups: str
    """What its groups are called."""
    answers: str
    """Its main result table."""
    architectures: dict[str, Architecture]
    """The first is the default."""
    paper: tuple[str, ...]
    """The architectures that its paper compares, the paper's own first."""

    def survey(
        self, files: list[SourceFile], settings: SourceSettings, fixed: Transform | None, probe: Probe
    ) -> Survey:
        """Choose the files to read, and how. ``fixed`` is a model's transform, when scoring."""

    def arrange(
        self,
        source: str,
        files: list[SourceFile],
        slices: list[Slice[Any]],
        settings: SourceSettings,
        fixed: Transform | None,
    ) -> Arrangement:
        """Settle the transform, attach labels and share the slices out among units."""

    def informed(self, arranged: Arrangement) -> list[WorkItem]:
        """The units with what is ``known`` of their groups, where there is no history to add it to."""

    def conflicts(self, unit: WorkItem, transform: Transform) -> dict[str, str]:
        """The reason to reject each slice, by its key, that contradicts another."""

    def assemble(self, unit: WorkItem, transform: Transform) -> list[Recording]: ...

    def store(self, recordings: list[Recording], transform: Transform) -> dict[str, tuple[pl.DataFrame, Ints]]:
        """A dataset's tables, each with its count of labelled samples by class."""

    def restore(self, samples: pl.DataFrame, /, transform: Transform) -> list[Recording]: ...

    def differences(self, model: Transform, dataset: Transform) -> list[str]:
        """The options that a dataset must be preprocessed with, for a model to take it."""

    def is_measured(self, dataset: Artifact, architecture: Architecture) -> bool:
        """Whether such a model learns a measured quantity. It is then judged by that, and its classes follow."""

    def calibrate(self, recordings: Iterator[Recording], model: Model) -> Weights:
        """Fit what a model needs besides its classifier, on its training groups."""

    def illustrate(self, parts: Callable[[str], Iterator[pl.DataFrame]], /, model: Model) -> Tables:
        """Small tables for a model's report, from the training ``parts`` of a dataset's tables."""

    def predict(
        self, recordings: list[Recording], model: Model, settings: AnswerSettings, *, budget: int | None
    ) -> pl.DataFrame:
        """Raw predictions. With a ``budget``, a slow model may try only that many labelled samples of each class."""

    def answer(
        self, predictions: pl.DataFrame, /, transform: Transform, settings: AnswerSettings
    ) -> tuple[pl.DataFrame, Tally]:
        """One group's ``answers``, and its tally against the labels: sums that add up over groups."""

    def recorder(self, scoring: Scoring) -> Recorder: ...
