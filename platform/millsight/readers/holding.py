"""Logs whose readings hold for longer than one period: those written only on change, and polled meters."""

import numpy as np

from millsight.arrays import Floats, Ints
from millsight.readers.durations import BRIDGED_PERIODS, DAY, LATE_PERIODS, MINUTE, SECOND
from millsight.readers.sensors import resolution

_LONGEST_HOLD_NS = 7 * DAY
_JUDGED_ROWS = 2**16
_LONGEST_PAUSE = 10
"""The longest pause that is filled, in periods."""


def repeated(time_ns: Ints, values: Floats, lasts_ns: Ints, period_ns: int) -> tuple[Ints, Floats]:
    """Each reading repeated evenly, about once a period, for as long as it lasts."""
    counts = np.rint(lasts_ns / period_ns).clip(1).astype(np.int64)
    if counts.max(initial=1) == 1:
        return time_ns, values
    repeats = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return time_ns.repeat(counts) + repeats * (lasts_ns // counts).repeat(counts), values.repeat(counts)


def is_on_change(time_ns: Ints, values: Floats) -> bool:
    """Whether a log has a row only when its value changes.

    Such a log never repeats a value. Either its meter is too coarse for that to be chance, or its steps vary widely
    and its changes have a floor: the logger's dead band.
    """
    steps = np.diff(time_ns[:_JUDGED_ROWS])
    if len(steps) < 4 or np.mean(steps[1:] > 1.5 * steps[:-1]) <= 0.005:  # steady, at one rate or at several in turn
        return False
    shortest, changes = np.quantile(steps[:4096], 0.25), np.abs(np.diff(values[:_JUDGED_ROWS]))
    if np.mean((changes == 0) & (steps <= 4.5 * shortest)) > 0.005:  # a repeat after a long step is a heartbeat
        return False
    if not len(changes := changes[changes > 0]):
        return False
    is_uneven = np.mean(steps > 1.5 * shortest) > 0.1 and np.sum(steps > 4.5 * shortest) >= max(3, 0.02 * len(steps))
    if is_uneven and np.nanquantile(changes, 0.2) < 3 * np.nanquantile(changes, 0.005):
        return True
    return bool(np.sum(changes < 1.5 * resolution(values)) >= max(20, 0.03 * len(changes)))


def held_until_changed(time_ns: Ints, values: Floats, breaks_ns: Ints) -> tuple[Ints, Floats, int]:
    """Each value lasts until the next row, or the next break in the log. Also gives the time that this adds."""
    ends = np.sort(np.concatenate([time_ns, breaks_ns]))
    lasts = np.append(ends, time_ns[-1])[ends.searchsorted(time_ns, "right")] - time_ns
    period = int(np.quantile(lasts[lasts > 0], 0.25).clip(SECOND, MINUTE)) if lasts.max() > 0 else SECOND
    lasts = np.where(lasts > _LONGEST_HOLD_NS, 0, lasts.clip(0))
    return *repeated(time_ns, values, lasts, period), int((lasts - period).clip(0).sum())


def held_through_pauses(time_ns: Ints, values: Floats, period_ns: int) -> tuple[Ints, Floats]:
    """Fill the short pauses of a logger with an uneven period, such as a polled meter. A steady one's are outages."""
    if period_ns < SECOND:
        return time_ns, values
    steps = np.diff(time_ns, append=time_ns[-1]) / period_ns
    usual = steps[:_JUDGED_ROWS][steps[:_JUDGED_ROWS] < LATE_PERIODS]
    if np.mean(np.abs(usual - 1) < 0.1) > 0.7:
        return time_ns, values
    is_pause = (steps > BRIDGED_PERIODS) & (steps <= _LONGEST_PAUSE)
    return repeated(time_ns, values, (steps * is_pause * period_ns).astype(np.int64), period_ns)
