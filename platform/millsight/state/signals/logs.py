"""Reading one log: its readings, cleaned and cut into slices. Nothing here needs the grid's rate."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from millsight.arrays import Batch, Floats, Ints
from millsight.artifacts.slices import Slice
from millsight.errors import UnusableFileError
from millsight.readers import LogOptions, Readings, read_log, split_log
from millsight.readers.durations import DAY
from millsight.readers.faults import Fault
from millsight.readers.holding import held_through_pauses
from millsight.readers.sources import SourceFile
from millsight.readers.statuses import Status, read_statuses
from millsight.state.signals.grid import count_gaps, rate_changes, typical_period_ns
from millsight.tasks.work import Piece, Reduced
from millsight.vocabulary import NO_DATA

MAX_GAP_DAYS = 400
"""A longer silence inside one file is a fault of its clock."""
_SLICE_ROWS = 2**18


@dataclass(frozen=True)
class LogInfo:
    """What a slice of a log holds."""

    machine: str
    clocked: bool
    zoned: bool
    unit: str
    varies: bool
    """Whether its log, taken whole, has more than one value."""
    period_ns: int
    first_ns: int
    last_ns: int
    rows: int
    statuses: list[Status]
    """The states in its status column, and then ``no_data`` wherever only the energy is known."""
    faults: list[Fault]

    @property
    def electrical_unit(self) -> str:
        """W or A. A trained model takes all other units alike."""
        return self.unit if self.unit in ("W", "A") else ""


@dataclass(frozen=True)
class LogReader:
    info_type = LogInfo
    options: LogOptions
    max_gap_s: float
    status_column: str | None

    def pieces(self, file: SourceFile) -> list[Piece]:
        return list(split_log(file))

    def read_ahead(self, files: list[SourceFile]) -> LogReader:
        return self

    def reduce(self, file: SourceFile, piece: Piece) -> Iterator[Reduced]:
        column = self.status_column
        statuses = read_statuses(file, self.options, piece, column=column) if column else {}
        for readings in read_log(file, self.options, piece):
            if not len(readings.time_ns):
                yield Reduced(None, {}, readings.counts, readings.notes)
                continue
            time_ns, values = _without_strays(readings)
            counts = Counter(readings.counts | {"rows_with_a_stray_time": len(readings.time_ns) - len(time_ns)})
            about = readings.machine, readings.clocked, readings.zoned, readings.unit, bool(values.min() < values.max())
            for steady in map(slice, edges := [0, *rate_changes(time_ns)], [*edges[1:], None], strict=True):
                period_ns = typical_period_ns(time_ns[steady])
                held = held_through_pauses(time_ns[steady], values[steady], period_ns)
                counts.update(count_gaps(held[0], period_ns, max_gap_s=self.max_gap_s))
                for span, arrays in _slices(*held):
                    own = statuses.get(readings.machine)
                    marks = own.between(span[0], span[1] + period_ns) if own else []
                    unseen = readings.unseen[(readings.unseen[:, 0] <= span[1]) & (readings.unseen[:, 1] > span[0])]
                    marks += [Status(start, end, NO_DATA) for start, end in unseen.tolist()]
                    faults = [each for each in readings.faults if span[0] <= max(each.start_ns, time_ns[0]) <= span[1]]
                    yield Reduced(
                        LogInfo(*about, period_ns, *span, marks, faults), arrays, dict(counts), readings.notes
                    )
                    counts.clear()


def _slices(time_ns: Ints, values: Floats) -> Iterator[tuple[tuple[int, int, int], Batch]]:
    """Cut at long gaps and every so many rows. Gives each slice's first time, last time and rows, and its arrays."""
    for start, stop in pairwise(sorted({*range(0, len(time_ns), _SLICE_ROWS), len(time_ns), *_after(time_ns, DAY)})):
        times = time_ns[start:stop]
        span = int(times[0]), int(times[-1]), len(times)
        yield span, {"steps_ns": np.diff(times, prepend=times[0]), "values": np.ascontiguousarray(values[start:stop])}


def track_name(piece: Slice[LogInfo]) -> str:
    """Empty for a slice on its machine's clock; otherwise its file, which has a time of its own."""
    return "" if piece.info.clocked else piece.file


def times_of(piece: Slice[LogInfo], arrays: Batch) -> Ints:
    """The times of a slice's readings, which are stored as the steps between them."""
    times: Ints = np.cumsum(arrays["steps_ns"]) + piece.info.first_ns
    return times


def _after(time_ns: Ints, gap_ns: int) -> list[int]:
    """The positions that follow a gap longer than this."""
    if len(time_ns) < 2 or time_ns[-1] - time_ns[0] <= gap_ns:
        return []
    positions: list[int] = (np.flatnonzero(np.diff(time_ns) > gap_ns) + 1).tolist()
    return positions


def _without_strays(readings: Readings) -> tuple[Ints, Floats]:
    """Drop the odd row from 1970 or 2106 that a logger writes before its clock is set."""
    bounds = [0, *_after(readings.time_ns, MAX_GAP_DAYS * DAY), len(readings.time_ns)]
    start, stop = max(pairwise(bounds), key=lambda span: span[1] - span[0])
    if stop - start < 0.9 * len(readings.time_ns):
        first, last = readings.time_ns[[bounds[1] - 1, bounds[1]]].astype("datetime64[ns]").astype("datetime64[D]")
        raise UnusableFileError(f"its clock jumps from {first} to {last}, past the limit of {MAX_GAP_DAYS} days")
    return readings.time_ns[start:stop], readings.values[start:stop]
