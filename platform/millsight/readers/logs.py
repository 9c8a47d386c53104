"""Read a log of power or current as sorted readings, in pieces and in bounded memory."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise

import numpy as np
from numpy.typing import NDArray

from millsight.arrays import Ints
from millsight.errors import UnusableFileError
from millsight.readers import binary, holding, limits, streams
from millsight.readers.clock import find_clock
from millsight.readers.counts import Counts, take
from millsight.readers.faults import Fault
from millsight.readers.layout import HEAD_BYTES, sniff
from millsight.readers.meter import Meter, Stretch
from millsight.readers.options import LogOptions
from millsight.readers.plan import Plan
from millsight.readers.planning import plan_log
from millsight.readers.probing import is_seekable
from millsight.readers.sources import SourceFile
from millsight.readers.streams import Piece
from millsight.readers.tags import tag_columns
from millsight.readers.timeline import Series, Timeline

PIECE_BYTES = 64 * limits.MB

_STUCK_ROWS, _GLANCED_ROWS = 1000, 4096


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
    unseen: Ints
    """The start and end of each span whose readings are only the mean of a counter's gap."""
    faults: list[Fault]


def split_log(file: SourceFile) -> list[Piece | None]:
    """The pieces in which workers can read a log side by side; ``[None]`` to read it as one."""
    if file.size < 2 * PIECE_BYTES or file.member:
        return [None]
    try:
        layout = sniff(file)
        clock = find_clock(layout)
        if clock is None or not clock.is_absolute or layout.compression or tag_columns(layout):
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
    if piece and not is_divisible(plan, options):
        yield from () if piece[0] else execute(plan, options, None)
    else:
        yield from execute(plan, replace(options, on_change=False) if piece else options, piece)


def is_divisible(plan: Plan, options: LogOptions) -> bool:
    """Whether each piece can be read alone. If not, the first piece stands for the whole log and the rest are empty.

    Elapsed time counts from the first row. A counter of energy, or a log written on change, needs each next row.
    """
    if not (plan.clock and plan.clock.is_absolute) or plan.quantity.unit == "J":
        return False
    if (is_on_change := _stated_on_change(plan, options)) is None:
        head = Timeline(plan, options, (0, 1 if plan.layout.format == "Parquet" else HEAD_BYTES))
        is_on_change = _seems_on_change(list(_whole_if_needed(head, True)))
    return not is_on_change


def execute(plan: Plan, options: LogOptions, piece: Piece | None, *, is_sample: bool = False) -> Iterator[Readings]:
    """Follow a plan. A sample reads no other part of the file, and only the first block of the whole."""
    timeline = Timeline(plan, options, piece, is_sample)
    tally, quantity = timeline.tally, plan.quantity
    is_on_change = _stated_on_change(plan, options)
    meters: dict[str, Meter] = defaultdict(
        lambda: Meter(quantity.column, quantity.unit, is_on_change, options.energy, tally)
    )

    def readings(machine: str, stretch: Stretch) -> Readings:
        time_ns, values = stretch.time_ns, stretch.values
        whole = [
            Fault(kind, int(time_ns[0]), int(time_ns[-1]), each) for kind, each in plan.faults.items() if len(time_ns)
        ]
        notes = [*quantity.notes, *timeline.notes, *stretch.notes, *(each.detail for each in (*whole, *stretch.faults))]
        if tally["rows_of_bad_quality"]:
            notes.append("rows of bad quality are no data; to read them anyway, --exclude that column")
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
            notes=list(dict.fromkeys(notes)),
            unseen=stretch.unseen,
            faults=[*whole, *stretch.faults],
        )

    latest = None  # Held back, to carry the counts of any rows dropped after it.
    for machine, time_ns, values in _whole_if_needed(timeline, quantity.unit == "J" or is_on_change):
        if len((stretch := meters[machine].read(time_ns, values)).time_ns):
            if latest:
                yield latest
            latest = readings(machine, stretch)
    if latest:
        yield replace(latest, counts=take(tally + Counter(latest.counts)))
    elif piece:
        yield readings(
            plan.machine if isinstance(plan.machine, str) else "", Stretch(np.empty(0, np.int64), np.empty(0))
        )
    else:
        raise UnusableFileError(_why_empty(plan, tally))


def _stated_on_change(plan: Plan, options: LogOptions) -> bool | None:
    """Whether the options, or the name of its clock, say that the log is written on change. None if neither does."""
    if options.on_change is None and plan.clock and plan.layout.names[plan.clock.columns[0]] == "last_changed":
        return True
    return options.on_change


def _seems_on_change(blocks: list[Series]) -> bool:
    heads = ((time_ns[:_GLANCED_ROWS], values[:_GLANCED_ROWS]) for _, time_ns, values in blocks)
    return any(holding.is_on_change(np.sort(time_ns), values[np.argsort(time_ns)]) for time_ns, values in heads)


def _whole_if_needed(timeline: Timeline, is_needed: bool | None) -> Iterator[Series]:
    """Each machine's rows as one series, or else as they come. With None, as the first block suggests."""
    series, blocks = iter(timeline), defaultdict(list)
    first = list(islice(series, 1))
    if not (_seems_on_change(first) if is_needed is None else is_needed):
        yield from chain(first, series)
        return
    for machine, *block in chain(first, series):
        blocks[machine].append(block)
    for machine, own in blocks.items():
        time_ns, values = map(np.concatenate, zip(*own, strict=True))
        yield machine, time_ns, values


def _why_empty(plan: Plan, tally: Counter[str]) -> str:
    if tally["rows_implausible_time"]:
        return "its times are not between 1990 and 2100; the logger's clock may never have been set"
    if tally["rows"] == tally["rows_not_selected"]:
        return "--where and --exclude leave none of its rows"
    if tally["rows_of_bad_quality"]:
        return "none of its rows is of good quality; to read them anyway, --exclude that column"
    first = plan.layout.rows[0]
    used = [*(plan.clock.columns if plan.clock else ()), *plan.quantity.scales]
    example = ", ".join(repr(first[at]) for at in used if at < len(first))
    needed = f"a time and a number for {plan.quantity.column}"
    return f"none of its {tally['rows']:,} rows gives {needed} (the first has {example})"
