"""Spells in which a machine drew more than is usual for its state, and the unit that each points to.

A failing unit adds about the same load in every state in which it runs. So each state's low level is set against the
machine's own history, less whatever rise the fleet shares, and each unit's pattern of states is tested in turn.
"""

import itertools
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl
from scipy import ndimage

from millsight.arrays import Bools, Floats
from millsight.state.answers.profile import QUARTER_S
from millsight.state.answers.units import FIRST_STATE, RUNNING_UNITS

SCHEMA = pl.Schema(
    {
        "machine": pl.String(),
        "start": pl.Datetime("ns", "UTC"),
        "end": pl.Datetime("ns", "UTC"),
        "unit": pl.String(),
        "states": pl.String(),
        "excess_pct": pl.Float64(),
        "excess_level": pl.Float64(),
        "usual_level": pl.Float64(),
        "fleet_excess_pct": pl.Float64(),
        "basis": pl.String(),
        "message": pl.String(),
    }
)

IS_STEADY = pl.col("state").is_in(list(FIRST_STATE.values()))
"""The states whose level is judged."""
LEAST_SECONDS = 30
"""A state's level counts if it lasted this long in the quarter hour. Less may be only misclassified moments."""
LEAST_HISTORY, HISTORY = 48, 1000
"""Quarter hours with the state in them: 12 working hours before anything is judged, and a memory of 250."""
LEAST_FLEET = 4
"""With fewer machines in a state at once, no rise is put down to the fleet."""
LEAST_SPREAD = 0.02
"""No level is trusted to be steadier than this share of the state's mean."""
SOUGHT_EXCESS = 0.15
"""The size of fault that the test is tuned to, as a share of the usual level."""
MOST_EVIDENCE, ALARM = 2.0, 10.0
"""Log-likelihood ratios: the most that one quarter hour may add or take away, and the sum that raises an alert."""
LONGEST_PAUSE = timedelta(hours=2)


def find_alerts(profile: pl.DataFrame) -> pl.DataFrame:
    """The alerts, with the columns of ``SCHEMA``, that a fleet's ``profile`` table shows.

    ``excess_level`` and ``usual_level`` are in the signal's unit. A machine with too short a history has no alerts.
    """
    if profile.is_empty():
        return pl.DataFrame(schema=SCHEMA)
    levels = _against_fleet(_against_history(profile))
    alerts = [
        _describe(spell)
        for history in levels.partition_by("machine", maintain_order=True)
        for spell in _spells(history)
    ]
    return pl.DataFrame(alerts, schema=SCHEMA)


def judgeable(profile: pl.DataFrame) -> pl.DataFrame:
    """The rows of a steady state, of machines that have been in it for long enough."""
    return profile.filter(
        IS_STEADY,
        pl.col("seconds") >= LEAST_SECONDS,
        pl.col("start").is_not_null() & pl.col("low").is_finite() & pl.col("mean").is_finite(),
    ).filter(pl.len().over("machine", "state") >= LEAST_HISTORY)


def _against_history(profile: pl.DataFrame) -> pl.DataFrame:
    """The rows that can be judged, with their state's ``usual`` mean and the ``excess`` of their low level."""
    low, mean, series = pl.col("low"), pl.col("mean"), ("machine", "state")
    return (
        judgeable(profile)
        .sort("machine", "start", "state")
        .with_columns(usual=_typical(mean).over(series), excess=low - _healthy(low, mean).over(series))
        .filter(pl.col("usual") > 0)
    )


def _against_fleet(levels: pl.DataFrame) -> pl.DataFrame:
    """Take out of ``excess`` the rise that most machines share, as on a hot day, and weigh it by its steadiness."""
    excess, usual = pl.col("excess"), pl.col("usual")
    fleet = (
        levels.group_by("state", "start")
        .agg(fleet=(excess / usual).median(), machines=pl.len())
        .filter(pl.col("machines") >= LEAST_FLEET)
        .sort("start")
        .with_columns(pl.col("fleet").rolling_median(9, min_samples=1, center=True).over("state"))
    )
    return (
        levels.join(fleet, on=["state", "start"], how="left", maintain_order="left")
        .with_columns(excess - usual * pl.col("fleet").fill_null(0).clip(0))
        .with_columns(weight=_spread(excess, usual).over("machine", "state") ** -2)
    )


def _typical(values: pl.Expr) -> pl.Expr:
    """The median of the last `HISTORY` values. The earliest, which have fewer behind them, share one median."""
    return values.rolling_median(HISTORY).backward_fill().fill_null(values.median())


def _healthy(low: pl.Expr, mean: pl.Expr) -> pl.Expr:
    """The typical low level, unless a fault that fills most of the history has lifted it above how things began."""
    so_far = low.rolling_median(HISTORY, min_samples=LEAST_HISTORY).backward_fill()
    lifted = _typical(low) - so_far > SOUGHT_EXCESS * _typical(mean)
    return pl.when(lifted).then(so_far).otherwise(_typical(low))


def _spread(excess: pl.Expr, usual: pl.Expr) -> pl.Expr:
    """A standard deviation that outliers, the faults among them, leave alone."""
    return pl.max_horizontal(1.4826 * _typical(excess.abs()), LEAST_SPREAD * usual)


def _step(unit: str) -> tuple[pl.Expr, pl.Expr]:
    """The least-squares extra load of ``unit`` in a group of rows, and the weight behind that estimate."""
    weight = pl.col("weight") * pl.col("state").is_in([s for s, units in RUNNING_UNITS.items() if unit in units])
    return (weight * pl.col("excess")).sum() / weight.sum(), weight.sum()


def _spells(history: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The rows of each abnormal spell of one machine. A long pause in its work ends a spell."""
    quarters = history.group_by("start", maintain_order=True).agg(
        *(_step(unit)[0].fill_nan(None).alias(unit) for unit in FIRST_STATE),
        *(pl.col("usual").filter(pl.col("state") == state).first().alias(state) for state in FIRST_STATE.values()),
    )
    starts = quarters["start"]
    shifts = np.flatnonzero((starts.diff() > LONGEST_PAUSE).fill_null(False))
    abnormal = np.zeros(len(starts) + len(shifts), bool)
    for unit in FIRST_STATE:
        abnormal |= _sustained(np.insert(_evidence(quarters, unit), shifts, -ALARM))
    spells = np.delete(ndimage.label(abnormal)[0], shifts + np.arange(len(shifts)))
    for (spell,) in ndimage.find_objects(spells):
        yield history.filter(pl.col("start").is_between(starts[spell.start], starts[spell.stop - 1]))


def _evidence(quarters: pl.DataFrame, unit: str) -> Floats:
    """Each quarter hour's log-likelihood ratio of a fault in ``unit`` to none. Zero where it cannot be told."""
    step, usual = pl.col(unit), pl.col(FIRST_STATE[unit]).forward_fill().backward_fill()
    sought = SOUGHT_EXCESS * usual
    ratio = sought * (step - sought / 2) / _spread(step.forward_fill().backward_fill(), usual) ** 2
    return quarters.select(ratio.clip(-MOST_EVIDENCE, MOST_EVIDENCE).fill_null(0)).to_series().to_numpy()


def _sustained(evidence: Floats) -> Bools:
    """The likeliest split into normal and abnormal stretches when each abnormal one costs `ALARM`.

    This is Viterbi's algorithm for two states: a running sum held between 0 and `ALARM`, and each moment belongs to
    whichever bound the sum touches next.
    """
    running = itertools.accumulate(evidence.tolist(), lambda held, more: min(max(held + more, 0), ALARM), initial=0.0)
    sums = np.array([*running, 0])[1:]
    bounds = np.flatnonzero((sums == 0) | (sums == ALARM))
    return np.asarray(sums[bounds[np.searchsorted(bounds, np.arange(len(evidence)))]] == ALARM)


def _describe(spell: pl.DataFrame) -> dict[str, Any]:
    """A spell's alert, naming the unit whose pattern of states best explains its excess."""
    by_state = spell.group_by("state").agg(pl.col("excess", "usual", "fleet").median(), pl.col("weight").sum())
    seen = {row["state"]: row for row in by_state.sort("state").iter_rows(named=True)}
    steps = {
        unit: by_state.select(step=_step(unit)[0], weight=_step(unit)[1]).row(0)
        for unit, state in FIRST_STATE.items()
        if state in seen
    }
    unit = max(steps, key=lambda unit: steps[unit][0] * steps[unit][1] ** 0.5)
    excess, first = steps[unit][0], seen[FIRST_STATE[unit]]
    start, end = spell["start"][0], spell["start"][-1] + timedelta(seconds=QUARTER_S)
    percent, hours = 100 * excess / first["usual"], (end - start) / timedelta(hours=1)
    finding = f"Drew {percent:.0f}% more than usual in {FIRST_STATE[unit]} for {hours:g} h. Check the {unit}."
    return {
        "machine": spell["machine"][0],
        "start": start,
        "end": end,
        "unit": unit,
        "states": ", ".join(state for state in FIRST_STATE.values() if state in seen and unit in RUNNING_UNITS[state]),
        "excess_pct": percent,
        "excess_level": excess,
        "usual_level": first["usual"],
        "fleet_excess_pct": None if first["fleet"] is None else 100 * first["fleet"],
        "basis": "own history" if first["fleet"] is None else "own history and the fleet",
        "message": finding.replace("_", " "),
    }
