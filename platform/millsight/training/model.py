"""The one model interface: predict, save and load. A model is JSON and safetensors, never a pickle."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import safetensors.numpy

from millsight.arrays import Weights, to_bytes
from millsight.artifacts.artifact import Artifact, Part, read_part
from millsight.artifacts.staging import Staging
from millsight.training.architecture import Classifier, Estimator, ModelInfo

_CALIBRATION = "calibration."


@dataclass
class Model:
    info: ModelInfo[Any]
    weights: Weights
    """The classifier's."""
    calibration: Weights
    """The task's own: the wear regression, or the range of signals seen in training."""

    @cached_property
    def classify(self) -> Classifier:
        if isinstance(learner := self.info.architecture.learner, Estimator):
            return partial(learner.predict, self.weights)
        from millsight.training import network

        return network.classifier(self.info, self.weights)

    def save(self, staging: Staging) -> Part:
        arrays = self.weights | {_CALIBRATION + name: array for name, array in self.calibration.items()}
        content = to_bytes(arrays)
        return Part(name=staging.put("weights", content, suffix="safetensors"), size=len(content))

    @classmethod
    def load(cls, stored: Artifact, info: ModelInfo[Any]) -> Self:
        (part,) = stored.parts("weights")
        arrays = safetensors.numpy.load(read_part(stored.url(part)))
        calibration = {
            name.removeprefix(_CALIBRATION): arrays.pop(name) for name in list(arrays) if name.startswith(_CALIBRATION)
        }
        return cls(info, arrays, calibration)
