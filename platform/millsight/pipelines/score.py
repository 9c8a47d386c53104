"""Raw files and a model to results: predict what is new, add it to each group's history, and look at all groups."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from natsort import natsorted

from millsight.artifacts.artifact import Artifact, Manifest, Part
from millsight.artifacts.keys import key
from millsight.cluster.mapping import map_tasks
from millsight.cluster.sharing import require_shared
from millsight.config.settings import STORED_WITH_RESULTS, ScoreSettings
from millsight.errors import MillsightError, UsageError
from millsight.outcome import Outcome
from millsight.pipelines import recovery
from millsight.pipelines.catalog import info_of, load_model, task_named
from millsight.pipelines.scan import Scan, no_label_on_data, nothing_usable, scan
from millsight.tasks.history import (
    Change,
    Concluded,
    Past,
    Plan,
    Predicted,
    Scoring,
    Updated,
    by_group,
    cost_of,
)
from millsight.tasks.work import Job, Transform
from millsight.training.metrics import add, overlap_notes
from millsight.training.model import Model
from millsight.vocabulary import AUTO, AUTO_STATES

UNSURE = 0.3
"""A mean confidence below this marks signals unlike those in training."""


@dataclass(frozen=True)
class _Scorer:
    """What scoring needs to know of a model before it is loaded."""

    task: str
    arch: str
    classes: tuple[str, ...]
    transform: Transform
    version: str = ""
    origin: str | None = None
    """Of its training data."""
    trained_on: tuple[str, ...] = ()
    cost: int = 1
    is_network: bool = False

    @classmethod
    def open(cls, folder: str) -> _Scorer:
        if folder == AUTO:
            from millsight.state.models.auto import TRANSFORM

            return cls("state", AUTO, AUTO_STATES, TRANSFORM.model_dump(mode="json"))
        info = info_of(model := Artifact.open(folder, "model"))
        require_shared(folder)
        trained = model.version, model.manifest.origin, tuple(model.manifest.details["trained_on"])
        return cls(
            info.task,
            info.arch,
            info.classes,
            info.transform,
            *trained,
            info.architecture.cost,
            info.architecture.is_network,
        )

    @property
    def name(self) -> str:
        return f"{self.arch}-{self.version[:8]}" if self.version else self.arch


def score(model_folder: str, source: str, results: str, settings: ScoreSettings, *, prune: bool = False) -> Outcome:
    """``model_folder`` may be ``auto``."""
    model = _Scorer.open(model_folder)
    task = task_named(model.task)
    with scan(task, source, results, "results", settings, model.transform) as read:
        output, transform = read.output, read.arranged.transform
        if prune and not read.arranged.units and not (settings.since or settings.until or settings.machine):
            raise _nothing_left(results)
        predicting = key(model.version, read.intake.key, transform | {"states": model.classes}, settings.wear_limit_um)
        scoring = Scoring(
            model.name, model.classes, predicting, transform, settings, prune, output.staging, not model.is_network
        )
        recorder = task.recorder(scoring)
        settling = key(predicting, source, settings.aliases)
        past = recovery.past_of(read, recorder, task.answers, settled=_settled(read, settling))

        plan, units = read.prepare(lambda: recorder.plan(read, past))
        jobs = [Job(key("predict", predicting, transform, unit.key), unit.cost * model.cost, unit) for unit in units]
        predict = partial(recorder.predict, load=partial(_load, model_folder, model.version))
        predicted = map_tasks(predict, jobs, Predicted, output, title="Predicting", networks=model.is_network)

        asked = settings.model_dump(mode="json", include=STORED_WITH_RESULTS, exclude_none=True)
        answering = key(predicting, asked, prune, settings.has_labels)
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
        concluded = map_tasks(
            recorder.conclude, recorder.conclusions(parts, past, plan), Concluded, output, title="Concluding"
        )

        scores = recorder.scores(add([*(each.tally for each in predicted), *(each.tally for each in updated)]))
        if settings.has_labels and not scores:
            raise no_label_on_data(settings)
        overlap = overlap_notes(model.trained_on, new) if scores else []
        protocol = f"includes {task.groups} named as in the model's training" if overlap else "against the labels given"
        unsure = [group for group in _unsure(past.manifest, predicted) if group in groups]
        doubt = f"The model is unsure of {len(unsure):,} {task.groups} ({', '.join(unsure[:10])})."

        manifest = read.manifest("results")
        manifest.settings = transform | asked
        manifest.counts[task.groups] = len(groups)
        manifest.notes += [*plan.notes, *(note for each in concluded for note in each.notes), *losses.notes, *overlap]
        manifest.notes += [f"{doubt} Check their units and sensors."] * bool(unsure)
        manifest.inputs |= {file.name: file.fingerprint for file in read.files if file.name in plan.settled}
        manifest.lost = losses.parts
        manifest.details = plan.details | {
            "arch": model.arch,
            "model": scoring.model,
            "model_origin": model.origin,
            "protocol": protocol,
            "metrics": scores,
            "unsure": unsure,
            "settled_with": settling,
            "unsettled": sorted(manifest.inputs.keys() - plan.settled),
        }
        stored = read.commit(manifest, [*parts, *plan.parts, *(part for each in concluded for part in each.parts)])
        news = [*plan.news, *_news(read, updated, prune=prune)]
    return Outcome.of(stored) + losses.outcome + Outcome(files=_reports(stored, settings), notes=news)


def _reports(stored: Artifact, settings: ScoreSettings) -> list[str]:
    if not settings.report:
        return []
    from millsight.report.page import write_report

    return [write_report(stored)]


def _settled(read: Scan, settling: str) -> set[str]:
    before = read.output.previous
    if not before or before.details.get("settled_with") != settling:
        return set()
    unchanged = {file.name for file in read.files if before.inputs.get(file.name) == file.fingerprint}
    return unchanged - set(before.details["unsettled"])


@lru_cache(maxsize=1)
def _load(folder: str, version: str) -> Model:
    """Once in each worker."""
    stored = Artifact.open(folder, "model")
    if stored.version != version:
        raise MillsightError(f"{folder} was trained again while it was scoring. Run the command again.")
    return load_model(stored)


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
