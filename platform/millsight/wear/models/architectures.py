"""The wear task's models. The first is the default."""

from millsight.arrays import Batch, Weights
from millsight.config.architectures import CcaCnnConfig, CnnConfig, ForestConfig, ModelConfig, Range, Space
from millsight.training.architecture import Architecture, Estimator, ModelInfo
from millsight.training.estimators import FOREST, THRESHOLDS
from millsight.wear.models import stage_forests
from millsight.wear.models.views import WholeCuts, Windows, cut_numbers, plain_statistics

_FOREST_SPACE: Space = {"trees": [100, 200, 400], "min_leaf": Range(low=1, high=16, log=True)}
_COUNTING = (
    "counting sees only the cut number. PHM2010's stages are defined by it, so there its stage score says nothing."
)


def _fit_stages(batch: Batch, info: ModelInfo[ForestConfig]) -> Weights:
    return stage_forests.fit(batch, seed=info.config.seed, trees=info.config.trees, min_leaf=info.config.min_leaf)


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
        ForestConfig,
        space=_FOREST_SPACE,
    ),
    "forest": Architecture(WholeCuts(plain_statistics, "forest"), FOREST, ForestConfig, space=_FOREST_SPACE),
    "counting": Architecture(WholeCuts(cut_numbers, "counting"), THRESHOLDS, ModelConfig, caveat=_COUNTING),
    "cca-cnn": _on_windows("millsight_models.cca_cnn:CcaCnn", CcaCnnConfig),
    "se-cnn": _on_windows("millsight_models.cca_cnn:SeCnn"),
    "cnn": _on_windows("millsight_models.cca_cnn:Cnn"),
}
