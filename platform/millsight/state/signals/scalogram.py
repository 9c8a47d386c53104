"""The continuous wavelet transform of a batch of windows, on a CPU or a GPU."""

import math
from functools import lru_cache

import numpy as np
import pywt
import torch
from torch import Tensor

from millsight.arrays import Floats
from millsight.state.signals.transform import StateTransform, kept_times

_FLOOR = 1e-6
_AT_ONCE = 48
"""Windows whose transforms fit in a core's cache."""


def scales_of(transform: StateTransform) -> Floats:
    """In samples: from the filter's cut-off down to two cycles a window, evenly in log frequency."""
    centre = pywt.central_frequency(transform.wavelet, transform.precision)
    return centre * np.geomspace(transform.rate_hz / transform.cutoff_hz, transform.window / 2, transform.scales)  # type: ignore[no-any-return]


def log_scalograms(windows: Tensor, transform: StateTransform, *, dtype: torch.dtype = torch.float32) -> Tensor:
    """Absolute log magnitudes of ``pywt.cwt``, on the windows' device: (n, window) to (n, scales, columns).

    Each window's mean is removed first, as the transform pads with zeros. Keeping one time in every ``hop`` folds the
    spectrum onto itself that many times, so the inverse FFT is short however long the window.
    """
    responses, columns = _responses(transform, windows.device), len(kept_times(transform.window))
    scales, hop, bins = responses.shape
    out = windows.new_empty((len(windows), scales, columns), dtype=dtype)
    at_once = _AT_ONCE if windows.is_cpu else len(windows)
    for some, target in zip(windows.split(at_once), out.split(at_once), strict=True):
        spectra = torch.fft.fft(some - some.mean(-1, keepdim=True), hop * bins).unflatten(-1, (hop, bins))
        kept = torch.fft.ifft(torch.einsum("nhb,shb->nsb", spectra, responses), norm="forward")[..., :columns]
        target.copy_(kept.real.square().addcmul_(kept.imag, kept.imag).add_(_FLOOR**2).log_().mul_(0.5))
    return out


@lru_cache(maxsize=2)
def _responses(transform: StateTransform, device: torch.device) -> Tensor:
    """The spectrum of PyWavelets' kernel at each scale, with room for a window's padding: (scales, hop, bins)."""
    integral, x = pywt.integrate_wavelet(pywt.ContinuousWavelet(transform.wavelet), precision=transform.precision)
    times = kept_times(transform.window)
    hop, bins = times.step, 2 ** math.ceil(math.log2(2 * len(times)))
    lags = np.fft.ifftshift(np.arange(hop * bins) - hop * bins // 2) + times.start
    kernels = np.zeros((transform.scales, len(lags)), np.complex128)
    for row, scale in zip(kernels, scales_of(transform), strict=True):
        points = (np.arange(scale * (x[-1] - x[0]) + 1) / (scale * (x[1] - x[0]))).astype(int)
        stretched = np.conj(integral)[points[points < len(integral)]][::-1]
        kernel = -np.sqrt(scale) * np.diff(stretched, prepend=0, append=0)
        positions = lags + 1 + (len(stretched) - 2) // 2
        reached = (positions >= 0) & (positions < len(kernel))
        row[reached] = kernel[positions[reached]]
    responses = torch.from_numpy(np.fft.fft(kernels, norm="forward")).to(device, torch.complex64)
    folded: Tensor = responses.unflatten(-1, (hop, bins))
    # Folding is a matrix product for each bin, which is quickest with the bins outermost in memory.
    return folded.permute(2, 1, 0).contiguous().permute(2, 1, 0) if hop > 1 else folded
