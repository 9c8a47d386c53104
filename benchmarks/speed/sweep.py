"""A 24-trial, 3-fold sweep of short ``cca-cnn`` runs, beside a Ray Train run for each of the same trials."""

import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.speed.harness import Bench, seconds, warm_ray

import millsight
from millsight.artifacts.staging import Staging
from millsight.config.settings import TrainSettings
from millsight.pipelines.catalog import config_for, plan_job
from millsight.tasks.training_job import TrainingJob
from millsight.training.folds import make_folds, without

TRIALS, TIMED_TRIALS = 24, 6
SHORT = {"cca-cnn": {"examples": 256, "epochs": 2}}
TOOLS = ["c1", "c4", "c6"]


def in_ray_train(trial: list[TrainingJob], storage: Path) -> float:
    """One run for all of a trial's folds, on one CPU: the cheapest way to give each trial a run."""
    from ray.train import RunConfig, ScalingConfig
    from ray.train.torch import TorchTrainer

    def folds() -> None:
        recalls = []
        for job in trial:
            matrix = job.conclude(Staging(""), *job.fit()).tally.confusion
            recalls += [row[code] / sum(row) for code, row in enumerate(matrix)]
        (storage / "score").write_text(str(statistics.mean(recalls)))

    config = RunConfig(name="trial", storage_path=str(storage))
    TorchTrainer(folds, scaling_config=ScalingConfig(num_workers=1), run_config=config).fit()
    return float((storage / "score").read_text())


def run(bench: Bench) -> None:
    dataset, settings = millsight.inspect(bench.wear_dataset()).output, TrainSettings(training=SHORT)
    config, tried = config_for("wear", "cca-cnn", settings), []

    def ours() -> float:
        """The search alone: the winner's refit is the same on both sides."""
        sweep = millsight.tune(
            dataset.folder, bench.fresh("out"), arch="cca-cnn", trials=TRIALS, folds=3, training=SHORT
        )
        tried[:] = sweep.table("trials").to_dicts()
        return sweep.manifest.details["search_s"]

    def one(trial: dict) -> None:
        changes = {name: value for name, value in trial.items() if name in type(config).model_fields}
        folds = [held for fold, held in make_folds(TOOLS, 3).items() if trial[f"fold_{fold}"] is not None]
        runs = [
            plan_job(dataset, "cca-cnn", config, settings, without(TOOLS, held), held).with_config(changes)
            for held in folds
        ]
        score = in_ray_train(runs, bench.fresh(f"train-{trial['trial']}"))
        assert abs(score - trial["balanced_accuracy"]) < 0.02

    def theirs() -> float:
        import ray

        with ThreadPoolExecutor(int(ray.cluster_resources()["CPU"])) as pool:
            return seconds(lambda: list(pool.map(one, tried[:: TRIALS // TIMED_TRIALS]))) * TRIALS / TIMED_TRIALS

    with warm_ray():
        bench.compare(f"a sweep of {TRIALS} trials", ours, {f"a Ray Train run each ({TIMED_TRIALS} timed)": theirs})
