"""Power from a column of energy: a running total, or the energy of each interval."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from millsight.arrays import Bools, Floats, Ints
from millsight.readers.durations import BRIDGED_PERIODS, HOUR, SECOND
from millsight.readers.holding import repeated
from millsight.readers.sensors import resolution

_LONGEST_SEEN_NS = HOUR
"""Over a longer interval the energy is known, and the states are not."""
_SMOOTHED = 16
"""A coarse counter is read once it has advanced by this many rows and steps together."""
_LONGEST_DROPOUT = 100_000
"""The most rows for which a counter may read too low before it leaps back."""


@dataclass(frozen=True)
class Power:
    time_ns: Ints
    watts: Floats
    unseen: Ints
    """The start and end of each span over which only the mean is known; shape (spans, 2)."""
    is_counter: bool


def power_of(time_ns: Ints, joules: Floats, tally: Counter[str], *, form: str | None) -> Power:
    """Each reading of power is the mean from its time to the next one's. With no ``form``, the values show it."""
    steps = np.diff(time_ns)
    usual = int(np.median(steps))
    if is_counter := form == "total" if form else not _is_per_interval(joules):
        sound = _sound(joules)
        tally["rows_counter_reset"] += int((~sound).sum())
        time_ns, total = time_ns[sound], _running_total(joules[sound], tally)
        steps = np.diff(time_ns)
        is_unseen = (steps > BRIDGED_PERIODS * usual) | (steps > _LONGEST_SEEN_NS)
        knots = _knots(total, resolution(joules / 3600) * 3600, is_unseen)
        watts = np.diff(np.interp(time_ns - time_ns[0], time_ns[knots] - time_ns[0], total[knots])) / steps * SECOND
        time_ns = time_ns[:-1]
    else:  # a row that is missing takes its energy with it
        steps = np.append(np.where(steps > 1.5 * usual, usual, steps), usual)
        watts, is_unseen = joules / steps * SECOND, steps > _LONGEST_SEEN_NS
    unseen = np.column_stack([time_ns, time_ns + steps])[is_unseen]
    return Power(*repeated(time_ns, watts, steps, min(usual, _LONGEST_SEEN_NS)), unseen, is_counter)


def _is_per_interval(joules: Floats) -> bool:
    """Whether the values fall about as often and as far as they rise, as a running total never does."""
    changes = np.diff(joules)
    falls, rises = -changes[changes < 0], changes[changes > 0]
    is_often = len(falls) >= max(1, 0.2 * (len(falls) + len(rises)))
    return bool(is_often and falls.sum() > rises.sum() / 3 and _usual(falls) < 1000 * _usual(rises))


def _usual(sizes: Floats) -> float:
    return float(np.quantile(sizes, 0.25)) if len(sizes) else np.inf


def _large_falls(joules: Floats) -> Ints:
    """The rows after which a counter falls by more than jitter."""
    rises = np.diff(joules)
    if not len(falls := np.flatnonzero(rises < 0)):
        return falls
    jitter = 10 * np.quantile(rises[rises > 0], 0.9, method="lower") if rises.max() > 0 else 0
    return falls[-rises[falls] > np.minimum(jitter, joules[falls] / 100)]


def _sound(joules: Floats) -> Bools:
    """False for a lone reading that is too high, and for a few that are too low before the counter leaps back."""
    is_sound = np.ones(len(joules), bool)
    is_sound[1:-1] = ~((joules[1:-1] > joules[2:]) & (joules[2:] >= joules[:-2]))
    if len(joules) > 3:  # an end has one neighbour, so it is judged by the size of its step
        steps = np.abs(np.diff(joules))
        is_sound[[0, -1]] = steps[[0, -1]] <= np.maximum(1e4 * np.quantile(steps, 0.9, method="lower"), 3.6e9)
    rows = np.flatnonzero(is_sound)
    values = joules[rows]
    for at in _large_falls(values):
        after = values[at + 1 : at + 1 + _LONGEST_DROPOUT]
        back = int(np.argmax(after >= values[at]))
        if back and after[back] - after[back - 1] > (values[at] - after[0]) / 2:
            is_sound[rows[at + 1 : at + 1 + back]] = False
    return is_sound


def _running_total(joules: Floats, tally: Counter[str]) -> Floats:
    """The total from zero, across resets and roll-overs. A small fall is made up before anything more counts."""
    rises = np.diff(joules)
    if len(resets := _large_falls(joules)):
        plausible, nearby = 2 * rises.max(), np.maximum(rises[resets - 1], rises[(resets + 1) % len(rises)])
        watt_hours = (joules[resets] / 3600).clip(1)
        tops = np.minimum(*(base ** np.ceil(np.log(watt_hours) / np.log(base)) for base in (10.0, 2.0))) * 3600
        before, after = tops - joules[resets], joules[resets + 1]
        rises[resets] = before * (before + after <= 2 * nearby) + after * (after <= plausible)
        tally["rows_counter_reset"] += len(resets)
    return np.maximum.accumulate(np.append(0, np.cumsum(rises)))


def _knots(total: Floats, step: float, is_unseen: Bools) -> Ints:
    """The rows between which the total is taken to rise evenly, so that a coarse counter's steps are no spikes."""
    changes = np.flatnonzero(np.diff(total)) + 1
    if not step or not len(changes):
        return np.arange(len(total))
    progress = (changes + total[changes] / step) // _SMOOTHED
    is_knot = (np.diff(progress, prepend=-1) > 0) | (np.diff(changes, append=len(total)) >= _SMOOTHED)
    leaps = changes[total[changes] - total[changes - 1] > 2.5 * step] - 1  # that much cannot have built up unseen
    gaps = np.flatnonzero(is_unseen)
    is_kept = np.zeros(len(total), bool)
    is_kept[np.concatenate([[0, -1], changes[is_knot], leaps, gaps, gaps + 1])] = True
    return np.flatnonzero(is_kept)
