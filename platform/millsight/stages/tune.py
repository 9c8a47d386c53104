"""A dataset to a sweep and its winning model."""

import time

import polars as pl

from millsight.errors import MillsightError, UsageError
from millsight.files.output import claim
from millsight.files.stored import Manifest, Stored
from millsight.learning.experiment import Experiment
from millsight.learning.fitting import Fit, labelled_groups
from millsight.learning.folds import make_folds, without
from millsight.learning.metrics import add, metrics
from millsight.learning.model import one_architecture, recipe_for, space_for
from millsight.settings import Settings
from millsight.stages.experiments import run_experiments
from millsight.stages.search import Search, Trial
from millsight.stages.sharing import require_shared
from millsight.stages.train import train
from millsight.task import task_named

TRIALS = 16
SEARCH_FOLDS = 3


def tune(dataset_folder: str, out: str, settings: Settings) -> Stored:
    dataset = Stored.open(dataset_folder, "dataset")
    name, groups = dataset.manifest.task, labelled_groups(dataset)
    if settings.preset == "paper-leaky":
        raise UsageError("A sweep always splits by tool or machine. Use --preset paper.")
    arch = one_architecture(name, settings)
    recipe, (space, is_grid) = recipe_for(name, arch, settings), space_for(name, arch, settings)
    trials = settings.trials or (None if is_grid else TRIALS)
    tests = _test_folds(groups, settings)
    # The first search chooses the saved model. A nested sweep has one more for each test fold.
    searches: dict[str, list[str]] = ({"all": []} if settings.nested or not tests else {}) | tests
    require_shared(dataset_folder)

    with claim(out, "sweep") as output:
        require_shared(out)

        def experiment(trained: list[str], tested: list[str], **labels: str) -> Experiment:
            fit = Fit.plan(dataset, arch, recipe, without(trained, tested))
            return Experiment(fit, tested, settings, output.staging, labels=dict(labels))

        tried: dict[str, list[Trial]] = {}
        began = time.perf_counter()
        for search, unseen in searches.items():
            seen = without(groups, unseen)
            folds = make_folds(seen, settings.folds or min(SEARCH_FOLDS, len(seen)))
            tried[search] = Search({f: experiment(seen, held) for f, held in folds.items()}, space, trials).run(output)
        search_s = time.perf_counter() - began
        winners = {search: _winner(own) for search, own in tried.items()}
        testing = [
            experiment(groups, unseen, arch=arch, fold=fold).with_recipe(winners[fold]["config"])
            for fold, unseen in tests.items()
        ]
        records = run_experiments(testing, output)

        best = next(iter(winners.values()))
        training = {arch: recipe.model_dump() | best["config"]}
        train(dataset_folder, f"{out}/model", settings.model_copy(update={"training": training, "epochs": None}))
        task = task_named(name)
        untested = f"There is no test score: the search used all {task.groups}. Use --holdout, or fewer --folds."
        manifest = Manifest(
            kind="sweep",
            task=name,
            origin=dataset.manifest.origin,
            settings={"arch": arch, "recipe": recipe.model_dump(mode="json"), "space": space},
            counts={"trials": sum(map(len, tried.values()))},
            notes=[] if tests else [untested],
            details={
                "winner": best,
                "search_s": search_s,
                "searched": {search: without(groups, unseen) for search, unseen in searches.items()},
                "protocol": f"{task.groups} that the search never saw",
                "held_out": [group for unseen in tests.values() for group in unseen],
                "metrics": metrics(add(record.facts["tally"] for record in records), task.classes),
            },
            inputs={"dataset": dataset.version},
            parts=[output.staging.put_table("trials", _table(tried)), *(p for record in records for p in record.parts)],
        )
        return output.commit(manifest)


def _test_folds(groups: list[str], settings: Settings) -> dict[str, list[str]]:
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
    """The best mean over all folds. A trial that was stopped early has only its first folds, and cannot win."""
    if not (complete := [trial for trial in trials if trial["status"] == "complete"]):
        raise MillsightError(f"No trial was completed. The first one {trials[0]['status']}")
    return max(complete, key=lambda trial: trial["score"])


def _table(tried: dict[str, list[Trial]]) -> pl.DataFrame:
    rows = [
        {"search": search, "trial": number, "status": trial["status"], "balanced_accuracy": trial["score"]}
        | trial["config"]
        | {f"fold_{fold}": score for fold, score in trial["by_fold"].items()}
        for search, trials in tried.items()
        for number, trial in enumerate(trials, 1)
    ]
    return pl.DataFrame(rows, infer_schema_length=None)
