"""A dataset to a model."""

from dataclasses import asdict, replace
from typing import Any

from millsight.artifacts.artifact import Artifact, Manifest
from millsight.artifacts.output import claim
from millsight.cluster.sharing import require_shared
from millsight.config.architectures import STRUCTURE
from millsight.config.settings import TrainSettings
from millsight.errors import MillsightError, UsageError
from millsight.pipelines.catalog import config_for, info_of, labelled_groups, one_architecture, plan_job, task_named
from millsight.pipelines.launchers import run_job
from millsight.tasks.training_job import TrainingJob
from millsight.training.folds import without
from millsight.training.metrics import metrics, overlap_notes

ADAPTING: dict[str, Any] = {"epochs": 4, "examples": 200}
ADAPTING_RATE = 0.1
"""Of the learning rate that the first model was trained with."""


def train(dataset_folder: str, model_folder: str, settings: TrainSettings) -> Artifact:
    dataset = Artifact.open(dataset_folder, "dataset")
    name, groups = dataset.manifest.task, without(labelled_groups(dataset), settings.holdout)
    start = Artifact.open(settings.start_from, "model") if settings.start_from else None
    if start:
        if settings.preset == "paper-leaky" and set(settings.holdout) & set(start.manifest.details["trained_on"]):
            raise UsageError(
                f"{start.folder} was trained on some of --holdout, so those cannot show what a leak is worth."
            )
        if start.folder == model_folder:
            raise UsageError("The adapted model needs a folder of its own, so that the first one is kept.")
        job = _adaptation(dataset, start, groups, settings)
    else:
        arch = one_architecture(name, settings)
        job = plan_job(dataset, arch, config_for(name, arch, settings), settings, groups, list(settings.holdout))
    require_shared(dataset_folder, *([start.folder] if start else []))

    with claim(model_folder, "model") as output:
        require_shared(model_folder)
        trained = run_job(replace(job, keeps_model=True, start=start), output)

        trained_on = list(dict.fromkeys([*(start.manifest.details["trained_on"] if start else []), *groups]))
        overlap = overlap_notes(trained_on, job.tested_on)
        details = {
            "trained_on": trained_on,
            "held_out": job.tested_on,
            "protocol": "held out only from the adaptation" if overlap else job.protocol,
            "metrics": metrics(trained.tally, job.info.all_classes),
            "training": asdict(trained.log),
        }
        manifest = Manifest(
            kind="model",
            task=name,
            origin=dataset.manifest.origin,
            settings=job.info.to_json(),
            notes=[*filter(None, [job.info.architecture.caveat]), *overlap],
            details=details,
            inputs={"dataset": dataset.version} | ({"model": start.version} if start else {}),
            parts=trained.parts,
        )
        return output.commit(manifest)


def _adaptation(dataset: Artifact, start: Artifact, groups: list[str], settings: TrainSettings) -> TrainingJob:
    """A short, gentle fit that keeps the first model's architecture, classes and scaling."""
    first = info_of(start)
    if first.task != dataset.manifest.task or settings.arch not in (
        (),
        (first.arch,),
        (f"{first.arch}:{getattr(first.config, 'features', '')}",),
    ):
        raise UsageError(f"{start.folder} is a {first.task} model, {first.arch}, and can only be adapted as one.")
    if changed := task_named(first.task).differences(first.transform, dataset.manifest.settings):
        raise MillsightError(f"{start.folder} cannot take this dataset. Preprocess it with {', '.join(changed)}.")
    if not first.architecture.is_network:
        raise UsageError(f"--from adapts networks, and {first.arch} is none. Train it on all of the labels instead.")
    gentle = ADAPTING | {"learning_rate": first.config.learning_rate * ADAPTING_RATE}
    config = config_for(first.task, first.arch, settings, beneath=first.config.model_dump() | gentle)
    config = config.model_copy(update=first.config.model_dump(include=STRUCTURE))
    return plan_job(dataset, first.arch, config, settings, groups, list(settings.holdout), classes=first.classes)
