"""Where a label sheet's rows fall on a trace."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from millsight.arrays import Ints
from millsight.state.drafting.sheet import Tracks, overlapping
from millsight.state.signals.trace import Span, Trace
from millsight.state.signals.transform import StateTransform
from millsight.vocabulary import UNLABELLED


class Placed(NamedTuple):
    span: Span
    file: str | None
    """Set if the span's labels count from its file's start, and not on the machine's clock."""
    first_ns: int
    """When the trace begins, in those labels' time."""
    rows: pl.DataFrame
    """Those that reach into the span."""


def place(trace: Trace, tracks: Tracks, transform: StateTransform) -> Iterator[Placed]:
    period = transform.period_ns
    for span in trace.spans:
        rows, file, first_ns = tracks.of("machine", trace.machine), None, trace.start_tick * period
        if len(own := tracks.of("file", span.file)) or not trace.clocked:
            rows, file, first_ns = own, span.file, first_ns - span.file_start_ns
        inside = overlapping(rows, first_ns + span.start * period, first_ns + span.stop * period)
        yield Placed(span, file, first_ns, rows[inside])


def states_touching(trace: Trace, tracks: Tracks, transform: StateTransform) -> Ints:
    """For each tick, the state of a row that covers any part of it."""
    states, period = trace.labels.clip(None, UNLABELLED), transform.period_ns
    for span, _, first_ns, rows in place(trace, tracks, transform):
        for start_ns, end_ns, state in rows.select("start_ns", "end_ns", "state").rows():
            start, stop = (start_ns - first_ns) // period, -((first_ns - end_ns) // period)
            states[max(start, span.start) : min(stop, span.stop)] = transform.states.index(state)
    return states
