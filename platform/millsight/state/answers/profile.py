"""What a machine drew in each state and quarter hour: the small table from which alerts are found."""

import numpy as np
import polars as pl

from millsight.arrays import Floats, Ints
from millsight.readers.durations import SECOND
from millsight.state.answers.runs import LENGTH, QUARTER_OF_RUN
from millsight.state.signals.transform import QUARTER_HOUR
from millsight.vocabulary import STATES, in_order

QUARTER_S = QUARTER_HOUR // SECOND
LOW_QUANTILE = 0.2
"""The low level lies under a cycling chiller and fast spindle speeds, and over braking (a tenth of idling)."""
KEPT_HZ = 2
SCHEMA = pl.Schema(
    {
        "machine": pl.String(),
        "start": pl.Datetime("ns", "UTC"),
        "state": pl.String(),
        "seconds": pl.Float64(),
        "mean": pl.Float64(),
        "low": pl.Float64(),
    }
)


def profile(
    signal: Floats, states: Ints, *, start_tick: int, rate_hz: float, names: tuple[str, ...] = STATES
) -> pl.DataFrame:
    """``start, state, seconds, mean, low`` for each UTC quarter hour and each state seen in it.

    Sample ``i`` is at epoch second ``(start_tick + i) / rate_hz``. A negative state or a signal that is not finite is
    no data. ``mean`` and ``low``, the 20th percentile, are in the signal's unit. All three figures come from about two
    samples a second, chosen by their tick, so stretches cut on quarter hours give the same rows as the whole.
    """
    stride = max(round(rate_hz / KEPT_HZ), 1)
    kept = np.arange(-start_tick % stride, len(signal), stride)
    kept = kept[(states[kept] >= 0) & np.isfinite(signal[kept])]
    quarters = np.floor((start_tick + kept + 1e-3) / (rate_hz * QUARTER_S)).astype(np.int64)
    samples = pl.DataFrame({"key": quarters * len(names) + states[kept], "signal": signal[kept].astype(np.float64)})
    key, level = pl.col("key"), pl.col("signal")
    return (
        samples.group_by(key)
        .agg(seconds=pl.len() * (stride / rate_hz), mean=level.mean(), low=level.quantile(LOW_QUANTILE, "linear"))
        .sort(key)
        .select(
            (key // len(names) * QUARTER_HOUR).cast(pl.Datetime("ns", "UTC")).alias("start"),
            (key % len(names)).replace_strict(dict(enumerate(names)), return_dtype=pl.String).alias("state"),
            "seconds",
            "mean",
            "low",
        )
    )


def of_runs(runs: pl.DataFrame) -> pl.DataFrame:
    """The table with the columns of ``SCHEMA``.

    A quarter hour that was scored in two goes has the mean of their levels.
    """

    def level(column: pl.Expr) -> pl.Expr:
        return column.first() + ((column - column.first()) * LENGTH).sum() / LENGTH.sum()

    return (
        runs.drop_nulls("low")
        .group_by("machine", QUARTER_OF_RUN.cast(SCHEMA["start"]).alias("start"), "state")
        .agg(seconds=LENGTH.sum() / SECOND, mean=level(pl.col("mean")), low=level(pl.col("low")))
        .sort("start", pl.col("state").cast(pl.Enum(in_order(runs["state"].unique()))))
    )
