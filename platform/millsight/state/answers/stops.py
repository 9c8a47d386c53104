"""Stops: the stretches of logged time between one spell of work and the next."""

import polars as pl

from millsight.config.settings import ScoreSettings
from millsight.readers.durations import SECOND
from millsight.state.answers.energy import WASTE, with_energy
from millsight.state.answers.runs import LENGTH, cost, is_logged, is_working, total
from millsight.state.answers.shifts import with_shifts
from millsight.state.answers.timeline import as_time

PIECES = pl.Schema(
    {
        "machine": pl.String,
        "day": pl.Date,
        "file": pl.String,  # only where it has no clock
        "start_ns": pl.Int64,
        "end_ns": pl.Int64,
        "planned_ns": pl.Int64,
        "energy_kwh": pl.Float64,
        "continues": pl.Boolean,  # the piece before it
    }
)
IS_AT_MIDNIGHT = pl.col("continues") | (pl.col("day").is_not_null() & pl.col("day").is_last_distinct())
"""Whether a piece may be only part of its stop."""


def pieces(runs: pl.DataFrame, settings: ScoreSettings) -> pl.DataFrame:
    """The part of each stop in each UTC day, from a ``complete`` timeline. A short gap does not end a stop."""
    logged = with_energy(with_shifts(runs.filter(is_logged()), settings), settings)
    is_near = pl.col("start_ns") - pl.col("end_ns").shift() < max(settings.short_stop_s * SECOND, 1)
    continues = is_near & (pl.col("track") == pl.col("track").shift()) & ~is_working(settings).shift()
    stopped = logged.with_columns(continues=continues.fill_null(False)).filter(~is_working(settings))
    return _grouped(
        stopped.with_columns(
            file=pl.when(~pl.col("clocked")).then("file"),
            planned_ns=LENGTH * pl.col("shift").is_not_null(),
        ),
        starts=~pl.col("continues") | pl.col("day").ne_missing(pl.col("day").shift()),
    )


def joined(some: pl.DataFrame, settings: ScoreSettings) -> pl.DataFrame:
    """Rows of the ``stops`` table, from pieces in order."""
    stops, on_clock = _grouped(some, starts=~pl.col("continues")), pl.col("file").is_null()
    rows = stops.select(
        "machine",
        "file",
        start_s=pl.when(~on_clock).then(pl.col("start_ns") / SECOND),
        **{edge: pl.when(on_clock).then(as_time(f"{edge}_ns")) for edge in ("start", "end")},
        duration_s=LENGTH / SECOND,
        planned_s=pl.when(on_clock).then(pl.col("planned_ns") / SECOND),
        short=settings.short_stop_s * SECOND > LENGTH,
        energy_kwh=WASTE,
    )
    return priced(rows, settings)


def priced(stops: pl.DataFrame, settings: ScoreSettings) -> pl.DataFrame:
    """The stops with their ``cost`` at the present tariff."""
    return stops.with_columns(cost=cost(pl.col("energy_kwh"), settings.tariff))


def _grouped(rows: pl.DataFrame, *, starts: pl.Expr) -> pl.DataFrame:
    """Join consecutive rows into pieces. A new one begins at each row where ``starts`` holds."""
    groups = rows.group_by(stop=starts.cum_sum(), maintain_order=True)
    firsts = pl.first("machine", "day", "file", "start_ns", "continues")
    return groups.agg(firsts, pl.last("end_ns"), pl.sum("planned_ns"), total("energy_kwh"))[PIECES.names()]
