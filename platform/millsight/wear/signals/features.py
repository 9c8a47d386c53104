"""Reducing a raw cut to window features and whole-cut statistics. Time is on the last axis."""

import numpy as np

from millsight.arrays import Floats, Ints

WINDOWS_PER_CUT = 1100
SAMPLE_WINDOWS = 100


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
    for signal, (peak, mean, variance) in zip(signals, features, strict=True):  # one channel fits in the cache
        windows = signal[: count * window].reshape(count, window)
        peak[:] = np.maximum.reduceat(windows.ravel(), np.arange(count) * window)
        mean[:] = np.einsum("wt->w", windows) / window
        deviations = windows - mean[:, None]
        variance[:] = np.einsum("wt,wt->w", deviations, deviations) / window
    return features.reshape(-1, count)


def cut_statistics(signals: Floats) -> Floats:
    """The ``STATISTICS`` of each channel in turn, shape (7 × channels,). Kurtosis is the excess over a Gaussian's."""
    statistics = []
    for signal in signals:
        low, high, mean = float(signal.min()), float(signal.max()), float(signal.mean())
        span = high - low or 1.0
        scaled = signal - mean
        scaled *= 1 / span  # so that fourth powers stay inside float32
        squares = scaled * scaled
        second, third, fourth = (
            float(a @ b) / len(signal) for a, b in ((scaled, scaled), (squares, scaled), (squares, squares))
        )
        variance = second * span**2
        shape = (third / second**1.5, fourth / second**2 - 3) if high > low else (0.0, 0.0)
        statistics += [high, low, mean, variance, np.sqrt(variance + mean**2), *shape]
    return np.array(statistics)


def samples_at(windows: Floats, starts: list[int] | Ints) -> Floats:
    """Runs of 100 windows, shape (starts, features, 100). A cut that is shorter repeats."""
    if windows.shape[-1] < SAMPLE_WINDOWS:
        windows = windows[:, np.arange(SAMPLE_WINDOWS) % windows.shape[-1]]
    runs: Floats = np.lib.stride_tricks.sliding_window_view(windows, SAMPLE_WINDOWS, axis=1).transpose(1, 0, 2)[starts]
    return runs


def sample_starts(windows: Floats) -> list[int]:
    """Where a cut's non-overlapping samples begin."""
    return list(range(0, max(1, windows.shape[-1] - SAMPLE_WINDOWS + 1), SAMPLE_WINDOWS))
