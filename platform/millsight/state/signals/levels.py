"""The levels that part a machine's signal into off, idle and working, found without labels."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from millsight.arrays import Floats
from millsight.config.settings import LevelSettings
from millsight.state.signals.selection import moment_ns

LOAD = "%"
"""A drive's load is zero whenever it stands, so it cannot show that a machine is off."""
OFF_SHARES = (1 / 8, 1 / 30)
"""Of the level at work: what is below the second is off, and below the first too if an idle level lies above it."""
LEAST_CONTRAST = 1.15
"""Work draws at least this many times as much as idling."""
LEAST_ON = {"W": 20.0, "A": 0.1}
"""A machine whose one level is below this is off."""
_PLATEAU, _LEAST_IDLE = 0.7, 0.05
"""A level is work if it takes the first share of the time switched on, and a level below it takes the second."""
_NEAR = 0.05
"""Readings within this share of a level count as at it."""
_LEAST_PEAK = 2.0
"""Idling is steady: its level is this many times as common as some level above it."""
_WIDE = 1.5
"""One kind of work does not vary so much that its upper half draws this many times as much as its lower."""
_CLEAR_GAP = 0.01
"""With less of the time than this at a threshold, it lies between two levels that do not meet."""


@dataclass(frozen=True)
class Levels:
    unit: str
    off_below: float | None
    working_above: float | None
    """None for a machine with one level."""
    resolution: float = 0
    """The step in which its meter counts."""
    source: str = "auto"
    """Or ``user``."""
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

    def between(self, low: float = -np.inf, high: float = np.inf) -> Histogram:
        inside = (self.values > low) & (self.values <= high)
        return Histogram(self.values[inside], self.seconds[inside])

    def capped(self, share: float) -> Histogram:
        """With none below zero or above this quantile."""
        return Histogram.of(self.values.clip(0, max(self.quantile(share), 0)), self.seconds)

    def mean(self) -> float:
        return float(np.average(self.values, weights=self.seconds))

    def quantile(self, share: float) -> float:
        return float(np.quantile(self.values, share, weights=self.seconds, method="inverted_cdf"))

    def share(self, low: float = -np.inf, high: float = np.inf) -> float:
        """Of all the time."""
        return float(self.between(low, high).seconds.sum() / self.seconds.sum())

    def shares_near(self, levels: Floats) -> Floats:
        so_far = np.append(0, np.cumsum(self.seconds)) / self.seconds.sum()
        low, high = (so_far[np.searchsorted(self.values, levels * (1 + side))] for side in (-_NEAR, _NEAR))
        return np.asarray(high - low)


def find_levels(readings: Histogram, *, unit: str) -> Levels:
    """Set aside the time when the machine is off, and split the rest by Otsu's method if it has two levels."""
    resolution = _resolution(readings)
    every = readings.capped(0.999)
    least_on = LEAST_ON.get(unit, max(resolution, 1e-6) / 2)
    if every.values[-1] >= least_on:
        at_work = np.average(every.values, weights=every.seconds * every.values)  # time switched off adds nothing
        bounds = [] if unit == LOAD else [float(at_work * share) for share in OFF_SHARES]
        for wide, off_below in product((np.inf, _WIDE), bounds):
            on = every.between(off_below)
            if threshold := _split_below_a_plateau(on, resolution) or _split(on.capped(0.99), resolution, wide=wide):
                return Levels(unit, _rounded(min(off_below, on.quantile(0.02) / 2)), threshold, resolution)
        for share in (0.95, 0.99, 1):
            if threshold := _split(every.capped(share), resolution):
                return Levels(unit, _rounded(bounds[-1]) if bounds else None, threshold, resolution)
    return Levels(unit, None if unit == LOAD else least_on, None, resolution)


def with_overrides(found: Levels, machine: str, settings: LevelSettings) -> list[Levels]:
    """In order of time, the first holding from the start. What an override leaves out stays as it was."""
    named = (each for name, own in settings.levels.items() for each in own if settings.is_machine(name, machine))
    since = [(moment_ns(each.valid_from, settings.timezone) if each.valid_from else 0, each) for each in named]
    levels = [found]
    for from_ns, each in sorted(since, key=lambda pair: pair[0]):
        given = each.model_dump(include={"off_below", "working_above"}, exclude_none=True)
        changed = replace(levels[-1], **given, source="user", provisional=False, valid_from_ns=from_ns or None)
        levels = [*levels, changed] if from_ns else [changed]
    return levels


def otsu(readings: Histogram, *, power: float) -> float:
    """The threshold that leaves the least variance within the two classes, of the readings to this ``power``."""
    values, shares = readings.values**power, readings.seconds / readings.seconds.sum()
    below, moments = np.cumsum(shares)[:-1], np.cumsum(shares * (values - shares @ values))[:-1]
    best = int(np.argmax(moments**2 / (below * (1 - below))))
    return float(readings.values[best : best + 2].mean())


def _split_below_a_plateau(readings: Histogram, resolution: float) -> float | None:
    """For a production machine, which works at one level. What lies above that is a start or a heater."""
    level = readings.quantile(0.5)
    at, below, above = (
        readings.share(level * low, level * high) for low, high in ((0.95, 1.05), (0, 0.95), (1.05, np.inf))
    )
    if at < _PLATEAU or below < max(above, _LEAST_IDLE):
        return None
    return _split(Histogram.of(readings.values.clip(0, level), readings.seconds), resolution)


def _split(readings: Histogram, resolution: float, *, wide: float = np.inf) -> float | None:
    """None if there is one level. Classes whose means differ by a factor of ``wide`` need no peak to be two.

    The cube root keeps a few heavy cuts from drawing the threshold up to themselves.
    """
    if len(readings.values) < 2:
        return None
    threshold = otsu(readings, power=1 / 3)
    low, high = readings.between(high=threshold), readings.between(threshold)
    if high.mean() < LEAST_CONTRAST * low.mean():
        return None
    if resolution > 2 * _NEAR * threshold:  # too coarse to show a peak, so the split must explain more than rounding
        share = readings.share(high=threshold)
        is_distinct = share * (1 - share) * (high.mean() - low.mean()) ** 2 > resolution**2 / 12
        return _rounded(threshold) if is_distinct else None
    if high.mean() / wide <= low.mean() and not _has_peak_below(readings, threshold, up_to=high.quantile(0.5)):
        return None
    if readings.shares_near(np.array([threshold]))[0] > _CLEAR_GAP:
        # The classes overlap. A base load under both hides the idling spindles in the upper one, and the mean does not.
        threshold += (readings.capped(0.95).mean() - threshold) * low.quantile(0.1) / threshold
    return _rounded(threshold)


def _has_peak_below(readings: Histogram, threshold: float, *, up_to: float) -> bool:
    tried = np.geomspace(threshold / 30, up_to, 200)
    shares = readings.shares_near(tried)
    shares[0] += readings.share(high=tried[0])  # near zero is one level
    peak = int(shares[tried <= threshold].argmax())
    return bool(shares[peak] > _LEAST_PEAK * shares[peak:].min())


def _resolution(readings: Histogram) -> float:
    """The largest power of ten of which nearly all readings but zero are multiples."""
    sizes = Histogram(np.abs(readings.values), readings.seconds).between(0)
    for step in 10.0 ** np.arange(4, -4, -1) if len(sizes.values) else ():
        steps = sizes.values / step
        if np.average(np.abs(steps - steps.round().clip(1)) < 1e-3, weights=sizes.seconds) > 0.9:
            return float(step)
    return 0


def _rounded(level: float) -> float:
    return float(f"{level:.3g}")
