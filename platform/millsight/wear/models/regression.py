"""Wear in micrometres and remaining life, with 90% intervals, from whole-cut statistics.

``default`` blends ridge regressions, a forest and counting by their errors on held-out training tools. ``forest``
(on each channel's max, mean and variance) and ``counting`` (on the cut number alone) are the baselines.
"""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
import polars as pl

from millsight.arrays import Floats, Weights
from millsight.errors import MillsightError, UsageError
from millsight.training.trees import fit_forest, predict_forest
from millsight.wear.answers.life import cuts_left, fit_curves
from millsight.wear.models.blending import inner_folds, named, part, shares
from millsight.wear.models.ridges import fit_ridges, predict_ridges
from millsight.wear.signals.tool import History

type Method = Literal["default", "forest", "counting"]

COLUMNS = ("wear_um", "wear_low_um", "wear_high_um", "cuts_left", "cuts_left_low", "cuts_left_high")
COVERAGE = 0.9
FEWEST_MEASUREMENTS = 3
SMOOTHING_SPANS = (1, 3, 9, 27)
"""In cuts; 1 is no smoothing."""

SMOOTHING_MARGIN = 1.1
"""Smoothing lags, and so understates wear: the shortest span within this factor of the least error is taken."""

ERROR_OF_ONE_TOOL = 0.1
"""The relative error that the life estimate assumes when there was no second tool to measure it on."""


def fit_regression(histories: Sequence[History], *, method: Method, seed: int = 0) -> Weights:
    """Fit on the cuts whose wear is measured. Empty with under three measurements, or when they are all equal.

    The weights serve any limit.
    """
    _check(method)
    tools = [history for history in histories if np.isfinite(history.wear_um).any()]
    wear = _measured(tools, [tool.wear_um for tool in tools]) if tools else np.empty(0)
    if len(wear) < FEWEST_MEASUREMENTS or np.ptp(wear) == 0:
        return {}

    weights = _fit_candidates(tools, method, seed)
    candidates = _predict_candidates(weights, tools[0]).shape[1]
    weights |= {
        "statistics": np.array([len(tools[0].names)]),
        "curves": fit_curves(tools),
        "typical_um": np.array([np.abs(wear).mean()]),
        "shares": np.full(candidates, 1 / candidates),
        "span": np.array([1]),
        "error": np.array([ERROR_OF_ONE_TOOL]),
        "margin": np.array([np.nan]),
    }
    if len(tools) == 1:
        return weights

    held_out = _held_out_candidates(tools, method, seed)
    weights["shares"] = shares(np.abs(_measured(tools, held_out) - wear[:, None]).mean(axis=0), tools=len(tools))
    spans = SMOOTHING_SPANS if method == "default" else (1,)
    blends = [_measured(tools, [_blend(each, weights["shares"], span) for each in held_out]) for span in spans]
    mean_errors = np.abs(np.array(blends) - wear).mean(axis=1)
    best = np.argmax(mean_errors <= SMOOTHING_MARGIN * mean_errors.min())
    errors = np.abs(blends[best] - wear) / (blends[best] + weights["typical_um"])
    return weights | {"span": np.array([spans[best]])} | _calibrate(errors, tools)


def estimate(weights: Weights, history: History, *, method: Method, limit_um: float) -> pl.DataFrame:
    """One row of ``COLUMNS`` per cut, from that cut and earlier ones; null where it cannot be told.

    A gauge fitted on a single tool has no intervals.
    """
    _check(method)
    if not 0 < limit_um < np.inf:
        raise UsageError(f"The wear limit must be a positive number of micrometres, not {limit_um}.")
    table = np.full((len(COLUMNS), len(history.cuts)), np.nan)
    if "shares" in weights and len(history.cuts):
        if len(history.names) != (expected := weights["statistics"].item()):
            raise MillsightError(
                f"Tool {history.tool} has {len(history.names)} statistics a cut, but the model needs {expected}."
            )
        wear = _blend(_predict_candidates(weights, history), weights["shares"], weights["span"].item())
        scale = wear + weights["typical_um"]
        margin = weights["margin"] * scale
        error = scale * (np.inf if method == "counting" else weights["error"])
        table[:3] = wear, np.maximum(wear - margin, 0), wear + margin
        table[3:] = cuts_left(weights["curves"], history.cuts, wear, error, limit_um=limit_um)
        table[4:, np.isnan(margin)] = np.nan
    return pl.DataFrame(dict(zip(COLUMNS, table, strict=True)), nan_to_null=True)


def _check(method: str) -> None:
    if method not in (methods := get_args(Method.__value__)):
        raise UsageError(f"There is no wear gauge {method!r}; choose from {', '.join(methods)}.")


def _measured(tools: Sequence[History], arrays: Sequence[Floats]) -> Floats:
    """Join one array per tool, keeping the rows of measured cuts."""
    return np.concatenate([array[np.isfinite(tool.wear_um)] for tool, array in zip(tools, arrays, strict=True)])


def _fit_candidates(tools: Sequence[History], method: Method, seed: int) -> Weights:
    wear = _measured(tools, [tool.wear_um for tool in tools])
    if method == "counting":
        return named("counting", _fit_counting(tools, wear))
    if method == "forest":
        return named("forest", _fit_forest(tools, wear, trees=200, most_cuts=5000, seed=seed))
    return (
        named("ridges", fit_ridges(tools))
        | named("forest", _fit_forest(tools, wear, trees=24, most_cuts=2000, seed=seed))
        | named("counting", _fit_counting(tools, wear))
    )


def _fit_counting(tools: Sequence[History], wear: Floats) -> Weights:
    from sklearn.isotonic import IsotonicRegression

    curve = IsotonicRegression().fit(_measured(tools, [tool.cuts.astype(float) for tool in tools]), wear)
    return {"cuts": curve.X_thresholds_, "wear_um": curve.y_thresholds_}


def _fit_forest(tools: Sequence[History], wear: Floats, *, trees: int, most_cuts: int, seed: int) -> Weights:
    columns = np.array(tools[0].plain_columns)
    x = _measured(tools, [tool.statistics[:, columns] for tool in tools])
    rows = np.random.default_rng(seed).permutation(len(x))[:most_cuts]
    return fit_forest(x[rows], wear[rows], classes=None, trees=trees, seed=seed) | {"columns": columns}


def _predict_candidates(weights: Weights, history: History) -> Floats:
    """Wear in µm, shape (cuts, candidates)."""
    columns = []
    if ridges := part("ridges", weights):
        columns.append(predict_ridges(ridges, history))
    if forest := part("forest", weights):
        columns.append(predict_forest(forest, history.statistics[:, forest["columns"]]))
    if counting := part("counting", weights):
        columns.append(np.interp(history.cuts, counting["cuts"], counting["wear_um"]))
    return np.maximum(np.column_stack(columns), 0)


def _held_out_candidates(tools: Sequence[History], method: Method, seed: int) -> list[Floats]:
    """For each tool, what the candidates say of it when fitted on other tools."""
    predictions: dict[int, Floats] = {}
    for fold in inner_folds(len(tools), at_most=12 if len(tools) < 30 else 5):
        weights = _fit_candidates([tool for index, tool in enumerate(tools) if index not in fold], method, seed)
        predictions |= {index: _predict_candidates(weights, tools[index]) for index in fold.tolist()}
    return [predictions[index] for index in range(len(tools))]


def _blend(candidates: Floats, shares: Floats, span: int) -> Floats:
    """The candidates' weighted mean, smoothed over earlier cuts."""
    return pl.Series(candidates @ shares).ewm_mean(span=span).to_numpy()


def _calibrate(errors: Floats, tools: Sequence[History]) -> Weights:
    """The standard error and the interval's half-width, from the held-out relative ``errors`` of the measured cuts.

    A tool's errors go together, so each tool weighs the same, and the margin is widened as a prediction interval
    from that few observations is.
    """
    counts = np.array([np.isfinite(tool.wear_um).sum() for tool in tools])
    weight = np.repeat(1 / counts, counts)
    margin = np.quantile(errors, COVERAGE, weights=weight, method="inverted_cdf")
    return {
        "error": np.array([max(np.sqrt(np.average(errors**2, weights=weight)), 0.01)]),
        "margin": np.array([margin * np.sqrt((len(tools) + 1) / (len(tools) - 1))]),
    }
