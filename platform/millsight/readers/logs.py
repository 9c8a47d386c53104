"""Read a log of power or current as sorted readings, in pieces and in bounded memory."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from millsight.arrays import Floats, Ints
from millsight.errors import UnusableFileError
from millsight.readers import binary, limits, streams
from millsight.readers.clock import find_clock
from millsight.readers.counts import Counts, take
from millsight.readers.layout import HEAD_BYTES, sniff
from millsight.readers.options import LogOptions
from millsight.readers.plan import Plan, is_seekable, plan_log
from millsight.readers.sources import SourceFile
from millsight.readers.streams import Piece
from millsight.readers.timeline import Timeline

PIECE_BYTES = 64 * limits.MB

_STUCK_ROWS = 1000


@dataclass(frozen=True)
class Readings:
    """A stretch of one machine's log. Stretches of a file whose rows are out of order may overlap in time."""

    machine: str
    clocked: bool
    zoned: bool
    """Whether its times say which zone they are in."""
    time_ns: NDArray[np.int64]
    """Sorted and unique: since 1970 in UTC if ``clocked``, and otherwise since the file's start."""
    values: NDArray[np.float32]
    """Finite, and in ``unit``."""
    unit: str
    """W, A, % of a drive's load, or "" when unknown."""
    column: str
    counts: Counts
    """Its share of the file's counts."""
    notes: list[str]


def split_log(file: SourceFile) -> list[Piece | None]:
    """The pieces in which workers can read a log side by side; ``[None]`` to read it as one."""
    if file.size < 2 * PIECE_BYTES or file.member:
        return [None]
    try:
        layout = sniff(file)
        clock = find_clock(layout)
        if clock is None or not clock.is_absolute or layout.compression:
            return [None]
        if layout.format == "Parquet":
            sizes = np.array(binary.row_group_bytes(file))
            starts = np.unique((sizes.cumsum() - sizes) // PIECE_BYTES, return_index=True)[1]
            return list(pairwise([*starts.tolist(), len(sizes)]))
        with streams.opened(file) as (stream, _):
            if not is_seekable(layout) or b"\n" not in stream.read(HEAD_BYTES):
                return [None]
    except UnusableFileError:  # Reading it will say why.
        return [None]
    count = round(file.size / PIECE_BYTES)
    return list(pairwise(file.size * index // count for index in range(count + 1)))


def read_log(file: SourceFile, options: LogOptions, piece: Piece | None = None) -> Iterator[Readings]:
    """A log's readings, a block and a machine at a time.

    A piece in which no row is readable gives one empty ``Readings``, to carry its counts.
    """
    plan = plan_log(file, sniff(file), options)
    if piece and plan.quantity.unit == "J":  # Each reading of a counter needs the one before, wherever that lies.
        if piece[0]:
            return
        piece = None
    yield from execute(plan, options, piece)


def execute(plan: Plan, options: LogOptions, piece: Piece | None, *, is_sample: bool = False) -> Iterator[Readings]:
    """Follow a plan. A sample reads no other part of the file, and only the first block of the whole."""
    timeline = Timeline(plan, options, piece, is_sample)
    tally, quantity = timeline.tally, plan.quantity
    counter_ends: dict[str, tuple[Ints, Floats]] = {}

    def readings(machine: str, time_ns: Ints, values: Floats) -> Readings:
        notes = [*quantity.notes, *timeline.notes]
        if quantity.unit == "J":
            notes.append(f"power is the rise of the counter {quantity.column} between readings")
        if len(values) >= _STUCK_ROWS and values[0] and values[0] == values[-1] and (values == values[0]).all():
            notes.append(f"{quantity.column} never changes over a long stretch; its sensor may be stuck")
        return Readings(
            machine=machine,
            clocked=plan.clock is not None and plan.clock.is_absolute,
            zoned=timeline.is_zoned,
            time_ns=np.require(time_ns, np.int64, ["C", "W"]),
            values=values.astype(np.float32),
            unit="W" if quantity.unit == "J" else quantity.unit,
            column=quantity.column,
            counts=take(tally),
            notes=notes,
        )

    latest = None  # Held back, to carry the counts of any rows dropped after it.
    for machine, time_ns, values in timeline:
        time_ns, values = _sorted(time_ns, values, tally)
        if quantity.unit == "J" and len(time_ns):
            earlier = counter_ends.get(machine, (time_ns[:0], values[:0]))
            time_ns, values = _sorted(np.r_[earlier[0], time_ns], np.r_[earlier[1], values], tally)
            counter_ends[machine] = time_ns[-1:], values[-1:]
            time_ns, values = _power(quantity.column, time_ns, values, tally)
        if len(time_ns):
            if latest:
                yield latest
            latest = readings(machine, time_ns, values)
    if latest:
        yield replace(latest, counts=take(tally + Counter(latest.counts)))
    elif piece:
        yield readings(plan.machine if isinstance(plan.machine, str) else "", np.empty(0, np.int64), np.empty(0))
    else:
        raise UnusableFileError(_why_empty(plan, tally))


def _sorted(time_ns: Ints, values: Floats, tally: Counter[str]) -> tuple[Ints, Floats]:
    """Sort by time, and average the rows that share one."""
    if (time_ns[1:] > time_ns[:-1]).all():
        return time_ns, values
    unique, slots, repeats = np.unique(time_ns, return_inverse=True, return_counts=True)
    means = np.bincount(slots, values) / repeats
    steps = np.diff(time_ns)
    revisits = np.count_nonzero(steps) + 1 - len(unique)
    conflicts = np.count_nonzero(~np.isclose(values, means[slots]))
    if min(revisits, conflicts) > max(10, len(steps) // 4) and np.count_nonzero(steps < 0) <= len(steps) // 10:
        raise UnusableFileError(
            "it runs through the same times again with other readings; if it holds several machines, name their "
            "column with --machine-column, and if its clock restarts, give each run a file"
        )
    tally["rows_repeated"] += len(time_ns) - len(unique)
    return unique, means


def _power(column: str, time_ns: Ints, joules: Floats, tally: Counter[str]) -> tuple[Ints, Floats]:
    """The mean power from each reading of a counter to the next."""
    rises = np.diff(joules)
    falls = rises < 0
    if falls.sum() > max(2, 0.1 * np.count_nonzero(rises)):
        raise UnusableFileError(f"{column} often falls, so it is not a cumulative counter; name a power with --columns")
    keep = ~falls
    keep[1:] &= ~(falls[:-1] & (joules[2:] >= joules[:-2]))  # The leap back up from one false low reading.
    tally["rows_counter_reset"] += int((~keep).sum())
    return time_ns[:-1][keep], (rises / np.diff(time_ns) * 1e9)[keep]


def _why_empty(plan: Plan, tally: Counter[str]) -> str:
    if tally["rows_implausible_time"]:
        return "its times are not between 1990 and 2100; the logger's clock may never have been set"
    first = plan.layout.rows[0]
    used = [*(plan.clock.columns if plan.clock else ()), *plan.quantity.scales]
    example = ", ".join(repr(first[at]) for at in used if at < len(first))
    needed = f"a time and a number for {plan.quantity.column}"
    return f"none of its {tally['rows']:,} rows gives {needed} (the first has {example})"
