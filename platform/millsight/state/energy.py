"""Where the hours and kilowatt-hours went: by day and state, and by machine."""

import math

import polars as pl

from millsight.settings import Settings
from millsight.state.timeline import STATE_NAME, as_time, total
from millsight.state.transform import QUARTER_HOUR
from millsight.vocabulary import NO_DATA

_JOULES_PER_KWH = 3.6e6


def watts_per_unit(unit: str, settings: Settings) -> float | None:
    """A current is the line current of a balanced three-phase load, and ``voltage_v`` is between lines."""
    if unit == "A" and settings.voltage_v and settings.power_factor:
        return math.sqrt(3) * settings.voltage_v * settings.power_factor
    return 1.0 if unit == "W" else None


def with_energy(runs: pl.DataFrame, unit: str, settings: Settings) -> pl.DataFrame:
    watts = pl.lit(watts_per_unit(unit, settings), pl.Float64)
    return runs.with_columns(energy_kwh=pl.col("integral") * watts / _JOULES_PER_KWH)


def daily(runs: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Days are the plant's, so one may have 23 or 25 hours. Logs with no clock have no date."""
    zone, tariff = settings.timezone or "UTC", settings.tariff

    def date_of(time: pl.Expr) -> pl.Expr:
        return time.dt.convert_time_zone(zone).dt.date()

    # Runs never cross a quarter of an hour, so only gaps need cutting, and quarters settle every odd midnight.
    gaps = (
        runs.filter(pl.col("state") < 0)
        .with_columns(edge=pl.int_ranges(pl.col("start_ns") // QUARTER_HOUR * QUARTER_HOUR, "end_ns", QUARTER_HOUR))
        .explode("edge")
        .with_columns(
            start_ns=pl.max_horizontal("start_ns", "edge"),
            end_ns=pl.min_horizontal("end_ns", pl.col("edge") + QUARTER_HOUR),
        )
        .drop("edge")
    )
    pieces = pl.concat([runs.filter(pl.col("state") >= 0), gaps]).with_columns(
        middle=pl.col("start_ns") // 2 + pl.col("end_ns") // 2
    )
    days = pieces.group_by("machine", pl.when("clocked").then(date_of(as_time("middle"))).alias("date"), "state").agg(
        ((pl.col("end_ns") - pl.col("start_ns")).sum() / 3.6e12).alias("hours"), total("energy_kwh")
    )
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
