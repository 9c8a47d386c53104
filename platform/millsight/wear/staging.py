"""The default stage classifier."""

import numpy as np

from millsight.arrays import Batch, Floats, Weights
from millsight.learning.trees import fit_forest, predict_forest
from millsight.vocabulary import STAGES
from millsight.wear.history import History


def features(history: History) -> Floats:
    """What the classifier sees of each cut, shape (cuts, k)."""
    return np.asarray(history.statistics, dtype=float)


def fit(batch: Batch, *, seed: int) -> Weights:
    return fit_forest(batch["x"], batch["y"], classes=len(STAGES), seed=seed)


def predict(weights: Weights, x: Floats) -> Floats:
    """The probability of each stage, shape (n, 3)."""
    return predict_forest(weights, x)
