"""The file scope, shared by every pipeline that takes raw files: read what is new, and arrange all of it into units."""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl
from natsort import natsorted

from millsight.artifacts.artifact import MANIFEST, Artifact, Kind, Manifest, Part
from millsight.artifacts.keys import content_key, key
from millsight.artifacts.output import SPARE, Output, claim
from millsight.artifacts.slices import Slice
from millsight.artifacts.staging import Result
from millsight.cluster.mapping import map_tasks
from millsight.cluster.sharing import require_shared
from millsight.config.settings import SourceSettings
from millsight.errors import MillsightError
from millsight.filesystems import storage
from millsight.filesystems.inventory import SIMULATED
from millsight.pipelines.intake import Intake, probe
from millsight.readers.names import listed
from millsight.readers.sources import SourceFile, list_source, no_data_files, source_file
from millsight.tasks.history import Plan
from millsight.tasks.protocol import Task
from millsight.tasks.work import Arrangement, Job, Transform, WorkItem


class Scan:
    """A source that has been read, and the output that is being made of it."""

    def __init__(
        self,
        task: Task[Any],
        source: str,
        files: list[SourceFile],
        output: Output,
        settings: SourceSettings,
        fixed: Transform | None,
        passed_over: list[str],
    ) -> None:
        self._passed_over = natsorted(passed_over)
        self.source, self.files, self.output = source, files, output
        self._task, self._settings, self._fixed = task, settings, fixed
        self._labels = [source_file(settings.labels)] if settings.labels else []
        self._history = output.previous if fixed else None
        readable = [file for file in files if not file.problem]
        self._survey = self._task.survey(readable, settings, fixed, partial(probe, output))
        self.intake = Intake(self._survey.reader, output, {file.name: file.problem for file in files if file.problem})
        self._slices = self.intake.read(self._survey.files)
        self.arranged = self._arrange()

    def fetch(self, slices: list[Slice[Any]]) -> list[Slice[Any]]:
        return self.intake.fetch(slices)

    def run[T, R: Result](
        self, work: Callable[[T], R], jobs: Sequence[Job[T]], returns: type[R], *, title: str
    ) -> list[R]:
        return map_tasks(work, jobs, returns, self.output, title=title)

    def prepare[Planned: (Arrangement, Plan)](self, plan: Callable[[], Planned]) -> tuple[Planned, list[WorkItem]]:
        """A plan, and its units with their arrays. If fetching those rejects a file, the rest are planned anew."""
        while True:
            planned = plan()
            fetched = {piece.key: piece for piece in self.fetch([p for unit in planned.units for p in unit.slices])}
            if self.intake.rejects.keys() <= self.arranged.rejects.keys():
                units = [replace(unit, slices=[fetched[piece.key] for piece in unit.slices]) for unit in planned.units]
                if not self._mark_conflicts([unit for unit in units if unit.overlaps]):
                    return planned, units
            self.arranged = self._arrange()

    def all_units(self) -> list[WorkItem]:
        return self.prepare(lambda: self.arranged)[1]

    def digests(self) -> dict[str, str]:
        """For each file in use, a name for what was read from it."""
        of_file: dict[str, list[str]] = {}
        for piece in self._slices:
            if piece.file not in self.arranged.rejects:
                of_file.setdefault(piece.file, []).append(piece.digest)
        return {name: content_key("".join(digests).encode()) for name, digests in of_file.items()}

    def manifest(self, kind: Kind) -> Manifest:
        """All that the file scope knows. A pipeline adds its parts and details."""
        arranged = self.arranged
        used = [name for name in self.intake.counts if name not in arranged.rejects]
        totals = Counter(
            files=len(used),
            files_rejected=len(arranged.rejects),
            files_passed_over=len(self._passed_over),
            **arranged.counts,
        )
        for name in used:
            totals.update(self.intake.counts[name])
        earlier = self._history.origin.partition(",")[0] if self._history else "real"
        origin = self._settings.origin or (earlier if earlier != "real" or not used else _origin(self.source))
        return Manifest(
            kind=kind,
            task=self._task.name,
            origin=origin + ", model-labelled" * arranged.model_labelled,
            settings=arranged.transform,
            counts={name: count for name, count in totals.items() if count},
            notes=[
                *[f"Passed over, as no kind of data that is read: {listed(self._passed_over, most=5)}."]
                * bool(self._passed_over),
                *self._survey.notes,
                *_summarise(self.intake.notes),
                *arranged.notes,
            ],
            inputs={file.name: file.fingerprint for file in (*self._labels, *self._survey.files)},
        )

    def commit(self, manifest: Manifest, parts: list[Part]) -> Artifact:
        rejects = pl.DataFrame(
            natsorted(self.arranged.rejects.items()), {"file": pl.String, "reason": pl.String}, orient="row"
        )
        if manifest.kind == "results":
            asked = {file.name for file in self._survey.files}
            self.intake.drop_arrays([file for file in self.files if not file.problem and file.name not in asked])
        parts = [*parts, self.output.staging.put_table("rejects", rejects)]
        return self.output.commit(manifest.model_copy(update={"parts": parts}))

    def _arrange(self) -> Arrangement:
        """A source with nothing to offer is an error, unless there is a history to keep up and no file is at fault."""
        slices, rejects = [each for each in self._slices if each.file not in self.intake.rejects], self.intake.rejects
        if not slices and not self._history:
            raise nothing_usable(self.source, rejects)
        arranged = self._task.arrange(self.source, self.files, slices, self._settings, self._fixed)
        arranged.rejects |= rejects
        stored = self._history.parts if self._history else []
        known = {self._settings.machine_named(group).casefold() for group in {part.group or "" for part in stored}}
        if absent := [name for name in arranged.absent if name.casefold() not in known]:
            raise MillsightError(f"{self.source} has no usable log of {', '.join(absent)} in the time asked for.")
        if not arranged.units and (not self._history or len(arranged.rejects) >= len(self.files) > 0):
            raise nothing_usable(self.source, arranged.rejects)
        return arranged

    def _mark_conflicts(self, units: list[WorkItem]) -> bool:
        """Mark the slices of files that contradict each other, and say if there were any."""
        jobs = [Job(key("conflicts", unit.key), unit.cost, unit) for unit in units]
        check = partial(_conflicts, self._task, self.arranged.transform)
        results = map_tasks(check, jobs, _Conflicts, self.output, title="Checking overlaps")
        reasons = {name: reason for result in results for name, reason in result.reasons.items()}
        self._slices = [
            replace(each, conflict=reasons[each.key]) if each.key in reasons else each for each in self._slices
        ]
        return bool(reasons)


@contextmanager
def scan(
    task: Task[Any], source: str, folder: str, kind: Kind, settings: SourceSettings, fixed: Transform | None = None
) -> Iterator[Scan]:
    """Claim ``folder`` and read ``source`` into it. ``fixed`` is a model's transform, when scoring."""
    if settings.labels:
        source_file(settings.labels)
    passed_over: list[str] = []
    files = [file for file in list_source(source, passed_over) if file.url not in (settings.labels, *settings.skip)]
    if not files and not (fixed and any(storage.exists(f"{folder}/{name}") for name in (MANIFEST, SPARE))):
        raise no_data_files(source)
    require_shared(source)
    with claim(folder, kind) as output:
        require_shared(output.folder)
        if fixed and output.previous and (held := output.previous.task) != task.name:
            raise MillsightError(
                f"{folder} holds {held} results, and this is a {task.name} model. Choose another folder."
            )
        yield Scan(task, source, files, output, settings, fixed, passed_over)


@dataclass(frozen=True)
class _Conflicts(Result):
    reasons: dict[str, str]


def _conflicts(task: Task[Any], transform: Transform, unit: WorkItem) -> _Conflicts:
    return _Conflicts(task.conflicts(unit, transform))


def _summarise(notes: dict[str, set[str]]) -> list[str]:
    return [
        f"{min(files)}{f' and {len(files) - 1:,} more' * (len(files) > 1)}: {note}" for note, files in notes.items()
    ]


def _origin(source: str) -> str:
    """Data is taken to be real unless ``simulate`` wrote it, or ``--origin`` says otherwise."""
    folder = source
    for _ in range(4):
        if storage.exists(f"{folder}/{SIMULATED}"):
            return "simulated"
        if (folder := posixpath.dirname(folder)).endswith((":", "/")):
            break
    return "real"


def nothing_usable(source: str, rejects: dict[str, str]) -> MillsightError:
    if not rejects:
        return MillsightError(f"{source} holds no data for the machines and times asked for.")
    causes = "".join(f"\n  {name}: {reason}" for name, reason in natsorted(rejects.items())[:5])
    return MillsightError(f"No file of {source} can be used ({len(rejects):,} rejected).{causes}")


def no_label_on_data(settings: SourceSettings) -> MillsightError:
    given = " that is not also among the measurements" * bool(getattr(settings, "measurements", None))
    return MillsightError(f"No label in {settings.labels or settings.status_column} falls on data{given}.")
