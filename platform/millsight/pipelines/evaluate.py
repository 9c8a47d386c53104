"""Cross-validation by tool or machine, over architectures and seeds."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import polars as pl

from millsight.artifacts.artifact import Artifact, Manifest
from millsight.artifacts.output import claim
from millsight.cluster.sharing import require_shared
from millsight.config.settings import EvaluateSettings
from millsight.pipelines.catalog import architectures_asked, config_for, labelled_groups, plan_job
from millsight.pipelines.launchers import run_jobs
from millsight.training.folds import make_folds, without
from millsight.training.metrics import add, metrics
from millsight.vocabulary import classes_of

LEAKY_SEEDS = 20
"""The state paper's figures are means of this many runs."""
_SCORES = (
    "accuracy",
    "balanced_accuracy",
    "wear_mae_um",
    "wear_coverage",
    "sample_accuracy",
    "held_out_balanced_accuracy",
)


def evaluate(dataset_folder: str, out: str, settings: EvaluateSettings) -> Artifact:
    dataset = Artifact.open(dataset_folder, "dataset")
    name, groups = dataset.manifest.task, labelled_groups(dataset)
    leaky, classes = settings.preset == "paper-leaky", classes_of(name, dataset.manifest.settings)
    folds = _leaky_fold(groups) if leaky else make_folds(groups, settings.folds)
    archs = architectures_asked(name, settings)
    seeds = settings.seeds or (LEAKY_SEEDS if leaky else 1)
    configs = {arch: config_for(name, arch, settings) for arch in archs}
    jobs = [
        replace(job.with_config({"seed": seed}), labels={"arch": arch, "fold": fold, "seed": seed})
        for arch, config in configs.items()
        for fold, held in folds.items()
        for job in [plan_job(dataset, arch, config, settings, without(groups, held), held)]
        for seed in range(config.seed, config.seed + seeds)
    ]
    require_shared(dataset_folder)

    with claim(out, "evaluation") as output:
        require_shared(out)
        results = run_jobs(jobs, output)

        runs = [
            job.labels | asdict(result.log) | {"tally": result.tally} | metrics(result.tally, classes)
            for job, result in zip(jobs, results, strict=True)
        ]
        comparison = [_compare([run for run in runs if run["arch"] == arch], classes) for arch in archs]
        columns = ("arch", "fold", "seed", *_SCORES, "train_s", "predict_s")
        scores = pl.DataFrame({column: [run.get(column) for run in runs] for column in columns})
        tables = {"metrics": scores.cast(dict.fromkeys(_SCORES, pl.Float64)), "confusion": _confusion(runs)}
        manifest = Manifest(
            kind="evaluation",
            task=name,
            origin=dataset.manifest.origin,
            settings={str(job.labels["arch"]): job.info.to_json()["recipe"] for job in reversed(jobs)},
            notes=sorted({job.info.architecture.caveat for job in jobs} - {""}),
            details={
                "protocol": jobs[0].protocol,
                "folds": folds,
                "held_out": folds["80/20"] if leaky else [],
                "seeds": sorted({run["seed"] for run in runs}),
                "comparison": comparison,
                "metrics": comparison[0]["metrics"],
            },
            inputs={"dataset": dataset.version},
            parts=[
                *(output.staging.put_table(table, rows) for table, rows in tables.items()),
                *(part for result in results for part in result.parts),
            ],
        )
        return output.commit(manifest)


def _leaky_fold(groups: list[str]) -> dict[str, list[str]]:
    """The first fold's groups stay out of the random split, so that the same model shows what the leak is worth."""
    first, *_ = make_folds(groups, None).values() if len(groups) > 1 else [[]]
    return {"80/20": first}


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
        "curves": {run["fold"]: run["curve"] for run in runs if run["curve"] and run["seed"] == runs[0]["seed"]},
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
