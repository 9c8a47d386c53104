"""Each architecture's hyperparameters, with their defaults, and the spaces in which a sweep looks for better ones."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from millsight.config.checking import Checked

BatchSize = Annotated[int, Field(ge=2)]
Chance = Annotated[float, Field(ge=0, lt=1)]
Features = Literal["engineered", "statistical", "pca"]
COPIES = 8
"""The state paper's augmentation keeps each image, and seven changed copies of it."""


class Range(Checked):
    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _is_a_range(self) -> Range:
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("low must not exceed high, and must be above 0 on a log scale")
        return self

    def __contains__(self, value: object) -> bool:
        return isinstance(value, int | float) and self.low <= value <= self.high


Space = dict[str, Range | Annotated[list[Any], Field(min_length=1)]]
"""Fields of an architecture's config to search: a range, or a list of choices."""


class ModelConfig(Checked):
    seed: NonNegativeInt = 0

    @property
    def classes_left_out(self) -> tuple[str, ...]:
        """The classes that the model is neither trained nor tested on."""
        return ()

    @classmethod
    def migrated(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """A config stored by any release, with the fields and values of this one."""
        return stored


class SampledConfig(ModelConfig):
    """For a model that is fitted on a balanced draw, and not on every labelled sample."""

    examples: PositiveInt = 2000
    """How many to draw of each class, evenly over the training groups. A network draws afresh each epoch."""
    distinct_examples: PositiveInt | None = None
    """If set, ``examples`` are a fixed set, of repeats of only this many a class, as in the papers."""

    @property
    def has_copies(self) -> bool:
        return self.distinct_examples not in (None, self.examples)


class NetworkConfig(SampledConfig):
    epochs: PositiveInt = 10
    batch_size: BatchSize = 64
    """The examples in one step, over all workers together."""
    learning_rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.0
    schedule: Literal["one-cycle", "constant"] = "one-cycle"
    is_adamw: ClassVar[bool] = False
    """Whether the weights decay directly, and not through their gradients."""
    max_gradient_norm: ClassVar[float | None] = None


class GainConfig(NetworkConfig):
    """For a network that can be trained with random sensor gains."""

    augment: Literal["none", "gain"] = "gain"
    gain_spread: NonNegativeFloat = 0.15
    """The standard deviation of the natural log of the gain."""

    @classmethod
    def migrated(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Format 1 took any kind of augmentation for any architecture, and applied the architecture's own."""
        return stored | {"augment": "none" if stored["augment"] == "none" else "gain"}


class ForestConfig(ModelConfig):
    trees: PositiveInt = 200
    min_leaf: PositiveInt = 1


# Wear


class WearForestConfig(ForestConfig):
    trees: PositiveInt = 100
    penalty: PositiveFloat = 0.02
    """The ridge regression's penalty, for each measured cut."""


class CnnConfig(GainConfig):
    epochs: PositiveInt = 12
    batch_size: BatchSize = 128
    learning_rate: PositiveFloat = 2e-3
    weight_decay: NonNegativeFloat = 1e-3
    channel_dropout: Chance = 0.5
    """With the ``gain`` augmentation, the chance that a channel is hidden."""
    paper_inputs: bool = False
    """Scale by plain min-max, with no logarithm first."""
    relative_inputs: bool = False
    """Divide each channel by its RMS when the tool was new, which cancels the sensor's gain and much of the job's."""
    sigmoid_output: bool = False


class CcaCnnConfig(CnnConfig):
    pooling: Literal["mean", "max"] = "mean"


# State


class UNetConfig(GainConfig):
    examples: PositiveInt = 1000
    epochs: PositiveInt = 16
    batch_size: BatchSize = 16
    learning_rate: PositiveFloat = 8e-3
    weight_decay: NonNegativeFloat = 1e-4
    gain_spread: NonNegativeFloat = 0.3
    width: PositiveInt = 32


class DrafterConfig(NetworkConfig):
    examples: PositiveInt = 500
    epochs: PositiveInt = 4
    batch_size: BatchSize = 16
    learning_rate: PositiveFloat = 6e-3
    weight_decay: NonNegativeFloat = 0.05
    is_adamw, max_gradient_norm = True, 1.0


class StatePaperConfig(NetworkConfig):
    """For the networks that the state paper compares."""

    five_states: bool = False
    """Leave out ``off``, which the paper does not have."""

    @property
    def classes_left_out(self) -> tuple[str, ...]:
        return ("off",) if self.five_states else ()


class ImageConfig(StatePaperConfig):
    window_steps: Annotated[int, Field(ge=128, le=400, multiple_of=4)] | None = 384
    """A step is about a quarter of a second. With none, the pictures are the dataset's stored scalograms."""
    features: Literal["wavelet", Features] = "wavelet"
    """Any other than the wavelet transform is a vector, laid out as a picture."""
    augment: Literal["none", "gain", "paper"] = "gain"
    gain_spread: NonNegativeFloat = 0.3
    paper_inputs: bool = False
    """Scale each image by itself, and leave out the power level."""

    @model_validator(mode="before")
    @classmethod
    def _with_its_augmentation(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Feature vectors are never augmented, and stored scalograms only in the paper's way."""
        if values.get("features", "wavelet") != "wavelet":
            return values | {"augment": "none"}
        is_stored = "window_steps" in values and values["window_steps"] is None
        return values | {"augment": "paper"} if is_stored and values.get("augment", "gain") == "gain" else values

    @classmethod
    def migrated(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Format 1's image networks all took the stored scalograms."""
        return stored if "window_steps" in stored else stored | {"window_steps": None, "features": "wavelet"}


class LeNet5Config(ImageConfig):
    examples: PositiveInt = 1000
    batch_size: BatchSize = 32
    learning_rate: PositiveFloat = 3e-3


class ResNet18Config(ImageConfig):
    examples: PositiveInt = 600
    batch_size: BatchSize = 32
    downsample: Annotated[int, Field(ge=1, le=7)] = 3
    """The pictures are made this many times smaller each way, which saves most of the arithmetic."""

    @classmethod
    def migrated(cls, stored: dict[str, Any]) -> dict[str, Any]:
        return {"downsample": 1} | super().migrated(stored)


class AlexNetConfig(ImageConfig):
    examples: PositiveInt = 340
    batch_size: BatchSize = 32
    learning_rate: PositiveFloat = 2e-4
    dropout: Chance = 0.2


class FeaturesConfig(SampledConfig):
    features: Features = "engineered"


class LinearConfig(StatePaperConfig, FeaturesConfig):
    epochs: PositiveInt = 20
    learning_rate: PositiveFloat = 3e-2


class MlpConfig(LinearConfig):
    learning_rate: PositiveFloat = 5e-3
    width: PositiveInt = 64


class StateForestConfig(ForestConfig, FeaturesConfig):
    trees: PositiveInt = 100


ALL_FIELDS = {
    name
    for config in (WearForestConfig, CcaCnnConfig, UNetConfig, AlexNetConfig, ResNet18Config, StateForestConfig)
    for name in config.model_fields
}
STRUCTURE = {
    "width",
    "features",
    "window_steps",
    "downsample",
    "five_states",
    "paper_inputs",
    "relative_inputs",
    "pooling",
    "sigmoid_output",
}
"""The fields on which the meaning of a network's weights depends."""
