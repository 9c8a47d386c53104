"""The state paper's low-pass filter, and windows of the filtered signal."""

from itertools import pairwise

import numpy as np

from millsight.arrays import Floats, Ints
from millsight.state.signals.trace import run_starts
from millsight.state.signals.transform import StateTransform


def low_pass_taps(*, cutoff_hz: float, rate_hz: float, taps: int) -> Floats:
    """A sinc under a rectangular window, with a gain of one at 0 Hz."""
    sinc = np.sinc(2 * cutoff_hz / rate_hz * (np.arange(taps) - taps // 2))
    return (sinc / sinc.sum()).astype(np.float32)


def filtered_across_gaps(signal: Floats, transform: StateTransform, *, margin: int) -> Floats:
    """The whole signal low-passed, with its gaps bridged by straight lines and each end repeated for a ``margin``."""
    taps = low_pass_taps(cutoff_hz=transform.cutoff_hz, rate_hz=transform.rate_hz, taps=transform.taps)
    if (is_gap := np.isnan(signal)).all():
        return np.zeros(len(signal) + 2 * margin, np.float32)
    if is_gap.any():
        sides = np.flatnonzero(~is_gap & (np.r_[is_gap[1:], False] | np.r_[False, is_gap[:-1]]))
        signal = signal.astype(np.float32)
        signal[is_gap] = np.interp(np.flatnonzero(is_gap), sides, signal[sides])
    return np.convolve(np.pad(signal, margin + len(taps) // 2, mode="edge"), taps, mode="valid")


def filtered_windows(signal: Floats, centres: Ints, transform: StateTransform) -> Floats:
    """The low-passed signal around each centre, with the delay removed; shape (centres, window).

    Centres must lie on data. Beyond a gap or an end, the last sample before it is repeated.
    """
    taps = low_pass_taps(cutoff_hz=transform.cutoff_hz, rate_hz=transform.rate_hz, taps=transform.taps)
    windows = np.empty((len(centres), transform.window), np.float32)
    before = transform.window // 2 + len(taps) // 2
    after = transform.window + len(taps) - 1 - before
    for start, stop in pairwise([*run_starts(np.isnan(signal).view(np.int8)), len(signal)]):
        if len(inside := np.flatnonzero((centres >= start) & (centres < stop))):
            first, last = centres[inside].min(), centres[inside].max()
            stretch = signal[max(start, first - before) : min(stop, last + after)]
            stretch = np.pad(stretch, (max(0, start - first + before), max(0, last + after - stop)), mode="edge")
            smooth = np.convolve(stretch, taps, mode="valid")
            windows[inside] = np.lib.stride_tricks.sliding_window_view(smooth, transform.window)[
                centres[inside] - first
            ]
    return windows
