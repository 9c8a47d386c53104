"""The wear task's models. The first is the default."""

from millsight.arrays import Batch, Weights
from millsight.config.architectures import (
    CcaCnnConfig,
    CnnConfig,
    ForestConfig,
    ModelConfig,
    Range,
    Space,
    WearForestConfig,
)
from millsight.training.architecture import Architecture, Estimator, ModelInfo
from millsight.training.estimators import FOREST, THRESHOLDS
from millsight.wear.models import stage_forests
from millsight.wear.models.regression import FEWEST_MEASUREMENTS
from millsight.wear.models.views import WholeCuts, Windows, cut_numbers, plain_statistics

_FOREST_SPACE: Space = {"trees": [100, 200, 400], "min_leaf": Range(low=1, high=16, log=True)}
_SPARE_TREES = 4
_COUNTING = (
    "counting sees only the cut number. PHM2010's stages are defined by it, so there its stage score says nothing."
)


def _fit_stages(batch: Batch, info: ModelInfo[ForestConfig]) -> Weights:
    """Where stages follow from the estimated wear, these forests only speak for cuts that have no estimate."""
    is_spare = batch["by_wear"].all() and len(batch["y"]) >= FEWEST_MEASUREMENTS
    trees = min(info.config.trees, _SPARE_TREES) if is_spare else info.config.trees
    return stage_forests.fit(batch, seed=info.config.seed, trees=trees, min_leaf=info.config.min_leaf)


def _on_windows(module: str, config: type[CnnConfig] = CnnConfig) -> Architecture:
    return Architecture(
        Windows(),
        module,
        config,
        paper={
            "examples": 2000,
            "distinct_examples": 2000,
            "epochs": 200,
            "batch_size": 256,
            "learning_rate": 1e-4,
            "weight_decay": 0.05,
            "schedule": "constant",
            "augment": "none",
            "paper_inputs": True,
            "sigmoid_output": True,
        },
        space={
            "learning_rate": Range(low=1e-4, high=1e-2, log=True),
            "weight_decay": Range(low=1e-5, high=5e-2, log=True),
            "gain_spread": Range(low=0.0, high=0.5),
            "channel_dropout": Range(low=0.0, high=0.7),
            "relative_inputs": [True, False],
        },
    )


ARCHITECTURES = {
    "forests": Architecture(
        WholeCuts(stage_forests.features, "default"),
        Estimator(_fit_stages, stage_forests.predict),
        WearForestConfig,
        space=_FOREST_SPACE | {"penalty": Range(low=0.002, high=0.2, log=True)},
    ),
    "forest": Architecture(WholeCuts(plain_statistics, "forest"), FOREST, ForestConfig, space=_FOREST_SPACE),
    "counting": Architecture(WholeCuts(cut_numbers, "counting"), THRESHOLDS, ModelConfig, caveat=_COUNTING),
    "cca-cnn": _on_windows("millsight_models.cca_cnn:CcaCnn", CcaCnnConfig),
    "se-cnn": _on_windows("millsight_models.cca_cnn:SeCnn"),
    "cnn": _on_windows("millsight_models.cca_cnn:Cnn"),
}
