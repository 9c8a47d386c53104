"""Joining the slices of one track. Where exports overlap, one of them speaks for each stretch of time."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from millsight.arrays import Batch, Floats, Ints
from millsight.errors import MillsightError
from millsight.files.slices import Slice, load
from millsight.state.grid import LATE_PERIODS
from millsight.state.logs import MAX_GAP_DAYS
from millsight.state.transform import DAY, SECOND

_COMPARED_NS = 120 * SECOND
_DISAGREEMENT = 0.1
"""Exports of one meter have nearly the same mean over two minutes and more, even if their clocks differ a little."""


@dataclass(frozen=True)
class Joined:
    time_ns: Ints
    values: Floats
    hold_ns: int | Ints
    """How long a reading lasts when no other follows it: its logger's period."""


def join(slices: list[Slice], *, start_ns: int, end_ns: int, lone_hold_ns: int) -> Joined:
    """The readings in a span, in order. The fastest logger comes first, then the earliest; others fill its gaps."""
    holds = [piece.facts["period_ns"] or lone_hold_ns for piece in slices]
    parts = [_within(*each, start_ns, end_ns) for each in zip(slices, load(slices), strict=True)]
    order: Ints | slice = slice(None)
    if overlapping := any(a.facts["last_ns"] >= b.facts["first_ns"] for a, b in pairwise(slices)):
        ranked = sorted(range(len(slices)), key=holds.__getitem__)
        for place, later in enumerate(ranked):
            for earlier in ranked[:place]:
                parts[later] = _beside(parts[later], parts[earlier], holds[earlier], slices[later], slices[earlier])
    time_ns, values = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    if overlapping:
        order = np.argsort(time_ns, kind="stable")
    hold_ns = holds[0] if len(set(holds)) == 1 else np.repeat(holds, [len(times) for times, _ in parts])[order]
    return Joined(time_ns[order], values[order], hold_ns)


def notes_on(slices: list[Slice]) -> list[str]:
    """Which files overlap others, and which lie implausibly far from them."""
    tracks, overlapping, notes = defaultdict(list), set(), []
    for piece in sorted(
        (piece for piece in slices if piece.facts["clocked"]), key=lambda piece: piece.facts["first_ns"]
    ):
        tracks[piece.facts["machine"]].append(piece)
    for latest, *others in tracks.values():
        for piece in others:
            gap_ns = piece.facts["first_ns"] - latest.facts["last_ns"]
            if gap_ns <= 0 and piece.file != latest.file:
                overlapping.add(piece.file)
            elif gap_ns > MAX_GAP_DAYS * DAY:
                notes.append(f"{latest.file} ends {gap_ns // DAY:,} days before {piece.file} begins. Check its clock.")
            latest = max(latest, piece, key=lambda each: each.facts["last_ns"])
    if overlapping:
        notes.append(f"Files that overlap an earlier one count once: {len(overlapping):,}, such as {min(overlapping)}.")
    return notes


def _within(piece: Slice, arrays: Batch, start_ns: int, end_ns: int) -> tuple[Ints, Floats]:
    time_ns = np.cumsum(arrays["steps_ns"]) + piece.facts["first_ns"]
    inside = slice(*np.searchsorted(time_ns, [start_ns, end_ns]))
    return time_ns[inside], arrays["values"][inside]


def _beside(
    own: tuple[Ints, Floats], other: tuple[Ints, Floats], hold_ns: int, piece: Slice, other_piece: Slice
) -> tuple[Ints, Floats]:
    """The readings of ``own`` at times when ``other`` was not logging."""
    (time_ns, values), (other_ns, other_values) = own, other
    if not (len(time_ns) and len(other_ns)) or time_ns[0] > other_ns[-1] or time_ns[-1] < other_ns[0]:
        return own
    before = np.searchsorted(other_ns, time_ns, side="right") - 1
    logging = np.append(np.diff(other_ns) <= LATE_PERIODS * hold_ns, False)
    covered = (before >= 0) & (logging[before] | (other_ns[before] == time_ns))
    if stretches := min(int(covered.sum() * piece.facts["period_ns"] // _COMPARED_NS), int(covered.sum()) // 20, 16):
        ours, theirs = (
            np.array([part.mean(dtype=np.float64) for part in np.array_split(series, stretches)])
            for series in (values[covered], other_values[before[covered]])
        )
        if np.abs(ours - theirs).sum() > _DISAGREEMENT * np.maximum(np.abs(ours), np.abs(theirs)).sum():
            raise MillsightError(
                f"{other_piece.file} and {piece.file} are both taken for machine {piece.facts['machine']}, and differ "
                "at the same times. Give each machine its own folder or a `machine` column, or remove one of them."
            )
    return time_ns[~covered], values[~covered]
