"""A dataset to a sweep and its winning model."""

import time
from dataclasses import asdict, replace

import polars as pl

from millsight.artifacts.artifact import Artifact, Manifest
from millsight.artifacts.output import claim
from millsight.cluster.sharing import require_shared
from millsight.config.settings import TrainSettings, TuneSettings
from millsight.errors import MillsightError, UsageError
from millsight.pipelines.catalog import config_for, labelled_groups, one_architecture, plan_job, space_for, task_named
from millsight.pipelines.launchers import run_jobs
from millsight.pipelines.search import Search, Trial
from millsight.pipelines.train import train
from millsight.tasks.training_job import TrainingJob
from millsight.training.folds import make_folds, without
from millsight.training.metrics import add, metrics
from millsight.vocabulary import classes_of

TRIALS = 16
SEARCH_FOLDS = 3


def tune(dataset_folder: str, out: str, settings: TuneSettings) -> Artifact:
    dataset = Artifact.open(dataset_folder, "dataset")
    name, groups = dataset.manifest.task, labelled_groups(dataset)
    if settings.preset == "paper-leaky":
        raise UsageError("A sweep always splits by tool or machine. Use --preset paper.")
    arch = one_architecture(name, settings)
    config, (space, is_grid) = config_for(name, arch, settings), space_for(name, arch, settings)
    trials = settings.trials or (None if is_grid else TRIALS)
    tests = _test_folds(groups, settings)
    # The first search chooses the saved model. A nested sweep has one more for each test fold.
    searches: dict[str, list[str]] = ({"all": []} if settings.nested or not tests else {}) | tests
    require_shared(dataset_folder)

    with claim(out, "sweep") as output:
        require_shared(out)

        def job(among: list[str], tested: list[str]) -> TrainingJob:
            return plan_job(dataset, arch, config, settings, without(among, tested), tested)

        tried: dict[str, list[Trial]] = {}
        began = time.perf_counter()
        for search, unseen in searches.items():
            seen = without(groups, unseen)
            folds = make_folds(seen, settings.folds or min(SEARCH_FOLDS, len(seen)))
            tried[search] = Search({f: job(seen, held) for f, held in folds.items()}, space, trials).run(output)
        search_s = time.perf_counter() - began
        winners = {search: _winner(own) for search, own in tried.items()}
        testing = [
            replace(job(groups, unseen).with_config(winners[fold].config), labels={"arch": arch, "fold": fold})
            for fold, unseen in tests.items()
        ]
        results = run_jobs(testing, output)

        best = next(iter(winners.values()))
        training = {arch: config.model_dump(exclude_unset=True) | best.config}
        train(
            dataset_folder,
            f"{out}/model",
            TrainSettings.of(settings).model_copy(update={"training": training, "epochs": None}),
        )
        task = task_named(name)
        untested = f"There is no test score: the search used all {task.groups}. Use --holdout, or fewer --folds."
        manifest = Manifest(
            kind="sweep",
            task=name,
            origin=dataset.manifest.origin,
            settings={"arch": arch, "recipe": config.model_dump(mode="json"), "space": space},
            counts={"trials": sum(map(len, tried.values()))},
            notes=[] if tests else [untested],
            details={
                "winner": {name: value for name, value in asdict(best).items() if name not in ("parts", "is_final")},
                "search_s": search_s,
                "searched": {search: without(groups, unseen) for search, unseen in searches.items()},
                "protocol": f"{task.groups} that the search never saw",
                "held_out": [group for unseen in tests.values() for group in unseen],
                "metrics": metrics(
                    add(result.tally for result in results), classes_of(name, dataset.manifest.settings)
                ),
            },
            inputs={"dataset": dataset.version},
            parts=[output.staging.put_table("trials", _table(tried)), *(p for result in results for p in result.parts)],
        )
        return output.commit(manifest)


def _test_folds(groups: list[str], settings: TuneSettings) -> dict[str, list[str]]:
    """The groups that are kept from the search: those asked for, or else one fold if enough others remain."""
    if settings.holdout:
        if settings.nested:
            raise UsageError("--nested tests on every group in turn, so it takes no --holdout.")
        return {"holdout": list(settings.holdout)}
    folds = make_folds(groups, None)
    fold, held = next(iter(folds.items()))
    if settings.nested:
        return folds
    return {fold: held} if len(groups) - len(held) >= (settings.folds or 2) else {}


def _winner(trials: list[Trial]) -> Trial:
    """The best over all folds. A trial that was stopped early has only its first folds, and cannot win."""
    if not (complete := [trial for trial in trials if trial.status == "complete"]):
        raise MillsightError(f"No trial was completed. The first one {trials[0].status}")
    return max(complete, key=lambda trial: trial.merit)


def _table(tried: dict[str, list[Trial]]) -> pl.DataFrame:
    rows = [
        {"search": search, "trial": number, "status": trial.status, "balanced_accuracy": trial.score}
        | ({} if trial.wear_mae_um is None else {"wear_mae_um": trial.wear_mae_um})
        | trial.config
        | {f"fold_{fold}": score for fold, score in trial.by_fold.items()}
        for search, trials in tried.items()
        for number, trial in enumerate(trials, 1)
    ]
    return pl.DataFrame(rows, infer_schema_length=None)
