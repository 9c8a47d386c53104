"""The wear task's models. The first is the default."""

from millsight.arrays import Batch, Weights
from millsight.learning.architecture import Architecture, Card
from millsight.learning.learners import FOREST, THRESHOLDS, Estimator, Network
from millsight.settings import Range, Space
from millsight.wear import staging
from millsight.wear.views import WholeCuts, Windows, cut_numbers, plain_statistics

_FOREST_SPACE: Space = {"trees": [100, 200, 400], "min_leaf": Range(low=1, high=16, log=True)}
_COUNTING = (
    "counting sees only the cut number. PHM2010's stages are defined by it, so there its stage score says nothing."
)


def _fit_stages(batch: Batch, card: Card) -> Weights:
    return staging.fit(batch, seed=card.recipe.seed, trees=card.recipe.trees, min_leaf=card.recipe.min_leaf)


def _on_windows(module: str) -> Architecture:
    return Architecture(
        Windows(),
        Network(module),
        defaults={"epochs": 12, "batch_size": 128, "learning_rate": 2e-3, "weight_decay": 1e-3},
        paper={
            "examples": 2000,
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
        },
    )


ARCHITECTURES = {
    "forests": Architecture(
        WholeCuts(staging.features, "default"), Estimator(_fit_stages, staging.predict), space=_FOREST_SPACE
    ),
    "forest": Architecture(WholeCuts(plain_statistics, "forest"), FOREST, space=_FOREST_SPACE),
    "counting": Architecture(WholeCuts(cut_numbers, "counting"), THRESHOLDS, caveat=_COUNTING),
    "cca-cnn": _on_windows("millsight_models.cca_cnn:CcaCnn"),
    "se-cnn": _on_windows("millsight_models.cca_cnn:SeCnn"),
    "cnn": _on_windows("millsight_models.cca_cnn:Cnn"),
}
