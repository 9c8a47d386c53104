"""The whole signal of every track, reduced to its lowest and highest readings so that it fits on the review page."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from millsight.arrays import Floats, Ints
from millsight.state.drafting.placing import place
from millsight.state.drafting.sheet import Tracks
from millsight.state.signals.trace import Trace
from millsight.state.signals.transform import StateTransform
from millsight.tasks.work import WorkItem

STEPS = 500_000
"""About how many steps a page holds. Its machines share them by the length of their logs."""
SCHEMA = pl.Schema(
    {
        "machine": pl.String,
        "file": pl.String,
        "start_ms": pl.Int64,
        "end_ms": pl.Int64,
        "low": pl.Float32,
        "high": pl.Float32,
    }
)


def step_ns(units: list[WorkItem]) -> int:
    """The shortest step at which these logs come to about ``STEPS``."""
    logged_ns = sum(
        max(min(block.end_ns, file.last_ns) - max(block.start_ns, file.first_ns), 0)
        for unit in units
        for block in unit.about
        for file in block.files
    )
    return int(logged_ns // STEPS + 1)


def of_trace(trace: Trace, tracks: Tracks, transform: StateTransform, step_ns: int) -> Iterator[pl.DataFrame]:
    """A row for each step with any data. A step is a whole number of ticks."""
    period = transform.period_ns
    for placed in place(trace, tracks, transform):
        starts = np.arange(placed.span.start, placed.span.stop, -(-step_ns // period))
        low, high = extremes(trace.signal[: placed.span.stop], starts)
        edges = placed.ms(np.append(starts, placed.span.stop), period)
        steps = pl.DataFrame({"start_ms": edges[:-1], "end_ms": edges[1:], "low": low, "high": high})
        named = steps.select(pl.lit(trace.machine).alias("machine"), pl.lit(placed.file).alias("file"), pl.all())
        yield named.cast(SCHEMA).filter(pl.col("low").is_not_nan())


def extremes(signal: Floats, starts: Ints) -> tuple[Floats, Floats]:
    """The lowest and highest reading from each start to the next; NaN where there is none."""
    return np.fmin.reduceat(signal, starts), np.fmax.reduceat(signal, starts)
