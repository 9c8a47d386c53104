"""The one model interface: plan, predict, save and load. A model is JSON and safetensors, never a pickle."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import safetensors.numpy

from millsight.arrays import Weights
from millsight.errors import MillsightError, UsageError
from millsight.files import storage
from millsight.files.keys import content_key
from millsight.files.output import Staging
from millsight.files.stored import Part, Stored
from millsight.learning.architecture import Architecture, Card, Classifier
from millsight.settings import Recipe, Settings, check
from millsight.task import task_named

_CALIBRATION = "calibration."


def architecture_named(task: str, name: str) -> Architecture:
    known = task_named(task).architectures
    if name not in known:
        raise UsageError(f"The {task} task has no architecture {name!r}; it has {', '.join(known)}.")
    return known[name]


def recipe_for(task: str, arch: str, settings: Settings, *, beneath: dict[str, Any] | None = None) -> Recipe:
    """The architecture's defaults, then ``beneath``, the preset, the plant's file and the options."""
    architecture = architecture_named(task, arch)
    for named in (*settings.training, *settings.search):
        if all(named not in task_named(other).architectures for other in ("wear", "state")):
            raise UsageError(f"The settings name an architecture {named!r}, and there is none.")
    values = architecture.defaults | (beneath or {}) | (architecture.paper if settings.preset else {})
    values |= {"seed": settings.seed} | settings.training.get(arch, {})
    return check(Recipe, values | ({"epochs": settings.epochs} if settings.epochs else {}), where=f"training.{arch}.")


@dataclass
class Model:
    card: Card
    weights: Weights
    """The classifier's."""
    calibration: Weights
    """The task's own: the wear gauge, or the range of signals seen in training."""

    @property
    def architecture(self) -> Architecture:
        return architecture_named(self.card.task, self.card.arch)

    @cached_property
    def classify(self) -> Classifier:
        return self.architecture.learner.load(self.weights, self.card)

    def save(self, staging: Staging) -> Part:
        arrays = self.weights | {_CALIBRATION + name: array for name, array in self.calibration.items()}
        return Part(name=staging.put("weights", to_bytes(arrays), suffix="safetensors"))

    @classmethod
    def load(cls, stored: Stored) -> Self:
        (part,) = stored.parts("weights")
        content = storage.read_bytes(stored.url(part))
        if content_key(content) not in part.name:
            raise MillsightError(f"{stored.url(part)} is damaged: its content does not match its name.")
        arrays = safetensors.numpy.load(content)
        calibration = {
            name.removeprefix(_CALIBRATION): arrays.pop(name) for name in list(arrays) if name.startswith(_CALIBRATION)
        }
        return cls(card_of(stored), arrays, calibration)


def card_of(model: Stored) -> Card:
    return Card.model_validate(model.manifest.settings)


def to_bytes(weights: Weights) -> bytes:
    """Safetensors copies memory as it lies, so arrays are put in C order first."""
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in weights.items()})
