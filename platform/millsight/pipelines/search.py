"""One hyperparameter search on Ray Tune. A trial is a configuration, tried on each fold in turn."""

import io
import logging
import uuid
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from itertools import count, product, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from millsight.artifacts.keys import key
from millsight.artifacts.output import Output
from millsight.artifacts.staging import Result, Staging
from millsight.cluster import connection
from millsight.cluster.capacity import Capacity
from millsight.cluster.progress import progress
from millsight.config.architectures import Range, Space
from millsight.errors import ClusterError, DivergedError, MillsightError, plain_cause, plain_errors
from millsight.pipelines.launchers import on_ray_train
from millsight.tasks.training_job import TrainingJob
from millsight.training.metrics import add, metrics

Config = dict[str, Any]

_QUIET = {"TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1", "TUNE_DISABLE_SIGINT_HANDLER": "1"}
_RESTARTS = 5


@dataclass(frozen=True)
class Trial(Result):
    config: Config
    by_fold: dict[str, float]
    """The balanced accuracy."""
    score: float
    """Their mean."""
    status: str
    is_final: bool = True
    """False if it failed in a way that it might not another time, so that a rerun does not recall it."""
    wear_mae_um: float | None = None
    """Pooled over the folds' cuts, where wear is measured."""

    @property
    def merit(self) -> float:
        """What the search raises. It is 0 for a failure."""
        return self.score if self.wear_mae_um is None else 1 / (1 + self.wear_mae_um)


def trials_at_once(trials: int) -> int:
    """Also how many are drawn at random. With more at once, Optuna would propose most before it had seen any result."""
    return max(2, trials // 4)


@dataclass(frozen=True)
class Search:
    folds: dict[str, TrainingJob]
    """With the config that each trial changes."""
    space: Space
    trials: int | None
    """None tries every point of a grid, to the end."""

    def run(self, output: Output) -> list[Trial]:
        """Every trial, in the order they ended. Those that an interrupted run finished are not repeated."""
        name = key([each.key for each in self.folds.values()], self.space, self.trials is None)
        recalled = takewhile(bool, (output.journal.recall(key(name, number), Trial) for number in count()))
        finished = list(filter(None, recalled))[: self.trials]
        first = [point for point in self._first_points() if all(point != trial.config for trial in finished)]
        if not (wanted := len(first) if self.trials is None else self.trials - len(finished)):
            return finished
        with progress("Trials on Ray Tune", len(finished) + wanted) as show:

            def keep(trial: Trial) -> None:
                if trial.is_final:
                    output.journal.remember({key(name, sum(each.is_final for each in finished)): trial})
                finished.append(trial)
                show(len(finished))

            self._tune(first, list(finished), wanted, output, keep)
        return finished

    def _first_points(self) -> list[Config]:
        """The whole grid; or else the defaults, where the space holds them, so that the winner has to beat them."""
        if self.trials is None:
            return [dict(zip(self.space, values, strict=True)) for values in product(*self.space.values())]
        config = next(iter(self.folds.values())).info.config
        defaults = {name: getattr(config, name) for name in self.space}
        return [defaults] if all(defaults[name] in values for name, values in self.space.items()) else []

    def _tune(
        self, first: list[Config], finished: list[Trial], wanted: int, output: Output, keep: Callable[[Trial], None]
    ) -> None:
        example, capacity = next(iter(self.folds.values())), Capacity.of_cluster()
        from ray import tune
        from ray.tune.schedulers import ASHAScheduler

        at_once = min(wanted, trials_at_once(self.trials)) if self.trials else wanted
        if example.workers > 1:
            need = capacity.for_workers(example.workers, runs=at_once)
        else:
            need = capacity.for_tasks(at_once, networks=example.info.architecture.is_network)
        at_once = min(at_once, capacity.places(need) // example.workers)
        staging, scratch = output.staging, output.scratch("tune")
        failures: list[str] = []

        class Keeper(tune.Callback):
            def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
                if failure := trial.last_result.get("failure") or _failure_of(keep, trial.last_result["report"][0]):
                    failures.append(failure)

            def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
                cause = Path(trial.error_file).read_text().strip().splitlines()[-1]
                keep(Trial(trial.config, {}, 0.0, f"failed: it lost its worker {_RESTARTS + 1} times. {cause}", False))

            def __reduce__(self) -> tuple[Any, ...]:  # Tune pickles its callbacks, for a restore that we never use
                return tune.Callback, ()

        class AtFailure(tune.Stopper):
            def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
                return False

            def stop_all(self) -> bool:
                return bool(failures)

        def report(trial: Trial) -> None:
            tune.report({"score": trial.merit, "report": [trial]})

        def trainable(config: Config) -> None:
            if failure := _failure_of(self._try, config, staging, scratch, need, report):
                tune.report({"score": 0.0, "failure": failure})

        stopping = ASHAScheduler(max_t=len(self.folds), reduction_factor=2) if self.trials else None
        path, filesystem = connection.for_ray(scratch)
        logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
        with connection.environment(_QUIET), redirect_stdout(io.StringIO()):
            tune.Tuner(
                # Ray Train's workers lie outside Tune's accounting, so a trial that starts them takes no CPU itself.
                tune.with_resources(trainable, {"memory": 2.0**27} if example.workers > 1 else need),
                tune_config=tune.TuneConfig(
                    metric="score",
                    mode="max",
                    search_alg=self._searcher(first, finished, seed=example.info.config.seed + len(finished)),
                    scheduler=stopping,
                    num_samples=wanted,
                    max_concurrent_trials=at_once,
                    reuse_actors=True,
                ),
                run_config=tune.RunConfig(
                    verbose=0,
                    callbacks=[Keeper()],
                    stop=AtFailure(),
                    failure_config=tune.FailureConfig(max_failures=_RESTARTS),
                    name=uuid.uuid4().hex,  # new each time, so that Tune never restores, which would unpickle
                    storage_path=path,
                    storage_filesystem=filesystem,
                ),
            ).fit()
        if failures:
            raise MillsightError(failures[0])

    def _try(
        self, config: Config, staging: Staging, scratch: str, need: dict[str, float], report: Callable[[Trial], None]
    ) -> None:
        by_fold: dict[str, float] = {}
        tallies = []
        for fold, base in self.folds.items():
            if (job := base.with_config(config)).workers == 1:
                connection.claim_resources(need)
            try:
                if job.workers > 1:
                    trained = on_ray_train(job, staging, f"{scratch}/{job.key}-{uuid.uuid4().hex}", need)
                else:
                    trained = job.conclude(staging, *job.fit())
            except Exception as error:  # such as a rate at which training diverges, or a width that does not fit
                if (cause := plain_cause(error)) and (
                    isinstance(cause, ClusterError) or not isinstance(cause, MillsightError)
                ):
                    raise
                report(Trial(config, by_fold, 0.0, f"failed: {error}", isinstance(error, DivergedError)))
                return
            by_fold[fold] = metrics(trained.tally, job.info.all_classes)["balanced_accuracy"]
            status = "complete" if len(by_fold) == len(self.folds) else "stopped early"
            tallies.append(trained.tally)
            error_um = metrics(add(tallies), job.info.all_classes).get("wear_mae_um")
            report(Trial(config, dict(by_fold), float(np.mean(list(by_fold.values()))), status, wear_mae_um=error_um))

    def _searcher(self, first: list[Config], finished: list[Trial], *, seed: int) -> Any:
        import optuna
        from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
        from ray.tune.search.optuna import OptunaSearch

        def distribution(values: Range | list[Any]) -> Any:
            if not isinstance(values, Range):
                return CategoricalDistribution(values)
            if isinstance(values.low, int) and isinstance(values.high, int):
                return IntDistribution(values.low, values.high, log=values.log)
            return FloatDistribution(values.low, values.high, log=values.log)

        optuna.logging.set_verbosity(logging.ERROR)
        space = {name: distribution(values) for name, values in self.space.items()}
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=trials_at_once(self.trials or 0), constant_liar=True, seed=seed
        )
        searcher = OptunaSearch(space, metric="score", mode="max", points_to_evaluate=first, sampler=sampler)
        for trial in finished:
            searcher.add_evaluated_point(trial.config, trial.merit)
        return searcher


def _failure_of(call: Callable[..., None], *arguments: Any) -> str | None:
    """A failure of storage or of the cluster as a value, so that Tune neither retries nor wraps it."""
    try:
        with plain_errors():
            call(*arguments)
    except MillsightError as error:
        return str(error)
    return None
