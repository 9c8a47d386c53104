"""The levels that part a machine's signal into off, idle and working, found without labels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from millsight.arrays import Floats, Ints
from millsight.config.settings import LevelSettings
from millsight.readers import sensors
from millsight.readers.durations import SECOND
from millsight.state.signals.selection import moment_ns
from millsight.state.signals.trace import run_starts

LOAD = "%"
"""A drive's load is zero whenever it stands, so it cannot show that a machine is off."""
_MOST_OFF = {"W": 600.0, "A": 2.0}
"""More than this is idling, unless it is under the second of ``_OFF_SHARES``."""
_OFF_SHARES = (1 / 8, 1 / 30)
"""Of the level at work: what is below the second is off, and below the first too if an idle level lies above it."""
_LEAST_CONTRAST = 1.15
"""Work draws at least this many times as much as idling."""
_NEAR = 0.05
"""Readings within this share of a level count as at it."""
_LEAST_PEAK, _LEAST_VALLEY = 2.0, 0.25
"""Idling is steady. Below the threshold, either the commonest level is the first times as common as one above it, or
the histogram has a valley as deep as the second share of that level's height."""
_FAR_BELOW = 0.07
"""One kind of work does not spend this share of its time at under half of its usual level."""
_CLEAR_GAP = 0.01
"""With less of the time than this at a threshold, it lies between two levels that do not meet."""
_PLATEAU, _LEAST_IDLE = 0.7, 0.05
"""A level is work if it takes the first share of the time switched on, and a level below it takes the second."""
_SPIKE = 3
"""A lone reading this many times those beside it, while the machine is busy, is a slow meter catching a run-up."""
_SAMPLED_EVERY, _LEAST_SAMPLES = 7 * SECOND, 64
"""Seven seconds is in step with no round cycle time. A short log is sampled more often."""


@dataclass(frozen=True)
class Levels:
    """A machine's two thresholds, in the ``unit`` of its signal."""

    unit: str
    off_below: float | None
    working_above: float | None
    """None for a machine with one level."""
    resolution: float = 0.0
    """The step in which its meter counts."""
    source: str = "auto"
    """``auto`` if they were found, or ``user`` if the plant's file set either."""
    provisional: bool = True
    valid_from_ns: int | None = None


@dataclass(frozen=True)
class Histogram:
    """Distinct readings, in rising order, and the time spent at each."""

    values: Floats
    seconds: Floats

    @classmethod
    def of(cls, readings: Floats, seconds: Floats | None = None) -> Histogram:
        values, slots = np.unique(readings, return_inverse=True)
        return cls(values.astype(np.float64), np.bincount(slots, seconds).astype(np.float64))

    @classmethod
    def of_sample(cls, rows: pl.DataFrame) -> Histogram:
        return cls.of(rows["reading"].to_numpy(), rows["seconds"].to_numpy())

    def between(self, low: float = -np.inf, high: float = np.inf) -> Histogram:
        inside = (self.values > low) & (self.values <= high)
        return Histogram(self.values[inside], self.seconds[inside])

    def capped(self, share: float) -> Histogram:
        """The histogram with its readings clipped to between zero and this quantile."""
        return Histogram.of(self.values.clip(0, max(self.quantile(share), 0)), self.seconds)

    def mean(self) -> float:
        return float(np.average(self.values, weights=self.seconds))

    def quantile(self, share: float) -> float:
        return float(np.quantile(self.values, share, weights=self.seconds, method="inverted_cdf"))

    def share(self, low: float = -np.inf, high: float = np.inf) -> float:
        """The share of the time spent above ``low`` and up to ``high``."""
        return float(self.between(low, high).seconds.sum() / self.seconds.sum())

    def shares_near(self, levels: Floats) -> Floats:
        """The share of the time spent within ``_NEAR`` of each level."""
        so_far = np.append(0, np.cumsum(self.seconds)) / self.seconds.sum()
        low, high = (so_far[np.searchsorted(self.values, levels * (1 + side))] for side in (-_NEAR, _NEAR))
        return np.asarray(high - low)


def sample(time_ns: Ints, readings: Floats, *, period_ns: int) -> pl.DataFrame:
    """``time_ns, reading, seconds``: the median of every few seconds, which a spindle's run-up does not reach."""
    every = min(_SAMPLED_EVERY, int(time_ns[-1] - time_ns[0]) // _LEAST_SAMPLES + 1)
    starts = run_starts(time_ns // every)
    counts = np.diff(starts, append=len(readings))
    some = readings[starts[:, None] + counts[:, None] * np.arange(1, 10, 2) // 10]
    medians = np.sort(some)[:, 2]
    beside = np.maximum(np.r_[medians[:1], medians[:-1]], np.r_[medians[1:], medians[-1:]])
    medians = np.where((medians > _SPIKE * beside) & (beside > max(np.median(medians), 0)), beside, medians)
    columns = {"time_ns": time_ns[starts], "reading": medians, "seconds": max(every, period_ns) / SECOND}
    return pl.DataFrame(columns).cast({"reading": pl.Float32, "seconds": pl.Float32})


def find_levels(readings: Histogram, *, unit: str) -> Levels:
    """Set aside the time when the machine is off, and split the rest by Otsu's method if it has two levels."""
    resolution, every = sensors.resolution(readings.values, readings.seconds), readings.capped(0.999)
    least_on = sensors.LEAST_ON.get(unit, max(resolution, 1e-6) / 2)
    if every.values[-1] >= least_on:
        for off_below, working_above in _splits(every, unit, resolution):
            if working_above and every.between(working_above).quantile(0.5) >= least_on:
                return Levels(unit, off_below and min(_rounded(off_below), working_above), working_above, resolution)
    return Levels(unit, None if unit == LOAD else least_on, None, resolution)


def _splits(every: Histogram, unit: str, resolution: float) -> Iterator[tuple[float | None, float | None]]:
    """Candidates for ``off_below`` and ``working_above``, best first: with an idle level, and then with none."""
    at_work = float(np.average(every.values, weights=every.seconds * every.values))  # time switched off adds nothing
    most, least = (at_work * share for share in _OFF_SHARES)
    for off_below in () if unit == LOAD else (max(min(most, _MOST_OFF.get(unit, most)), least), least):
        on = every.between(off_below)
        threshold = _below_a_plateau(on, resolution) or _split(on.capped(0.99), resolution)
        yield min(off_below, on.quantile(0.02) / 2), threshold
    for share in (0.95, 0.99, 1):
        yield None if unit == LOAD else least, _split(every.capped(share), resolution)


def with_overrides(found: Levels, machine: str, settings: LevelSettings) -> list[Levels]:
    """The levels that were found, with the user's ``levels`` setting applied.

    They are in order of time, and the first holds from the start. What an override leaves out stays as it was.
    """
    named = (each for name, own in settings.levels.items() for each in own if settings.is_machine(name, machine))
    since = [(moment_ns(each.valid_from, settings.timezone) if each.valid_from else 0, each) for each in named]
    levels = [found]
    for from_ns, each in sorted(since, key=lambda pair: pair[0]):
        given = each.model_dump(include={"off_below", "working_above"}, exclude_none=True)
        is_provisional = levels[-1].provisional and each.working_above is None
        changed = replace(levels[-1], **given, source="user", provisional=is_provisional, valid_from_ns=from_ns or None)
        levels = [*levels, changed] if from_ns else [changed]
    return levels


def otsu(readings: Histogram, *, power: float) -> float:
    """The threshold that leaves the least variance within the two classes, of the readings to this ``power``."""
    values, shares = readings.values**power, readings.seconds / readings.seconds.sum()
    below, moments = np.cumsum(shares)[:-1], np.cumsum(shares * (values - shares @ values))[:-1]
    best = int(np.argmax(moments**2 / (below * (1 - below))))
    return float(readings.values[best : best + 2].mean())


def _below_a_plateau(readings: Histogram, resolution: float) -> float | None:
    """The threshold for a coarse meter on which the machine works at one reading; None for any other signal.

    What lies above that reading is a start or a heater, and is kept out of the split.
    """
    level = readings.quantile(0.5)
    below, above = readings.share(high=level * (1 - _NEAR)), readings.share(level * (1 + _NEAR))
    if not _is_coarse(resolution, level) or 1 - below - above < _PLATEAU or below < max(above, _LEAST_IDLE):
        return None
    return _split(Histogram.of(readings.values.clip(0, level), readings.seconds), resolution)


def _is_coarse(resolution: float, level: float) -> bool:
    return resolution > 2 * _NEAR * level


def _split(readings: Histogram, resolution: float) -> float | None:
    """The threshold between idling and work, or None if there is one level.

    The cube root keeps a few heavy cuts from drawing the threshold up to themselves.
    """
    if len(readings.values) < 2:
        return None
    threshold = otsu(readings, power=1 / 3)
    low, high = readings.between(high=threshold), readings.between(threshold)
    if high.mean() < _LEAST_CONTRAST * low.mean():
        return None
    if _is_coarse(resolution, threshold):  # it shows no peak, so the split must explain more than rounding
        share = readings.share(high=threshold)
        is_distinct = share * (1 - share) * (high.mean() - low.mean()) ** 2 > resolution**2 / 12
        return _rounded(threshold) if is_distinct else None
    if readings.share(high=threshold / 2) < _FAR_BELOW and not _has_peak_below(
        readings, threshold, up_to=high.quantile(0.5)
    ):
        return None
    if readings.shares_near(np.array([threshold]))[0] > _CLEAR_GAP:
        # The classes overlap. A base load under both hides the idling spindles in the upper one, and the mean does not.
        threshold += (readings.capped(0.95).mean() - threshold) * low.quantile(0.1) / threshold
    return _rounded(threshold)


def _has_peak_below(readings: Histogram, threshold: float, *, up_to: float) -> bool:
    """Whether the histogram shows a steady level under the threshold. See ``_LEAST_PEAK``."""
    tried = np.geomspace(threshold * _OFF_SHARES[1], up_to, 200)
    shares = readings.shares_near(tried)
    shares[0] += readings.share(high=tried[0])  # near zero is one level
    peak = int((below := shares[tried <= threshold]).argmax())
    by_chance = np.sqrt(shares[peak] / len(readings.values))
    valley = (np.maximum.accumulate(below) - below).max() - by_chance
    return bool(shares[peak] > _LEAST_PEAK * shares[peak:].min() or valley > _LEAST_VALLEY * shares[peak])


def _rounded(level: float) -> float:
    return float(f"{level:.3g}")
