"""Random forests: grown by scikit-learn, then stored and run as plain arrays."""

from typing import Any

import numpy as np

from millsight.arrays import Floats, Ints, Weights

PATHS_AT_ONCE = 1 << 17
"""How many (example, tree) pairs descend together. It bounds the memory of a prediction."""


def fit_forest(
    x: Floats,
    y: Floats | Ints,
    *,
    classes: int | None,
    trees: int = 200,
    max_leaves: int | None = None,
    min_leaf: int = 1,
    seed: int = 0,
    is_extra: bool = False,
) -> Weights:
    """Grow a forest on ``x`` (n, features), which may hold NaN, and ``y`` (n,).

    With ``classes``, ``y`` holds codes below that number and each class weighs the same; with None it is a quantity.
    ``trees=1`` is one plain tree, which sees every example and every feature. ``is_extra`` grows extremely
    randomised trees for a quantity.
    """
    from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor

    options: dict[str, Any] = {"max_leaf_nodes": max_leaves, "min_samples_leaf": min_leaf, "random_state": seed}
    if trees == 1:
        options |= {"bootstrap": False, "max_features": None}
    if is_extra:
        forest = ExtraTreesRegressor(trees, **{"max_features": 0.5} | options)
    elif classes is None:
        forest = RandomForestRegressor(trees, **options)
    else:
        forest = RandomForestClassifier(trees, class_weight="balanced", **options)
    with np.errstate(over="ignore", invalid="ignore"):  # it looks for NaN by summing, which huge values overflow
        forest.fit(_single_precision(x), y)
    grown = [estimator.tree_ for estimator in forest.estimators_]

    def joined(attribute: str) -> Any:
        return np.concatenate([getattr(tree, attribute) for tree in grown])

    sizes = [tree.node_count for tree in grown]
    roots = np.cumsum([0, *sizes[:-1]])
    children = np.column_stack([joined("children_left"), joined("children_right")]) + np.repeat(roots, sizes)[:, None]
    seen = joined("value")[:, 0]
    if classes is None:
        value = seen[:, 0].copy()
    else:
        value = np.zeros((len(seen), classes))
        value[:, forest.classes_] = seen
    return {
        "roots": roots.astype(np.int32),
        "children": children.astype(np.int32),
        "feature": joined("feature").astype(np.int32),  # negative at a leaf
        "threshold": joined("threshold"),
        "missing_goes_right": joined("missing_go_to_left") == 0,
        "value": value,
    }


def predict_forest(weights: Weights, x: Floats) -> Floats:
    """Class probabilities (n, classes), or quantities (n,), for ``x`` (n, features)."""
    value = weights["value"]
    result = np.empty((len(x), *value.shape[1:]))
    step = max(1, PATHS_AT_ONCE // len(weights["roots"]))
    for start in range(0, len(x), step):
        rows = slice(start, start + step)
        result[rows] = value[_leaves(weights, _single_precision(x[rows]))].mean(axis=0)
    return result


def _leaves(weights: Weights, x: Floats) -> Ints:
    """The leaf that each example reaches in each tree, shape (trees, n)."""
    feature, children = weights["feature"], weights["children"].ravel()
    leaves = np.repeat(weights["roots"].astype(np.intp), len(x))
    paths = np.flatnonzero(feature[leaves] >= 0)
    nodes, offsets = leaves[paths], paths % len(x) * x.shape[1]
    has_missing = np.isnan(x).any()
    while len(paths):
        values = x.take(offsets + feature.take(nodes))
        right = values > weights["threshold"].take(nodes)
        if has_missing:
            right |= np.isnan(values) & weights["missing_goes_right"].take(nodes)
        leaves[paths] = nodes = children.take(2 * nodes + right)
        going = np.flatnonzero(feature.take(nodes) >= 0)
        paths, nodes, offsets = paths.take(going), nodes.take(going), offsets.take(going)
    return leaves.reshape(-1, len(x))


def _single_precision(x: Floats) -> Floats:
    """scikit-learn splits float32 values, and refuses infinite ones."""
    largest = np.finfo(np.float32).max
    return np.ascontiguousarray(np.clip(x, -largest, largest), dtype=np.float32)
