"""Wall-clock times to UTC, across changes to and from daylight-saving time."""

import numpy as np

from millsight.arrays import Bools, Ints
from millsight.errors import UnusableFileError
from millsight.readers.durations import DAY, HOUR, MINUTE
from millsight.timezones import SLOT_NS, nanoseconds, zone_named

_STEP_BACK_NS = 5 * MINUTE


def to_utc(wall_ns: Ints, zone: str) -> tuple[Ints, Ints]:
    """The earlier and the later instant that each wall time can mean. They differ only in a repeated hour."""
    slots, lengths = _slots(wall_ns)
    early, late = _offsets(slots, zone)
    if (is_skipped := early > late).any():
        raise UnusableFileError(
            f"{show(slots[is_skipped][0])} does not exist in {zone}, where clocks skip that hour; "
            "if this clock ignores daylight saving, give --timezone a fixed zone, such as +01:00"
        )
    return wall_ns + np.repeat(early, lengths), wall_ns + np.repeat(late, lengths)


def near_repeated_hour(wall_ns: Ints, zone: str) -> Bools:
    """Which times lie in an hour that the clock shows twice, or within an hour of it."""
    slots, lengths = _slots(wall_ns)
    around, which = np.unique(slots[:, None] + np.arange(-2, 3) * HOUR // 2, return_inverse=True)
    return np.repeat(np.less(*_offsets(around, zone))[which].reshape(-1, 5).any(axis=1), lengths)


def settle(wall_ns: Ints, zone: str, *, are_samples: bool = True) -> tuple[Ints, Bools]:
    """One machine's wall times, in file order, as UTC; and which of them that order leaves in doubt.

    Only a step back tells the two passes of an hour apart, unless the times ``are_samples`` of a steady clock.
    """
    early, late = to_utc(wall_ns, zone)
    utc, in_doubt = early.copy(), np.zeros(len(early), np.bool_)
    nights = wall_ns // DAY
    for night in np.unique(nights[early != late]):
        rows = np.flatnonzero((early != late) & (nights == night))
        if _is_newest_first(wall_ns):
            rows = rows[::-1]
        is_second = _second_pass(wall_ns[rows], wall_ns[early == late], are_samples)
        if is_second is None:
            in_doubt[rows] = True
        else:
            utc[rows[is_second]] = late[rows[is_second]]
    return utc, in_doubt


def check_no_repeated_hour(wall_ns: Ints) -> None:
    """Refuse a clock that steps back an hour and runs on from there, when no zone says why."""
    steps = np.diff(wall_ns[::-1] if _is_newest_first(wall_ns) else wall_ns)
    back = np.flatnonzero(steps < -_STEP_BACK_NS)
    if len(back) > 1 + len(steps) // 10:  # The rows are simply out of order.
        return
    for at in back[(back > 0) & (back < len(steps) - 1)]:
        usual = np.abs(steps[[at - 1, at + 1]]).max()
        if usual <= HOUR // 2 and 0 < steps[at] + HOUR <= max(2 * usual, _STEP_BACK_NS):
            raise UnusableFileError(
                f"its clock repeats an hour near {show(wall_ns[-at - 1 if _is_newest_first(wall_ns) else at])}, as at "
                "the end of daylight saving; give the plant's zone with --timezone"
            )


def show(ns: int | np.integer) -> str:
    return str(np.datetime64(int(ns), "ns").astype("datetime64[s]")).replace("T", " ")


def _second_pass(wall_ns: Ints, others_ns: Ints, are_samples: bool) -> Bools | None:
    """Which rows of a repeated hour belong to its second pass, or None if nothing tells."""
    steps = np.diff(wall_ns)
    back = np.flatnonzero(steps < -_STEP_BACK_NS)
    if len(back) or not are_samples:
        return np.arange(len(wall_ns)) > back[0] if len(back) == 1 else None
    if len(wall_ns) % 2 == 0 and not steps[::2].any() and steps[1::2].all():  # Sorted by wall time: each comes twice.
        return np.resize([False, True], len(wall_ns))
    nearby = others_ns[np.abs(others_ns - wall_ns[0]) <= 2 * HOUR]
    before, after = (nearby < wall_ns[0]).any(), (nearby > wall_ns[0]).any()
    return np.full(len(wall_ns), after) if before != after else None


def _is_newest_first(wall_ns: Ints) -> bool:
    return bool(np.sign(np.diff(wall_ns[:1000])).sum() < 0)


def _slots(wall_ns: Ints) -> tuple[Ints, Ints]:
    """The start of each run of times within one quarter of an hour, and the run's length."""
    slot = wall_ns // SLOT_NS
    starts = np.flatnonzero(np.diff(slot, prepend=slot[:1] - 1))
    return slot[starts] * SLOT_NS, np.diff(starts, append=len(slot))


def _offsets(wall_ns: Ints, zone: str) -> tuple[Ints, Ints]:
    """What turns each wall time into UTC, on its first pass and its second. In a skipped hour the first is larger."""
    rules, walls = zone_named(zone), wall_ns.astype("datetime64[ns]").astype("datetime64[s]").tolist()
    first, second = ([-nanoseconds(rules.utcoffset(wall.replace(fold=fold))) for wall in walls] for fold in (0, 1))
    return np.array(first, np.int64), np.array(second, np.int64)
