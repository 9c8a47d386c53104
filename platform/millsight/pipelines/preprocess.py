"""Raw files to a dataset, which mirrors its source."""

from functools import partial
from typing import Any

from millsight.artifacts.artifact import Artifact, Manifest
from millsight.artifacts.keys import key
from millsight.artifacts.staging import Result, Staging
from millsight.cluster.mapping import map_tasks
from millsight.config.settings import PreprocessSettings
from millsight.errors import MillsightError
from millsight.pipelines.catalog import task_named
from millsight.pipelines.scan import no_label_on_data, scan
from millsight.readers.names import listed
from millsight.tasks.protocol import Task
from millsight.tasks.work import Job, Transform, WorkItem

MOST_LOST = 0.1
"""The share of its files that a dataset may lose in one run without ``prune``."""


def preprocess(
    task_name: str, source: str, dataset: str, settings: PreprocessSettings, *, prune: bool = False
) -> Artifact:
    task = task_named(task_name)
    with scan(task, source, dataset, "dataset", settings) as read:
        units, manifest, output = read.all_units(), read.manifest("dataset"), read.output
        manifest.details["digests"] = read.digests()
        if output.previous and not prune:
            _require_few_lost(dataset, output.previous, manifest)
        storing = key("store", manifest.settings)
        jobs = [Job(key(storing, unit.key), unit.cost, unit) for unit in units]
        results = map_tasks(
            partial(_store, task, manifest.settings, output.staging), jobs, Result, output, title="Writing samples"
        )
        parts = [part for result in results for part in result.parts]
        if settings.has_labels and not any(any(part.classes) for part in parts):
            raise no_label_on_data(settings)
        return read.commit(manifest, parts)


def _require_few_lost(dataset: str, before: Manifest, now: Manifest) -> None:
    """A file is not lost if its content is there under a new name. Format 1 knows a file by its fingerprint only."""
    used, held = now.details["digests"], before.details.get("digests") or dict.fromkeys(before.inputs)
    arrived = {mark for name in used.keys() - held.keys() for mark in (used[name], now.inputs[name])}
    present = used if "digests" in before.details else now.inputs
    lost = [name for name in held if name not in present and not {held[name], before.inputs[name]} & arrived]
    if len(lost) > MOST_LOST * len(held):
        raise MillsightError(
            f"{dataset} would lose {len(lost):,} of its {len(held):,} files, which are gone or cannot be used: "
            f"{listed(lost, most=3)}. Check the source, or add --prune to drop them."
        )


def _store(task: Task[Any], transform: Transform, staging: Staging, unit: WorkItem) -> Result:
    recordings = task.assemble(unit, transform)
    tables = task.store(recordings, transform) if recordings else {}
    return Result(
        parts=[
            staging.put_table(name, rows, group=unit.group, classes=classes.tolist())
            for name, (rows, classes) in tables.items()
            if len(rows)
        ]
    )
