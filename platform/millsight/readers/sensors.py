"""Tell a measurement from the output of a broken sensor or a corrupt file."""

import numpy as np

from millsight.arrays import Floats
from millsight.errors import UnusableFileError

ABSURD = 1e12
"""No force, vibration, current or power reaches this in any usual unit."""

_PROBE_ROWS = 2048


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
