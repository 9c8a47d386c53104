"""Planned time: which shift each run lies in, and what each shift came to."""

from datetime import UTC, date, datetime, time, timedelta, tzinfo

import numpy as np
import polars as pl

from millsight.config.settings import ScoreSettings
from millsight.readers.durations import HOUR, SECOND
from millsight.state.answers.runs import MIDDLE, cost, date_of, hours_if, is_logged, is_metered, is_working, total
from millsight.state.signals.spans import EARLIEST, LATEST, Spans
from millsight.timezones import zone_named

_PLAN = pl.Schema({"shift_date": pl.Date, "shift": pl.String, "start_ns": pl.Int64, "end_ns": pl.Int64})


def planned(settings: ScoreSettings, start_ns: int, end_ns: int) -> pl.DataFrame:
    """The shifts in and around a span, in order. Their times are on the plant's clock, whatever that does."""
    zone, rows = zone_named(settings.timezone), []
    first, last = (datetime.fromtimestamp(ns // SECOND, UTC).toordinal() for ns in (start_ns, end_ns))
    for day in map(date.fromordinal, range(first - 2, last + 2)):
        for name, shift in settings.shifts_on(day).items():
            rows.append((day, name, *(_instant(day, offset, zone) for offset in shift.offsets)))
    # Where the clocks skip an hour, a time in it comes after those just beyond it.
    start = pl.max_horizontal("start_ns", pl.col("end_ns").cum_max().shift())
    plan = pl.DataFrame(rows, _PLAN, orient="row").sort("shift_date", "start_ns")
    return plan.with_columns(start_ns=start).filter(pl.col("start_ns") < pl.col("end_ns"))


def _instant(day: date, offset: timedelta, zone: tzinfo) -> int:
    return round((datetime.combine(day, time(), zone) + offset).timestamp()) * SECOND


def with_shifts(runs: pl.DataFrame, settings: ScoreSettings) -> pl.DataFrame:
    """The runs, cut where shifts change, with their ``shift`` and ``shift_date``.

    Outside planned time the first is null and the second is the plant's date. With no clock, both are null.
    """
    plan = planned(
        settings, *(ns or 0 for ns in runs.filter("clocked").select(pl.min("start_ns"), pl.max("end_ns")).row(0))
    )
    if settings.shifts:  # no run crosses a midnight
        edges = np.unique([EARLIEST, *plan["start_ns"], *plan["end_ns"], LATEST])
        runs = Spans(edges[:-1], edges[1:]).cut(runs)
    middle = runs.select(pl.when("clocked").then(MIDDLE)).to_series()
    latest = pl.concat([plan.clear(1), plan])[np.searchsorted(plan["start_ns"], middle.fill_null(EARLIEST), "right")]
    inside = pl.when(middle < latest["end_ns"])
    return runs.with_columns(
        shift=inside.then(latest["shift"]),
        shift_date=inside.then(latest["shift_date"]).otherwise(date_of(MIDDLE, settings)),
    )


def by_shift(totals: pl.DataFrame, periods: pl.DataFrame, settings: ScoreSettings) -> pl.DataFrame:
    """The ``shifts`` table. A shift counts as far as it lies in its machine's period, whether or not it was logged."""
    plan = planned(settings, *(ns or 0 for ns in periods.select(pl.min("first_ns"), pl.max("last_ns")).row(0)))
    start, end = pl.max_horizontal("start_ns", "first_ns"), pl.min_horizontal("end_ns", "last_ns")
    key = ["machine", "shift_date", "shift"]
    due = periods.drop_nulls().join(plan, how="cross").filter(start < end)
    due = due.select(*key, "start_ns", planned_hours=(end - start) / HOUR)
    done = totals.filter(is_metered()).drop_nulls("shift_date").group_by(key)
    rows = due.join(
        done.agg(
            total("energy_kwh"),
            total("fed_back_kwh"),
            logged_hours=hours_if(is_logged()),
            working_hours=hours_if(is_working(settings)),
        ),
        key,
        "full",
        coalesce=True,
        nulls_equal=True,
    )
    hours = pl.col("planned_hours", "logged_hours", "working_hours").fill_null(0)
    return (
        rows.sort("machine", "shift_date", "start_ns", nulls_last=True)
        .with_columns(hours)
        .select(
            "machine",
            pl.col("shift_date").alias("date"),
            "shift",
            hours,
            share_of_planned(pl.col("working_hours")).alias("availability"),
            share_of_planned(pl.col("logged_hours")).alias("coverage"),
            "energy_kwh",
            "fed_back_kwh",
            cost=cost(pl.col("energy_kwh"), settings.tariff),
        )
    )


def share_of_planned(hours: pl.Expr) -> pl.Expr:
    return pl.when(pl.col("planned_hours") > 0).then((hours / pl.col("planned_hours")).clip(0, 1))
