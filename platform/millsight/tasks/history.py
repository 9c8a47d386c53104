"""The seam between scoring and a task's history: results add up over runs, and outlive the files they were made of.

A task keeps one *primary* table, which only raw files can replace, and derives its other tables from that. A run
restores what it must, plans, predicts, updates the groups that changed, and concludes.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from millsight.artifacts.artifact import Manifest, Part
from millsight.artifacts.slices import Slice
from millsight.artifacts.staging import Result, Staging
from millsight.config.settings import ScoreSettings
from millsight.errors import MillsightError
from millsight.readers.names import listed
from millsight.readers.sources import SourceFile
from millsight.tasks.work import Arrangement, Job, Transform, WorkItem
from millsight.training.metrics import Tally
from millsight.training.model import Model

_ROW_COST = 200


@dataclass(frozen=True)
class Scoring:
    """What is the same for all of a run's work."""

    model: str
    """As the ``model`` column names it."""
    classes: tuple[str, ...]
    """Those that it can name."""
    key: str
    """Derived from all that a prediction depends on, but its data."""
    transform: Transform
    settings: ScoreSettings
    prune: bool
    staging: Staging
    recalls: bool
    """Whether the model can work from what results store of a recording, as a network cannot."""


@dataclass(frozen=True)
class Past:
    """What the results held before this run."""

    manifest: Manifest
    parts: list[Part]
    """Those that are whole."""
    damaged: list[Part]
    settled: set[str]
    """The files that were scored whole, as they are now and in the way that this run would."""
    disturbed: set[str]
    """The groups with a part that is damaged, or has been restored."""

    def table(self, name: str) -> list[Part]:
        return [part for part in self.parts if part.table == name]


@dataclass(frozen=True)
class Change:
    """A group whose parts are to be brought up to date. A task may add to it in a subclass."""

    group: str
    stored: list[Part]
    """All its whole parts, some of which may bear an earlier name."""
    damaged: list[Part]
    predicted: list[Part] = field(default_factory=list, kw_only=True)


@dataclass(frozen=True)
class Predicted(Result):
    """Parts of the primary table. Either this or ``Updated`` has the tally against the labels."""

    confidence: float | None
    """Their mean."""
    tally: Tally = field(default_factory=Tally)


@dataclass(frozen=True)
class Updated(Result):
    """All of a group's parts."""

    lost: list[str]
    """The damaged parts that could not be rebuilt."""
    pruned: list[str]
    """What was removed, in words."""
    tally: Tally = field(default_factory=Tally)


@dataclass(frozen=True)
class Concluded(Result):
    notes: list[str] = field(default_factory=list)


@dataclass
class Plan:
    units: list[WorkItem] = field(default_factory=list)
    """What to predict. Each one's group has a change."""
    changes: list[Change] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    """The records that belong to no group."""
    settled: set[str] = field(default_factory=set)
    """The files that the next run need not look at, if they stay as they are."""
    details: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    news: list[str] = field(default_factory=list)
    """Notes that are true of this run only, and so are not stored."""
    rejects: list[str] = field(default_factory=list)
    """The files that could not be used, where they bear on the conclusions."""


class Source(Protocol):
    """A source that has been read, and the workers that a plan may call on."""

    files: list[SourceFile]
    arranged: Arrangement

    def fetch(self, slices: list[Slice[Any]]) -> list[Slice[Any]]: ...

    def run[T, R: Result](
        self, work: Callable[[T], R], jobs: Sequence[Job[T]], returns: type[R], *, title: str
    ) -> list[R]: ...


class Recorder(Protocol):
    """A task's rules for its history. ``plan`` and ``conclusions`` run in the driver, and the rest in workers."""

    @property
    def primary(self) -> str: ...

    def restore(self, before: Manifest, change: Change) -> Result:
        """Primary parts from derived ones: for those that are damaged, or for results of format 1, which had none."""

    def plan(self, source: Source, past: Past) -> Plan: ...

    def predict(self, unit: Any, load: Callable[[], Model]) -> Predicted:
        """``load`` gives the model, which a built-in one does not need."""

    def update(self, change: Change) -> Updated: ...

    def conclusions(self, parts: list[Part], past: Past, plan: Plan) -> list[Job[Any]]:
        """The work of the tables that look at all groups together."""

    def conclude(self, item: Any) -> Concluded: ...

    def scores(self, tally: Tally) -> dict[str, Any]:
        """The metrics against the labels."""


def by_group(parts: Iterable[Part]) -> dict[str, list[Part]]:
    groups = defaultdict(list)
    for part in parts:
        if part.group is not None:
            groups[part.group].append(part)
    return groups


def still_lost(damaged: Iterable[Part], rebuilt: Iterable[Part]) -> list[Part]:
    """The damaged parts of one group that held history which those now in their place do not."""
    extents = {(part.table, part.period): part.extent for part in rebuilt}
    return [
        part
        for part in damaged
        if part.extent and not ((extent := extents.get((part.table, part.period))) and extent.covers(part.extent))
    ]


def refuse_to_prune(files: set[str], rejects: dict[str, str]) -> None:
    """``files`` have stored history and are still in the source, but this run cannot use them."""
    if files:
        raise MillsightError(
            f"--prune would remove the history of {listed(sorted(files))}, which the source still holds: {min(files)} "
            f"{rejects[min(files)]}. Mend or remove those files first."
        )


def cost_of(parts: Iterable[Part]) -> int:
    return _ROW_COST * sum(part.rows for part in parts)


def names_of(parts: Iterable[Part]) -> list[str]:
    return [part.name for part in parts]
