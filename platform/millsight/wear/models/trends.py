"""The inputs of the wear regression: where each statistic stands, and how far it has moved since the tool was new."""

from collections.abc import Sequence

import numpy as np

from millsight.arrays import Floats, Ints, Weights
from millsight.wear.models.baseline import BASELINE_CUTS, baseline
from millsight.wear.signals.tool import History

TERMS = ("level", "change", "log_level", "log_change", "break_in", "drift", "condition")
"""``change`` is from the tool's baseline. ``drift`` is the furthest that a statistic has gone from its first cut, in
the direction of wear and for two cuts running: like wear, it never goes back. ``break_in`` is one column that fades as
the edge is run in. No term keeps growing with the cut count, which would condemn a tool for lasting long."""

MOST_STATISTICS = 64
BREAK_IN = 0.05
"""The time constant of the break-in, as a share of a typical tool's life."""
FIRST_CUT_SLACK = 5
"""A first cut counts as at most this many times further from the baseline than nine in ten training tools' were."""


def fit_trends(histories: Sequence[History]) -> Weights:
    """Choose the statistics that move most steadily over a tool's life, and learn their ranges and directions."""
    signals = histories[0].signals
    steadiness = _steadiness(histories)
    kept = np.argsort(-np.abs(steadiness), kind="stable")[:MOST_STATISTICS]
    weights = _ranges(np.concatenate([history.statistics[:, kept] for history in histories]))
    weights["kept"], weights["steadiness"] = kept, steadiness[kept]
    weights["break_in_cuts"] = np.array([BREAK_IN * max(np.median([history.cuts[-1] for history in histories]), 1)])
    weights["usual_conditions"] = _ranges(np.concatenate([each.statistics[:, signals:] for each in histories]))[
        "median"
    ]

    logs = [_logs(weights, history.statistics) for history in histories]
    steps = np.concatenate([np.diff(_conditions(weights, history), axis=0) for history in histories])
    weights["effects"] = np.linalg.lstsq(steps, np.concatenate([np.diff(each, axis=0) for each in logs]))[0]
    first_cuts = np.array([each[0] - np.median(each[:BASELINE_CUTS], axis=0) for each in logs])
    weights["first_cut"] = np.median(first_cuts, axis=0)
    weights["first_cut_slack"] = FIRST_CUT_SLACK * np.quantile(np.abs(first_cuts), 0.9, axis=0)
    return weights


def design(weights: Weights, history: History) -> Floats:
    """The columns of ``TERMS``, in that order. No row depends on a later cut. In format 1 the last is ``break_in``."""
    log_level = _logs(weights, history.statistics)
    if history.conditions:
        log_level -= _conditions(weights, history) @ weights["effects"]
    level = np.sinh(log_level) * weights["knee"]
    given = None if history.baseline is None else np.sinh(_logs(weights, history.baseline[None])) * weights["knee"]
    new = baseline(level) if given is None else given
    log_new = np.arcsinh(new / weights["knee"])
    break_in = np.exp(-np.maximum(history.cuts, 0) / weights["break_in_cuts"])
    columns = [level, level - new, log_level, log_level - log_new, break_in]
    if "steadiness" in weights:
        direction, slack = np.sign(weights["steadiness"]), weights["first_cut_slack"]
        first = log_level[0] if given is None else log_new + weights["first_cut"]
        first = np.clip(first, log_new - slack, log_new + slack)
        worn = log_level * direction
        held = np.minimum(worn, np.vstack([worn[:1] - (np.inf if given is None else 0), worn[:-1]]))
        columns += [np.maximum(np.maximum.accumulate(held) - first * direction, 0), _conditions(weights, history)]
    return np.column_stack(columns)


def columns_of(weights: Weights, *terms: str) -> Ints:
    """Where these terms lie in the design."""
    widths = {"break_in": 1, "condition": len(weights["usual_conditions"])}
    return np.flatnonzero(np.isin(np.repeat(TERMS, [widths.get(term, len(weights["kept"])) for term in TERMS]), terms))


def _logs(weights: Weights, statistics: Floats) -> Floats:
    """The kept statistics on a scale that is logarithmic above their knee, with wild and missing values tamed."""
    filled = _filled(statistics[:, weights["kept"]], weights["median"])
    return np.asarray(np.arcsinh(np.clip(filled, weights["lowest"], weights["highest"]) / weights["knee"]))


def _conditions(weights: Weights, history: History) -> Floats:
    """Each cut's cutting conditions, less the usual ones."""
    usual = weights["usual_conditions"]
    return np.asarray(_filled(history.statistics[:, history.signals :], usual) - usual)


def _filled(statistics: Floats, default: Floats | float) -> Floats:
    """Replace each value that is not finite by the last one in its column that is, or else by ``default``."""
    known = np.isfinite(statistics)
    last = np.maximum.accumulate(known * np.arange(len(statistics))[:, None], axis=0)
    return np.take_along_axis(np.where(known, statistics, default), last, axis=0).astype(float)


def _ranges(statistics: Floats) -> Weights:
    """Per statistic: its median, the bounds that tame a wild value, and the knee above which it is read as a log."""
    values = np.where(np.isfinite(statistics), statistics, np.nan).astype(float)
    values[:, np.isnan(values).all(axis=0)] = 0
    low, median, high = np.nanquantile(values, [0.05, 0.5, 0.95], axis=0, method="nearest").reshape(3, -1)
    size = np.nanmedian(np.abs(values), axis=0)
    keeps_its_sign = np.sign(low) * np.sign(high) > 0
    return {
        "median": median,
        "lowest": low - 2 * (high - low),
        "highest": high + 2 * (high - low),
        "knee": np.where(size > 0, size, 1) * np.where(keeps_its_sign, 0.01, 1),
    }


def _steadiness(histories: Sequence[History]) -> Floats:
    """Each signal's rank correlation with the order of the cuts, averaged over tools: −1 to 1, shape (signals,)."""
    from scipy.stats import rankdata

    correlations = []
    for history in histories:
        if (count := len(history.cuts)) >= 3:
            ranks = rankdata(_filled(history.statistics[:, : history.signals], 0.0), axis=0)
            order = np.arange(count) - (count - 1) / 2
            correlations.append((order @ ranks) / (order @ order))
    return np.mean(correlations, axis=0) if correlations else np.zeros(histories[0].signals)
