"""Runs: stretches with one state, one label and one file, inside one quarter of an hour. All answers come from them."""

from typing import Any

import numpy as np
import polars as pl

from millsight.config.settings import ScoreSettings, Tariff
from millsight.readers.durations import DAY, SECOND
from millsight.readers.states import spelt
from millsight.state.signals.transform import QUARTER_HOUR, StateTransform
from millsight.timezones import on_the_clock
from millsight.training.metrics import Tally, confusion
from millsight.vocabulary import NO_DATA, WORKING_STATES

LEVELS: Any = pl.Struct(
    {
        "unit": pl.String,
        "off_below": pl.Float64,
        "working_above": pl.Float64,
        "source": pl.String,
        "provisional": pl.Boolean,
    }
)
SCHEMA = pl.Schema(
    {
        "machine": pl.String,
        "clocked": pl.Boolean,
        "file": pl.String,
        "file_start_ns": pl.Int64,
        "start_ns": pl.Int64,
        "end_ns": pl.Int64,
        "state": pl.String,  # null where a slow model was not tried
        "label": pl.String,
        "confidence": pl.Float64,
        "integral": pl.Float64,  # of the signal over seconds
        "backflow": pl.Float64,  # the mean size of the signal's negative part
        "unit": pl.String,
        "mean": pl.Float64,  # this and the next are the profile's, for the run's state and quarter hour
        "low": pl.Float64,
        "model": pl.String,
        "levels": LEVELS,  # auto's
        "minutes": pl.List(pl.Struct({"minute": pl.Int64, "min": pl.Float32, "mean": pl.Float32, "max": pl.Float32})),
    }
)
LENGTH = pl.col("end_ns") - pl.col("start_ns")
MIDDLE = pl.col("start_ns") + LENGTH // 2
QUARTER_OF_RUN = MIDDLE // QUARTER_HOUR * QUARTER_HOUR
DAY_OF_RUN = pl.when("clocked").then((MIDDLE // DAY).cast(pl.Int32).cast(pl.Date))
"""The UTC day that a run is filed under; null with no clock."""


def is_logged() -> pl.Expr:
    return pl.col("state") != NO_DATA


def is_metered() -> pl.Expr:
    """Whether a row's state or at least its energy is known, as it is in a gap of an energy counter's log."""
    return is_logged() | pl.col("energy_kwh").is_not_null()


def working_states(settings: ScoreSettings) -> list[str]:
    return [*WORKING_STATES, *map(spelt, settings.working_states)]


def is_working(settings: ScoreSettings) -> pl.Expr:
    return pl.col("state").is_in(working_states(settings))


def date_of(time_ns: pl.Expr, settings: ScoreSettings) -> pl.Expr:
    """The date on the plant's clock, whose days may have 23 or 25 hours. Logs with no clock have no date."""
    local = on_the_clock(time_ns, settings.timezone).cast(pl.Datetime("ns"))
    return pl.when("clocked").then(local.dt.date())


def hours_if(condition: pl.Expr) -> pl.Expr:
    return pl.col("hours").filter(condition).sum()


def total(column: str) -> pl.Expr:
    """A sum that is null, not zero, when nothing is known."""
    return pl.when(pl.col(column).count() > 0).then(pl.col(column).sum()).alias(column)


def cost(kwh: pl.Expr, tariff: Tariff) -> pl.Expr:
    """Null if the tariff has no price."""
    return kwh * pl.lit(tariff.price_per_kwh, pl.Float64)


def tally(runs: pl.DataFrame, transform: StateTransform) -> Tally:
    """The confusion matrix of labels against states, counted in ticks."""
    tried = runs.filter(is_logged()).drop_nulls("label")
    ticks = tried.select((LENGTH * (transform.rate_hz / SECOND)).round()).to_series().to_numpy()
    codes = (tried[name].cast(pl.Enum(transform.states)).to_physical().to_numpy() for name in ("label", "state"))
    return Tally(confusion(*(each.astype(np.int64) for each in codes), classes=len(transform.states), weights=ticks))
