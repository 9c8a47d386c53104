"""One hyperparameter search on Ray Tune. A trial is a configuration, tried on each fold in turn."""

import io
import logging
import os
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from itertools import count, product, takewhile
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from millsight.errors import ClusterError, MillsightError, plain_errors
from millsight.files.keys import key
from millsight.files.output import Output
from millsight.files.staging import Record
from millsight.learning.experiment import Experiment
from millsight.learning.metrics import metrics
from millsight.settings import Range, Space
from millsight.stages import cluster
from millsight.stages.capacity import Capacity
from millsight.stages.progress import progress
from millsight.stages.workers import ray_storage, train_on_ray
from millsight.task import task_named

Config = dict[str, Any]
Trial = dict[str, Any]
"""Its ``config``, the balanced accuracy ``by_fold``, their mean as ``score``, and its ``status``."""

_QUIET = {"TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1", "TUNE_DISABLE_SIGINT_HANDLER": "1"}
_RESTARTS = 5


@dataclass(frozen=True)
class Search:
    folds: dict[str, Experiment]
    """With the recipe that each configuration changes."""
    space: Space
    trials: int | None
    """None tries every point of a grid, to the end."""

    def run(self, output: Output) -> list[Trial]:
        """Every trial, in the order they ended. Those that an interrupted run finished are not repeated."""
        name = key([each.key for each in self.folds.values()], self.space, self.trials is None)
        recalled = takewhile(bool, (output.journal.recall(key(name, number)) for number in count()))
        finished = [record.facts for record in recalled if record][: self.trials]
        first = [point for point in self._first_points() if all(point != trial["config"] for trial in finished)]
        wanted = len(first) if self.trials is None else self.trials - len(finished)
        if wanted:
            with progress("Trials", len(finished) + wanted) as show:

                def keep(trial: Trial) -> None:
                    output.journal.remember({key(name, len(finished)): Record(trial)})
                    finished.append(trial)
                    show(len(finished))

                self._tune(first, list(finished), wanted, output.scratch("tune"), keep)
        return finished

    def _first_points(self) -> list[Config]:
        """The whole grid; or else the defaults, where the space holds them, so that the winner has to beat them."""
        if self.trials is None:
            return [dict(zip(self.space, values, strict=True)) for values in product(*self.space.values())]
        recipe = next(iter(self.folds.values())).fit.card.recipe
        defaults = {name: getattr(recipe, name) for name in self.space}
        return [defaults] if all(defaults[name] in values for name, values in self.space.items()) else []

    def _tune(
        self, first: list[Config], finished: list[Trial], wanted: int, scratch: str, keep: Callable[[Trial], None]
    ) -> None:
        example, capacity = next(iter(self.folds.values())), Capacity.of_cluster()
        from ray import tune
        from ray.tune.schedulers import ASHAScheduler

        if example.is_parallel:  # its workers lie outside Tune's accounting, so the trial itself takes no CPU
            workers = example.settings.workers
            need, at_once = {"memory": 2.0**27}, capacity.places(capacity.for_workers(workers)) // workers
        else:
            need = capacity.for_tasks(wanted, networks=example.fit.iterative)
            at_once = capacity.places(need)

        failures: list[str] = []

        class Keeper(tune.Callback):
            def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
                if failure := trial.last_result.get("failure") or _failure_of(keep, trial.last_result["report"][0]):
                    failures.append(failure)

            def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
                cause = Path(trial.error_file).read_text().strip().splitlines()[-1]
                failures.append(f"A trial failed {_RESTARTS + 1} times; a rerun resumes the sweep. {cause}")

            def __reduce__(self) -> tuple[Any, ...]:  # Tune pickles its callbacks, for a restore that we never use
                return tune.Callback, ()

        class AtFailure(tune.Stopper):
            def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
                return False

            def stop_all(self) -> bool:
                return bool(failures)

        def report(trial: Trial) -> None:
            tune.report({"score": trial["score"], "report": [trial]})

        def trainable(config: Config) -> None:
            cluster.use_threads(int(need.get("CPU", 1)))
            if failure := _failure_of(self._try, config, scratch, report):
                tune.report({"score": 0.0, "failure": failure})

        stopping = ASHAScheduler(max_t=len(self.folds), reduction_factor=2) if self.trials else None
        logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
        with patch.dict(os.environ, _QUIET), redirect_stdout(io.StringIO()):
            tune.Tuner(
                tune.with_resources(trainable, need),
                tune_config=tune.TuneConfig(
                    metric="score",
                    mode="max",
                    search_alg=self._searcher(first, finished, seed=example.fit.card.recipe.seed + len(finished)),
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
                    **ray_storage(scratch),
                ),
            ).fit()
        if failures:
            raise MillsightError(failures[0])

    def _try(self, config: Config, scratch: str, report: Callable[[Trial], None]) -> None:
        by_fold: dict[str, float] = {}
        for fold, base in self.folds.items():
            experiment = base.with_recipe(config)
            try:
                folder = f"{scratch}/{experiment.key}"
                record = train_on_ray(experiment, folder) if experiment.is_parallel else experiment.run()
            except ClusterError:
                raise
            except MillsightError as error:  # such as a learning rate at which training diverges
                report({"config": config, "by_fold": by_fold, "score": 0.0, "status": f"failed: {error}"})
                return
            by_fold[fold] = metrics(record.facts["tally"], task_named(base.fit.card.task).classes)["balanced_accuracy"]
            status = "complete" if len(by_fold) == len(self.folds) else "stopped early"
            score = float(np.mean(list(by_fold.values())))
            report({"config": config, "by_fold": dict(by_fold), "score": score, "status": status})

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
        searcher = OptunaSearch(space, metric="score", mode="max", points_to_evaluate=first, seed=seed)
        for trial in finished:
            searcher.add_evaluated_point(trial["config"], trial["score"])
        return searcher


def _failure_of(call: Callable[..., None], *arguments: Any) -> str | None:
    """A failure of storage or of the cluster as a value, so that Tune neither retries nor wraps it."""
    try:
        with plain_errors():
            call(*arguments)
    except MillsightError as error:
        return str(error)
    return None
