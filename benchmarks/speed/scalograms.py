"""From a signal to log magnitudes at the same scales and times: filter, windows and wavelet transform."""

import os
from collections.abc import Callable
from functools import partial
from unittest.mock import patch

import numpy as np
import pywt
import torch
from benchmarks.speed.harness import Bench

from millsight.config.settings import PreprocessSettings
from millsight.state.signals.filtering import filtered_windows
from millsight.state.signals.scalogram import scales_of
from millsight.state.signals.transform import StateTransform, kept_times
from millsight.state.signals.windows import Windows

SAMPLES = 2**18
"""Windows overlap by three quarters, as in a dataset."""
SIGMA = 0.75**0.5
"""Of the Gaussian in cmor1.5-1.0, in cycles."""


def columns(transform: StateTransform) -> slice:
    times = kept_times(transform.window)
    return slice(times.start, None, times.step)


def with_pywavelets(windows: np.ndarray, transform: StateTransform) -> np.ndarray:
    cwt = partial(pywt.cwt, scales=scales_of(transform), wavelet=transform.wavelet, method="fft")
    batches = np.array_split(windows, max(1, windows.size // 2**16))
    return np.concatenate([cwt(batch)[0][..., columns(transform)].swapaxes(0, 1) for batch in batches])


def with_fcwt(windows: np.ndarray, transform: StateTransform) -> np.ndarray:
    import fcwt

    wavelet, (high, low) = fcwt.Morlet(SIGMA), transform.rate_hz / scales_of(transform)[[0, -1]]
    scales = fcwt.Scales(wavelet, fcwt.FCWT_LOGSCALES, int(transform.rate_hz), low, high, transform.scales)
    plan, out = fcwt.FCWT(wavelet, 1, False, True), np.empty((transform.scales, transform.window), "F")
    kept = columns(transform)
    return np.stack([plan.cwt(window, scales, out) or out[:, kept].copy() for window in windows])


def with_ssqueezepy(windows: np.ndarray, transform: StateTransform) -> np.ndarray:
    import ssqueezepy

    wavelet = ssqueezepy.Wavelet(("morlet", {"mu": 2 * np.pi * SIGMA}), dtype="float32")
    cwt = partial(ssqueezepy.cwt, wavelet=wavelet, scales=SIGMA * scales_of(transform), padtype="zero")
    batches = np.array_split(windows, max(1, windows.size // 2**16))
    return np.concatenate([cwt(batch)[0][..., columns(transform)] for batch in batches])


def plain(cwt: Callable, signal: np.ndarray, centres: np.ndarray, transform: StateTransform) -> np.ndarray:
    windows = filtered_windows(signal, centres, transform)
    return np.log(np.abs(cwt(windows - windows.mean(1, keepdims=True), transform)) + 1e-6)


def run(bench: Bench) -> None:
    """Every side gets one thread, as a Ray task does."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with patch.dict(os.environ, SSQ_PARALLEL="0"):
        compare(bench)
    torch.set_num_threads(threads)


def compare(bench: Bench) -> None:
    signal = np.random.default_rng(0).normal(1000, 30, SAMPLES).astype(np.float32)
    for window in (None, 1024, 8192):
        transform = StateTransform.derive(PreprocessSettings(window=window), rate_hz=20.0, unit="W")
        call = signal, np.arange(0, SAMPLES, transform.window // 4), transform
        libraries = {"fCWT": with_fcwt, "ssqueezepy": with_ssqueezepy, "PyWavelets, batched": with_pywavelets}
        others = {name: partial(plain, cwt, *call) for name, cwt in libraries.items()}
        ours = Windows.around(*call).log_magnitude.astype(np.float32)
        for name, other in others.items():  # each library normalises a scale its own way, so compare within scales
            a, b = (np.exp(images[:64, 2:-8, 16:48]).swapaxes(0, 1).reshape(22, -1) for images in (ours, other()))
            likeness = np.median([np.corrcoef(*pair)[0, 1] for pair in zip(a, b, strict=True)])
            assert likeness > 0.9, (name, likeness)
        title = f"{len(call[1]):,} scalograms of {transform.window} samples"
        bench.compare(title, partial(Windows.around, *call), others)
