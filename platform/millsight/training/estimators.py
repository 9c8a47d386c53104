"""The estimators that both tasks use."""

from typing import Any

from millsight.arrays import Batch, Weights
from millsight.config.architectures import ForestConfig
from millsight.training.architecture import Estimator, ModelInfo
from millsight.training.trees import fit_forest, predict_forest


def _fit_forest(batch: Batch, info: ModelInfo[ForestConfig]) -> Weights:
    config, classes = info.config, len(info.all_classes)
    return fit_forest(
        batch["x"], batch["y"], classes=classes, trees=config.trees, min_leaf=config.min_leaf, seed=config.seed
    )


def _fit_thresholds(batch: Batch, info: ModelInfo[Any]) -> Weights:
    classes = len(info.all_classes)
    return fit_forest(batch["x"], batch["y"], classes=classes, trees=1, max_leaves=max(2, len(info.classes)))


FOREST = Estimator(_fit_forest, predict_forest)
THRESHOLDS = Estimator(_fit_thresholds, predict_forest)
"""On a single feature, a tree with a leaf for each class is a set of thresholds."""
