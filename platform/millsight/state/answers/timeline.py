"""From one machine's runs to a timeline that covers its logged span exactly once."""

import polars as pl

from millsight.readers.durations import DAY, SECOND
from millsight.state.answers.runs import DAY_OF_RUN, LENGTH, is_logged, total
from millsight.state.signals.transform import QUARTER_HOUR
from millsight.vocabulary import NO_DATA

_NEW_TRACK = (
    (pl.col("clocked") != pl.col("clocked").shift()) | (~pl.col("clocked") & (pl.col("file") != pl.col("file").shift()))
).fill_null(True)


def complete(runs: pl.DataFrame, *, min_state_s: float) -> pl.DataFrame:
    """The runs without flicker, and a row for each gap, with the UTC ``day`` of each. A gap has the next run's."""
    return _with_gaps(without_flicker(runs, min_state_s=min_state_s).with_columns(day=DAY_OF_RUN))


def without_flicker(runs: pl.DataFrame, *, min_state_s: float) -> pl.DataFrame:
    """Give each spell shorter than this the state before it or, at the start of a stretch of data, the one after."""
    state, confidence, tried = pl.col("state"), pl.col("confidence"), pl.col("state").is_not_null()
    broken = _NEW_TRACK | (pl.col("start_ns") != pl.col("end_ns").shift()) | ~tried | ~tried.shift()
    runs = runs.with_columns(stretch=broken.cum_sum()).with_columns(spell=pl.struct("stretch", "state").rle_id())
    runs = runs.with_columns(kept=pl.when(LENGTH.sum().over("spell") >= min_state_s * SECOND).then(state))
    runs = runs.with_columns(kept=pl.col("kept").forward_fill().backward_fill().over("stretch").fill_null(state))
    overruled = (
        pl.when(pl.col("kept") == state).then(confidence).otherwise(pl.min_horizontal(confidence, 1 - confidence))
    )
    return runs.with_columns(state="kept", confidence=overruled).drop("stretch", "spell", "kept")


def _with_gaps(runs: pl.DataFrame) -> pl.DataFrame:
    """Add a run with no signal for each gap, and drop those that were not tried. A gap between files has no file."""
    runs = runs.with_row_index("order").with_columns(track=_NEW_TRACK.cum_sum())
    inside_file = pl.all_horizontal(pl.col(name) == pl.col(name).shift() for name in ("file", "file_start_ns"))
    gaps = runs.select(
        "order",
        "track",
        "machine",
        "clocked",
        "day",
        pl.when(inside_file).then(pl.col("file", "file_start_ns")),
        start_ns=pl.when(~_NEW_TRACK).then(pl.col("end_ns").shift()),
        end_ns="start_ns",
        state=pl.lit(NO_DATA),
    ).filter(LENGTH > 0)
    return pl.concat([runs.drop_nulls("state"), gaps], how="diagonal").sort("order", "start_ns").drop("order")


def by_quarter(runs: pl.DataFrame) -> pl.DataFrame:
    return cut_every(runs, QUARTER_HOUR, "quarter")


def cut_every(runs: pl.DataFrame, step_ns: int, name: str) -> pl.DataFrame:
    """Cut at each multiple of a step. The column ``name`` has the one at or before each piece's start."""
    steps = pl.int_ranges(pl.col("start_ns") // step_ns * step_ns, "end_ns", step_ns)
    return (
        runs.with_columns(steps.alias(name))
        .explode(name)
        .with_columns(
            start_ns=pl.max_horizontal("start_ns", name), end_ns=pl.min_horizontal("end_ns", pl.col(name) + step_ns)
        )
    )


def intervals(runs: pl.DataFrame) -> pl.DataFrame:
    """Join neighbouring runs of one state, file and model, under the ``day`` of the first.

    ``runs`` come from ``complete``, with the column ``energy_kwh``. An interval that lasts over half a day on either
    side of a UTC midnight is cut there, so that a day's intervals depend on no more than the days beside it.
    """
    same = ("track", "file", "file_start_ns", "state", "model")
    changes = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in same)
    runs = runs.with_columns(spell=(changes | (pl.col("start_ns") != pl.col("end_ns").shift())).cum_sum())
    runs = runs.with_columns(is_long=LENGTH.sum().over("spell", "day") > DAY // 2)
    is_cut = pl.col("day").ne_missing(pl.col("day").shift()) & (pl.col("is_long") | pl.col("is_long").shift())
    joined = runs.group_by(interval=pl.col("spell") + is_cut.fill_null(False).cum_sum(), maintain_order=True).agg(
        pl.col("machine", "clocked", "file", "file_start_ns", "start_ns", "state", "model", "day").first(),
        pl.col("end_ns").last(),
        confidence=(pl.col("confidence") * LENGTH).sum() / LENGTH.sum(),
        energy_kwh=total("energy_kwh"),
    )
    in_file = {
        f"{edge}_s": ((pl.col(f"{edge}_ns") - pl.col("file_start_ns")) / SECOND).round(9).clip(0)
        for edge in ("start", "end")
    }
    on_clock = {edge: pl.when("clocked").then(as_time(f"{edge}_ns")) for edge in ("start", "end")}
    confidence = pl.when(is_logged()).then("confidence")
    kept = {name: name for name in ("energy_kwh", "model", "day")}
    return joined.select("machine", "file", **in_file, **on_clock, state="state", confidence=confidence, **kept)


def as_time(column: str) -> pl.Expr:
    return (pl.col(column) // 1000).cast(pl.Datetime("us", "UTC"))
