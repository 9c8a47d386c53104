"""The signal's min, mean and max in each minute and state: what is left of it once the logs are gone."""

import numpy as np
import polars as pl

from millsight.readers.durations import MINUTE, SECOND
from millsight.state.answers.runs import LENGTH, SCHEMA, is_logged
from millsight.state.answers.timeline import as_time, cut_every
from millsight.state.signals.trace import Trace
from millsight.state.signals.transform import StateTransform

TABLE = pl.Schema(
    {
        "machine": pl.String(),
        "file": pl.String(),  # this and the next only where there is no clock
        "start_s": pl.Float64(),
        "start": pl.Datetime("us", "UTC"),
        "state": pl.String(),
        "seconds": pl.Float32(),
        "min": pl.Float32(),
        "mean": pl.Float32(),
        "max": pl.Float32(),
        "unit": pl.String(),
    }
)
_LEVELS = ("min", "mean", "max")
_KEY = ["file", "start_s", "start", "state"]


def with_minutes(runs: pl.DataFrame, trace: Trace, transform: StateTransform) -> pl.DataFrame:
    """Add the column ``minutes``. Each run carries its own, so they go wherever it is moved, cut or replaced."""
    pieces = cut_every(runs.select("start_ns", "end_ns").with_row_index("run"), MINUTE, "minute")
    starts, ends = (pieces[edge].to_numpy() - trace.start_tick * transform.period_ns for edge in ("start_ns", "end_ns"))
    first, stop = starts // transform.period_ns, -(-ends // transform.period_ns)
    edges, signal = np.column_stack([first, stop]).ravel(), np.append(trace.signal, np.float32(0))
    levels = pieces.with_columns(
        min=np.minimum.reduceat(signal, edges)[::2],
        mean=np.add.reduceat(signal, edges)[::2] / (stop - first),
        max=np.maximum.reduceat(signal, edges)[::2],
    )
    minutes = levels.group_by("run", maintain_order=True).agg(minutes=pl.struct("minute", *_LEVELS))["minutes"]
    return runs.with_columns(minutes.cast(SCHEMA["minutes"]))


def of_runs(runs: pl.DataFrame, earlier: pl.DataFrame) -> pl.DataFrame:
    """The rows of ``TABLE``. A run that was restored has no minutes: the ``earlier`` rows serve, or else its mean."""
    runs, mean = runs.filter(is_logged()).with_row_index("run"), pl.col("integral") / LENGTH * SECOND
    known = runs.select("run", "minutes").explode("minutes").unnest("minutes")
    spans = runs.select("run", "machine", "clocked", "file", "start_ns", "end_ns", "state", "unit", of_run=mean)
    pieces = (
        cut_every(spans, MINUTE, "minute")
        .join(known, ["run", "minute"], "left", maintain_order="left")
        .with_columns(
            file=pl.when(~pl.col("clocked")).then("file"),
            start_s=pl.when(~pl.col("clocked")).then(pl.col("minute") / SECOND),
            start=pl.when("clocked").then(as_time("minute")),
            seconds=LENGTH / SECOND,
        )
    )
    if pieces["mean"].has_nulls():
        before = earlier.unique(_KEY).select(*_KEY, pl.col(_LEVELS).name.suffix("_before"))
        pieces = pieces.join(before, _KEY, "left", nulls_equal=True, maintain_order="left")
        pieces = pieces.with_columns(pl.coalesce(name, f"{name}_before") for name in _LEVELS)
    pieces = pieces.with_columns(total=pl.coalesce("mean", "of_run") * pl.col("seconds"))
    rows = pieces.group_by(_KEY, maintain_order=True).agg(
        pl.first("machine", "unit"), pl.sum("seconds", "total"), pl.min("min"), pl.max("max")
    )
    return rows.with_columns(mean=pl.col("total") / pl.col("seconds"))[TABLE.names()].cast(TABLE)
