"""Wear in micrometres and remaining life, with intervals, from whole-cut statistics."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from millsight.arrays import Weights
from millsight.learning.trees import fit_forest, predict_forest
from millsight.wear.history import History
from millsight.wear.life import cuts_left

Method: TypeAlias = Literal["default", "forest", "counting"]

COLUMNS = ("wear_um", "wear_low_um", "wear_high_um", "cuts_left", "cuts_left_low", "cuts_left_high")


def fit_gauge(histories: Sequence[History], *, method: Method, limit_um: float, seed: int = 0) -> Weights:
    """Fit on the measured cuts. The result is empty when too little wear is measured."""
    measured = [(h, known) for h in histories if (known := np.isfinite(h.wear_um)).any()]
    if sum(known.sum() for _, known in measured) < 3:
        return {}
    x = np.concatenate([(h.cuts[:, None] if method == "counting" else h.statistics)[k] for h, k in measured])
    y = np.concatenate([h.wear_um[k] for h, k in measured])
    curves = []
    for h, k in measured:
        ages = np.linspace(h.cuts[k][0], h.cuts[k][-1], 64)
        curves.append([ages, np.maximum.accumulate(np.interp(ages, h.cuts[k], h.wear_um[k]))])
    return fit_forest(x, y, classes=None, trees=20, seed=seed) | {"curves": np.array(curves)}


def estimate(weights: Weights, history: History, *, method: Method, limit_um: float) -> pl.DataFrame:
    """One row of ``COLUMNS`` per cut, null where it cannot be told."""
    table = np.full((len(COLUMNS), len(history.cuts)), np.nan)
    if weights:
        x = history.cuts[:, None].astype(float) if method == "counting" else history.statistics
        table[0] = predict_forest(weights, x)
        table[3] = cuts_left(weights["curves"], history.cuts, table[0], limit_um=limit_um)
    return pl.DataFrame(dict(zip(COLUMNS, table, strict=True)), nan_to_null=True)
