"""Wear in micrometres and remaining life, with 90% intervals, from whole-cut statistics and any measurements."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from millsight.arrays import Floats, Weights
from millsight.config.architectures import WearForestConfig
from millsight.errors import MillsightError
from millsight.wear.models import life
from millsight.wear.models.blending import inner_folds, named, part
from millsight.wear.models.correction import Track, correct, fit_correction
from millsight.wear.models.estimators import Method, fit_estimators, measured, predict_estimators
from millsight.wear.signals.tool import History

COLUMNS = ("wear_um", "wear_low_um", "wear_high_um", "cuts_left", "cuts_left_low", "cuts_left_high")
COVERAGE = 0.9
FEWEST_MEASUREMENTS = 3
TRIAL_TREES = 24
"""The size of the forests that only serve to measure the error."""
ERROR_OF_ONE_TOOL = 0.1
"""The relative error that the life estimate assumes when there was no second tool to measure it on."""
LEAST_ERROR = 0.01


def fit_regression(histories: Sequence[History], *, method: Method, config: WearForestConfig) -> Weights:
    """Fit on the cuts whose wear is measured. Empty with under three of those, or when there is no change to learn.

    The weights serve any limit.
    """
    tools = [history for history in histories if np.isfinite(history.wear_um).any()]
    wear = measured(tools, [tool.wear_um for tool in tools]) if tools else np.empty(0)
    filled = _from_unworn(tools)
    if len(wear) < FEWEST_MEASUREMENTS or np.ptp(measured(filled, [tool.wear_um for tool in filled])) == 0:
        return {}

    typical = float(wear.mean())
    weights = _fit(filled, method, config) | {
        "statistics": np.array([len(tools[0].names)]),
        "measured_um": np.array([wear.min(), wear.max()]),
        "typical_um": np.array([typical]),
        "error": np.array([ERROR_OF_ONE_TOOL]),
        "margin": np.array([np.nan]),
    }
    if len(tools) == 1:
        return weights

    tracks: dict[int, Track] = {}
    quick = config.model_copy(update={"trees": min(config.trees, TRIAL_TREES)})
    for fold in inner_folds(len(tools), at_most=12 if len(tools) < 30 else 5):
        others = _fit([tool for index, tool in enumerate(filled) if index not in fold], method, quick)
        tracks |= {index: _track(others, tools[index]) for index in fold.tolist()}
    held_out = [tracks[index] for index in range(len(tools))]
    estimates = measured(tools, [track.estimate for track in held_out])
    correction = fit_correction(held_out, [tool.wear_um for tool in tools], typical_um=typical, coverage=COVERAGE)
    errors = np.abs(estimates - wear) / (estimates + typical)
    return weights | _calibrate(errors, tools) | named("correction", correction)


def estimate(weights: Weights, history: History, *, method: Method | None, limit_um: float) -> pl.DataFrame:
    """One row of ``COLUMNS`` and ``extrapolated`` per cut; null where it cannot be told.

    A row rests on that cut and earlier ones, and on their measurements. A fit on a single tool has no intervals.
    """
    table, is_beyond = np.full((len(COLUMNS), len(history.cuts)), np.nan), np.zeros(len(history.cuts), bool)
    if "curves" in weights and len(history.cuts):
        if len(history.names) != (expected := weights["statistics"].item()):
            raise MillsightError(
                f"Tool {history.tool} has {len(history.names)} statistics a cut, but the model needs {expected}."
            )
        track, curves, typical = _track(weights, history), weights["curves"], weights["typical_um"]
        wear, rows = track.estimate.copy(), np.empty(0, int)
        margin, error = (np.full(len(wear), weights[name].item()) for name in ("margin", "error"))
        if history.upkeep.measured:
            rows, corrected, narrower = correct(part("correction", weights), track, history.upkeep.measured)
            most = max(_highest(weights), life.REACH * max(history.upkeep.measured.values()))
            wear[rows], margin[rows] = np.minimum(corrected, most), np.fmin(margin[rows], narrower)
        if method == "counting":  # its estimate says no more than the cut number does
            error[: len(wear) - len(rows)] = np.inf
        half = margin * (wear + typical)
        table[:3] = wear, np.maximum(wear - half, 0), wear + half
        is_known, error_um = np.isin(np.arange(len(wear)), rows), error * (wear + typical)
        table[3:] = life.cuts_left(curves, history.cuts, wear, error_um, limit_um=limit_um, is_known=is_known)
        unlike = rows[np.isnan(table[3, rows])]
        table[3:, unlike] = life.at_own_pace(curves, history.cuts[unlike], wear[unlike], limit_um=limit_um)
        table[4:, np.isnan(margin)] = np.nan
        lowest, highest = weights.get("measured_um", (0, _highest(weights) / life.REACH))
        is_beyond = (wear < lowest - LEAST_ERROR * highest) | (wear > highest)
        is_beyond[unlike] |= np.isfinite(table[3, unlike])
    return pl.DataFrame(dict(zip(COLUMNS, table, strict=True)), nan_to_null=True).with_columns(extrapolated=is_beyond)


def _from_unworn(tools: Sequence[History]) -> Sequence[History]:
    """Where no tool was measured in the first half of its cuts, wear is taken to rise evenly from none at cut 0."""
    firsts = [int(np.isfinite(tool.wear_um).argmax()) for tool in tools]
    if any(2 * tool.cuts[first] <= tool.cuts[-1] for tool, first in zip(tools, firsts, strict=True)):
        return tools
    rises = (
        tool.wear_um[first] * tool.cuts[:first].clip(0) / tool.cuts[first]
        for tool, first in zip(tools, firsts, strict=True)
    )
    return [
        replace(tool, wear_um=np.append(rise, tool.wear_um[len(rise) :]))
        for tool, rise in zip(tools, rises, strict=True)
    ]


def _fit(tools: Sequence[History], method: Method, config: WearForestConfig) -> Weights:
    return fit_estimators(tools, method, config) | {"curves": life.fit_curves(tools)}


def _track(weights: Weights, history: History) -> Track:
    """The estimators' mean. A model of format 1 weighs them by its ``shares``, and smooths over ``span`` cuts."""
    wear = np.average(predict_estimators(weights, history), axis=1, weights=weights.get("shares"))
    if "span" in weights:
        wear = pl.Series(wear).ewm_mean(span=weights["span"].item()).to_numpy()
    return Track(history.cuts, np.clip(wear, 0, _highest(weights)), life.usual_wear(weights["curves"], history.cuts))


def _highest(weights: Weights) -> float:
    """The bound on an estimate: ``life.REACH`` times the highest wear in training."""
    return float(weights["curves"][:, 1, -1].max(initial=0))


def _calibrate(errors: Floats, tools: Sequence[History]) -> Weights:
    """The standard error and the interval's half-width, from the held-out relative ``errors`` of the measured cuts.

    A tool's errors go together, so each tool weighs the same.
    """
    counts = np.array([np.isfinite(tool.wear_um).sum() for tool in tools])
    weight = np.repeat(1 / counts, counts)
    return {
        "error": np.array([max(np.sqrt(np.average(errors**2, weights=weight)), LEAST_ERROR)]),
        "margin": np.array([np.quantile(errors, COVERAGE, weights=weight, method="inverted_cdf")]),
    }
