"""Cross-validation by tool or machine, over architectures and seeds."""

from itertools import product
from typing import Any

import numpy as np
import polars as pl

from millsight.files.output import claim
from millsight.files.staging import Record
from millsight.files.stored import Manifest, Stored
from millsight.learning.experiment import Experiment
from millsight.learning.fitting import Fit, labelled_groups
from millsight.learning.folds import make_folds, without
from millsight.learning.metrics import add, metrics
from millsight.learning.model import architectures_asked, recipe_for
from millsight.settings import Settings
from millsight.stages.experiments import run_experiments
from millsight.stages.sharing import require_shared
from millsight.task import task_named

LEAKY_SEEDS = 20
"""The state paper's figures are means of this many runs."""
_SCORES = ("accuracy", "balanced_accuracy", "wear_mae_um", "wear_coverage")


def evaluate(dataset_folder: str, out: str, settings: Settings) -> Stored:
    dataset = Stored.open(dataset_folder, "dataset")
    name, groups = dataset.manifest.task, labelled_groups(dataset)
    leaky, classes = settings.preset == "paper-leaky", task_named(name).classes
    folds = {"80/20": []} if leaky else make_folds(groups, settings.folds)
    archs = architectures_asked(name, settings)
    seeds = range(settings.seed, settings.seed + (settings.seeds or (LEAKY_SEEDS if leaky else 1)))
    fits = {
        (arch, fold, seed): Fit.plan(
            dataset, arch, recipe_for(name, arch, settings).model_copy(update={"seed": seed}), without(groups, held)
        )
        for arch, (fold, held), seed in product(archs, folds.items(), seeds)
    }
    require_shared(dataset_folder)

    with claim(out, "evaluation") as output:
        require_shared(out)
        experiments = [
            Experiment(fit, folds[fold], settings, output.staging, labels={"arch": arch, "fold": fold, "seed": seed})
            for (arch, fold, seed), fit in fits.items()
        ]
        records = run_experiments(experiments, output)
        runs = [each.labels | _run(record, classes) for each, record in zip(experiments, records, strict=True)]
        comparison = [_compare([run for run in runs if run["arch"] == arch], classes) for arch in archs]
        columns = ("arch", "fold", "seed", *_SCORES, "train_s", "predict_s")
        scores = pl.DataFrame({column: [run.get(column) for run in runs] for column in columns})
        tables = {"metrics": scores.cast(dict.fromkeys(_SCORES, pl.Float64)), "confusion": _confusion(runs)}
        manifest = Manifest(
            kind="evaluation",
            task=name,
            origin=dataset.manifest.origin,
            settings={arch: fit.card.recipe.model_dump(mode="json") for (arch, _, _), fit in reversed(fits.items())},
            notes=sorted({fit.architecture.caveat for fit in fits.values()} - {""}),
            details={
                "protocol": experiments[0].protocol,
                "folds": folds,
                "seeds": list(seeds),
                "comparison": comparison,
                "metrics": comparison[0]["metrics"],
            },
            inputs={"dataset": dataset.version},
            parts=[
                *(output.staging.put_table(table, rows) for table, rows in tables.items()),
                *(part for record in records for part in record.parts),
            ],
        )
        return output.commit(manifest)


def _run(record: Record, classes: tuple[str, ...]) -> dict[str, Any]:
    return {"tally": record.facts["tally"], **record.facts["log"], **metrics(record.facts["tally"], classes)}


def _compare(runs: list[dict[str, Any]], classes: tuple[str, ...]) -> dict[str, Any]:
    """One architecture: balanced accuracy as the mean over folds, and ``metrics`` over all predictions pooled."""

    def means_by(label: str) -> dict[Any, float]:
        values = dict.fromkeys(run[label] for run in runs)
        return {v: float(np.mean([run["balanced_accuracy"] for run in runs if run[label] == v])) for v in values}

    by_seed = list(means_by("seed").values())
    return {
        "arch": runs[0]["arch"],
        "balanced_accuracy": float(np.mean(by_seed)),
        "spread_over_seeds": float(np.std(by_seed, ddof=1)) if len(by_seed) > 1 else None,
        "by_fold": means_by("fold"),
        "metrics": metrics(add(run["tally"] for run in runs), classes),
        "curves": {run["fold"]: run["curve"] for run in runs if "curve" in run and run["seed"] == runs[0]["seed"]},
        **{time: float(np.mean([run[time] for run in runs])) for time in ("train_s", "predict_s")},
    }


def _confusion(runs: list[dict[str, Any]]) -> pl.DataFrame:
    cells = [
        (run["arch"], run["fold"], run["seed"], label, predicted, count)
        for run in runs
        for label, row in zip(run["classes"], run["confusion"], strict=True)
        for predicted, count in zip(run["classes"], row, strict=True)
    ]
    return pl.DataFrame(cells, ["arch", "fold", "seed", "label", "predicted", "count"], orient="row")
