"""The calls that turn raw data into answers."""

from __future__ import annotations  # or `inspect.signature` would need the names that load lazily

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from millsight.api.calls import calls_of, given, outcome_of
from millsight.api.public import Location, Names, Pairs, Table, Time, public

if TYPE_CHECKING:
    import polars as pl

    from millsight.outcome import Outcome
    from millsight.training.model import Model

_NOT_THE_PLANTS = {"labels": "", "status_column": ""}
"""Overrides the labels in the plant's file, which are for training and not for measuring a model."""


@public
def score(
    model: Location | None = None,
    source: Location | Table | None = None,
    results: Location | None = None,
    *,
    prune: bool = False,
    report: bool | None = None,
    labels: Location | Table | None = None,
    status_column: str | None = None,
    origin: Literal["real", "surrogate", "simulated"] | None = None,
    columns: Names | None = None,
    exclude: Names | None = None,
    rate: float | None = None,
    timezone: str | None = None,
    date_order: Literal["day-first", "month-first"] | None = None,
    unit: str | None = None,
    machine_column: str | None = None,
    time_column: str | None = None,
    wide: bool | None = None,
    where: Pairs | None = None,
    on_change: bool | None = None,
    energy: Literal["total", "interval"] | None = None,
    state_map: Pairs | None = None,
    machine: Names | None = None,
    aliases: Mapping[str, str] | None = None,
    since: Time | None = None,
    until: Time | None = None,
    max_gap_s: float | None = None,
    skip: Location | Sequence[Location] | None = None,
    tool_column: str | None = None,
    cut_column: str | None = None,
    wear_column: Names | None = None,
    tool_changes: Location | Table | None = None,
    measurements: Location | Table | None = None,
    wear_limit_um: float | None = None,
    min_state_s: float | None = None,
    voltage_v: float | None = None,
    power_factor: float | None = None,
    levels: Mapping[str, Any] | None = None,
    working_states: Names | None = None,
    tariff: Mapping[str, Any] | None = None,
    shifts: Mapping[str, Any] | None = None,
    working_days: Names | None = None,
    holidays: str | Sequence[Time] | None = None,
    short_stop_s: float | None = None,
    retired: Names | None = None,
    config: Location | None = None,
) -> Outcome:
    """Turn raw files into answers, and add them to the history in ``results``.

    With no folders, it works on each source that the plant's file names. The model is measured only against
    ``labels`` or a ``status_column`` given here, and never against those of the plant's file.

    Returns
    -------
    Outcome
        The results, with each ``table``, and any files that were rejected.

    Examples
    --------
    >>> import millsight
    >>> _ = millsight.simulate("fleet", "fleet", machines=2, hours=0.5, rate_hz=5)
    >>> results = millsight.score("auto", "fleet/logs", "results", tariff={"price_per_kwh": 0.2})
    >>> sorted(results.table("machines")["machine"])
    ['m01', 'm02']
    """
    settings = given(locals(), "model", "source", "results", "prune")
    from millsight.artifacts.artifact import Artifact
    from millsight.config.settings import ScoreSettings
    from millsight.pipelines.catalog import refuse_unused
    from millsight.pipelines.score import score as run
    from millsight.vocabulary import AUTO

    is_auto = model == AUTO
    task = "state" if is_auto or since or until or machine else None
    folders = ({} if is_auto else {"model": model}) | {"source": source, "results": results}
    calls = calls_of(ScoreSettings, _NOT_THE_PLANTS | settings, config, task, **folders)
    models = [AUTO if is_auto else each.at["model"] for each in calls]
    refuse_unused(settings, {"state" if is_auto else Artifact.open(each, "model").manifest.task for each in models})
    return outcome_of(
        [
            run(own, each.at["source"], each.at["results"], each.settings, prune=prune)
            for own, each in zip(models, calls, strict=True)
        ]
    )


@public
def load(model: Location) -> Predictor:
    """Open a trained model, to answer from tables in memory.

    Returns
    -------
    Predictor
        Its ``predict`` gives the answers.

    Examples
    --------
    >>> import millsight
    >>> import polars as pl
    >>> rows = [(tool, cut, 100 + cut, 10 * cut + 5) for tool in "AB" for cut in range(1, 31)]
    >>> table = pl.DataFrame(rows, ["tool", "cut", "force_mean", "wear_um"], orient="row")
    >>> _ = millsight.preprocess("wear", table, "dataset")
    >>> _ = millsight.train("dataset", "model")
    >>> millsight.load("model").predict(table)["stage"][0]
    'initial'
    """
    from millsight.filesystems.storage import absolute
    from millsight.pipelines.predict import load as run

    return Predictor(run(absolute(model)))


@dataclass(frozen=True)
class Predictor:
    """A trained model in memory, as ``load`` gives it."""

    _model: Model = field(repr=False)

    @public
    def predict(
        self,
        source: Location | Table,
        *,
        labels: Location | Table | None = None,
        columns: Names | None = None,
        exclude: Names | None = None,
        rate: float | None = None,
        timezone: str | None = None,
        date_order: Literal["day-first", "month-first"] | None = None,
        unit: str | None = None,
        machine_column: str | None = None,
        time_column: str | None = None,
        wide: bool | None = None,
        where: Pairs | None = None,
        on_change: bool | None = None,
        energy: Literal["total", "interval"] | None = None,
        state_map: Pairs | None = None,
        machine: Names | None = None,
        aliases: Mapping[str, str] | None = None,
        since: Time | None = None,
        until: Time | None = None,
        max_gap_s: float | None = None,
        skip: Location | Sequence[Location] | None = None,
        tool_column: str | None = None,
        cut_column: str | None = None,
        wear_column: Names | None = None,
        tool_changes: Location | Table | None = None,
        measurements: Location | Table | None = None,
        wear_limit_um: float | None = None,
        min_state_s: float | None = None,
        voltage_v: float | None = None,
        power_factor: float | None = None,
        config: Location | None = None,
    ) -> pl.DataFrame:
        """Answer for this source alone, and keep nothing. A file that ``score`` would reject is an error.

        Returns
        -------
        polars.DataFrame
            The rows of ``cuts`` or ``intervals`` that ``score`` would give, without ``model``.

        Examples
        --------
        >>> import millsight
        >>> import polars as pl
        >>> rows = [(tool, cut, 100 + cut, 10 * cut + 5) for tool in "AB" for cut in range(1, 31)]
        >>> table = pl.DataFrame(rows, ["tool", "cut", "force_mean", "wear_um"], orient="row")
        >>> _ = millsight.preprocess("wear", table, "dataset")
        >>> _ = millsight.train("dataset", "model")
        >>> measured = pl.DataFrame({"tool": "A", "cut": [10], "wear_um": [140]})
        >>> millsight.load("model").predict(table, measurements=measured)["wear_um"][9]
        140.0
        """
        settings = given(locals(), "self", "source")
        from millsight.config.settings import ScoreSettings
        from millsight.pipelines.catalog import refuse_unused
        from millsight.pipelines.predict import predict as run

        refuse_unused(settings, {self._model.info.task})
        (call,) = calls_of(ScoreSettings, _NOT_THE_PLANTS | settings, config, None, source=source)
        return run(self._model, call.at["source"], call.settings)
