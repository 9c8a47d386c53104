"""From a tool's history to its wear: the default's ridge regression and extra trees, and the two baselines."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np

from millsight.arrays import Floats, Ints, Weights
from millsight.config.architectures import WearForestConfig
from millsight.training.trees import fit_forest, predict_forest
from millsight.wear.models.blending import named, part
from millsight.wear.models.trends import columns_of, design, fit_trends
from millsight.wear.signals.tool import History

type Method = Literal["default", "forest", "counting"]

MOST_CUTS = 3000
"""Trees are grown on a sample of this many."""
_OF_SHAPE = re.compile(r"_(?:min|skew|skewness|sk|kurt|kurtosis)$")
"""Such statistics vary too much from cut to cut to split on."""
_RIDGE_TERMS, _TREE_TERMS = ("log_level", "drift"), ("level", "change", "log_change", "drift")
_POWER = 2
"""The ridge regression fits this root of the wear, so that the few very worn cuts do not decide it."""


def fit_estimators(tools: Sequence[History], method: Method, config: WearForestConfig) -> Weights:
    """Every tool needs at least one measured cut."""
    wear = measured(tools, [tool.wear_um for tool in tools])
    if method == "counting":
        from sklearn.isotonic import IsotonicRegression

        curve = IsotonicRegression().fit(measured(tools, [tool.cuts.astype(float) for tool in tools]), wear)
        return named("counting", {"cuts": curve.X_thresholds_, "wear_um": curve.y_thresholds_})
    if method == "forest":
        x = measured(tools, [tool.statistics for tool in tools])
        return named("forest", _fit_trees(x, wear, np.array(tools[0].plain_columns), config))

    trends = fit_trends(tools)
    x = measured(tools, [design(trends, tool) for tool in tools])
    is_steady = np.array([not _OF_SHAPE.search(tools[0].names[each]) for each in trends["kept"]])
    of_signals = columns_of(trends, *_TREE_TERMS)[np.tile(is_steady | ~is_steady.any(), len(_TREE_TERMS))]
    columns = np.append(of_signals, columns_of(trends, "break_in", "condition"))
    trees = _fit_trees(x, wear, columns, config, is_extra=True)
    return named("ridges", trends | _fit_ridge(trends, x, wear, config.penalty)) | named("trees", trees)


def predict_estimators(weights: Weights, history: History) -> Floats:
    """Wear in µm, shape (cuts, estimators). A model of format 1 has 18 ridge regressions and both baselines."""
    columns = []
    if ridges := part("ridges", weights):
        x = design(ridges, history)
        columns.append(np.maximum(x @ ridges["slopes"] + ridges["intercepts"], 0) ** ridges.get("power", 1))
        if trees := part("trees", weights):
            columns.append(predict_forest(trees, x[:, trees["columns"]]))
    if forest := part("forest", weights):
        columns.append(predict_forest(forest, history.statistics[:, forest["columns"]]))
    if counting := part("counting", weights):
        columns.append(np.interp(history.cuts, counting["cuts"], counting["wear_um"]))
    return np.column_stack(columns)


def measured(tools: Sequence[History], arrays: Sequence[Floats]) -> Floats:
    """Join one array per tool, keeping the rows of measured cuts."""
    return np.concatenate([array[np.isfinite(tool.wear_um)] for tool, array in zip(tools, arrays, strict=True)])


def _fit_ridge(trends: Weights, x: Floats, wear: Floats, penalty: float) -> Weights:
    """A statistic is penalised less the more steadily it moves over a tool's life. So the fit leans on the many that
    follow wear, and not on the few that happen to tell the training tools apart."""
    trust = trends["steadiness"] ** 4 + 1e-3
    prior, conditions = np.zeros(x.shape[1]), columns_of(trends, "condition")
    prior[columns_of(trends, *_RIDGE_TERMS)] = np.tile(trust / trust.sum() / len(_RIDGE_TERMS), len(_RIDGE_TERMS))
    prior[columns_of(trends, "break_in")] = 1
    prior[conditions] = 0.1 / max(len(conditions), 1)

    centre, spread = x.mean(axis=0), x.std(axis=0)
    spread[spread <= 1e-9 * np.abs(x).max(axis=0)] = np.inf
    scale, used, y = np.sqrt(prior) / spread, prior > 0, wear ** (1 / _POWER)
    z, slopes = ((x - centre) * scale)[:, used], np.zeros(len(prior))
    slopes[used] = np.linalg.solve(z.T @ z + penalty * len(y) * np.eye(used.sum()), z.T @ (y - y.mean())) * scale[used]
    return {
        "slopes": slopes[:, None],
        "intercepts": np.array([y.mean() - centre @ slopes]),
        "power": np.array([_POWER]),
    }


def _fit_trees(x: Floats, wear: Floats, columns: Ints, config: WearForestConfig, *, is_extra: bool = False) -> Weights:
    rows = np.random.default_rng(config.seed).permutation(len(x))[:MOST_CUTS]
    options = config.model_dump(include={"trees", "min_leaf", "seed"})
    forest = fit_forest(x[rows][:, columns], wear[rows], classes=None, is_extra=is_extra, **options)
    return forest | {"columns": columns}
