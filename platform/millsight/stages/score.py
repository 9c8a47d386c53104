"""Raw files and a model to results: predict each unit, answer for each group, then look at all groups together."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from millsight.errors import MillsightError
from millsight.files.keys import key
from millsight.files.output import Output, Record, Staging
from millsight.files.stored import Stored, read_parquet
from millsight.learning.metrics import add, metrics, overlap_notes
from millsight.learning.model import Model, architecture_named, card_of
from millsight.settings import ANSWER_SETTINGS, Settings
from millsight.stages.scan import no_label_on_data, nothing_usable, scan
from millsight.stages.sharing import require_shared
from millsight.stages.spread import Job, one_by_one, spread
from millsight.task import Tables, Transform, Unit, task_named

UNSURE = 0.3
"""A mean confidence below this marks signals unlike those in training."""
_ROW_COST = 200

Urls = dict[str, list[str]]
"""Of each table's parts."""


@dataclass(frozen=True)
class Scorer:
    """The three steps as workers run them, built from the saved model alone."""

    model: str
    version: str
    task: str
    transform: Transform
    settings: Settings
    staging: Staging

    def predict(self, unit: Unit) -> Record:
        task = task_named(self.task)
        recordings, model = task.assemble(unit, self.transform), _load(self.model, self.version)
        tables = task.predict(recordings, model, self.settings, budget=None) if recordings else {}
        return self._stage(tables, group=unit.group)

    def answer(self, group: tuple[str, Urls]) -> Record:
        predictions = {name: _read(urls) for name, urls in group[1].items()}
        task = task_named(self.task)
        tables, tally = task.answer(predictions, self.transform, self.settings)
        confidence = tables[task.answers]["confidence"].mean() or 0
        return self._stage(tables, group=group[0], tally=tally, confidence=confidence)

    def conclude(self, urls: Urls) -> Record:
        return self._stage(
            task_named(self.task).conclude(lambda name: _read(urls[name]), self.transform, self.settings)
        )

    def _stage(self, tables: Tables, *, group: str | None = None, **facts: object) -> Record:
        return Record.of((self.staging.put_table(name, rows, group=group) for name, rows in tables.items()), **facts)


def score(model_folder: str, source: str, results: str, settings: Settings) -> Stored:
    model = Stored.open(model_folder, "model")
    card, task = card_of(model), task_named(model.manifest.task)
    architecture = architecture_named(card.task, card.arch)
    require_shared(model_folder)
    with scan(card.task, source, results, "results", settings, card.transform) as read:
        output, transform = read.output, read.arranged.transform
        scorer = Scorer(model_folder, model.version, card.task, transform, settings, output.staging)
        predicting = key("predict", scorer.version, transform, settings.wear_limit_um)
        units = [Job(key(predicting, unit.key), unit.cost * architecture.cost, unit) for unit in read.arranged.units]
        networks = architecture.learner.iterative
        predicted = spread(one_by_one(scorer.predict), units, output, title="Predicting", networks=networks)

        asked = settings.model_dump(include=ANSWER_SETTINGS)
        of_group = defaultdict(list)
        for job, record in zip(units, predicted, strict=True):
            if record.files:
                of_group[job.item.group].append(record)
        if not of_group:
            raise nothing_usable(source, {})
        answering = key("answer", transform, asked)
        groups = [
            Job(key(answering, _files(own)), _cost(own), (group, _urls(own, output))) for group, own in of_group.items()
        ]
        answered = spread(one_by_one(scorer.answer), groups, output, title=f"Answering for {task.groups}")
        fleet = Job(key(answering, "conclude", _files(answered)), _cost(answered), _urls(answered, output))
        concluded = spread(one_by_one(scorer.conclude), [fleet], output, title="Concluding")

        scores = metrics(add(record.facts["tally"] for record in answered), task.classes)
        if settings.labels and not scores:
            raise no_label_on_data(settings)
        doubted = [record for record in answered if record.facts["confidence"] < UNSURE]
        unsure = ", ".join(record.parts[0].group or "" for record in doubted[:10])
        doubt = f"The model is unsure of {len(doubted):,} {task.groups} ({unsure}). Check their units and sensors."
        overlap = overlap_notes(model.manifest.details["trained_on"], of_group) if scores else []
        protocol = f"includes {task.groups} named as in the model's training" if overlap else "against the labels given"
        return read.commit(
            [part for record in (*answered, *concluded) for part in record.parts],
            notes=overlap + [doubt] * bool(doubted),
            settings=transform | settings.model_dump(mode="json", include=ANSWER_SETTINGS, exclude_none=True),
            details={"arch": card.arch, "model_origin": model.manifest.origin, "protocol": protocol, "metrics": scores},
        )


@lru_cache(maxsize=1)
def _load(folder: str, version: str) -> Model:
    """Once in each worker."""
    stored = Stored.open(folder, "model")
    if stored.version != version:
        raise MillsightError(f"{folder} was trained again while it was scoring. Run the command again.")
    return Model.load(stored)


def _read(urls: list[str]) -> pl.DataFrame:
    return pl.concat(map(read_parquet, urls))


def _files(records: list[Record]) -> list[list[str]]:
    return [record.files for record in records]


def _cost(records: list[Record]) -> int:
    return _ROW_COST * sum(part.rows for record in records for part in record.parts)


def _urls(records: list[Record], output: Output) -> Urls:
    urls = defaultdict(list)
    for part in (part for record in records for part in record.parts):
        urls[part.table].append(output.url(part.name))
    return dict(urls)
