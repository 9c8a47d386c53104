"""Tell a measurement from the output of a broken sensor or a corrupt file."""

import numpy as np

from millsight.arrays import Floats
from millsight.errors import UnusableFileError

ABSURD = 1e12
"""No force, vibration, current or power reaches this in any usual unit."""

LEAST_ON = {"W": 50.0, "A": 0.5}
"""No machine that is on draws less."""
_PROBE_ROWS = 2048


def resolution(readings: Floats, weights: Floats | None = None) -> float:
    """The step in which a meter counts: the largest power of ten of which nearly all readings are multiples, or 0."""
    some = slice(None, None, 1 + len(readings) // 2**14 if weights is None else 1)
    sizes, weights = (
        np.nan_to_num(np.abs(readings[some])),
        (np.ones(len(readings)) if weights is None else weights)[some],
    )
    for step in 10.0 ** np.arange(4, -4, -1) if sizes.any() else ():
        steps = sizes / step
        if np.average(np.abs(steps - steps.round().clip(1)) < 1e-3, weights=weights * (sizes > 0)) > 0.9:
            return float(step)
    return 0.0


def check_not_junk(channels: list[str], values: Floats) -> None:
    """Refuse bytes misread as floats, which keep leaping between ordinary sizes and the likes of 1e-33.

    ``values`` has the shape (channels, rows).
    """
    sizes = np.abs(values[:, :_PROBE_ROWS])
    is_tiny = (sizes > 0) & (sizes < 1e-25)
    leaps = (is_tiny[:, 1:] & (sizes[:, :-1] > 1e-12)).sum(axis=1)
    if leaps[worst := leaps.argmax()] > max(3, sizes.shape[1] // 100):
        largest, least = np.nanmax(sizes[worst]), sizes[worst, is_tiny[worst]].min()
        raise UnusableFileError(
            f"{channels[worst]} is junk: it keeps leaping between sizes like {largest:.0e} and {least:.0e}"
        )


def absurd(name: str, value: float) -> UnusableFileError:
    return UnusableFileError(f"{name} reaches {value:.3g}, which no sensor measures: the file or the sensor is faulty")
