"""Joining the slices of one track. Where exports overlap, only one of them is used for each stretch of time."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from millsight.arrays import Batch, Bools, Floats, Ints
from millsight.artifacts.slices import Slice, load
from millsight.readers.durations import DAY, LATE_PERIODS, SECOND
from millsight.state.signals.logs import MAX_GAP_DAYS, LogInfo, times_of

_COMPARED_NS = 120 * SECOND
_DISAGREEMENT = 0.1
"""Exports of one meter have nearly the same mean over two minutes and more, even if their clocks differ a little."""


@dataclass(frozen=True)
class Joined:
    time_ns: Ints
    values: Floats
    hold_ns: int | Ints
    """How long a reading lasts when no other follows it: its logger's period."""


def join(slices: list[Slice[LogInfo]], *, start_ns: int, end_ns: int, lone_hold_ns: int) -> Joined:
    """The readings in a span, in order. The fastest logger comes first, then the earliest; others fill its gaps."""
    holds = [piece.info.period_ns or lone_hold_ns for piece in slices]
    parts = [_within(*each, start_ns, end_ns) for each in zip(slices, load(slices), strict=True)]
    order: Ints | slice = slice(None)
    if overlapping := any_overlap(slices):
        ranked = sorted(range(len(slices)), key=holds.__getitem__)
        for place, later in enumerate(ranked):
            for earlier in ranked[:place]:
                covered, _ = _covered(parts[later][0], parts[earlier][0], holds[earlier])
                parts[later] = parts[later][0][~covered], parts[later][1][~covered]
    time_ns, values = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    if overlapping:
        order = np.argsort(time_ns, kind="stable")
    hold_ns = holds[0] if len(set(holds)) == 1 else np.repeat(holds, [len(times) for times, _ in parts])[order]
    return Joined(time_ns[order], values[order], hold_ns)


def any_overlap(slices: list[Slice[LogInfo]]) -> bool:
    """Whether any slices cover the same time. They must be in the order of their first readings."""
    return any(a.info.last_ns >= b.info.first_ns for a, b in pairwise(slices))


def conflicts(slices: list[Slice[LogInfo]], *, start_ns: int, end_ns: int, lone_hold_ns: int) -> dict[str, str]:
    """The reason to reject each slice, by its key, whose readings in a span differ from another's at the time."""
    parts = [
        (piece, *_within(piece, arrays, start_ns, end_ns)) for piece, arrays in zip(slices, load(slices), strict=True)
    ]
    reasons = {}
    for first, second in combinations(sorted(parts, key=lambda part: part[0].info.period_ns), 2):
        (other, other_ns, other_values), (piece, time_ns, values) = first, second
        covered, before = _covered(time_ns, other_ns, other.info.period_ns or lone_hold_ns)
        if _differ(values[covered], other_values[before[covered]], piece.info.period_ns):
            for own, rival in ((piece, other), (other, piece)):
                reasons[own.key] = (
                    f"is taken for machine {own.info.machine}, as is {rival.file}, and they differ at the same "
                    "times; give each machine its own folder or a `machine` column, or remove one of them"
                )
    return reasons


def notes_on(slices: list[Slice[LogInfo]]) -> list[str]:
    """Which files overlap others, and which lie implausibly far from them."""
    tracks, overlapping, notes = defaultdict(list), set(), []
    for piece in sorted((piece for piece in slices if piece.info.clocked), key=lambda piece: piece.info.first_ns):
        tracks[piece.info.machine].append(piece)
    for latest, *others in tracks.values():
        for piece in others:
            gap_ns = piece.info.first_ns - latest.info.last_ns
            if gap_ns <= 0 and piece.file != latest.file:
                overlapping.add(piece.file)
            elif gap_ns > MAX_GAP_DAYS * DAY:
                notes.append(f"{latest.file} ends {gap_ns // DAY:,} days before {piece.file} begins. Check its clock.")
            latest = max(latest, piece, key=lambda each: each.info.last_ns)
    if overlapping:
        notes.append(f"Files that overlap an earlier one count once: {len(overlapping):,}, such as {min(overlapping)}.")
    return notes


def _within(piece: Slice[LogInfo], arrays: Batch, start_ns: int, end_ns: int) -> tuple[Ints, Floats]:
    time_ns = times_of(piece, arrays)
    inside = slice(*np.searchsorted(time_ns, [start_ns, end_ns]))
    return time_ns[inside], arrays["values"][inside]


def _covered(time_ns: Ints, other_ns: Ints, hold_ns: int) -> tuple[Bools, Ints]:
    """Whether another logger was logging at each of these times, and the position of its last reading by then."""
    if not (len(time_ns) and len(other_ns)) or time_ns[0] > other_ns[-1] or time_ns[-1] < other_ns[0]:
        return np.zeros(len(time_ns), bool), np.zeros(len(time_ns), np.int64)
    before = np.searchsorted(other_ns, time_ns, side="right") - 1
    logging = np.append(np.diff(other_ns) <= LATE_PERIODS * hold_ns, False)
    return (before >= 0) & (logging[before] | (other_ns[before] == time_ns)), before


def _differ(values: Floats, others: Floats, period_ns: int) -> bool:
    if not (stretches := min(len(values) * period_ns // _COMPARED_NS, len(values) // 20, 16)):
        return False
    ours, theirs = (
        np.array([part.mean(dtype=np.float64) for part in np.array_split(series, stretches)])
        for series in (values, others)
    )
    return disagree(ours, theirs)


def disagree(ours: Floats, theirs: Floats) -> bool:
    """Whether two series of means or sums, over the same stretches of time, are too unlike to be one meter's."""
    return bool(np.abs(ours - theirs).sum() > _DISAGREEMENT * np.maximum(np.abs(ours), np.abs(theirs)).sum())
