"""The minutes of a machine's logs that are most worth checking, each with its signal for the review page."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from millsight.arrays import Floats
from millsight.state.drafting.draft import LEAST_CONFIDENCE
from millsight.state.drafting.placing import Placed, place
from millsight.state.drafting.sheet import MILLISECOND, Tracks
from millsight.state.signals.trace import Trace
from millsight.state.signals.transform import SECOND, StateTransform

STRETCH_NS, CONTEXT_NS = 60 * SECOND, 15 * SECOND
PER_MACHINE, PER_PAGE = 30, 600
_POINTS = 1800


@dataclass(frozen=True)
class Stretch:
    machine: str
    file: str | None
    """Set if its labels and times count from a file's start."""
    start_ms: int
    end_ms: int
    doubt_s: float
    """How many of its seconds are expected to be wrong or missing."""
    shown_ms: list[int]
    """The start and end of the stretch with its context."""
    signal: Floats
    """Evenly spread over ``shown_ms``."""


def stretches_of(trace: Trace, tracks: Tracks, transform: StateTransform) -> Iterator[Stretch]:
    """The least certain stretches of each file of a trace."""
    for placed in place(trace, tracks, transform):
        yield from _in_span(trace, placed, transform.period_ns)


def to_table(stretches: list[Stretch]) -> pl.DataFrame:
    return pl.DataFrame(
        [vars(each) | {"signal": each.signal.tobytes()} for each in stretches], infer_schema_length=None
    )


def from_table(rows: pl.DataFrame) -> Iterator[Stretch]:
    for row in rows.iter_rows(named=True):
        yield Stretch(signal=np.frombuffer(row.pop("signal"), np.float32), **row)


def least_certain(stretches: Iterable[Stretch]) -> list[Stretch]:
    """Each machine's least certain first. If they overfill the page, the machines share it evenly."""
    by_machine: dict[str, list[Stretch]] = defaultdict(list)
    for stretch in stretches:
        own = by_machine[stretch.machine]
        own[:] = heapq.nsmallest(PER_MACHINE, [*own, stretch], _order)
    ranked = [(rank, stretch) for own in by_machine.values() for rank, stretch in enumerate(own)]
    kept = heapq.nsmallest(PER_PAGE, ranked, lambda pair: (pair[0], _order(pair[1])))
    return sorted((stretch for _, stretch in kept), key=_order)


def _order(stretch: Stretch) -> tuple[float, str, str, int]:
    return -stretch.doubt_s, stretch.machine, stretch.file or "", stretch.start_ms


def _in_span(trace: Trace, placed: Placed, period: int) -> Iterator[Stretch]:
    span, file, first_ns, rows = placed
    middles_ns = first_ns + np.arange(span.start, span.stop) * period + period // 2
    has_data = ~np.isnan(trace.signal[span.start : span.stop])
    doubt = np.ones(len(middles_ns))
    doubts = pl.when("drafted").then(1 - pl.col("confidence").fill_null(LEAST_CONFIDENCE)).otherwise(0)
    bounds = np.searchsorted(middles_ns, rows.select("start_ns", "end_ns").to_numpy())
    for (start, stop), value in zip(bounds, rows.select(doubts).to_series(), strict=True):
        doubt[start:stop] = value

    minute = (middles_ns.clip(0) // STRETCH_NS) - max(int(middles_ns[0]), 0) // STRETCH_NS
    doubt_s = np.bincount(minute, doubt * has_data) * (period / SECOND)
    filled = np.flatnonzero(np.bincount(minute, has_data))
    context = max(CONTEXT_NS // period, 15)

    def ms(position: int) -> int:
        return max(0, int(first_ns + position * period + MILLISECOND // 2) // MILLISECOND)

    for number in filled[np.argsort(-doubt_s[filled], kind="stable")][:PER_MACHINE]:
        start, stop = span.start + np.searchsorted(minute, [number, number + 1])
        lowest, highest = (span.start, span.stop) if file else (0, len(trace.signal))
        left, right = max(start - context, lowest), min(stop + context, highest)
        signal = _outline(trace.signal[left:right])
        yield Stretch(trace.machine, file, ms(start), ms(stop), float(doubt_s[number]), [ms(left), ms(right)], signal)


def _outline(signal: Floats) -> Floats:
    """A copy of a short signal; of a long one, the lowest and highest of each few readings in turn."""
    if len(signal) <= _POINTS:
        return signal.astype(np.float32)
    starts = np.linspace(0, len(signal), _POINTS // 2, endpoint=False).astype(np.int64)
    return np.stack([np.fmin.reduceat(signal, starts), np.fmax.reduceat(signal, starts)], 1, dtype=np.float32).ravel()
