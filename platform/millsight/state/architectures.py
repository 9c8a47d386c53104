"""The state task's models. The first is the default."""

from typing import Any

from millsight.learning.architecture import Architecture
from millsight.learning.learners import FOREST, THRESHOLDS, Network
from millsight.settings import Range, Space
from millsight.state.views import Signal, Windowed

_PAPER: dict[str, Any] = {
    "examples": 2000,
    "distinct_examples": 400,
    "epochs": 20,
    "batch_size": 16,
    "learning_rate": 1e-3,
    "schedule": "constant",
    "augment": "paper",
    "paper_inputs": True,
}
_PAPER_GRID: Space = {"learning_rate": [0.0005, 0.001, 0.0015, 0.002], "batch_size": [8, 16, 32, 64]}


def _network(view: Any, module: str, space: Space | None = None, **defaults: Any) -> Architecture:
    around = Range(low=defaults["learning_rate"] / 10, high=defaults["learning_rate"] * 3, log=True)
    searched: Space = {"learning_rate": around, "batch_size": [16, 32, 64], **(space or {})}
    cost = 500 if view is _IMAGES else 2
    paper = _PAPER if isinstance(view, Windowed) else {}
    return Architecture(view, Network(f"millsight_models.{module}"), defaults, paper, searched, _PAPER_GRID, cost)


_IMAGES, _FEATURES = Windowed("image"), Windowed("features")
_ANY_FEATURES: Space = {"features": ["engineered", "statistical", "pca"]}
_FEW_IMAGES: dict[str, Any] = {"examples": 400, "epochs": 2, "batch_size": 16, "augment": "paper"}
_UNET: dict[str, Any] = {
    "examples": 1000,
    "epochs": 16,
    "batch_size": 16,
    "learning_rate": 8e-3,
    "weight_decay": 1e-4,
    "gain_spread": 0.3,
}

ARCHITECTURES = {
    "unet": _network(Signal(), "unet:UNet", {"width": [16, 32, 48]}, **_UNET),
    "alexnet": _network(_IMAGES, "alexnet:AlexNet", learning_rate=1e-4, **_FEW_IMAGES),
    "resnet18": _network(_IMAGES, "resnet18:ResNet18", learning_rate=1e-3, **_FEW_IMAGES),
    "lenet5": _network(_IMAGES, "lenet5:LeNet5", epochs=4, learning_rate=3e-3, augment="paper"),
    "mlp": _network(_FEATURES, "flat:Mlp", _ANY_FEATURES, epochs=20, learning_rate=5e-3, width=64),
    "linear": _network(_FEATURES, "flat:Linear", _ANY_FEATURES, epochs=20, learning_rate=3e-2),
    "forest": Architecture(_FEATURES, FOREST, {"trees": 100}, space={"min_leaf": Range(low=1, high=32, log=True)}),
    "threshold": Architecture(Windowed("level"), THRESHOLDS),
}

PAPER_COMPARISON = (
    "alexnet",
    "resnet18",
    "lenet5",
    *(f"{arch}:{features}" for arch in ("mlp", "linear") for features in ("engineered", "statistical", "pca")),
)
