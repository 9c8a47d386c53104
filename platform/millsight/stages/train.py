"""A dataset to a model."""

from typing import Any

from millsight.errors import MillsightError, UsageError
from millsight.files.output import claim
from millsight.files.stored import Manifest, Stored
from millsight.learning.experiment import Experiment
from millsight.learning.fitting import Fit, labelled_groups
from millsight.learning.folds import without
from millsight.learning.metrics import metrics, overlap_notes
from millsight.learning.model import card_of, one_architecture, recipe_for
from millsight.settings import Settings
from millsight.stages.experiments import run_experiments
from millsight.stages.sharing import require_shared
from millsight.task import task_named

ADAPTING: dict[str, Any] = {"epochs": 4, "examples": 200}
ADAPTING_RATE = 0.1
"""Of the learning rate that the first model was trained with."""


def train(dataset_folder: str, model_folder: str, settings: Settings) -> Stored:
    dataset = Stored.open(dataset_folder, "dataset")
    name, groups = dataset.manifest.task, without(labelled_groups(dataset), settings.holdout)
    start = Stored.open(settings.start_from, "model") if settings.start_from else None
    if start:
        if start.folder == model_folder:
            raise UsageError("The adapted model needs a folder of its own, so that the first one is kept.")
        fit = _adaptation(dataset, start, groups, settings)
    else:
        arch = one_architecture(name, settings)
        fit = Fit.plan(dataset, arch, recipe_for(name, arch, settings), groups)
    require_shared(dataset_folder, *([start.folder] if start else []))

    with claim(model_folder, "model") as output:
        require_shared(model_folder)
        experiment = Experiment(fit, list(settings.holdout), settings, output.staging, keeps_model=True, start=start)
        (record,) = run_experiments([experiment], output)
        trained_on = list(dict.fromkeys([*(start.manifest.details["trained_on"] if start else []), *groups]))
        overlap = overlap_notes(trained_on, experiment.tested)
        details = {
            "trained_on": trained_on,
            "held_out": experiment.tested,
            "protocol": "held out only from the adaptation" if overlap else experiment.protocol,
            "metrics": metrics(record.facts["tally"], task_named(name).classes),
            "training": record.facts["log"],
        }
        manifest = Manifest(
            kind="model",
            task=name,
            origin=dataset.manifest.origin,
            settings=fit.card.model_dump(mode="json"),
            notes=[*filter(None, [fit.architecture.caveat]), *overlap],
            details=details,
            inputs={"dataset": dataset.version} | ({"model": start.version} if start else {}),
            parts=record.parts,
        )
        return output.commit(manifest)


def _adaptation(dataset: Stored, start: Stored, groups: list[str], settings: Settings) -> Fit:
    """A short, gentle fit that keeps the first model's architecture, classes and scaling."""
    first = card_of(start)
    if first.task != dataset.manifest.task or settings.arch not in ((), (first.arch,)):
        raise UsageError(f"{start.folder} is a {first.task} model, {first.arch}, and can only be adapted as one.")
    if changed := task_named(first.task).differences(first.transform, dataset.manifest.settings):
        raise MillsightError(f"{start.folder} cannot take this dataset. Preprocess it with {', '.join(changed)}.")
    gentle = ADAPTING | {"learning_rate": first.recipe.learning_rate * ADAPTING_RATE}
    recipe = recipe_for(first.task, first.arch, settings, beneath=first.recipe.model_dump() | gentle)
    fit = Fit.plan(dataset, first.arch, recipe, groups, classes=first.classes)
    if not fit.iterative:
        raise UsageError(f"--from adapts networks, and {first.arch} is none. Train it on all of the labels instead.")
    return fit
