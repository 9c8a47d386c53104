"""Reducing a raw cut to window features and whole-cut statistics. Time is on the last axis."""

import math

import numpy as np

from millsight.arrays import Floats, Ints

WINDOWS_PER_CUT = 1100
SAMPLE_WINDOWS = 100
_CACHED_VALUES = 2**17


def window_length(rows: float) -> int:
    """The length from the series 2, 5, 10, 20, … that gives a cut of this many rows about 1,100 windows."""
    series = np.outer(10 ** np.arange(9), [1, 2, 5]).ravel()[1:]
    return int(series[np.abs(np.log(series * WINDOWS_PER_CUT / rows)).argmin()])


def window_features(signals: Floats, *, window: int) -> Floats:
    """Max, mean and variance of non-overlapping windows: (channels, rows) to (3 × channels, rows // window).

    The three features of a channel are adjacent. Rows past the last whole window are dropped.
    """
    count = signals.shape[-1] // window
    features = np.empty((len(signals), 3, count), np.float32)
    for some in _cache_sized(signals):
        rows = signals[some, : count * window]
        windows = rows.reshape(-1, count, window)
        features[some, 0] = np.maximum.reduceat(rows, np.arange(count) * window, axis=1)
        features[some, 1] = np.einsum("cwt->cw", windows) / window
        deviations = windows - features[some, 1, :, None]
        features[some, 2] = np.einsum("cwt,cwt->cw", deviations, deviations) / window
    return features.reshape(-1, count)


def cut_statistics(signals: Floats) -> Floats:
    """The ``STATISTICS`` of each channel in turn, shape (7 × channels,). Kurtosis is the excess over a Gaussian's."""
    statistics = []
    for some in _cache_sized(signals):
        rows = signals[some]
        lows, highs, means = rows.min(axis=1), rows.max(axis=1), rows.mean(axis=1)
        spans = np.where(highs > lows, highs.astype(np.float64) - lows, 1.0)
        scaled = rows - means[:, None]
        scaled *= (1 / spans[:, None]).astype(scaled.dtype)  # so that fourth powers stay inside float32
        squares = scaled * scaled
        sums = np.vecdot(scaled, scaled), np.vecdot(squares, scaled), np.vecdot(squares, squares)
        for high, low, mean, span, *powers in np.array([highs, lows, means, spans, *sums]).T.tolist():
            second, third, fourth = (each / rows.shape[1] for each in powers)
            variance = second * span**2
            shape = (third / second**1.5, fourth / second**2 - 3) if high > low else (0.0, 0.0)
            statistics += [high, low, mean, variance, math.sqrt(variance + mean**2), *shape]
    return np.array(statistics)


def _cache_sized(signals: Floats) -> list[slice]:
    """The channels in groups that fit in a core's cache: a long cut's one at a time, and a short cut's all at once."""
    size = max(1, _CACHED_VALUES // signals.shape[-1])
    return [slice(first, first + size) for first in range(0, len(signals), size)]


def samples_at(windows: Floats, starts: list[int] | Ints) -> Floats:
    """Runs of 100 windows, shape (starts, features, 100). A cut that is shorter repeats."""
    if windows.shape[-1] < SAMPLE_WINDOWS:
        windows = windows[:, np.arange(SAMPLE_WINDOWS) % windows.shape[-1]]
    runs: Floats = np.lib.stride_tricks.sliding_window_view(windows, SAMPLE_WINDOWS, axis=1).transpose(1, 0, 2)[starts]
    return runs


def sample_starts(windows: Floats) -> list[int]:
    """Where a cut's non-overlapping samples begin."""
    return list(range(0, max(1, windows.shape[-1] - SAMPLE_WINDOWS + 1), SAMPLE_WINDOWS))
