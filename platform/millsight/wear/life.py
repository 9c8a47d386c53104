"""Remaining life: how many cuts a tool has left, and which tools to change."""

import numpy as np
import polars as pl

from millsight.arrays import Floats, Ints

ACTIONS = ("change now", "change soon", "keep")
"""Most urgent first."""

SOON = 0.1
"""The share of a tool's life that counts as its end."""


def cuts_left(curves: Floats, cuts: Ints, wear_um: Floats, *, limit_um: float) -> Floats:
    """Cuts until the limit, shape (cuts,), along the training tools' curves (tools, 2, points)."""
    ages = [np.interp(limit_um, wear, age, right=np.nan) - np.interp(wear_um, wear, age) for age, wear in curves]
    return np.maximum(np.mean(ages, axis=0), 0)


def tool_table(cuts: pl.DataFrame, *, limit_um: float) -> pl.DataFrame:
    """One row per tool, from its latest cut, with an ``action``; the most urgent tool comes first."""
    wear, left = pl.col("wear_um"), pl.col("cuts_left")
    severe = pl.col("stage") == "severe"
    now, soon, keep = map(pl.lit, ACTIONS)
    action = (
        pl.when((wear >= limit_um) | (wear.is_null() & severe))
        .then(now)
        .when((pl.col("wear_high_um") >= limit_um) | (left <= SOON * (pl.col("cut") + left)) | severe)
        .then(soon)
        .otherwise(keep)
    )
    return (
        cuts.sort("cut", maintain_order=True)
        .unique("tool", keep="last")
        .select("tool", pl.exclude("tool"), limit_um=pl.lit(limit_um, pl.Float64), action=action)
        .sort(
            pl.col("action").cast(pl.Enum(ACTIONS)),
            left,
            wear,
            "tool",
            descending=[False, False, True, False],
            nulls_last=True,
        )
    )
