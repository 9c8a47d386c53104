"""Wear after a measurement: the measured value, and what the tool has worn since.

Four things tell of that growth: the change in the signals' estimate, the tool's own rate between its last measurements,
the training tools' growth over the same cuts, and how far the estimate was off. What each is worth depends on the
process and on the cuts since the measurement, and is learnt from held-out training tools.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from millsight.arrays import Floats, Ints, Weights

CARRY = np.array([1.0, 0, 0, 0])
"""The shares where training cannot tell them: the estimate's error at the measurement is carried forward."""
_CARRY_WEIGHT = 1.0
"""How strongly the fitted shares are pulled towards ``CARRY``, counted in measured cuts."""
_FEWEST_ERRORS = 20
_WIDENING = 1.2
"""The errors that set an interval are those that the shares were fitted to, and so too small."""


@dataclass(frozen=True)
class Track:
    """One tool's cuts, with the wear that its signals give and that of the training tools at the same cuts."""

    cuts: Ints
    estimate: Floats
    usual: Floats


@dataclass(frozen=True)
class _Since:
    """The cuts from a tool's first measurement on."""

    rows: Ints
    last_um: Floats
    gap: Ints
    has_rate: Ints
    growths: Floats
    """Shape (rows, 4)."""


def correct(weights: Weights, track: Track, measured: dict[int, float]) -> tuple[Ints, Floats, Floats]:
    """The rows that follow a measurement, their wear, and their interval's relative half-width (NaN if unknown)."""
    since = _since(track, np.array(sorted(measured), int), np.array([measured[cut] for cut in sorted(measured)]))
    shares, margin = np.tile(CARRY, (len(since.rows), 1)), np.full(len(since.rows), np.nan)
    for has_rate, table in enumerate(weights.get("by_gap", [])):
        own = since.has_rate == has_rate
        at = np.log2(np.maximum(since.gap[own], 1))
        found = np.column_stack([np.interp(at, np.arange(len(table)), column) for column in table.T])
        shares[own], margin[own] = found[:, :-1], found[:, -1]
    return since.rows, _grown(since.last_um, since.growths, shares), np.where(since.gap == 0, 0, margin)


def fit_correction(
    tracks: Sequence[Track], wear_um: Sequence[Floats], *, typical_um: float, coverage: float
) -> Weights:
    """``by_gap`` has shape (without and with a rate, gaps of 1, 2, 4… cuts, four shares and a margin)."""
    trials = [
        (since.last_um, since.gap, since.has_rate, since.growths, wear[since.rows])
        for track, wear in zip(tracks, wear_um, strict=True)
        for known in _schedules(np.flatnonzero(np.isfinite(wear)))
        for since in [_since(track, track.cuts[known], wear[known])]
    ]
    columns = [np.concatenate(column) for column in zip(*trials, strict=True)]
    last, gap, has_rate, growths, truth = (column[np.isfinite(columns[-1]) & (columns[1] > 0)] for column in columns)
    octaves = int(np.log2(max(track.cuts[-1] - track.cuts[0] + 1 for track in tracks))) + 2
    table = np.tile([*CARRY, np.nan], (2, octaves, 1))
    for rate, octave in np.ndindex(2, octaves):
        near = np.flatnonzero((has_rate == rate) & (np.abs(np.log2(gap) - octave) < 0.75))
        if len(near) >= _FEWEST_ERRORS:
            shares = _least_absolute(growths[near], truth[near] - last[near])
            wear = _grown(last[near], growths[near], shares)
            errors = np.abs(wear - truth[near]) / (wear + typical_um)
            table[rate, octave] = *shares, _WIDENING * np.quantile(errors, coverage)
    return {"by_gap": table}


def _schedules(rows: Ints) -> Iterator[Ints]:
    """Ways in which a shop might have measured fewer of these rows: once, or at even spacings."""
    yield from rows[np.unique(np.linspace(0, len(rows) - 1, 12).astype(int)), None]
    for step in np.unique(np.geomspace(2, max(len(rows) / 2, 2), 8).astype(int)):
        yield from (rows[start::step] for start in {0, step // 3, 2 * step // 3} if start < len(rows))


def _since(track: Track, cuts: Ints, wear: Floats) -> _Since:
    """A rate counts only if it was measured over at least half as many cuts as it is extended by."""
    rows = np.flatnonzero(track.cuts >= cuts[0])
    now = track.cuts[rows]
    last = np.searchsorted(cuts, now, "right") - 1
    gap = now - cuts[last]
    before = np.searchsorted(cuts, cuts[last] - np.maximum(gap / 2, 1), "right") - 1
    rate = np.where(before >= 0, (wear[last] - wear[before]) / np.maximum(cuts[last] - cuts[before], 1), 0)
    then, usual = (np.interp(cuts[last], track.cuts, each) for each in (track.estimate, track.usual))
    growths = [track.estimate[rows] - then, rate * gap, track.usual[rows] - usual, (then - wear[last]) * (gap > 0)]
    return _Since(rows, wear[last], gap, (before >= 0).astype(int), np.column_stack(growths))


def _grown(last_um: Floats, growths: Floats, shares: Floats) -> Floats:
    return np.asarray(last_um + np.maximum((growths * shares).sum(axis=-1), 0))


def _least_absolute(x: Floats, y: Floats) -> Floats:
    """Shares that are not negative and minimise the absolute error, by reweighted least squares."""
    from scipy.optimize import nnls

    size = max(float(np.abs(y).mean()), 1e-3)
    shares, prior = CARRY, np.sqrt(_CARRY_WEIGHT * size) * np.eye(len(CARRY))
    for _ in range(15):
        weight = np.maximum(np.abs(y - x @ shares), size / 100) ** -0.5
        shares = nnls(np.vstack([x * weight[:, None], prior]), np.append(y * weight, prior @ CARRY))[0]
    return np.asarray(shares)
