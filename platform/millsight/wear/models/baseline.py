"""What a tool's signals looked like when it was new."""

import numpy as np

from millsight.arrays import Floats
from millsight.wear.signals.tool import History

BASELINE_CUTS = 3


def baseline(statistics: Floats) -> Floats:
    """The median of the first three rows of ``statistics`` (cuts, k), repeated for every cut.

    The first two cuts get the median of the rows up to their own, so no row depends on a later one.
    Missing values are skipped; a column with none to go by is NaN.
    """
    first = np.ma.masked_invalid(statistics[:BASELINE_CUTS])
    result = np.empty(statistics.shape)
    for row in range(len(first)):
        result[row:] = np.ma.median(first[: row + 1], axis=0).filled(np.nan)
    return result


def baseline_of(history: History) -> Floats:
    """The baseline that the history was given, or else its own. Shape (cuts, names)."""
    if history.baseline is None:
        return baseline(history.statistics)
    return np.broadcast_to(history.baseline, history.statistics.shape)
