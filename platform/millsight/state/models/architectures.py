"""The state task's models. The first is the default."""

from typing import Any

from millsight.config import architectures as configs
from millsight.config.architectures import Range, Space
from millsight.state.models.drafter import Ratios
from millsight.state.models.pictures import Pictures
from millsight.state.models.views import Signal, Windowed
from millsight.training.architecture import Architecture
from millsight.training.estimators import FOREST, THRESHOLDS

_PAPER: dict[str, Any] = {
    "examples": 2000,
    "distinct_examples": 400,
    "epochs": 20,
    "batch_size": 16,
    "learning_rate": 1e-3,
    "schedule": "constant",
    "augment": "paper",
    "paper_inputs": True,
    "five_states": True,
}
_PAPER_GRID: Space = {"learning_rate": [0.0005, 0.001, 0.0015, 0.002], "batch_size": [8, 16, 32, 64]}


def _network(
    view: Any, module: str, config: type[configs.NetworkConfig], space: Space | None = None, **paper: Any
) -> Architecture:
    """A network's entry. ``space`` adds to the usual search space, and ``paper`` to the ``paper`` preset."""
    rate = config().learning_rate
    searched: Space = {"learning_rate": Range(low=rate / 10, high=rate * 3, log=True), "batch_size": [16, 32, 64]}
    cost = 500 if view is _IMAGES else 2
    paper = _PAPER | paper if isinstance(view, Windowed | Pictures) else {}
    return Architecture(view, f"millsight_models.{module}", config, paper, searched | (space or {}), _PAPER_GRID, cost)


_IMAGES, _FEATURES = Pictures(), Windowed("features")
_ANY_FEATURES: Space = {"features": ["engineered", "statistical", "pca"]}

ARCHITECTURES = {
    "unet": _network(Signal(), "unet:UNet", configs.UNetConfig, {"width": [16, 32, 48]}),
    "alexnet": _network(_IMAGES, "alexnet:AlexNet", configs.AlexNetConfig, dropout=0.5),
    "resnet18": _network(_IMAGES, "resnet18:ResNet18", configs.ResNet18Config, learning_rate=0.01, downsample=1),
    "lenet5": _network(_IMAGES, "lenet5:LeNet5", configs.LeNet5Config, learning_rate=0.01),
    "mlp": _network(_FEATURES, "flat:Mlp", configs.MlpConfig, _ANY_FEATURES),
    "linear": _network(_FEATURES, "flat:Linear", configs.LinearConfig, _ANY_FEATURES),
    "drafter": _network(Ratios(), "drafter:Drafter", configs.DrafterConfig),
    "forest": Architecture(
        _FEATURES, FOREST, configs.StateForestConfig, space={"min_leaf": Range(low=1, high=32, log=True)}
    ),
    "threshold": Architecture(Windowed("level"), THRESHOLDS, configs.SampledConfig),
}

_CNNS = "alexnet", "resnet18", "lenet5"
_COMPARED = *_CNNS, "mlp", "linear"
PAPER_COMPARISON = (
    *_CNNS,
    *(f"{arch}:{features}" for arch in _COMPARED for features in ("engineered", "statistical", "pca")),
)
