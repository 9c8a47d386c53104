"""Raw files to a dataset."""

from functools import partial

from millsight.files.keys import key
from millsight.files.output import Record, Staging
from millsight.files.stored import Stored
from millsight.settings import Settings
from millsight.stages.scan import no_label_on_data, scan
from millsight.stages.spread import Job, one_by_one, spread
from millsight.task import Transform, Unit, task_named


def preprocess(task_name: str, source: str, dataset: str, settings: Settings) -> Stored:
    with scan(task_name, source, dataset, "dataset", settings) as read:
        transform, output = read.arranged.transform, read.output
        storing = key("store", transform)
        jobs = [Job(key(storing, unit.key), unit.cost, unit) for unit in read.arranged.units]
        store = one_by_one(partial(_store, task_name, transform, output.staging))
        records = spread(store, jobs, output, title="Writing samples")
        parts = [part for record in records for part in record.parts]
        if settings.labels and not any(any(part.classes) for part in parts):
            raise no_label_on_data(settings)
        return read.commit(parts)


def _store(task_name: str, transform: Transform, staging: Staging, unit: Unit) -> Record:
    task = task_named(task_name)
    recordings = task.assemble(unit, transform)
    tables = task.store(recordings, transform) if recordings else {}
    return Record.of(
        staging.put_table(name, rows, group=unit.group, classes=classes.tolist())
        for name, (rows, classes) in tables.items()
        if len(rows)
    )
