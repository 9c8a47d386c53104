"""Remaining life: how many cuts a tool has left."""

from collections.abc import Sequence

import numpy as np

from millsight.arrays import Bools, Floats, Ints
from millsight.wear.signals.tool import History

MOST_CURVES = 24
CURVE_POINTS = 64
REACH = 1.5
"""A curve is extended to this multiple of its last measured wear, and no further."""

PACE_SPREAD = 0.15
"""How far, in log units, a tool typically runs through a training tool's curve faster or slower."""

SLOWEST = 2
"""No tool is expected to take over this many times as long as a training tool."""

PACES = 61
CUTS_AT_ONCE = 256
IMPLAUSIBLE = 5
"""A tool more than this many standard errors from every hypothesis has no estimate."""


def fit_curves(histories: Sequence[History]) -> Floats:
    """The measured wear curves, shape (curves, 2, points): rising cut numbers, and wear in µm that never falls.

    Each starts unworn at cut 0. Its last point extends it to ``REACH``, at its late rate or, if faster, its mean rate.
    """
    curves = []
    for history in histories:
        known = np.isfinite(history.wear_um) & (history.cuts > 0)
        cuts = np.append(0, history.cuts[known])
        wear = np.maximum.accumulate(np.append(0, history.wear_um[known]))
        if wear[-1] > 0:
            ages = cuts[-1] * np.linspace(0, 1, CURVE_POINTS - 1) ** 2  # dense during the break-in
            late_rate = (wear[-1] - np.interp(0.75 * cuts[-1], cuts, wear)) / (0.25 * cuts[-1])
            end = cuts[-1] + (REACH - 1) * wear[-1] / max(late_rate, wear[-1] / cuts[-1])
            curves.append([np.append(ages, end), np.append(np.interp(ages, cuts, wear), REACH * wear[-1])])
    curves.sort(key=lambda curve: curve[1][-1] / curve[0][-1])
    spaced = np.linspace(0, len(curves) - 1, min(len(curves), MOST_CURVES)).round().astype(int)
    return np.array([curves[index] for index in spaced], np.float64).reshape(-1, 2, CURVE_POINTS)


def cuts_left(
    curves: Floats, cuts: Ints, wear_um: Floats, error_um: Floats, *, limit_um: float, is_known: Bools | None = None
) -> Floats:
    """Whole cuts until wear reaches the limit: the median, 5% and 95% points, shape (3, cuts).

    A hypothesis is one of the ``curves`` run at some pace. It is weighed by how near it passes to ``wear_um`` at that
    cut, whose standard error is ``error_um``; an infinite error leaves only the cut number to go by. Where the wear
    ``is_known``, each is moved up or down to meet it. Rows do not depend on one another. NaN where no curve reaches the
    limit, or the tool is unlike all of them.
    """
    result = np.full((3, len(cuts)), np.nan)
    curves = curves[curves[:, 1, -1] >= limit_um]
    quantiles = (np.arange(PACES) + 0.5) / PACES
    stretches = (quantiles / (1 - quantiles)) ** PACE_SPREAD  # log-logistic, so equally likely
    for start in range(0, len(cuts) if len(curves) else 0, CUTS_AT_ONCE):
        rows = slice(start, start + CUTS_AT_ONCE)
        above = [np.interp(cuts[rows, None] / stretches, ages, wear) - wear_um[rows, None] for ages, wear in curves]
        moves = is_known[rows, None] if is_known is not None and is_known[rows].any() else None
        ends = [np.full((1, PACES), limit_um) if moves is None else limit_um + moves * each for each in above]
        lives = np.hstack([stretches * np.interp(end, *curve[::-1]) for end, curve in zip(ends, curves, strict=True)])
        order, misfit = np.argsort(lives, axis=1), np.abs(np.hstack(above)) / error_um[rows, None]
        likelihood = (1 + np.take_along_axis(misfit, order, 1) ** 2 / 4) ** -2.5  # Student's t, 4 degrees of freedom
        belief = np.cumsum(likelihood, axis=1)
        picks = np.column_stack([np.argmax(belief >= share * belief[:, -1:], axis=1) for share in (0.5, 0.05, 0.95)])
        left = np.take_along_axis(np.take_along_axis(lives, order, 1), picks, 1).T - cuts[rows]
        result[:, rows] = np.where(misfit.min(axis=1) <= IMPLAUSIBLE, np.ceil(np.maximum(left, 0)), np.nan)
    worn = wear_um >= limit_um
    result[:2, worn] = 0
    result[::2, ~worn] = np.maximum(result[::2, ~worn], 1)
    return result


def at_own_pace(curves: Floats, cuts: Ints, wear_um: Floats, *, limit_um: float) -> Floats:
    """As ``cuts_left``, for known wear: the rest of each curve, at the pace that brought the tool to that wear."""
    rests = [
        (np.interp(limit_um, wear, ages) - reached) * np.minimum(cuts / np.maximum(reached, 1e-9), SLOWEST)
        for ages, wear in curves[curves[:, 1, -1] >= limit_um]
        for reached in [np.interp(wear_um, wear, ages)]
    ]
    left = np.quantile(rests, [0.5, 0.05, 0.95], axis=0) if rests else np.full((3, len(cuts)), np.nan)
    return np.where(wear_um >= limit_um, 0, np.ceil(np.maximum(left, 1)))


def usual_wear(curves: Floats, cuts: Ints) -> Floats:
    """The training tools' mean wear at these cuts."""
    return np.asarray(sum(np.interp(cuts, ages, wear) for ages, wear in curves) + 0.0 * cuts) / max(len(curves), 1)


def usual_life(curves: Floats, *, limit_um: float) -> float | None:
    """The training tools' median life in cuts. One that never came near the limit counts with its curve's end."""
    return float(np.median([np.interp(limit_um, wear, ages) for ages, wear in curves])) if len(curves) else None
