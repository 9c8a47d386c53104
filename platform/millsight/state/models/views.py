"""What a state model sees of a trace: the signal itself, or windows and their scalograms.

Torch takes seconds to import, so it waits until a model runs.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl

from millsight.arrays import Batch, Floats, Ints
from millsight.state.signals import windows
from millsight.state.signals.trace import Trace, from_table, padded
from millsight.state.signals.transform import StateTransform
from millsight.state.signals.windows import Windows
from millsight.training.architecture import Classifier, ModelInfo, View
from millsight.training.sampler import pick
from millsight.vocabulary import UNLABELLED

if TYPE_CHECKING:
    from millsight.training.encoder import Encoder

UNTRIED = -2
"""In place of a state, where a model was not run: there is no data, or it lay outside the ``budget``."""
CROP_STEPS = 512
_TILE_STEPS = 16_384
_WINDOWS_AT_ONCE = 2048


@dataclass(frozen=True)
class Prediction:
    """A state and its probability for each ``hop`` ticks, from position ``start`` of a trace (0 or before)."""

    start: int
    hop: int
    states: Ints
    confidence: Floats

    def by_tick(self, ticks: int) -> tuple[Ints, Floats]:
        inside = slice(-self.start, ticks - self.start)
        if self.hop == 1:
            return self.states[inside], self.confidence[inside]
        return self.states.repeat(self.hop)[inside], self.confidence.repeat(self.hop)[inside]


def likeliest(probabilities: Floats) -> tuple[Ints, Floats]:
    """The likeliest state and its probability, over axis 0. It is several times faster than ``argmax`` there."""
    confidence = probabilities.max(0)
    states = np.zeros(confidence.shape, np.int8)
    for code in range(1, len(probabilities)):
        np.maximum(states, (probabilities[code] == confidence).view(np.int8) * code, out=states)
    return states, confidence


def moments(trace: Trace, hop: int, *, budget: int | None) -> tuple[int, Ints, Ints]:
    """Cut a trace into hops at fixed times.

    Gives the position of the first, the tick with data nearest the middle of each, and the numbers of those to be
    labelled: all that have data or, with a ``budget``, that many random ones of each labelled state.
    """
    first = -(trace.start_tick % hop)
    count = -(-(len(trace.signal) - first) // hop)
    has_data = ~np.isnan(padded(trace.signal, first, first + count * hop, fill=np.nan)).reshape(count, hop)
    middle_first = np.argsort(np.abs(np.arange(hop) - hop // 2), kind="stable")
    centres = first + np.arange(count) * hop + middle_first[has_data[:, middle_first].argmax(1)]
    tried = np.flatnonzero(has_data.any(1))
    if budget:
        rng = np.random.default_rng(0)
        tried = tried[np.unique(pick(trace.labels[centres[tried]], np.full(trace.labels.max() + 1, budget), rng))]
    return first, centres, tried


@dataclass(frozen=True)
class Signal(View):
    """Minutes of signal, with a label for each beat."""

    def draw(self, rows: pl.DataFrame, info: ModelInfo[Any], quota: Ints, rng: np.random.Generator) -> Batch:
        transform = StateTransform(**info.transform)
        traces, size, beat = from_table(rows, transform), CROP_STEPS * transform.step, transform.beat
        offsets = np.cumsum([0, *(len(trace.labels) for trace in traces)])
        x, y = [], []
        for position in (positions := pick(np.concatenate([trace.labels for trace in traces]), quota, rng)):
            index = np.searchsorted(offsets, position, side="right") - 1
            start = (
                position - offsets[index] - beat // 2 - beat * rng.integers(size // beat // 8, size // beat * 7 // 8)
            )
            x.append(padded(traces[index].signal, start, start + size, fill=np.nan))
            y.append(padded(traces[index].labels, start, start + size, fill=UNLABELLED)[beat // 2 :: beat])
        return {"x": np.stack(x), "y": np.stack(y), "id": positions // size}

    def classify(self, trace: Trace, info: ModelInfo[Any], classifier: Classifier, *, budget: int | None) -> Prediction:
        """Classify in tiles that fit the cache.

        They overlap by the network's reach and start on its stride, so no seam shows.
        """
        from millsight.state.models.encoders import Steps
        from millsight_models.unet import REACH, STRIDE

        transform = StateTransform(**info.transform)
        stride, reach, tile = (steps * transform.step for steps in (STRIDE, REACH + Steps.REACH, _TILE_STEPS))
        first = -(trace.start_tick % stride)
        end = first + -(-(len(trace.signal) - first) // stride) * stride
        states, confidence = [], []
        for start in range(first, end, tile):
            x = padded(trace.signal, start - reach, min(start + tile, end) + reach, fill=np.nan)
            inner = slice(reach // transform.beat, -reach // transform.beat)
            state, probability = likeliest(classifier(x[None])[0, :, inner])
            states.append(state)
            confidence.append(probability)
        return Prediction(first, transform.beat, np.concatenate(states), np.concatenate(confidence))

    def encoder(self, info: ModelInfo[Any]) -> Encoder:
        from millsight.state.models import encoders

        return encoders.Steps(info.config, StateTransform(**info.transform))


@dataclass(frozen=True)
class Windowed(View):
    """One window at a time, labelled with the state at its centre."""

    form: Literal["image", "features", "level"]
    as_image: bool = False
    """Whether the features are for an image network."""
    table = "scalograms"

    @property
    def _is_slow(self) -> bool:
        return self.form == "image" or self.as_image

    def inputs(self, some: Windows, info: ModelInfo[Any]) -> Floats:
        if self.form != "features":
            return windows.pictures(some) if self.form == "image" else windows.levels(some)
        features = {"engineered": windows.engineered, "statistical": windows.statistical, "pca": windows.flattened}
        return features[info.config.features](some)

    def draw(self, rows: pl.DataFrame, info: ModelInfo[Any], quota: Ints, rng: np.random.Generator) -> Batch:
        picked = rows[positions := pick(windows.state_codes(rows, info.all_classes), quota, rng)]
        x = self.inputs(Windows.from_table(picked, StateTransform(**info.transform)), info)
        return {"x": x, "y": windows.state_codes(picked, info.all_classes), "id": positions}

    def classify(self, trace: Trace, info: ModelInfo[Any], classifier: Classifier, *, budget: int | None) -> Prediction:
        transform = StateTransform(**info.transform)
        hop = max(transform.window // 4, 2 * transform.step) if self._is_slow else transform.step
        first, centres, tried = moments(trace, hop, budget=budget if self._is_slow else None)
        states, confidence = np.full(len(centres), UNTRIED, np.int8), np.zeros(len(centres), np.float32)
        for start in range(0, len(tried), _WINDOWS_AT_ONCE):
            some = tried[start : start + _WINDOWS_AT_ONCE]
            x = self.inputs(Windows.around(trace.signal, centres[some], transform), info)
            states[some], confidence[some] = likeliest(classifier(x).T)
        return Prediction(first, hop, states, confidence)

    def encoder(self, info: ModelInfo[Any]) -> Encoder:
        from millsight.state.models import encoders

        if self.form == "image":
            return encoders.Images(info.config)
        transform = StateTransform(**info.transform)
        blank = Windows.around(np.zeros(1, np.float32), np.zeros(1, np.int64), transform)
        encoder = encoders.FeatureImages if self.as_image else encoders.Features
        return encoder(info.config.features, size=self.inputs(blank, info).shape[-1])
