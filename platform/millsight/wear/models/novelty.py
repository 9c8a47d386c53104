"""What the training tools' signals were like: when they were new, and at their weakest and strongest."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from millsight.arrays import Bools, Floats, Weights
from millsight.wear.models.baseline import BASELINE_CUTS, baseline
from millsight.wear.signals.tool import History

NAME = "familiar"
"""The name under which a model stores these weights."""
FAR = 10
"""A statistic is far out when its size is this many times above, or below, nearly all of training's."""
MANY = 0.2
"""The share of a cut's statistics that must be far out for the cut to be foreign."""


def latest_start(spans: Sequence[tuple[int, int]]) -> int:
    """The highest first cut of a tool that is still new, from the first and last cuts of the tools at hand."""
    first, last = np.array(spans).T
    return int(np.median(first) + np.clip(np.median(last - first) / 5, 2, 10))


def fit(histories: Sequence[History], *, latest_start: int) -> Weights:
    from_new = [history for history in histories if history.cuts[0] <= latest_start] or histories
    baselines = np.array([baseline(history.statistics[:BASELINE_CUTS])[-1] for history in from_new])
    statistics = np.concatenate([history.statistics for history in histories])
    keeps_its_sign = np.sign(_quantile(statistics, 0.05)) * np.sign(_quantile(statistics, 0.95)) > 0
    return {
        "baseline": _quantile(baselines, 0.5),
        "least": np.where(keeps_its_sign, _quantile(np.abs(statistics), 0.01) / FAR, 0),
        "most": _quantile(np.abs(statistics), 0.99) * FAR,
        "lowest": _quantile(statistics, 0),
        "highest": _quantile(statistics, 1),
    }


def with_baseline(weights: Weights, history: History, *, latest_start: int) -> History:
    """A history that starts late says nothing of the new tool, so it borrows the training tools' baseline."""
    return replace(history, baseline=weights["baseline"]) if weights and history.cuts[0] > latest_start else history


def is_foreign(weights: Weights, history: History) -> Bools:
    """For each cut, whether it is too blank or too unlike the training cuts to be judged, as in another unit."""
    if not weights:
        return np.zeros(len(history.cuts), bool)
    size = np.abs(history.statistics)
    far_out = ((size < weights["least"]) | (size > weights["most"]))[:, : history.signals]
    return np.asarray((far_out.mean(axis=1) >= MANY) | (np.isnan(size[:, : history.signals]).mean(axis=1) > 1 - MANY))


def is_beyond(weights: Weights, history: History) -> Bools:
    """For each cut, whether a cutting condition, or most of its signals, lie outside all that training saw."""
    values = history.statistics
    outside = (values < weights.get("lowest", -np.inf)) | (values > weights.get("highest", np.inf))
    signals, conditions = np.hsplit(outside, [history.signals])
    return np.asarray((signals.mean(axis=1) > 0.5) | conditions.any(axis=1))


def _quantile(rows: Floats, share: float) -> Floats:
    """Of each column's finite values; NaN where it has none."""
    table = pl.from_numpy(np.where(np.isfinite(rows), rows, np.nan).astype(float), orient="row")
    return np.asarray(table.fill_nan(None).quantile(share, "linear").to_numpy()[0])
