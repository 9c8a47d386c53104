"""Where the hours and kilowatt-hours went: by day and state, and by machine."""

import math

import polars as pl

from millsight.config.settings import AnswerSettings, ScoreSettings, Tariff
from millsight.state.answers.runs import DAY_OF_RUN, LENGTH, MIDDLE
from millsight.state.answers.timeline import STATE_NAME, by_quarter, total
from millsight.vocabulary import NO_DATA

JOULES_PER_KWH = 3.6e6
TOTALS = pl.Schema(
    {
        "machine": pl.String,
        "day": pl.Date,  # the UTC day that the runs are filed under
        "date": pl.Date,  # the plant's
        "state": pl.Int8,
        "hours": pl.Float64,
        "energy_kwh": pl.Float64,
    }
)


def watts_per_unit(unit: str, settings: AnswerSettings) -> float | None:
    """A current is the line current of a balanced three-phase load, and ``voltage_v`` is between lines."""
    if unit == "A" and settings.voltage_v and settings.power_factor:
        return math.sqrt(3) * settings.voltage_v * settings.power_factor
    return 1.0 if unit == "W" else None


def with_energy(runs: pl.DataFrame, settings: AnswerSettings) -> pl.DataFrame:
    factors = {unit: watts_per_unit(unit, settings) for unit in ("W", "A")}
    watts = pl.col("unit").replace_strict(factors, default=None, return_dtype=pl.Float64)
    return runs.with_columns(energy_kwh=pl.col("integral") * watts / JOULES_PER_KWH)


def date_of_run(settings: ScoreSettings) -> pl.Expr:
    """Days are the plant's, so one may have 23 or 25 hours. Logs with no clock have no date."""
    local = MIDDLE.cast(pl.Datetime("ns", "UTC")).dt.convert_time_zone(settings.timezone or "UTC")
    return pl.when("clocked").then(local.dt.date())


def totals(runs: pl.DataFrame, settings: ScoreSettings) -> pl.DataFrame:
    """Hours and energy with the columns of ``TOTALS``, which no tariff changes."""
    # Runs never cross a quarter of an hour, so only gaps need cutting, and quarters settle every odd midnight.
    is_gap = pl.col("state") < 0
    pieces = pl.concat([runs.filter(~is_gap), by_quarter(runs.filter(is_gap)).drop("quarter")])
    day = pl.col("day") if "day" in runs else DAY_OF_RUN.alias("day")
    return pieces.group_by("machine", day, date_of_run(settings).alias("date"), "state").agg(
        (LENGTH.sum() / 3.6e12).alias("hours"), total("energy_kwh")
    )


def daily(totals: pl.DataFrame, tariff: Tariff) -> pl.DataFrame:
    days = totals.group_by("machine", "date", "state").agg(pl.sum("hours"), total("energy_kwh"))
    return days.sort("date", "state").with_columns(
        state=STATE_NAME,
        cost=pl.col("energy_kwh") * pl.lit(tariff.price_per_kwh, pl.Float64),
        co2_kg=pl.col("energy_kwh") * pl.lit(tariff.co2_kg_per_kwh, pl.Float64),
    )


def machines(days: pl.DataFrame) -> pl.DataFrame:
    """Utilisation is the share of the logged hours spent cutting. The most wasteful machine comes first."""
    hours, cutting, logged = pl.col("hours"), pl.col("state") == "cutting", pl.col("state") != NO_DATA
    wasted = {f"non_cutting_{name}": pl.col(name) * ~cutting for name in ("energy_kwh", "cost", "co2_kg")}
    totals = (
        days.with_columns(**wasted)
        .group_by("machine")
        .agg(
            hours.filter(logged).sum().alias("logged_hours"),
            hours.filter(~logged).sum().alias("no_data_hours"),
            hours.filter(cutting).sum().alias("cutting_hours"),
            (hours.filter(cutting).sum() / hours.filter(logged).sum()).alias("utilisation"),
            *map(total, ("energy_kwh", "cost", "co2_kg", *wasted)),
        )
    )
    return totals.sort(
        "non_cutting_energy_kwh", "utilisation", "machine", descending=[True, False, False], nulls_last=True
    )
