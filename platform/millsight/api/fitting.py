"""The calls that fit models to a dataset."""

from __future__ import annotations  # or `inspect.signature` would need the names that load lazily

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from millsight.api.calls import calls_of, given, outcome_of
from millsight.api.public import Location, Names, public

if TYPE_CHECKING:
    from millsight.artifacts.artifact import Artifact
    from millsight.config.settings import FitSettings
    from millsight.outcome import Outcome


@public
def train(
    dataset: Location | None = None,
    model: Location | None = None,
    *,
    arch: Names | None = None,
    holdout: Names | None = None,
    start_from: Location | None = None,
    preset: Literal["paper", "paper-leaky"] | None = None,
    workers: int | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    training: Mapping[str, Mapping[str, Any]] | None = None,
    wear_limit_um: float | None = None,
    min_state_s: float | None = None,
    voltage_v: float | None = None,
    power_factor: float | None = None,
    config: Location | None = None,
) -> Outcome:
    """Fit a model, and test it on the tools or machines in ``holdout``.

    With no folders, it works on each source that the plant's file names.

    Returns
    -------
    Outcome
        The model. Its ``metrics`` are of those held out, and empty if there are none.

    Examples
    --------
    >>> import millsight
    >>> _ = millsight.simulate("cutters", "cutters", cuts=60, rows=100)
    >>> _ = millsight.preprocess("wear", "cutters", "dataset")
    >>> model = millsight.train("dataset", "model", holdout="c6", training={"forests": {"trees": 10}})
    >>> model.manifest.details["trained_on"]
    ['c1', 'c4']
    >>> model.metrics["worst_tool"]
    'c6'
    """
    settings = given(locals(), "dataset", "model")
    from millsight.config.settings import TrainSettings
    from millsight.pipelines.train import train as run

    return _fit(run, TrainSettings, settings, config, dataset=dataset, model=model)


@public
def evaluate(
    dataset: Location | None = None,
    out: Location | None = None,
    *,
    arch: Names | None = None,
    folds: int | None = None,
    seeds: int | None = None,
    preset: Literal["paper", "paper-leaky"] | None = None,
    workers: int | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    training: Mapping[str, Mapping[str, Any]] | None = None,
    wear_limit_um: float | None = None,
    min_state_s: float | None = None,
    voltage_v: float | None = None,
    power_factor: float | None = None,
    config: Location | None = None,
) -> Outcome:
    """Cross-validate architectures, holding out whole tools or machines.

    With no folders, it works on each source that the plant's file names.

    Returns
    -------
    Outcome
        The evaluation. Its ``metrics`` are the first architecture's, pooled over the folds.

    Examples
    --------
    >>> import millsight
    >>> _ = millsight.simulate("cutters", "cutters", cuts=60, rows=100)
    >>> _ = millsight.preprocess("wear", "cutters", "dataset")
    >>> evaluation = millsight.evaluate("dataset", "evaluation", arch="counting")
    >>> evaluation.table("metrics")["fold"].to_list()
    ['T1', 'T2', 'T3']
    """
    settings = given(locals(), "dataset", "out")
    from millsight.config.settings import EvaluateSettings
    from millsight.pipelines.evaluate import evaluate as run

    return _fit(run, EvaluateSettings, settings, config, dataset=dataset, evaluation=out)


@public
def tune(
    dataset: Location | None = None,
    out: Location | None = None,
    *,
    arch: Names | None = None,
    trials: int | None = None,
    search: Mapping[str, Mapping[str, Any]] | None = None,
    folds: int | None = None,
    holdout: Names | None = None,
    nested: bool | None = None,
    preset: Literal["paper", "paper-leaky"] | None = None,
    workers: int | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    training: Mapping[str, Mapping[str, Any]] | None = None,
    wear_limit_um: float | None = None,
    min_state_s: float | None = None,
    voltage_v: float | None = None,
    power_factor: float | None = None,
    config: Location | None = None,
) -> Outcome:
    """Search hyperparameters on Ray Tune, and fit the winner again into ``out/model``.

    With no folders, it works on each source that the plant's file names.

    Returns
    -------
    Outcome
        The sweep. Its ``metrics`` are of tools or machines that the search never saw.

    Examples
    --------
    >>> import millsight
    >>> _ = millsight.simulate("cutters", "cutters", cuts=60, rows=100)
    >>> _ = millsight.preprocess("wear", "cutters", "dataset")
    >>> sweep = millsight.tune("dataset", "sweep", trials=2, search={"forests": {"trees": [5, 10]}})
    >>> len(sweep.table("trials"))
    2
    """
    settings = given(locals(), "dataset", "out")
    from millsight.config.settings import TuneSettings
    from millsight.pipelines.tune import tune as run

    return _fit(run, TuneSettings, settings, config, dataset=dataset, sweep=out)


def _fit(
    pipeline: Callable[..., Artifact],
    kind: type[FitSettings],
    settings: dict[str, Any],
    config: Location | None,
    **folders: Location | None,
) -> Outcome:
    from millsight.pipelines.catalog import refuse_unused_in_fitting

    calls = calls_of(kind, settings, config, None, **folders)
    refuse_unused_in_fitting(settings, [(each.at["dataset"], each.settings) for each in calls])
    return outcome_of([pipeline(*(each.at[role] for role in folders), each.settings) for each in calls])
