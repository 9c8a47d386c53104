"""Sets of time, and cutting runs to them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from millsight.arrays import Bools, Ints
from millsight.state.signals.trace import ranges

EARLIEST, LATEST = -(2**61), 2**62
"""In nanoseconds since 1970: beyond any log, and far enough from overflowing."""
ALL_TIME = EARLIEST, LATEST
"""The span of a run with no ``--since`` or ``--until``."""


@dataclass(frozen=True)
class Spans:
    """Half-open spans in nanoseconds, in order. None overlaps another."""

    starts: Ints
    ends: Ints

    @classmethod
    def of(cls, starts: ArrayLike, ends: ArrayLike) -> Self:
        """The union of any spans."""
        starts, ends = np.asarray(starts, np.int64), np.asarray(ends, np.int64)
        order = np.argsort(starts, kind="stable")
        order = order[ends[order] > starts[order]]
        starts, reach = starts[order], np.maximum.accumulate(ends[order])
        is_apart = starts[1:] > reach[:-1]
        return cls(np.r_[starts[:1], starts[1:][is_apart]], np.r_[reach[:-1][is_apart], reach[-1:]])

    @classmethod
    def of_rows(cls, rows: pl.DataFrame) -> Self:
        return cls.of(rows["start_ns"], rows["end_ns"])

    def __len__(self) -> int:
        return len(self.starts)

    def __invert__(self) -> Spans:
        return Spans.of(np.r_[EARLIEST, self.ends], np.r_[self.starts, LATEST])

    def __or__(self, other: Spans) -> Spans:
        return Spans.of(np.r_[self.starts, other.starts], np.r_[self.ends, other.ends])

    def __and__(self, other: Spans) -> Spans:
        return ~(~self | ~other)

    def widened(self, by: int, *, to_multiples_of: int = 1) -> Spans:
        """With ``by`` added at both ends of each span, which are then rounded outwards."""
        step = to_multiples_of
        return Spans.of((self.starts - by) // step * step, -(-(self.ends + by) // step) * step)

    def touch(self, starts: ArrayLike, ends: ArrayLike) -> Bools:
        """Whether each of some other spans shares any time with these."""
        first, stop = self._reached(starts, ends)
        return first < stop

    def cut(self, runs: pl.DataFrame) -> pl.DataFrame:
        """The pieces of ``runs`` that lie inside. A run's integral is shared out by time."""
        first, stop = self._reached(runs["start_ns"], runs["end_ns"])
        spans = ranges(first, stop)
        pieces = runs[np.repeat(np.arange(len(runs)), stop - first)]
        start = pl.max_horizontal("start_ns", pl.Series(self.starts[spans]))
        end = pl.min_horizontal("end_ns", pl.Series(self.ends[spans]))
        share = (end - start) / (pl.col("end_ns") - pl.col("start_ns"))
        return pieces.with_columns(start_ns=start, end_ns=end, integral=pl.col("integral") * share)

    def _reached(self, starts: ArrayLike, ends: ArrayLike) -> tuple[Ints, Ints]:
        """For each of some other spans, the range of positions of those here that it shares time with."""
        starts, ends = np.asarray(starts, np.int64), np.asarray(ends, np.int64)
        return np.searchsorted(self.ends, starts, side="right"), np.searchsorted(self.starts, ends)
