"""The state paper's signal path: a low-pass filter, windows, and their continuous wavelet transform."""

from functools import lru_cache
from itertools import pairwise, product

import numpy as np
import pywt
import torch
from torch import Tensor

from millsight.arrays import Floats, Ints
from millsight.state.trace import run_starts
from millsight.state.transform import StateTransform

COLUMNS = 64
"""A scalogram is kept at this many times at most, evenly spread over its window."""
_FLOOR = 1e-6
_TILE_SCALES, _AT_ONCE = 4, 512


def low_pass_taps(*, cutoff_hz: float, rate_hz: float, taps: int) -> Floats:
    """A sinc under a rectangular window, with a gain of one at 0 Hz."""
    sinc = np.sinc(2 * cutoff_hz / rate_hz * (np.arange(taps) - taps // 2))
    return (sinc / sinc.sum()).astype(np.float32)  # type: ignore[no-any-return]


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


def scales_of(transform: StateTransform) -> Floats:
    """In samples: from the filter's cut-off down to two cycles a window, evenly in log frequency."""
    centre = pywt.central_frequency(transform.wavelet, transform.precision)
    return centre * np.geomspace(transform.rate_hz / transform.cutoff_hz, transform.window / 2, transform.scales)  # type: ignore[no-any-return]


def columns_of(window: int) -> Ints:
    count = min(COLUMNS, window)
    return (2 * np.arange(count) + 1) * window // (2 * count)


def log_scalograms(windows: Tensor, transform: StateTransform, *, dtype: torch.dtype = torch.float32) -> Tensor:
    """Absolute log magnitudes of ``pywt.cwt``, on the windows' device: (n, window) to (n, scales, columns).

    Each window's mean is removed first, as the transform pads with zeros.
    """
    centred = windows - windows.mean(-1, keepdim=True)
    out = windows.new_empty((len(windows), transform.scales, len(columns_of(transform.window))), dtype=dtype)
    for rows, scales, columns, matrix in _tiles(transform, windows.device):
        for some, target in zip(centred.split(_AT_ONCE), out[:, scales, columns].split(_AT_ONCE), strict=True):
            real, imaginary = (some[:, rows] @ matrix).square_().chunk(2, dim=1)
            target.copy_(torch.add(real, imaginary).add_(_FLOOR**2).log_().mul_(0.5).view(target.shape))
    return out


@lru_cache(maxsize=2)
def _tiles(transform: StateTransform, device: torch.device) -> list[tuple[slice, slice, slice, Tensor]]:
    """The matrix for a few scales and times at once, without the samples that their wavelets do not reach."""
    whole = _wavelet_matrix(transform)
    width, tiles = max(8, COLUMNS * 128 // transform.window), []
    for scale, column in product(range(0, transform.scales, _TILE_SCALES), range(0, whole.shape[-1], width)):
        scales, columns = slice(scale, scale + _TILE_SCALES), slice(column, column + width)
        tile = whole[:, :, scales, columns].reshape(transform.window, -1)
        reached = np.flatnonzero(tile.any(1))
        rows = slice(reached[0], reached[-1] + 1)
        tiles.append((rows, scales, columns, torch.from_numpy(tile[rows].copy()).to(device)))
    return tiles


def _wavelet_matrix(transform: StateTransform) -> Floats:
    """The transform is linear and only some columns are kept, so it is one matrix: (window, 2, scales, columns)."""
    wavelet = pywt.ContinuousWavelet(transform.wavelet)
    integral, x = pywt.integrate_wavelet(wavelet, precision=transform.precision)
    lags = columns_of(transform.window) - np.arange(transform.window)[:, None]
    matrix = np.zeros((transform.window, 2, transform.scales, lags.shape[1]), np.float32)
    for index, scale in enumerate(scales_of(transform)):
        points = (np.arange(scale * (x[-1] - x[0]) + 1) / (scale * (x[1] - x[0]))).astype(int)
        stretched = np.conj(integral)[points[points < len(integral)]][::-1]
        kernel = np.append(-np.sqrt(scale) * np.diff(stretched, prepend=0, append=0), 0)
        positions = lags + 1 + (len(stretched) - 2) // 2
        response = kernel[np.where(positions < 0, -1, positions.clip(max=len(kernel) - 1))]
        matrix[:, 0, index], matrix[:, 1, index] = response.real, response.imag
    matrix[np.abs(matrix) < 1e-5 * np.abs(matrix).max((0, 1, 3), keepdims=True)] = 0  # far below what is stored
    return matrix
