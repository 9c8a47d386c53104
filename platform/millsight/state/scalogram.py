"""The state paper's signal path: a low-pass filter, windows, and their continuous wavelet transform."""

from functools import lru_cache
from itertools import pairwise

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
_AT_ONCE = 64
"""Windows whose transforms fit in a core's cache."""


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
    hop = _hop(window)
    return np.arange(hop // 2, window, hop)


def log_scalograms(windows: Tensor, transform: StateTransform, *, dtype: torch.dtype = torch.float32) -> Tensor:
    """Absolute log magnitudes of ``pywt.cwt``, on the windows' device: (n, window) to (n, scales, columns).

    Each window's mean is removed first, as the transform pads with zeros. Keeping one time in every ``hop`` folds the
    spectrum onto itself that many times, so the inverse FFT is short however long the window.
    """
    responses, columns = _responses(transform, windows.device), len(columns_of(transform.window))
    scales, folds, bins = responses.shape
    out = windows.new_empty((len(windows), scales, columns), dtype=dtype)
    at_once = _AT_ONCE if windows.is_cpu else len(windows)
    for some, target in zip(windows.split(at_once), out.split(at_once), strict=True):
        spectra = torch.fft.fft(some - some.mean(-1, keepdim=True), folds * bins).unflatten(-1, (folds, bins))
        kept = torch.fft.ifft(torch.einsum("nfb,sfb->nsb", spectra, responses), norm="forward")[..., :columns]
        target.copy_(kept.real.square().addcmul_(kept.imag, kept.imag).add_(_FLOOR**2).log_().mul_(0.5))
    return out


def _hop(window: int) -> int:
    return -(-window // COLUMNS)


@lru_cache(maxsize=2)
def _responses(transform: StateTransform, device: torch.device) -> Tensor:
    """The spectrum of PyWavelets' kernel at each scale, with room for a window's padding: (scales, folds, bins)."""
    integral, x = pywt.integrate_wavelet(pywt.ContinuousWavelet(transform.wavelet), precision=transform.precision)
    hop, bins = _hop(transform.window), 2 * min(COLUMNS, 2 ** (transform.window - 1).bit_length())
    lags = np.fft.ifftshift(np.arange(hop * bins) - hop * bins // 2) + hop // 2
    kernels = np.zeros((transform.scales, len(lags)), np.complex128)
    for row, scale in zip(kernels, scales_of(transform), strict=True):
        points = (np.arange(scale * (x[-1] - x[0]) + 1) / (scale * (x[1] - x[0]))).astype(int)
        stretched = np.conj(integral)[points[points < len(integral)]][::-1]
        kernel = -np.sqrt(scale) * np.diff(stretched, prepend=0, append=0)
        positions = lags + 1 + (len(stretched) - 2) // 2
        reached = (positions >= 0) & (positions < len(kernel))
        row[reached] = kernel[positions[reached]]
    responses = torch.from_numpy(np.fft.fft(kernels, norm="forward")).to(device, torch.complex64)
    by_bin = responses.unflatten(-1, (hop, bins)).permute(2, 1, 0).contiguous()  # as the matrix product reads it
    return by_bin.permute(2, 1, 0) if hop > 1 else responses[:, None]
