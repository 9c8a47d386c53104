import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from millsight.wear.signals.features import cut_statistics, sample_starts, samples_at, window_features, window_length


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(2, 50), st.integers(50, 900), st.sampled_from([0, 1e3]), st.integers(0, 99))
def test_features_agree_with_plain_numpy(window, rows, offset, seed):
    signals = (np.random.default_rng(seed).gamma(2, size=(3, rows)) + offset).astype(np.float32)
    exact = signals.astype(np.float64)
    windows = exact[:, : rows // window * window].reshape(3, -1, window)
    expected = np.stack([windows.max(2), windows.mean(2), windows.var(2)], axis=1).reshape(9, -1)
    np.testing.assert_allclose(window_features(signals, window=window), expected, rtol=1e-4, atol=1e-6)

    whole = [np.max, np.min, np.mean, np.var, lambda x: np.sqrt(np.mean(x * x)), stats.skew, stats.kurtosis]
    np.testing.assert_allclose(cut_statistics(signals), [f(x) for x in exact for f in whole], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("rows", "window"), [(200_000, 200), (254_944, 200), (9000, 10), (100, 2)])
def test_the_window_follows_the_cuts_length_coarsely(rows, window):
    assert window_length(rows) == window


def test_a_sample_is_a_slice_and_a_short_cut_repeats():
    windows = np.arange(2 * 1150.0).reshape(2, -1)
    assert len(sample_starts(windows)) == 11
    np.testing.assert_array_equal(samples_at(windows, [7])[0], windows[:, 7:107])
    np.testing.assert_array_equal(samples_at(windows[:, :50], [0])[0], np.tile(windows[:, :50], 2))
