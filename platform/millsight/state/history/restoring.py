"""Rebuilding runs that are damaged, or that format 1 never stored, from the ``intervals`` and ``profile`` tables."""

import polars as pl

from millsight.artifacts.artifact import Manifest, Part
from millsight.artifacts.staging import Result, Staging
from millsight.config.settings import ScoreSettings
from millsight.readers.durations import DAY, SECOND
from millsight.state.answers import energy, profile, timeline
from millsight.state.answers.runs import DAY_OF_RUN, LENGTH, MIDDLE, SCHEMA, date_of, is_metered, total
from millsight.state.history import merging, periods, readings
from millsight.state.history.calibration import stored_levels
from millsight.state.history.deriving import TOTALS
from millsight.tasks.history import Change

_ROUNDING_NS = 2000


def restore(before: Manifest, change: Change, staging: Staging) -> Result:
    settings = ScoreSettings.of_results(before.settings)
    is_format_1 = any(part.table == "intervals" and part.is_format_1 for part in change.stored)
    days = {""} if is_format_1 else {part.period for part in change.damaged}
    days_before = {periods.day_of(periods.bounds_of(day)[0] - DAY) for day in days if day}

    def read(table: str, wanted: set[str], schema: pl.Schema | None = None) -> pl.DataFrame:
        return staging.read((part for part in change.stored if part.table == table and part.period in wanted), schema)

    intervals = read("intervals", days | days_before)
    if intervals.is_empty():
        return Result(parts=[])
    if "model" not in intervals:
        intervals = intervals.with_columns(model=pl.lit(before.details["arch"]))
    quarters = read("profile", set(map(periods.month_of, days)), profile.SCHEMA)
    daily = read("daily", {""} if is_format_1 else set())
    found = stored_levels(before.details).get(change.group) if before.settings.get("own_rates_hz") else None
    runs = _runs(intervals, quarters, daily, found.levels.unit if found else before.settings["unit"], settings)
    if not is_format_1:
        runs = _with_totals(runs, read(TOTALS, {""}, energy.TOTALS), settings).filter(
            periods.is_among(DAY_OF_RUN, days)
        )
    runs = runs[SCHEMA.names()].cast(SCHEMA)
    carried = _readings(runs, before, settings, staging) if is_format_1 else []
    return Result(parts=[*merging.put_runs(staging, change.group, runs), *carried])


def _runs(
    intervals: pl.DataFrame, quarters: pl.DataFrame, daily: pl.DataFrame, unit: str, settings: ScoreSettings
) -> pl.DataFrame:
    """Runs from intervals. Their energy is shared among their quarter hours by mean level, keeping each day's total."""
    in_file = {edge: (pl.col(f"{edge}_s") * SECOND).round().cast(pl.Int64) for edge in ("start", "end")}
    origin = pl.col("end_ns") - in_file["end"]
    is_other_file = (pl.col("file") != pl.col("file").shift()) | (origin.diff().abs() > _ROUNDING_NS)
    spells = (
        intervals.filter(is_metered())
        .with_columns(
            clocked=pl.col("start").is_not_null(),
            **{f"{edge}_ns": pl.col(edge).dt.epoch("ns").fill_null(time) for edge, time in in_file.items()},
        )
        .with_columns(file_start_ns=origin.first().over(is_other_file.fill_null(True).cum_sum()))
        .with_columns(so_far=pl.col("energy_kwh").fill_null(0).cum_sum())
        .with_row_index("interval")
    )
    levels = quarters.select("state", "mean", "low", quarter=pl.col("start").dt.epoch("ns"), clocked=True)
    pieces = timeline.by_quarter(spells).join(levels, ["clocked", "quarter", "state"], "left", maintain_order="left")
    level = pl.col("mean").fill_null(strategy="forward").fill_null(strategy="backward").over("interval")
    estimate = level.fill_null(pl.col("mean").median().over("state")) * LENGTH / SECOND
    pieces = pieces.with_columns(date=date_of(MIDDLE, settings), estimate=estimate)

    stretch, weight = ["interval", "date"], pl.col("estimate").abs().fill_null(0) + LENGTH / SECOND * 1e-9
    kwh = pl.col("energy_kwh")
    if len(daily) and daily["energy_kwh"].count():
        totals = daily.drop_nulls("date").group_by("date").agg(pl.sum("energy_kwh")).sort("date")
        by_midnight = pl.col("date").replace_strict(totals["date"], totals["energy_kwh"].cum_sum(), default=None)
        is_first, is_last = (
            pl.col("date").eq_missing(end.over("interval")) for end in (pl.min("date"), pl.max("date"))
        )
        before_day = pl.col("date").replace_strict(
            totals["date"], totals["energy_kwh"].cum_sum() - totals["energy_kwh"], default=None
        )
        at_end = pl.when(is_last).then("so_far").otherwise(by_midnight)
        at_start = pl.when(is_first).then(pl.col("so_far") - kwh).otherwise(before_day)
        kwh = pl.when(is_first & is_last).then(kwh).otherwise(at_end - at_start)
    else:
        stretch = ["interval"]
    watts = pl.lit(energy.watts_per_unit(unit, settings), pl.Float64)
    integral = kwh * energy.JOULES_PER_KWH / watts * weight / weight.sum().over(stretch)
    return pieces.with_columns(
        integral=integral.fill_null(pl.col("estimate")).fill_null(0),
        label=None,
        backflow=0.0,
        levels=None,
        minutes=None,
        unit=pl.lit(unit),
    )


def _with_totals(runs: pl.DataFrame, totals: pl.DataFrame, settings: ScoreSettings) -> pl.DataFrame:
    """Where an interval spans a midnight, the stored totals say how much of its energy lies on each side.

    What they say was fed back, beyond what the runs show, is spread evenly.
    """
    place, kwh = ["day", "date", "state"], pl.col("energy_kwh")
    runs = energy.with_energy(runs.with_columns(day=DAY_OF_RUN), settings)
    runs = runs.join(
        totals.group_by(place).agg(total("energy_kwh").alias("total"), fed_back=total("fed_back_kwh")),
        place,
        "left",
        maintain_order="left",
    )
    runs = runs.with_columns(estimated=pl.when(pl.struct("day", "date").n_unique().over("interval") > 1).then(kwh))
    scale = 1 + (pl.col("total") - kwh.sum().over(place)) / pl.sum("estimated").over(place)
    is_scaled = pl.col("estimated").is_not_null() & scale.is_finite()
    runs = runs.with_columns(integral=pl.col("integral") * pl.when(is_scaled).then(scale).otherwise(1))
    runs, seconds = energy.with_energy(runs, settings), LENGTH / SECOND
    per_kwh = pl.col("integral").abs().sum() / kwh.abs().sum()
    unseen = (pl.col("fed_back") - pl.sum("fed_back_kwh").over(place)).clip(0) / seconds.sum().over(place)
    return runs.with_columns(backflow=((pl.col("fed_back_kwh") / seconds + unseen) * per_kwh).fill_nan(0).fill_null(0))


def _readings(runs: pl.DataFrame, before: Manifest, settings: ScoreSettings, staging: Staging) -> list[Part]:
    """The readings table for results of format 1, which knew a log only by its file's fingerprint."""
    files = runs.select(
        "machine",
        merging.TRACK,
        "file",
        "file_start_ns",
        first_ns="start_ns",
        last_ns=pl.col("end_ns") - 1,
        period_ns=pl.lit(1, pl.Int64),
        url=pl.lit(""),
        fingerprint=pl.col("file").replace_strict(before.inputs, default=pl.col("file"), return_dtype=pl.String),
    )
    rows = readings.by_fingerprint(files, zone=settings.timezone)
    return readings.put(staging, rows.sort("file"))
