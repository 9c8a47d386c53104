"""Raw files and a model to results: predict what is new, add it to each group's history, and look at all groups."""

from collections import defaultdict
from functools import lru_cache, partial
from typing import Any

from natsort import natsorted

from millsight.errors import MillsightError, UsageError
from millsight.files.keys import key
from millsight.files.staging import Record
from millsight.files.stored import Manifest, Part, Stored
from millsight.history import Change, Past, Plan, Recorder, Scoring, by_group, cost_of, names_of
from millsight.learning.metrics import add, metrics, overlap_notes
from millsight.learning.model import Model, architecture_named, card_of
from millsight.outcome import Outcome
from millsight.settings import ANSWER_SETTINGS, Settings
from millsight.stages import recovery
from millsight.stages.scan import Scan, no_label_on_data, nothing_usable, scan
from millsight.stages.sharing import require_shared
from millsight.stages.spread import one_by_one, spread
from millsight.task import Job, Unit, task_named

UNSURE = 0.3
"""A mean confidence below this marks signals unlike those in training."""


def score(model_folder: str, source: str, results: str, settings: Settings, *, prune: bool = False) -> Outcome:
    model = Stored.open(model_folder, "model")
    card, task, version = card_of(model), task_named(model.manifest.task), model.version
    architecture = architecture_named(card.task, card.arch)
    require_shared(model_folder)
    with scan(card.task, source, results, "results", settings, card.transform) as read:
        output, transform = read.output, read.arranged.transform
        if prune and not read.arranged.units and not (settings.since or settings.until or settings.machine):
            raise _nothing_left(results)
        predicting = key(version, read.intake.key, transform, settings.wear_limit_um)
        scoring = Scoring(f"{card.arch}-{version[:8]}", predicting, transform, settings, prune, output.staging)
        recorder = task.recorder(scoring)
        settling = key(predicting, source, settings.aliases)
        past = recovery.past_of(read, recorder, task.answers, settled=_settled(read, settling))

        plan, units = read.prepare(lambda: recorder.plan(read, past))
        jobs = [Job(key("predict", predicting, unit.key), unit.cost * architecture.cost, unit) for unit in units]
        predict = one_by_one(partial(_predict, recorder, model_folder, version))
        predicted = spread(predict, jobs, output, title="Predicting", networks=architecture.learner.iterative)

        asked = settings.model_dump(mode="json", include=ANSWER_SETTINGS, exclude_none=True)
        answering = key(predicting, asked, prune, bool(settings.labels))
        new = by_group(part for record in predicted for part in record.parts)
        updates = [_update_job(answering, change, new.get(change.group, [])) for change in plan.changes]
        updated = read.run(partial(_update, recorder), updates, title=f"Answering for {task.groups}")
        parts = _parts_of_groups(past, plan, updated)
        groups, losses = by_group(parts), recovery.losses(read, past, updated, task.answers, prune=prune)
        if not any(part.table == task.answers for part in parts):
            rejects = read.arranged.rejects | losses.outcome.rejects
            raise _nothing_left(results) if prune and past.parts else nothing_usable(source, rejects)
        concluded = read.run(recorder.conclude, recorder.conclusions(parts, past), title="Concluding")

        scores = metrics(add(record.facts.get("tally", {}) for record in (*predicted, *updated)), task.classes)
        if settings.labels and not scores:
            raise no_label_on_data(settings)
        overlap = overlap_notes(model.manifest.details["trained_on"], new) if scores else []
        protocol = f"includes {task.groups} named as in the model's training" if overlap else "against the labels given"
        unsure = [group for group in _unsure(past.manifest, predicted) if group in groups]
        doubt = f"The model is unsure of {len(unsure):,} {task.groups} ({', '.join(unsure[:10])})."

        manifest = read.manifest("results")
        manifest.settings = transform | asked
        manifest.counts[task.groups] = len(groups)
        manifest.notes += [*plan.notes, *losses.notes, *overlap]
        manifest.notes += [f"{doubt} Check their units and sensors."] * bool(unsure)
        manifest.inputs |= {file.name: file.fingerprint for file in read.files if file.name in plan.settled}
        manifest.lost = losses.parts
        manifest.details = plan.details | {
            "arch": card.arch,
            "model": scoring.model,
            "model_origin": model.manifest.origin,
            "protocol": protocol,
            "metrics": scores,
            "unsure": unsure,
            "settled_with": settling,
            "unsettled": sorted(manifest.inputs.keys() - plan.settled),
        }
        stored = read.commit(manifest, [*parts, *plan.parts, *(part for each in concluded for part in each.parts)])
        return Outcome.of(stored) + losses.outcome + Outcome(notes=[*plan.news, *_news(read, updated, prune=prune)])


def _settled(read: Scan, settling: str) -> set[str]:
    before = read.output.previous
    if not before or before.details.get("settled_with") != settling:
        return set()
    unchanged = {file.name for file in read.files if before.inputs.get(file.name) == file.fingerprint}
    return unchanged - set(before.details["unsettled"])


def _predict(recorder: Recorder, folder: str, version: str, unit: Unit) -> Record:
    return recorder.predict(unit, _load(folder, version))


@lru_cache(maxsize=1)
def _load(folder: str, version: str) -> Model:
    """Once in each worker."""
    stored = Stored.open(folder, "model")
    if stored.version != version:
        raise MillsightError(f"{folder} was trained again while it was scoring. Run the command again.")
    return Model.load(stored)


def _update_job(answering: str, change: Change[Any], predicted: list[Part]) -> Job[tuple[Change[Any], list[Part]]]:
    read = map(names_of, (change.stored, change.damaged, predicted))
    return Job(key(answering, change.group, change.edit, *read), cost_of(predicted), (change, predicted))


def _update(recorder: Recorder, item: tuple[Change[Any], list[Part]]) -> Record:
    return recorder.update(*item)


def _parts_of_groups(past: Past, plan: Plan[Any], updated: list[Record]) -> list[Part]:
    """In the order of groups and, within each, of time."""
    replaced = {part.group for change in plan.changes for part in change.stored}
    kept = [part for part in past.parts if part.group not in replaced]
    groups = by_group([*kept, *(part for record in updated for part in record.parts)])
    return [part for name in natsorted(groups) for part in sorted(groups[name], key=lambda p: (p.table, p.period))]


def _unsure(before: Manifest, predicted: list[Record]) -> list[str]:
    """The groups whose latest predictions were doubtful."""
    sums: dict[str, float] = defaultdict(float)
    for record in predicted:
        for part in record.parts:
            sums[part.group or ""] += (record.facts["confidence"] - UNSURE) * part.rows
    still = [group for group in before.details.get("unsure", []) if group not in sums]
    return natsorted([*still, *(group for group, margin in sums.items() if margin < 0)])


def _news(read: Scan, updated: list[Record], *, prune: bool) -> list[str]:
    """What is true of this run only, and so is not stored."""
    if prune:
        pruned = [f"Pruned {words}." for record in updated for words in record.facts["pruned"]]
        return pruned or ["There was nothing to prune."]
    return [] if read.arranged.units else [f"Nothing in {read.source} was scored. The stored history is kept."]


def _nothing_left(results: str) -> UsageError:
    return UsageError(
        f"--prune would leave nothing in {results}. Check the source or, to start again, delete the folder."
    )
