"""Where the hours and kilowatt-hours went, by day, shift and state."""

import math

import polars as pl

from millsight.config.settings import AnswerSettings, ScoreSettings, Tariff
from millsight.readers.durations import HOUR, SECOND
from millsight.state.answers.runs import DAY_OF_RUN, LENGTH, MIDDLE, cost, date_of, is_logged, total
from millsight.state.answers.shifts import with_shifts
from millsight.state.answers.timeline import by_quarter
from millsight.vocabulary import in_order

JOULES_PER_KWH = 3.6e6
TOTALS = pl.Schema(
    {
        "machine": pl.String,
        "day": pl.Date,  # the UTC day that the runs are filed under
        "date": pl.Date,  # the plant's
        "shift_date": pl.Date,
        "shift": pl.String,
        "state": pl.String,
        "hours": pl.Float64,
        "energy_kwh": pl.Float64,
        "fed_back_kwh": pl.Float64,
        "first_ns": pl.Int64,  # these three are null with no clock
        "last_ns": pl.Int64,
        "longest_gap_ns": pl.Int64,
    }
)
WASTE = pl.col("energy_kwh").clip(0)
"""The energy that a row of non-working time wasted: none, and never less, if it fed back more than it drew."""


def watts_per_unit(unit: str, settings: AnswerSettings) -> float | None:
    """The factor from a signal's unit to watts; None if it is not known.

    A current is the line current of a balanced three-phase load, and ``voltage_v`` is between lines.
    """
    if unit == "A" and settings.voltage_v and settings.power_factor:
        return math.sqrt(3) * settings.voltage_v * settings.power_factor
    return 1.0 if unit == "W" else None


def with_energy(runs: pl.DataFrame, settings: AnswerSettings) -> pl.DataFrame:
    factors = {unit: watts_per_unit(unit, settings) for unit in ("W", "A")}
    kwh = pl.col("unit").replace_strict(factors, default=None, return_dtype=pl.Float64) / JOULES_PER_KWH
    fed_back = pl.max_horizontal(pl.col("backflow") * LENGTH / SECOND, -pl.col("integral"))
    return runs.with_columns(energy_kwh=pl.col("integral") * kwh, fed_back_kwh=fed_back * kwh)


def totals(runs: pl.DataFrame, settings: ScoreSettings) -> pl.DataFrame:
    """Hours and energy by machine, day, shift and state, as in ``TOTALS``. They hold no price, so suit any tariff."""
    # Runs never cross a quarter of an hour, so only gaps need cutting, and quarters settle every odd midnight.
    runs = runs.with_columns(day="day" if "day" in runs else DAY_OF_RUN, gap=pl.when(~is_logged()).then(LENGTH))
    pieces = pl.concat([runs.filter(is_logged()), by_quarter(runs.filter(~is_logged())).drop("quarter")])
    on_clock = pl.when(pl.first("clocked"))
    return (
        with_energy(with_shifts(pieces, settings), settings)
        .group_by("machine", "day", date_of(MIDDLE, settings).alias("date"), "shift_date", "shift", "state")
        .agg(
            (LENGTH.sum() / HOUR).alias("hours"),
            total("energy_kwh"),
            total("fed_back_kwh"),
            first_ns=on_clock.then(pl.min("start_ns")),
            last_ns=on_clock.then(pl.max("end_ns")),
            longest_gap_ns=on_clock.then(pl.max("gap")),
        )
    )


def daily(totals: pl.DataFrame, tariff: Tariff) -> pl.DataFrame:
    """The ``daily`` table."""
    days = totals.group_by("machine", "date", "state").agg(pl.sum("hours"), total("energy_kwh"), total("fed_back_kwh"))
    state = pl.col("state").cast(pl.Enum(in_order(days["state"].unique())))
    return days.sort("machine", "date", state).select(
        pl.exclude("fed_back_kwh"), *worth(pl.col("energy_kwh"), tariff), "fed_back_kwh"
    )


def worth(kwh: pl.Expr, tariff: Tariff, prefix: str = "") -> list[pl.Expr]:
    """The columns ``cost`` and ``co2_kg`` of this energy, each null if the tariff lacks its factor."""
    co2_kg = kwh * pl.lit(tariff.co2_kg_per_kwh, pl.Float64)
    return [cost(kwh, tariff).alias(f"{prefix}cost"), co2_kg.alias(f"{prefix}co2_kg")]
