"""Raw files and a model to results: predict what is new, add it to each group's history, and look at all groups."""

from collections import defaultdict
from dataclasses import replace
from functools import lru_cache, partial

from natsort import natsorted

from millsight.artifacts.artifact import Artifact, Manifest, Part
from millsight.artifacts.keys import key
from millsight.artifacts.staging import Result
from millsight.cluster.mapping import map_tasks
from millsight.cluster.sharing import require_shared
from millsight.config.settings import STORED_WITH_RESULTS, ScoreSettings
from millsight.errors import MillsightError, UsageError
from millsight.outcome import Outcome
from millsight.pipelines import recovery
from millsight.pipelines.catalog import info_of, task_named
from millsight.pipelines.scan import Scan, no_label_on_data, nothing_usable, scan
from millsight.tasks.history import Change, Past, Plan, Predicted, Recorder, Scoring, Updated, by_group, cost_of
from millsight.tasks.work import Job, WorkItem
from millsight.training.metrics import add, metrics, overlap_notes
from millsight.training.model import Model

UNSURE = 0.3
"""A mean confidence below this marks signals unlike those in training."""


def score(model_folder: str, source: str, results: str, settings: ScoreSettings, *, prune: bool = False) -> Outcome:
    model = Artifact.open(model_folder, "model")
    info, task, version = info_of(model), task_named(model.manifest.task), model.version
    architecture = info.architecture
    require_shared(model_folder)
    with scan(task, source, results, "results", settings, info.transform) as read:
        output, transform = read.output, read.arranged.transform
        if prune and not read.arranged.units and not (settings.since or settings.until or settings.machine):
            raise _nothing_left(results)
        predicting = key(version, read.intake.key, transform, settings.wear_limit_um)
        scoring = Scoring(f"{info.arch}-{version[:8]}", predicting, transform, settings, prune, output.staging)
        recorder = task.recorder(scoring)
        settling = key(predicting, source, settings.aliases)
        past = recovery.past_of(read, recorder, task.answers, settled=_settled(read, settling))

        plan, units = read.prepare(lambda: recorder.plan(read, past))
        jobs = [Job(key("predict", predicting, unit.key), unit.cost * architecture.cost, unit) for unit in units]
        predict = partial(_predict, recorder, model_folder, version)
        predicted = map_tasks(predict, jobs, Predicted, output, title="Predicting", networks=architecture.is_network)

        asked = settings.model_dump(mode="json", include=STORED_WITH_RESULTS, exclude_none=True)
        answering = key(predicting, asked, prune, bool(settings.labels))
        new = by_group(part for result in predicted for part in result.parts)
        updates = [
            _update_job(answering, replace(change, predicted=new.get(change.group, []))) for change in plan.changes
        ]
        updated = map_tasks(recorder.update, updates, Updated, output, title=f"Answering for {task.groups}")
        parts = _parts_of_groups(past, plan, updated)
        groups, losses = by_group(parts), recovery.losses(read, past, updated, task.answers, prune=prune)
        if not any(part.table == task.answers for part in parts):
            rejects = read.arranged.rejects | losses.outcome.rejects
            raise _nothing_left(results) if prune and past.parts else nothing_usable(source, rejects)
        concluded = map_tasks(recorder.conclude, recorder.conclusions(parts, past), Result, output, title="Concluding")

        scores = metrics(add([*(each.tally for each in predicted), *(each.tally for each in updated)]), task.classes)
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
            "arch": info.arch,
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


def _predict(recorder: Recorder, folder: str, version: str, unit: WorkItem) -> Predicted:
    return recorder.predict(unit, _load(folder, version))


@lru_cache(maxsize=1)
def _load(folder: str, version: str) -> Model:
    """Once in each worker."""
    stored = Artifact.open(folder, "model")
    if stored.version != version:
        raise MillsightError(f"{folder} was trained again while it was scoring. Run the command again.")
    return Model.load(stored, info_of(stored))


def _update_job(answering: str, change: Change) -> Job[Change]:
    return Job(key(answering, change), cost_of(change.predicted), change)


def _parts_of_groups(past: Past, plan: Plan, updated: list[Updated]) -> list[Part]:
    """In the order of groups and, within each, of time."""
    replaced = {part.group for change in plan.changes for part in change.stored}
    kept = [part for part in past.parts if part.group not in replaced]
    groups = by_group([*kept, *(part for result in updated for part in result.parts)])
    return [part for name in natsorted(groups) for part in sorted(groups[name], key=lambda p: (p.table, p.period))]


def _unsure(before: Manifest, predicted: list[Predicted]) -> list[str]:
    """The groups whose latest predictions were doubtful."""
    sums: dict[str, float] = defaultdict(float)
    for result in predicted:
        for part in result.parts:
            sums[part.group or ""] += ((result.confidence or 0) - UNSURE) * part.rows
    still = [group for group in before.details.get("unsure", []) if group not in sums]
    return natsorted([*still, *(group for group, margin in sums.items() if margin < 0)])


def _news(read: Scan, updated: list[Updated], *, prune: bool) -> list[str]:
    """What is true of this run only, and so is not stored."""
    if prune:
        pruned = [f"Pruned {words}." for result in updated for words in result.pruned]
        return pruned or ["There was nothing to prune."]
    return [] if read.arranged.units else [f"Nothing in {read.source} was scored. The stored history is kept."]


def _nothing_left(results: str) -> UsageError:
    return UsageError(
        f"--prune would leave nothing in {results}. Check the source or, to start again, delete the folder."
    )
