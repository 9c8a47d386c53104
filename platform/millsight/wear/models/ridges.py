"""A family of ridge regressions from a tool's history to its wear.

Each statistic is penalised less the more steadily it moves over a tool's life, so the fit leans on the many that
follow wear, and not on the few that happen to tell the training tools apart.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from millsight.arrays import Floats, Weights
from millsight.wear.models.baseline import baseline
from millsight.wear.signals.tool import History

TERMS = ("level", "change", "log_level", "log_change", "break_in")
"""``change`` is from the tool's baseline. ``break_in`` is one column that fades as the edge is run in; the others have
a column per statistic. No term keeps growing with the cut count, which would condemn a tool for lasting long."""

SIGNALS = (("level", "change"), ("log_level", "log_change"), ("log_change",))
AGES = ((), ("break_in",))
PENALTIES = (0.01, 0.1, 1.0)
CANDIDATES = tuple((signals + ages, penalty) for signals, ages, penalty in product(SIGNALS, AGES, PENALTIES))

MOST_STATISTICS = 64
BREAK_IN = 0.05
"""The time constant of the break-in, as a share of a typical tool's life."""


def fit_ridges(histories: Sequence[History]) -> Weights:
    """Fit all ``CANDIDATES``. Every history needs at least one measured cut."""
    steadiness = _steadiness(histories)
    kept = np.argsort(-steadiness, kind="stable")[:MOST_STATISTICS]
    trust = steadiness[kept] ** 4 + 1e-3
    weights = _ranges(np.concatenate([history.statistics[:, kept] for history in histories]))
    weights["kept"] = kept
    weights["break_in_cuts"] = np.array([BREAK_IN * max(np.median([history.cuts[-1] for history in histories]), 1)])

    x = np.concatenate([_design(weights, history)[np.isfinite(history.wear_um)] for history in histories])
    y = np.concatenate([history.wear_um[np.isfinite(history.wear_um)] for history in histories])
    centre, spread = x.mean(axis=0), x.std(axis=0)
    spread[spread <= 1e-9 * np.abs(x).max(axis=0)] = np.inf
    prior_sd = np.sqrt(np.append(np.tile(trust / trust.sum() / 2, len(TERMS) - 1), 1))
    z = (x - centre) / spread * prior_sd
    gram, moment = z.T @ z / len(y), z.T @ (y - y.mean()) / len(y)

    term_of_column = np.repeat(TERMS, len(kept))[: len(centre)]
    slopes = np.zeros((len(centre), len(CANDIDATES)))
    for candidate, (terms, penalty) in enumerate(CANDIDATES):
        used = np.flatnonzero(np.isin(term_of_column, terms))
        slopes[used, candidate] = np.linalg.solve(gram[np.ix_(used, used)] + penalty * np.eye(len(used)), moment[used])
    slopes *= (prior_sd / spread)[:, None]
    return weights | {"slopes": slopes, "intercepts": y.mean() - centre @ slopes}


def predict_ridges(weights: Weights, history: History) -> Floats:
    """Each candidate's wear in µm, shape (cuts, candidates). No row depends on a later cut."""
    return np.asarray(_design(weights, history) @ weights["slopes"] + weights["intercepts"])


def _design(weights: Weights, history: History) -> Floats:
    """The columns of ``TERMS``, in that order."""

    def tamed(statistics: Floats) -> Floats:
        filled = _filled(statistics[:, weights["kept"]], weights["median"])
        return np.clip(filled, weights["lowest"], weights["highest"])

    level = tamed(history.statistics)
    new = baseline(level) if history.baseline is None else tamed(history.baseline[None])
    log_level, log_new = np.arcsinh(level / weights["knee"]), np.arcsinh(new / weights["knee"])
    break_in = np.exp(-np.maximum(history.cuts, 0) / weights["break_in_cuts"])
    return np.column_stack([level, level - new, log_level, log_level - log_new, break_in])


def _filled(statistics: Floats, default: Floats | float) -> Floats:
    """Replace each value that is not finite by the last one in its column that is, or else by ``default``."""
    known = np.isfinite(statistics)
    last = np.maximum.accumulate(known * np.arange(len(statistics))[:, None], axis=0)
    return np.take_along_axis(np.where(known, statistics, default), last, axis=0).astype(float)


def _ranges(statistics: Floats) -> Weights:
    """Per statistic: its median, the bounds that tame a wild value, and the knee above which it is read as a log."""
    values = np.where(np.isfinite(statistics), statistics, np.nan).astype(float)
    values[:, np.isnan(values).all(axis=0)] = 0
    low, median, high = np.nanquantile(values, [0.05, 0.5, 0.95], axis=0, method="nearest")
    size = np.nanmedian(np.abs(values), axis=0)
    keeps_its_sign = np.sign(low) * np.sign(high) > 0
    return {
        "median": median,
        "lowest": low - 2 * (high - low),
        "highest": high + 2 * (high - low),
        "knee": np.where(size > 0, size, 1) * np.where(keeps_its_sign, 0.01, 1),
    }


def _steadiness(histories: Sequence[History]) -> Floats:
    """Each statistic's rank correlation with the order of the cuts, averaged over tools: 0 to 1, shape (names,)."""
    from scipy.stats import rankdata

    total, cuts = np.zeros(len(histories[0].names)), 0
    for history in histories:
        count = len(history.cuts)
        if count >= 3:
            ranks = rankdata(_filled(history.statistics, 0.0), axis=0)
            order = np.arange(count) - (count - 1) / 2
            total += count * (order @ ranks) / (order @ order)
            cuts += count
    return np.abs(total) / max(cuts, 1)
