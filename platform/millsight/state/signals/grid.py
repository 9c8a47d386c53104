"""From uneven readings to an even time grid, without gaining or losing energy."""

import numpy as np
import polars as pl

from millsight.arrays import Floats, Ints
from millsight.readers.durations import BRIDGED_PERIODS, LATE_PERIODS, SECOND
from millsight.state.signals.trace import ranges, run_starts

_OTHER_RATE, _STEADY = 5**0.5, 33
"""A logger has changed its rate if most of ``_STEADY`` steps in a row differ from its period by this factor."""


def typical_period_ns(time_ns: Ints) -> int:
    """The logger's period, seen through jitter, dropouts and extra rows; 0 for one reading. It is rounded if near."""
    steps = np.diff(time_ns[: 2**16])
    if not len(steps):
        return 0
    median = np.quantile(steps, 0.5, method="lower")
    usual = steps[steps <= LATE_PERIODS * median]
    if 2 * np.count_nonzero(usual == median) > len(usual):  # a steady clock, so other steps are those of extra rows
        usual = usual[np.abs(usual - median) <= np.gcd.reduce(usual)]
    period_s = float(usual.mean()) / SECOND
    for per_second in (True, False):
        value = 1 / period_s if per_second else period_s
        for digits in (1, 2):
            if abs((rounded := float(f"{value:.{digits}g}")) / value - 1) < 0.01 and (value >= 1) >= per_second:
                return round(SECOND / rounded if per_second else SECOND * rounded)
    return round(SECOND * float(f"{period_s:.3g}"))


def rate_changes(time_ns: Ints) -> list[int]:
    """The positions from which a logger keeps, for some tens of readings, a period several times longer or shorter."""
    steps, period_ns = np.diff(time_ns), typical_period_ns(time_ns)
    odd = np.flatnonzero((steps > _OTHER_RATE * period_ns) | (steps < period_ns / _OTHER_RATE))
    if not (odd[_STEADY // 2 :] - odd[: -(_STEADY // 2)] < _STEADY).any():
        return []
    usual = pl.Series(steps).rolling_median(_STEADY, min_samples=1, center=True).to_numpy()
    starts = run_starts(np.round(np.log(usual / period_ns) / np.log(_OTHER_RATE**2)))
    lasting = starts[np.diff(starts, append=len(steps)) > _STEADY // 2]
    positions: list[int] = lasting[1:].tolist()
    return positions


def longest_bridge_ns(period_ns: int, *, max_gap_s: float) -> int:
    return round(max(BRIDGED_PERIODS * period_ns, max_gap_s * SECOND))


def count_gaps(time_ns: Ints, period_ns: int, *, max_gap_s: float) -> dict[str, int]:
    """How many missing rows will be filled, and how many gaps are too long for that."""
    steps = np.diff(time_ns)
    late = steps[steps > LATE_PERIODS * period_ns]
    bridged = late[late <= longest_bridge_ns(period_ns, max_gap_s=max_gap_s)]
    filled = int((np.round(bridged / max(period_ns, 1)) - 1).sum())
    return {"rows_filled": filled, "gaps_left_as_no_data": len(late) - len(bridged)}


def to_grid(
    time_ns: Ints, values: Floats, *, hold_ns: int | Ints, max_gap_s: float, period_ns: int, ticks: int
) -> Floats:
    """The mean over each tick of a signal that keeps each reading until the next; shape (ticks,).

    Times rise and count from the start of the first tick. The last reading, and one before a long gap, lasts
    ``hold_ns``, which may differ by reading. A tick that is less than half covered is NaN.
    """
    holds, steps = np.broadcast_to(hold_ns, time_ns.shape), np.diff(time_ns)
    knots = np.append(time_ns, time_ns[-1] + holds[-1]) / period_ns
    long = np.flatnonzero(steps > longest_bridge_ns(int(np.min(hold_ns)), max_gap_s=max_gap_s))
    gaps = long[steps[long] > BRIDGED_PERIODS * holds[long]] + 1
    gap_starts, gap_ends = (time_ns[gaps - 1] + holds[gaps - 1]) / period_ns, knots[gaps]
    if len(gaps):
        knots, values = np.insert(knots, gaps, gap_starts), np.insert(values, gaps, 0)

    integral = np.zeros(len(knots))
    np.cumsum(values * np.diff(knots), out=integral[1:])
    edges = np.arange(ticks + 1, dtype=np.float64)
    signal = np.diff(np.interp(edges, knots, integral)).astype(np.float32)

    # Only ticks that touch a gap can be partly covered.
    starts, ends = (
        np.append(min(knots[0], 0), np.append(gap_starts, knots[-1])),
        np.r_[knots[0], gap_ends, max(knots[-1], ticks)],
    )
    first, stop = np.floor(starts).clip(0, ticks).astype(np.int64), np.ceil(ends).clip(0, ticks).astype(np.int64)
    touched = ranges(first, stop)
    bounds, missing = np.c_[starts, ends].ravel(), np.repeat(np.cumsum(np.append(0, ends - starts)), 2)[1:-1]
    covered = 1 - (np.interp(touched + 1, bounds, missing) - np.interp(touched, bounds, missing))
    signal[touched] = np.where(covered > 0.5 - 1e-6, signal[touched] / covered.clip(0.25), np.nan)
    return signal
