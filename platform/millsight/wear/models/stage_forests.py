"""The default stage classifier: forests on a cut's statistics, on their change since the tool was new, and on both.

Levels serve best when every tool does the same job, and changes when jobs or sensor gains differ. The training
tools decide the mix.
"""

import numpy as np

from millsight.arrays import Batch, Floats, Ints, Weights
from millsight.errors import MillsightError
from millsight.training.trees import fit_forest, predict_forest
from millsight.vocabulary import STAGES
from millsight.wear.models.baseline import baseline_of
from millsight.wear.models.blending import inner_folds, named, part, shares
from millsight.wear.signals.tool import History

VIEWS = ("level", "change", "both")
MOST_FOLDS = 4
TRIAL_TREES = 32
"""The size of the forests that only serve to compare the views."""
MOST_EXAMPLES = 20_000


def features(history: History) -> Floats:
    """Each cut's statistics, then their change from the baseline on a scale of −1 to 1. Shape (cuts, 2 × names)."""
    level = np.where(np.isfinite(history.statistics), history.statistics, np.nan).astype(float)
    new = baseline_of(history)
    size = np.abs(level) + np.abs(new)
    return np.hstack([level, (level - new) / np.where(size > 0, size, 1)])


def fit(batch: Batch, *, seed: int, trees: int = 200, min_leaf: int = 1) -> Weights:
    """Fit on ``x`` (n, k) from ``features``, stages ``y`` (n,) and tool codes ``group`` (n,), in any order."""
    rows = np.flatnonzero(batch["y"] >= 0)
    if not len(rows):
        raise MillsightError("No training cut has a stage.")
    if len(rows) > MOST_EXAMPLES:
        rows = np.random.default_rng(seed).choice(rows, MOST_EXAMPLES, replace=False)
    x, y = batch["x"][rows], batch["y"][rows]
    codes, tool = np.unique(batch["group"][rows], return_inverse=True)

    def grow(view: str, rows: Ints | slice, trees: int) -> Weights:
        seen = _columns(x[rows], view)
        return fit_forest(seen, y[rows], classes=len(STAGES), trees=trees, min_leaf=min_leaf, seed=seed)

    wrong = np.zeros((len(VIEWS), len(y)))
    for fold in inner_folds(len(codes), at_most=MOST_FOLDS):
        held = np.isin(tool, fold)
        for view, mistakes in zip(VIEWS, wrong, strict=True):
            forest = grow(view, np.flatnonzero(~held), min(trees, TRIAL_TREES))
            mistakes[held] = predict_forest(forest, _columns(x[held], view)).argmax(axis=1) != y[held]
    balanced_errors = np.average(wrong, axis=1, weights=1 / np.bincount(y)[y])

    weights: Weights = {"shares": shares(balanced_errors, tools=len(codes))}
    for view, share in zip(VIEWS, weights["shares"], strict=True):
        if share > 0:
            weights |= named(view, grow(view, slice(None), trees))
    return weights


def predict(weights: Weights, x: Floats) -> Floats:
    """The probability of each stage, shape (n, 3). A stage that training lacked gets 0."""
    probabilities = np.zeros((len(x), len(STAGES)))
    for view, share in zip(VIEWS, weights["shares"], strict=True):
        if share > 0:
            probabilities += share * predict_forest(part(view, weights), _columns(x, view))
    return probabilities


def _columns(x: Floats, view: str) -> Floats:
    level, change = np.hsplit(x, 2)
    return {"level": level, "change": change, "both": x}[view]
