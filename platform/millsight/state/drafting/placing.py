"""Where a label sheet's rows fall on a trace."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from millsight.arrays import Ints
from millsight.errors import MillsightError
from millsight.state.drafting.sheet import MILLISECOND, Tracks, overlapping
from millsight.state.signals.trace import Span, Trace
from millsight.state.signals.transform import StateTransform
from millsight.tasks.work import WorkItem
from millsight.vocabulary import NO_DATA, UNLABELLED, UNSEEN


class Placed(NamedTuple):
    span: Span
    file: str | None
    """Set if the span's labels count from its file's start, and not on the machine's clock."""
    first_ns: int
    """When the trace begins, in those labels' time."""
    rows: pl.DataFrame
    """Those that reach into the span."""

    def ms(self, positions: Ints, period_ns: int) -> Ints:
        """When these ticks of the trace begin, in the labels' time."""
        return ((self.first_ns + positions * period_ns + MILLISECOND // 2) // MILLISECOND).clip(0)


def place(trace: Trace, tracks: Tracks, transform: StateTransform) -> Iterator[Placed]:
    period = transform.period_ns
    for span in trace.spans:
        rows, file, first_ns = tracks.of("machine", trace.machine), None, trace.start_tick * period
        if len(own := tracks.of("file", span.file)) or not trace.clocked:
            rows, file, first_ns = own, span.file, first_ns - span.file_start_ns
        inside = overlapping(rows, first_ns + span.start * period, first_ns + span.stop * period)
        yield Placed(span, file, first_ns, rows[inside])


def states_touching(trace: Trace, tracks: Tracks, transform: StateTransform) -> Ints:
    """For each tick, the state of a row that covers any part of it; ``UNSEEN`` where that is left out."""
    states, period = trace.labels.clip(None, UNLABELLED), transform.period_ns
    for span, _, first_ns, rows in place(trace, tracks, transform):
        for start_ns, end_ns, state in rows.select("start_ns", "end_ns", "state").rows():
            start, stop = (start_ns - first_ns) // period, -((first_ns - end_ns) // period)
            states[max(start, span.start) : min(stop, span.stop)] = (
                UNSEEN if state == NO_DATA else transform.states.index(state)
            )
    return states


def has_states(unit: WorkItem, tracks: Tracks) -> bool:
    """Whether any row gives a state to some of the unit's time."""
    on_clock = tracks.of("machine", unit.group)
    near = on_clock[overlapping(on_clock, unit.about[0].start_ns, unit.about[-1].end_ns)]
    return any(
        (rows["state"] != NO_DATA).any() for rows in (near, *(tracks.of("file", each.file) for each in unit.slices))
    )


def require_files_of_one_machine(units: list[WorkItem]) -> None:
    owners: dict[str, str] = {}
    for unit in units:
        for piece in unit.slices:
            if not piece.info.clocked and owners.setdefault(piece.file, unit.group) != unit.group:
                raise MillsightError(
                    f"{piece.file} has several machines and no clock, so a label cannot name one. Split it by machine."
                )
