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


def check_not_junk(name: str, values: Floats) -> None:
    """Refuse bytes misread as floats, which keep leaping between ordinary sizes and the likes of 1e-33."""
    size = np.abs(values[:_PROBE_ROWS])
    is_tiny = (size > 0) & (size < 1e-25)
    leaps = np.count_nonzero(is_tiny[1:] & (size[:-1] > 1e-12))
    if leaps > max(3, len(size) // 100):
        raise UnusableFileError(
            f"{name} is junk: it keeps leaping between sizes like {np.nanmax(size):.0e} and {size[is_tiny].min():.0e}"
        )


def absurd(name: str, value: float) -> UnusableFileError:
    return UnusableFileError(f"{name} reaches {value:.3g}, which no sensor measures: the file or the sensor is faulty")
