"""What the drafting network sees: a signal at any rate and in any unit, as ratios on one time grid."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from millsight.arrays import Floats
from millsight.readers.durations import SECOND
from millsight.state.signals.grid import to_grid

BEAT_HZ = 20
"""The network gives this many labels a second, whatever the meter's rate."""
BEATS_PER_STEP = 5
FEATURES = 27
SLOWEST_HZ = 0.2
_LOOKS = (16, 64, 400)
"""How many steps back and ahead the lowest level is sought."""


@dataclass(frozen=True)
class Scale:
    """The size of one machine's signal, against which all else is measured."""

    size: float
    """The mean level weighted by itself, so that time switched off hardly counts. Negative for a reversed sensor."""
    marks: tuple[float, ...]
    """A low, a middle and a high level of the machine when on, as shares of ``size``."""

    @classmethod
    def fit(cls, readings: Floats) -> Self:
        """``readings`` is a sample of the machine's signal, with no NaN."""
        sign = -1 if np.sum(readings < 0) > 9 * np.sum(readings > 0) else 1
        levels = sign * readings.astype(np.float64)
        levels = levels.clip(0, max(np.quantile(levels, 0.998), 0) if len(levels) else 0)
        if not levels.any():
            return cls(1.0, (1.0, 1.0, 1.0))
        size = float(levels @ levels / levels.sum())
        return cls(sign * size, tuple(np.quantile(levels[levels > size / 10] / size, [0.1, 0.5, 0.9]).tolist()))


def describe(signal: Floats, scale: Scale, *, rate_hz: float) -> Floats:
    """From a signal with NaN gaps, (ticks,), to (``FEATURES``, steps). A step with no data is all zeros."""
    from scipy import ndimage

    ticks = np.flatnonzero(~np.isnan(signal))
    steps = int(np.ceil(len(signal) / rate_hz * BEAT_HZ / BEATS_PER_STEP))
    if not len(ticks):
        return np.zeros((FEATURES, steps), np.float32)
    values, period_ns = (signal[ticks].astype(np.float64) / scale.size).clip(-50, 50), round(SECOND / rate_hz)

    def averaged(series: Floats, beats: int) -> Floats:
        size, period = steps * BEATS_PER_STEP // beats, beats * SECOND // BEAT_HZ
        return to_grid(ticks * period_ns, series, hold_ns=period_ns, max_gap_s=0, period_ns=period, ticks=size)

    beats = averaged(values, 1)
    has_data = ~np.isnan(beats).reshape(steps, -1).all(1)
    beats = _held(beats)
    level = beats.reshape(steps, -1).mean(1)
    jitter = _held(averaged(np.abs(np.diff(values, 2, prepend=values[:1], append=values[-1:])), BEATS_PER_STEP))
    roughness = ndimage.median_filter(np.log(jitter + 3e-4), 9, mode="nearest")
    settled = ndimage.median_filter(level, 15, mode="nearest")
    floors = [floor for size in _LOOKS for floor in _lowest_around(settled, size)]
    ceilings = [-floor for floor in _lowest_around(-settled, _LOOKS[1])]
    features = [
        has_data,
        np.full(steps, np.log(min(rate_hz, 100) / 10) / 2),
        level.clip(-3, 3),
        _squashed(level, 30),
        *(_squashed(level - mark, 10) for mark in scale.marks),
        *_squashed(np.diff(beats, prepend=beats[:1]), 100).reshape(steps, -1).T,
        _squashed(np.diff(level, prepend=level[:1]), 200),
        _squashed(level - ndimage.median_filter(level, 7, mode="nearest"), 300),
        _squashed(level - settled, 100),
        np.log(jitter + 3e-4) / 2 + 2,
        roughness / 2 + 2,
        *(roughness - lowest for lowest in _lowest_around(ndimage.uniform_filter1d(roughness, 8), _LOOKS[1])),
        *(_squashed(level - other, 40) for other in floors + ceilings),
    ]
    return np.stack(features, dtype=np.float32) * has_data


def _squashed(values: Floats, gain: float) -> Floats:
    return np.asarray(np.arcsinh(values * gain) / 2)


def _lowest_around(values: Floats, size: int) -> list[Floats]:
    """The least of the ``size`` values before each, and of those after."""
    from scipy import ndimage

    return [ndimage.minimum_filter1d(values, size + 1, mode="nearest", origin=side * size // 2) for side in (1, -1)]


def _held(values: Floats) -> Floats:
    """Each NaN replaced by the value before it or, at the start, the first."""
    known = ~np.isnan(values)
    return np.nan_to_num(values[np.maximum.accumulate(np.where(known, np.arange(len(values)), known.argmax()))])
