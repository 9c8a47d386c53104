"""Sharing a fleet's slices out among blocks of time, and building each block's trace.

Blocks lie at fixed times and carry context from their neighbours, so no result depends on where files or pieces end.
A *track* is one run of time: a machine's clock, or a single file that has none.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from natsort import natsorted

from millsight.artifacts.keys import key
from millsight.artifacts.slices import Slice
from millsight.state.signals import overlaps
from millsight.state.signals.grid import longest_bridge_ns, to_grid
from millsight.state.signals.labels import Labels
from millsight.state.signals.levels import Levels
from millsight.state.signals.logs import LogInfo, track_name
from millsight.state.signals.trace import Span, Trace, run_starts
from millsight.state.signals.transform import StateTransform
from millsight.tasks.work import WorkItem
from millsight.vocabulary import UNLABELLED

_ROW_COST = 30
_UNIT_ROWS = 2**21


class FileSpan(NamedTuple):
    name: str
    first_ns: int
    last_ns: int


@dataclass(frozen=True)
class Block:
    """A span of one track that is worked on in one piece."""

    clocked: bool
    start_ns: int
    end_ns: int
    slices: int
    """How many of the unit's slices are this block's."""
    files: list[FileSpan]
    """Where files overlap, the one that starts last is named."""
    labels: list[tuple[int, int, int]]
    """Each label's start, end and state code."""


@dataclass(frozen=True)
class MachineItem(WorkItem):
    """A unit of work: some blocks of one machine, and their slices in the same order."""

    slices: list[Slice[LogInfo]]
    about: list[Block]
    levels: list[Levels] = field(default_factory=list)
    """The levels to score with, if the model is ``auto``."""

    @property
    def key(self) -> str:
        return key(super().key, self.levels)


def make_units(
    slices: list[Slice[LogInfo]],
    labels: Labels,
    transform: StateTransform,
    *,
    since_ns: int,
    until_ns: int,
) -> list[WorkItem]:
    """One unit for each block of a machine's clock. Its files with no clock share units, as they are often short."""
    tracks: dict[tuple[str, str], list[Slice[LogInfo]]] = defaultdict(list)
    for piece in sorted(slices, key=lambda piece: piece.info.first_ns):
        tracks[piece.info.machine, track_name(piece)].append(piece)
    units: list[WorkItem] = []
    for machine, track in natsorted(tracks):
        for block, own in _blocks(tracks[machine, track], labels, transform, since_ns, until_ns):
            unit, last = _unit(machine, [(block, own)]), units[-1] if units else None
            if (
                track
                and last
                and last.group == machine
                and last.cost + unit.cost < _ROW_COST * _UNIT_ROWS
                and not last.about[0].clocked
            ):
                both = last.slices + own, [*last.about, block], last.cost + unit.cost, last.overlaps or unit.overlaps
                units[-1] = MachineItem(machine, *both)
            else:
                units.append(unit)
    return units


def narrow(
    unit: WorkItem, needed: Callable[[Block], tuple[int, int] | None], transform: StateTransform
) -> MachineItem | None:
    """The unit with each block cut down to the span that is ``needed`` of it. None if no reading lies there."""
    kept = []
    for block, slices in _blocks_of(unit):
        if span := needed(block):
            hold_ns = slowest_period_ns(slices, transform)
            margin, bridge = margin_ns(hold_ns, transform), longest_bridge_ns(hold_ns, max_gap_s=transform.max_gap_s)
            near = [p for p in slices if p.info.first_ns < span[1] + margin and p.info.last_ns >= span[0] - margin]
            if any(p.info.first_ns < span[1] and p.info.last_ns + bridge > span[0] for p in near):
                kept.append((replace(block, start_ns=span[0], end_ns=span[1], slices=len(near)), near))
    return _unit(unit.group, kept) if kept else None


def _unit(machine: str, blocks: list[tuple[Block, list[Slice[LogInfo]]]]) -> MachineItem:
    slices = [piece for _, own in blocks for piece in own]
    cost = _ROW_COST * sum(piece.info.rows for piece in slices)
    return MachineItem(
        machine, slices, [block for block, _ in blocks], cost, any(overlaps.any_overlap(own) for _, own in blocks)
    )


def _blocks_of(unit: WorkItem) -> Iterator[tuple[Block, list[Slice[LogInfo]]]]:
    start = 0
    for block in unit.about:
        yield block, unit.slices[start : (start := start + block.slices)]


def _blocks(
    track: list[Slice[LogInfo]], labels: Labels, transform: StateTransform, since_ns: int, until_ns: int
) -> list[tuple[Block, list[Slice[LogInfo]]]]:
    """The blocks that hold any of a track's readings, each with the slices in it or in its margins."""
    transform = grid_of(track, transform)
    clocked, size, hold_ns = track[0].info.clocked, transform.block_ns, slowest_period_ns(track, transform)
    margin = margin_ns(hold_ns, transform)
    files: dict[str, tuple[int, int]] = {}
    near, filled = defaultdict(list), set[int]()
    for piece in track:
        first, last = piece.info.first_ns, piece.info.last_ns
        so_far = files.get(piece.file, (first if clocked else 0, last))
        files[piece.file] = (so_far[0], max(so_far[1], last))
        filled.update(
            range(first // size, (last + longest_bridge_ns(hold_ns, max_gap_s=transform.max_gap_s)) // size + 1)
        )
        for number in range((first - margin) // size, (last + margin) // size + 1):
            near[number].append(piece)

    marks = labels.of_track(track, {name: first for name, (first, _) in files.items()})
    blocks = []
    for number in sorted(filled):
        start, end = max(number * size, since_ns), min((number + 1) * size, until_ns)
        if start < end:
            named = [FileSpan(name, *files[name]) for name in dict.fromkeys(piece.file for piece in near[number])]
            inside = list(map(tuple, marks[(marks[:, 0] < end) & (marks[:, 1] > start)].tolist())) if len(marks) else []
            blocks.append((Block(clocked, start, end, len(near[number]), named, inside), near[number]))
    return blocks


def count_labels_on_data(units: list[WorkItem]) -> int:
    """How many labels overlap the span of some file."""
    matched = set()
    for unit in units:
        for block in unit.about:
            for name, first, last in block.files:
                track = unit.group if block.clocked else name
                matched |= {(track, start) for start, end, _ in block.labels if start <= last and end > first}
    return len(matched)


def conflicts(unit: WorkItem, transform: StateTransform) -> dict[str, str]:
    """The reason to reject each slice, by its key, that another log of the machine contradicts."""
    reasons: dict[str, str] = {}
    for block, slices in _blocks_of(unit):
        span = {"start_ns": block.start_ns, "end_ns": block.end_ns}
        reasons |= overlaps.conflicts(slices, **span, lone_hold_ns=slowest_period_ns(slices, transform))
    return reasons


def grid_of(slices: list[Slice[LogInfo]], transform: StateTransform) -> StateTransform:
    """The transform with the rate and unit at which these logs of one machine are worked on."""
    fastest = min(filter(None, (piece.info.period_ns for piece in slices)), default=transform.period_ns)
    return transform.for_logs(fastest, slices[0].info.unit)


def assemble(unit: WorkItem, transform: StateTransform) -> list[Trace]:
    """A trace for each of the unit's blocks that has data, on the grid that ``grid_of`` gives."""
    transform = grid_of(unit.slices, transform)
    traces = (_trace(unit.group, block, slices, transform) for block, slices in _blocks_of(unit))
    return [trace for trace in traces if trace]


def _trace(machine: str, block: Block, slices: list[Slice[LogInfo]], transform: StateTransform) -> Trace | None:
    """A block's signal and labels on the grid, with context on both sides. None if it has no data."""
    hold_ns, tick_at = slowest_period_ns(slices, transform), transform.tick_at
    margin, bridge = margin_ns(hold_ns, transform), longest_bridge_ns(hold_ns, max_gap_s=transform.max_gap_s)
    readings = overlaps.join(
        slices, start_ns=block.start_ns - margin, end_ns=block.end_ns + margin, lone_hold_ns=hold_ns
    )
    if not len(time_ns := readings.time_ns):
        return None
    first = max(tick_at(int(time_ns[0])), tick_at(block.start_ns) - transform.context)
    ticks = min(tick_at(int(time_ns[-1]) + hold_ns), tick_at(block.end_ns) + transform.context) - first
    if ticks <= 0:
        return None
    signal = to_grid(
        time_ns - first * transform.period_ns,
        readings.values,
        hold_ns=readings.hold_ns,
        max_gap_s=transform.max_gap_s,
        period_ns=transform.period_ns,
        ticks=ticks,
    )

    def positions(start_ns: int, end_ns: int) -> slice:
        start_ns, end_ns = max(start_ns, block.start_ns), min(end_ns, block.end_ns)
        return slice(max(tick_at(start_ns) - first, 0), max(tick_at(end_ns) - first, 0))

    owner = np.full(ticks, -1, np.int32)
    for index, (_, start_ns, last_ns) in sorted(enumerate(block.files), key=lambda at: (at[1].first_ns, -at[0])):
        owner[positions(start_ns, last_ns + bridge)] = index
    starts = run_starts(owner)
    spans = [
        Span(block.files[owner[start]].name, block.files[owner[start]].first_ns, int(start), int(stop))
        for start, stop in pairwise([*starts, ticks])
        if owner[start] >= 0
    ]
    labels = np.full(ticks, UNLABELLED, np.int8)
    for start_ns, end_ns, state in block.labels:
        labels[positions(start_ns, end_ns)] = state
    labels[np.isnan(signal)] = UNLABELLED
    return Trace(machine, block.clocked, first, signal, labels, spans) if spans else None


def slowest_period_ns(slices: list[Slice[LogInfo]], transform: StateTransform) -> int:
    return max(int(piece.info.period_ns) for piece in slices) or transform.period_ns


def margin_ns(hold_ns: int, transform: StateTransform) -> int:
    """How far beyond a block its readings are needed: the context, and a gap that may be bridged into it."""
    return transform.context_ns + longest_bridge_ns(hold_ns, max_gap_s=transform.max_gap_s)
