"""The one model interface: plan, predict, save and load. A model is JSON and safetensors, never a pickle."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import safetensors.numpy

from millsight.arrays import Weights
from millsight.errors import UsageError
from millsight.files.staging import Staging
from millsight.files.stored import Part, Stored, read_part
from millsight.learning.architecture import Architecture, Card, Classifier
from millsight.settings import Range, Recipe, Settings, Space, check
from millsight.task import task_named

_CALIBRATION = "calibration."


def architecture_named(task: str, name: str) -> Architecture:
    known = task_named(task).architectures
    if name not in known:
        raise UsageError(f"The {task} task has no architecture {name!r}; it has {', '.join(known)}.")
    return known[name]


def architectures_asked(task: str, settings: Settings) -> tuple[str, ...]:
    """Those named; or else the task's default or, with a preset, its paper's comparison, the paper's own first."""
    known = task_named(task)
    return tuple(dict.fromkeys(settings.arch)) or (known.paper if settings.preset else tuple(known.architectures)[:1])


def one_architecture(task: str, settings: Settings) -> str:
    if len(settings.arch) > 1:
        raise UsageError("--arch takes one architecture here. Compare several with evaluate.")
    return architectures_asked(task, settings)[0]


def space_for(task: str, arch: str, settings: Settings) -> tuple[Space, bool]:
    """What to search, and whether it is the paper's grid. Every end and choice is checked before any trial runs."""
    architecture = architecture_named(task, arch.partition(":")[0])
    grid = architecture.paper_grid if settings.preset and arch not in settings.search else {}
    if not (space := grid or settings.search.get(arch) or architecture.space):
        raise UsageError(f"{arch} has nothing to tune. Give it a space under `search` in the plant's file.")
    checked: Space = {}
    for name, values in space.items():
        given = (values.low, values.high) if isinstance(values, Range) else values
        typed = [getattr(check(Recipe, {name: value}, where=f"search.{arch}."), name) for value in given]
        checked[name] = Range(low=typed[0], high=typed[1], log=values.log) if isinstance(values, Range) else typed
    return checked, bool(grid)


def recipe_for(task: str, arch: str, settings: Settings, *, beneath: dict[str, Any] | None = None) -> Recipe:
    """The architecture's defaults, then ``beneath``, the preset, the plant's file and the options.

    A name such as ``mlp:pca`` also sets the features.
    """
    base, _, features = arch.partition(":")
    architecture = architecture_named(task, base)
    for named in (*settings.training, *settings.search):
        if all(named.partition(":")[0] not in task_named(other).architectures for other in ("wear", "state")):
            raise UsageError(f"The settings name an architecture {named!r}, and there is none.")
    values = architecture.defaults | (beneath or {}) | (architecture.paper if settings.preset else {})
    values |= {"seed": settings.seed} | settings.training.get(base, {}) | settings.training.get(arch, {})
    values |= {"features": features} if features else {}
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
        content = to_bytes(arrays)
        return Part(name=staging.put("weights", content, suffix="safetensors"), size=len(content))

    @classmethod
    def load(cls, stored: Stored) -> Self:
        (part,) = stored.parts("weights")
        arrays = safetensors.numpy.load(read_part(stored.url(part)))
        calibration = {
            name.removeprefix(_CALIBRATION): arrays.pop(name) for name in list(arrays) if name.startswith(_CALIBRATION)
        }
        return cls(card_of(stored), arrays, calibration)


def card_of(model: Stored) -> Card:
    return Card.model_validate(model.manifest.settings)


def to_bytes(weights: Weights) -> bytes:
    """Safetensors copies memory as it lies, so arrays are put in C order first."""
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in weights.items()})
