"""The continuous wavelet transform of a batch of windows, on a CPU or a GPU."""

import math
from functools import lru_cache

import numpy as np
import pywt
import torch
from torch import Tensor

from millsight.arrays import Floats
from millsight.state.signals.transform import StateTransform, kept_times, precision_for

_FLOOR = 1e-6
_AT_ONCE = 48
"""Windows whose transforms fit in a core's cache."""


def scales_of(transform: StateTransform) -> Floats:
    """In samples: from the filter's cut-off down to two cycles a window, evenly in log frequency."""
    centre = pywt.central_frequency(transform.wavelet, transform.precision)
    return centre * np.geomspace(transform.rate_hz / transform.cutoff_hz, transform.window / 2, transform.scales)  # type: ignore[no-any-return]


def log_scalograms(windows: Tensor, transform: StateTransform, *, dtype: torch.dtype = torch.float32) -> Tensor:
    """Absolute log magnitudes of ``pywt.cwt``, on the windows' device: (n, window) to (n, scales, columns).

    Each window's mean is removed first, as the transform pads with zeros.
    """
    times = kept_times(transform.window)
    responses = _responses(transform, times, 2 ** math.ceil(math.log2(2 * len(times))), windows.device)
    out = windows.new_empty((len(windows), transform.scales, len(times)), dtype=dtype)
    at_once = _AT_ONCE if windows.is_cpu else len(windows)
    for some, target in zip(windows.split(at_once), out.split(at_once), strict=True):
        target.copy_(_log_magnitudes(some, responses, columns=len(times)))
    return out


def log_scalogram_along(signals: Tensor, transform: StateTransform, *, window_steps: int) -> Tensor:
    """The same at every step of long signals, for windows to be sliced from: (n, ticks) to (n, scales, steps).

    The widest wavelet has eight cycles to a window, so no value depends on what is over half a window away. Those
    nearer than that to an end mean nothing.
    """
    step, period = transform.step, window_steps * transform.step // 8
    widest = transform.model_copy(update={"window": 2 * period, "precision": precision_for(period)})
    times = range(step // 2, signals.shape[1], step)
    return _log_magnitudes(signals, _responses(widest, times, len(times), signals.device), columns=len(times))


def _log_magnitudes(signals: Tensor, responses: Tensor, *, columns: int) -> Tensor:
    """Keeping one time in every ``hop`` folds the spectrum onto itself that many times, so the inverse FFT is short."""
    _, hop, bins = responses.shape
    spectra = torch.fft.fft(signals - signals.mean(-1, keepdim=True), hop * bins).unflatten(-1, (hop, bins))
    kept = torch.fft.ifft(torch.einsum("nhb,shb->nsb", spectra, responses), norm="forward")[..., :columns]
    magnitudes: Tensor = kept.real.square().addcmul_(kept.imag, kept.imag).add_(_FLOOR**2).log_().mul_(0.5)
    return magnitudes


@lru_cache(maxsize=8)
def _responses(transform: StateTransform, times: range, bins: int, device: torch.device) -> Tensor:
    """The spectrum of PyWavelets' kernel at each scale, folded for keeping these ``times``: (scales, hop, bins)."""
    integral, x = pywt.integrate_wavelet(pywt.ContinuousWavelet(transform.wavelet), precision=transform.precision)
    hop = times.step
    lags = np.fft.ifftshift(np.arange(hop * bins) - hop * bins // 2) + times.start
    kernels = np.zeros((transform.scales, len(lags)), np.complex128)
    for row, scale in zip(kernels, scales_of(transform), strict=True):
        points = (np.arange(scale * (x[-1] - x[0]) + 1) / (scale * (x[1] - x[0]))).astype(int)
        stretched = np.conj(integral[points[points < len(integral)]])[::-1]
        kernel = -np.sqrt(scale) * np.diff(stretched, prepend=0, append=0)
        positions = lags + 1 + (len(stretched) - 2) // 2
        reached = (positions >= 0) & (positions < len(kernel))
        row[reached] = kernel[positions[reached]]
    with torch.inference_mode(False):  # training may use it too
        responses = torch.from_numpy(np.fft.fft(kernels, norm="forward")).to(device, torch.complex64)
        folded: Tensor = responses.unflatten(-1, (hop, bins))
        # Folding is a matrix product for each bin, which is quickest with the bins outermost in memory.
        return folded.permute(2, 1, 0).contiguous().permute(2, 1, 0) if hop > 1 else folded
