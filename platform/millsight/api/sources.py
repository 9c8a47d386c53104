"""The calls that look at raw data, and make a dataset or labels of it."""

from __future__ import annotations  # or `inspect.signature` would need the names that load lazily

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from millsight.api.calls import calls_of, given, outcome_of
from millsight.api.public import Location, Names, Pairs, Table, Time, public

if TYPE_CHECKING:
    from millsight.outcome import Outcome


@public
def inspect(
    path: Location | Table,
    *,
    at: str | None = None,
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
    config: Location | None = None,
) -> Outcome:
    """Say what a raw file, a folder or an output is or, with ``machine`` and ``at``, what a machine was doing.

    Returns
    -------
    Outcome
        Its ``facts`` describe raw files. For an output it has the ``manifest`` and each ``table``.

    Examples
    --------
    >>> import millsight
    >>> _ = millsight.simulate("fleet", "fleet", machines=2, hours=0.5, rate_hz=5)
    >>> millsight.inspect("fleet/labels.csv").facts[0]["kind"]
    'state labels'
    """
    settings = given(locals(), "path", "at")
    from millsight.config.settings import InspectSettings
    from millsight.report.inspection import inspect as run

    (call,) = calls_of(InspectSettings, settings, config, None, source=path)
    return run(call.at["source"], call.settings, at=at, given=set(settings))


@public
def preprocess(
    task: Literal["wear", "state"] | None = None,
    source: Location | Table | None = None,
    dataset: Location | None = None,
    *,
    prune: bool = False,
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
    conditions: Names | None = None,
    wear_limit_um: float | None = None,
    window: int | None = None,
    grid_hz: float | None = None,
    cutoff_hz: float | None = None,
    taps: int | None = None,
    scales: int | None = None,
    wavelet: str | None = None,
    config: Location | None = None,
) -> Outcome:
    """Turn raw cuts or power logs into a dataset.

    With no folders, it works on each source that the plant's file names.

    Returns
    -------
    Outcome
        The dataset, with any files that were rejected.

    Examples
    --------
    >>> import millsight
    >>> _ = millsight.simulate("cutters", "cutters", cuts=60, rows=100)
    >>> dataset = millsight.preprocess("wear", "cutters", "dataset")
    >>> dataset.manifest.counts["cuts"]
    180
    """
    settings = given(locals(), "task", "source", "dataset", "prune")
    from millsight.config.settings import PreprocessSettings
    from millsight.pipelines.catalog import refuse_unused, task_named
    from millsight.pipelines.preprocess import preprocess as run

    if task or source:
        task_named(str(task))
    calls = calls_of(PreprocessSettings, settings, config, task, source=source, dataset=dataset)
    refuse_unused(settings, {task or each.task for each in calls})
    return outcome_of(
        [run(task or each.task, each.at["source"], each.at["dataset"], each.settings, prune=prune) for each in calls]
    )


@public
def label(
    source: Location | Table,
    labels: Location,
    *,
    review: bool = False,
    start_from: Location | Table | None = None,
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
    grid_hz: float | None = None,
    levels: Mapping[str, Any] | None = None,
    working_states: Names | None = None,
    config: Location | None = None,
) -> Outcome:
    """Draft state labels for logs that have none and, with ``review``, write a page for correcting them.

    It uses no labels from the plant's file, and ``start_from`` only if given here.

    Returns
    -------
    Outcome
        Its ``files`` are those written, and its ``facts`` give the hours in each state.

    Examples
    --------
    >>> import millsight
    >>> _ = millsight.simulate("fleet", "fleet", machines=2, hours=0.5, rate_hz=5)
    >>> drafted = millsight.label("fleet/logs", "labels.csv", review=True)
    >>> [file.rpartition("/")[2] for file in drafted.files]
    ['labels.csv', 'labels.html']
    """
    settings = given(locals(), "source", "labels", "review")
    from millsight.config.settings import LabelSettings
    from millsight.pipelines.label import label as run

    not_the_plants = dict.fromkeys(("labels", "status_column", "start_from"), "")
    (call,) = calls_of(LabelSettings, not_the_plants | settings, config, None, source=source, labels=labels)
    return run(call.at["source"], call.at["labels"], call.settings, review=review)
