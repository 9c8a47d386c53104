"""The stretches that the review page lists, each with its signal: those most worth checking, and those checked."""

import heapq
from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from millsight.arrays import Bools, Floats, Ints
from millsight.readers.durations import MINUTE, SECOND
from millsight.state.drafting.draft import LEAST_CONFIDENCE
from millsight.state.drafting.outline import extremes
from millsight.state.drafting.placing import Placed, place
from millsight.state.drafting.sheet import MILLISECOND, Tracks
from millsight.state.signals.trace import Trace
from millsight.state.signals.transform import StateTransform

_READINGS = 12
"""A stretch is a minute, or as many as hold this many readings of a slow meter."""
PER_MACHINE, PER_PAGE = 30, 600
CHECKED_PER_PAGE = 300
_POINTS = 1800
_CHECKED_SHARE = 0.9
"""A stretch with no drafted row counts as checked if a person's rows cover this much of its data."""


@dataclass(frozen=True)
class Stretch:
    machine: str
    file: str | None
    """Set if its labels and times count from a file's start."""
    start_ms: int
    end_ms: int
    doubt_s: float
    """How many of its seconds are expected to be wrong or missing."""
    checked: int
    """Its place in a run of checked stretches, from 1; or 0 if it is still to be checked."""
    shown_ms: list[int]
    """The start and end of the stretch with its context."""
    signal: Floats
    """Evenly spread over ``shown_ms``."""


def stretches_of(trace: Trace, tracks: Tracks, transform: StateTransform, *, meter_period_ns: int) -> Iterator[Stretch]:
    """The least certain stretches, and the checked ones, of each file of a trace."""
    length_ns = max(round(_READINGS * meter_period_ns / MINUTE), 1) * MINUTE
    for placed in place(trace, tracks, transform):
        yield from _in_span(trace, placed, transform.period_ns, length_ns)


def to_table(stretches: list[Stretch]) -> pl.DataFrame:
    return pl.DataFrame(
        [vars(each) | {"signal": each.signal.tobytes()} for each in stretches], infer_schema_length=None
    )


def from_table(rows: pl.DataFrame) -> Iterator[Stretch]:
    for row in rows.iter_rows(named=True):
        yield Stretch(signal=np.frombuffer(row.pop("signal"), np.float32), **row)


def to_list(stretches: Iterable[Stretch]) -> list[Stretch]:
    """Choose a page's stretches: the least certain, and then the checked. The machines share the page evenly."""
    queues: dict[tuple[bool, str], list[Stretch]] = defaultdict(list)
    for stretch in stretches:
        own = queues[bool(stretch.checked), stretch.machine]
        insort(own, stretch, key=_order)
        del own[CHECKED_PER_PAGE if stretch.checked else PER_MACHINE :]

    def share(are_checked: bool, most: int) -> list[Stretch]:
        ranked = [pair for (checked, _), own in queues.items() if checked == are_checked for pair in enumerate(own)]
        return [stretch for _, stretch in heapq.nsmallest(most, ranked, lambda pair: (pair[0], _order(pair[1])))]

    return sorted(share(False, PER_PAGE), key=_order) + sorted(share(True, CHECKED_PER_PAGE), key=_place)


def _order(stretch: Stretch) -> tuple[int, float, int, tuple[str, str, int]]:
    """The key that ranks stretches. A long checked period does not crowd out those that were checked singly."""
    return stretch.checked, -stretch.doubt_s, _scattered(stretch.start_ms * MILLISECOND // MINUTE), _place(stretch)


def _scattered[T: (int, Ints)](minutes: T) -> T:
    """An order that spreads equally doubtful stretches over the logs."""
    return minutes * 40_503 % 2**16


def _place(stretch: Stretch) -> tuple[str, str, int]:
    return stretch.machine, stretch.file or "", stretch.start_ms


def _in_span(trace: Trace, placed: Placed, period: int, length_ns: int) -> Iterator[Stretch]:
    span, file, first_ns, rows = placed
    middles_ns = first_ns + np.arange(span.start, span.stop) * period + period // 2
    has_data = ~np.isnan(trace.signal[span.start : span.stop])
    first = max(int(middles_ns[0]), 0) // length_ns
    which = middles_ns.clip(0) // length_ns - first
    doubt, is_drafted = _doubts(rows, middles_ns)
    logged, doubted, drafted = (np.bincount(which, each * has_data) for each in (1, doubt, is_drafted))
    checked = _places_in_runs((logged > 0) & (drafted == 0) & (doubted <= (1 - _CHECKED_SHARE) * logged))
    waiting, done = (
        np.flatnonzero((logged > 0) & (checked == 0)),
        np.flatnonzero((checked > 0) & (checked <= PER_MACHINE)),
    )
    context = max(length_ns // 4 // period, 15)
    lowest, highest = (span.start, span.stop) if file else (0, len(trace.signal))
    worst = waiting[np.lexsort((_scattered((first + waiting) * length_ns // MINUTE), -doubted[waiting]))][:PER_MACHINE]

    for number in (*worst, *done):
        start, stop = span.start + np.searchsorted(which, [number, number + 1])
        left, right = max(start - context, lowest), min(stop + context, highest)
        start_ms, end_ms, *shown_ms = placed.ms(np.array([start, stop, left, right]), period).tolist()
        doubt_s, signal = float(doubted[number] * period / SECOND), _outline(trace.signal[left:right])
        yield Stretch(trace.machine, file, start_ms, end_ms, doubt_s, int(checked[number]), shown_ms, signal)


def _doubts(rows: pl.DataFrame, times_ns: Ints) -> tuple[Floats, Bools]:
    """At each time, how likely the label is to be wrong or missing, and whether it is drafted."""
    doubt, is_drafted = np.ones(len(times_ns)), np.zeros(len(times_ns), bool)
    doubts = pl.when("drafted").then(1 - pl.col("confidence").fill_null(LEAST_CONFIDENCE)).otherwise(0)
    bounds = np.searchsorted(times_ns, rows.select("start_ns", "end_ns").to_numpy())
    for (start, stop), row in zip(bounds, rows.select("drafted", doubt=doubts).rows(), strict=True):
        is_drafted[start:stop], doubt[start:stop] = row
    return doubt, is_drafted


def _places_in_runs(flags: Bools) -> Ints:
    """Counts from 1 along each run of true flags."""
    counts = np.cumsum(flags)
    places: Ints = counts - np.maximum.accumulate(counts * ~flags)
    return places


def _outline(signal: Floats) -> Floats:
    """A copy of a short signal; of a long one, the lowest and highest of each few readings in turn."""
    if len(signal) <= _POINTS:
        return signal.astype(np.float32)
    starts = np.linspace(0, len(signal), _POINTS // 2, endpoint=False).astype(np.int64)
    return np.stack(extremes(signal, starts), 1, dtype=np.float32).ravel()
