"""The time grid, the filter and the wavelet transform, from their identities."""

import numpy as np
import pytest
import pywt
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from millsight.config.settings import PreprocessSettings
from millsight.readers.durations import SECOND
from millsight.state.signals.filtering import filtered_windows
from millsight.state.signals.grid import to_grid, typical_period_ns
from millsight.state.signals.scalogram import log_scalogram_along, log_scalograms, scales_of
from millsight.state.signals.transform import StateTransform, kept_times, precision_for

seeded = settings(derandomize=True, max_examples=60, deadline=None)


def transform(rate_hz=20.0, **values):
    return StateTransform.derive(PreprocessSettings(**values), rate_hz=rate_hz, unit="W")


@pytest.mark.parametrize(
    "values",
    [{}, {"rate_hz": 250.0}, {"wavelet": "mexh"}, *({"window": n} for n in (16, 33, 65, 100, 256, 1000, 1024, 8192))],
)
def test_scalograms_equal_pywavelets(values):
    settled = transform(**values)
    windows = np.random.default_rng(0).normal(900, 40, (3, settled.window)).astype(np.float32)
    centred = windows.astype(np.float64) - windows.mean(1, keepdims=True, dtype=np.float64)
    expected = np.abs(pywt.cwt(centred, scales_of(settled), settled.wavelet, precision=settled.precision)[0])
    expected = expected.transpose(1, 0, 2)[:, :, kept_times(settled.window)]
    ours = log_scalograms(torch.from_numpy(windows), settled).exp().numpy()
    np.testing.assert_allclose(ours, expected, atol=1e-4 * expected.max())


def test_the_filter_keeps_slow_signals_in_place_and_removes_fast_ones():
    settled, time_s = transform(cutoff_hz=2, taps=101), np.arange(2000) / 20
    slow, fast = np.sin(2 * np.pi * 0.3 * time_s), np.sin(2 * np.pi * 8 * time_s)
    (window,) = filtered_windows((slow + fast).astype(np.float32), np.array([1000]), settled)
    np.testing.assert_allclose(window, slow[968:1032], atol=0.07)


def test_windows_never_reach_across_a_gap():
    signal = np.r_[np.full(100, 5), np.nan, np.full(100, 900)].astype(np.float32)
    windows = filtered_windows(signal, np.array([0, 99, 101, 200]), transform())
    np.testing.assert_allclose(windows, np.repeat([[5], [5], [900], [900]], 64, axis=1), rtol=1e-5)


@seeded
@given(st.integers(0, 999), st.sampled_from([1, 2, 7]), st.floats(0, 0.4))
def test_resampling_keeps_the_energy(seed, ratio, jitter):
    rng, period = np.random.default_rng(seed), SECOND // 20
    time_ns = ((np.arange(700) + np.r_[0, rng.uniform(-jitter, jitter, 698), 0]) * period).astype(np.int64)
    values = rng.normal(1000, 300, 700)
    grid = to_grid(time_ns, values, hold_ns=period, max_gap_s=1, period_ns=period * ratio, ticks=700 // ratio)
    integral = values @ np.diff(time_ns, append=700 * period)
    assert grid.sum(dtype=np.float64) * period * ratio == pytest.approx(integral, rel=1e-6)


@seeded
@given(st.integers(1, 300), st.integers(1, 90))
def test_short_dropouts_are_filled_and_long_ones_left_empty(first, lost):
    period, ticks = SECOND // 20, np.arange(400)
    kept = np.delete(ticks, np.s_[first : first + lost])
    grid = to_grid(kept * period, kept.astype(float), hold_ns=period, max_gap_s=1, period_ns=period, ticks=400)
    np.testing.assert_allclose(grid[kept], kept, atol=1e-3)
    np.testing.assert_allclose(grid[first : first + lost], first - 1 if lost < 20 else np.nan, atol=1e-3)


@pytest.mark.parametrize("rate_hz", [1 / 60, 1, 20, 250])
def test_the_rate_is_seen_through_jitter_and_dropouts(rate_hz):
    rng = np.random.default_rng(0)
    ticks = np.flatnonzero(rng.random(3000) > 0.05)
    time_ns = ((ticks + rng.uniform(-0.1, 0.1, len(ticks))) * SECOND / rate_hz).astype(np.int64)
    assert typical_period_ns(time_ns) == round(SECOND / rate_hz)


@pytest.mark.parametrize("window", [64, 256, 1000, 8192])
def test_scalograms_equal_the_analytic_morlet_response(window):
    """To a tone, and to noise, which shows any stripes. PyWavelets averages its wavelet over each sample's interval."""
    settled, time = transform(window=window), np.arange(window)
    signal = np.random.default_rng(0).normal(size=window) + 3 * np.sin(2 * np.pi * time / window**0.6)
    signal -= signal.mean()
    frequencies = np.fft.fftfreq(16 * window) + np.arange(-1, 2)[:, None]  # with the aliases that sampling folds in
    ours = log_scalograms(torch.from_numpy(signal[None]).float(), settled)[0].exp().numpy()
    for row, scale in zip(ours, scales_of(settled), strict=True):
        morlet = np.sqrt(scale) * np.exp(-1.5 * np.pi**2 * (scale * frequencies - 1) ** 2) * np.sinc(frequencies)
        stretched = int(16 * scale) + 1
        delay = 8 * scale + (stretched - 2) // 2 + 1.5 - stretched  # PyWavelets centres its kernel to within a sample
        response = (morlet * np.exp(2j * np.pi * frequencies * delay)).sum(0)
        expected = np.abs(np.fft.ifft(np.fft.fft(signal, 16 * window) * response))[kept_times(window)]
        np.testing.assert_allclose(row, expected, atol=0.02 * expected.max())


@pytest.mark.parametrize("rate_hz", [2.0, 20.0, 250.0])
def test_the_transform_along_a_signal_is_pywavelets_wherever_it_is_cut(rate_hz):
    settled, steps = transform(rate_hz), 64
    signal = np.random.default_rng(0).normal(900, 40, 5 * steps * settled.step)
    period = steps * settled.step // 8
    scales = np.geomspace(2.5, period, settled.scales)
    expected = np.abs(pywt.cwt(signal - 900, scales, settled.wavelet, precision=precision_for(period))[0])
    expected = expected[:, settled.step // 2 :: settled.step]
    for first, last in ((0, 5 * steps), (steps + 3, 3 * steps + 3)):
        stretch = torch.from_numpy(signal[None, first * settled.step : last * settled.step]).float()
        ours = log_scalogram_along(stretch, settled, window_steps=steps)[0, :, steps // 2 : -steps // 2].exp()
        np.testing.assert_allclose(
            ours, expected[:, first + steps // 2 : last - steps // 2], atol=2e-3 * expected.max()
        )
