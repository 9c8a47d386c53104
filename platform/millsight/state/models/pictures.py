"""The image networks' view: long windows of the signal, which their encoder turns into pictures."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from millsight.arrays import Batch, Floats, Ints
from millsight.config.architectures import COPIES, ImageConfig
from millsight.state.models.views import UNTRIED, Prediction, Windowed, likeliest, moments
from millsight.state.signals.filtering import filtered_across_gaps
from millsight.state.signals.trace import Trace, from_table
from millsight.state.signals.transform import StateTransform
from millsight.training.architecture import Classifier, ModelInfo, View
from millsight.training.sampler import pick
from millsight.vocabulary import UNLABELLED

if TYPE_CHECKING:
    from millsight.training.encoder import Encoder

LABEL_STEPS = 2
_TILE_LABELS = 32


@dataclass(frozen=True)
class Pictures(View):
    """An example is two windows' length of filtered signal: the window, and what its widest wavelets reach.

    Two numbers follow the signal. They say which of the paper's ``COPIES`` it is, and how strong the change.
    """

    def for_config(self, config: ImageConfig) -> View:
        if config.features != "wavelet":
            return Windowed("features", as_image=True)
        return self if config.window_steps else Windowed("image")

    def draw(self, rows: pl.DataFrame, info: ModelInfo[Any], quota: Ints, rng: np.random.Generator) -> Batch:
        transform = StateTransform(**info.transform)
        traces, reach = from_table(rows, transform), info.config.window_steps * transform.step
        labels = np.concatenate([np.pad(trace.labels, (0, 2 * reach), constant_values=UNLABELLED) for trace in traces])
        signal = np.concatenate([filtered_across_gaps(trace.signal, transform, margin=reach) for trace in traces])
        centres = pick(labels, quota, rng)
        x = _unchanged(sliding_window_view(signal, 2 * reach)[centres])
        return {"x": x, "y": labels[centres].astype(np.int64), "id": centres // (LABEL_STEPS * transform.step)}

    def copies(self, info: ModelInfo[Any]) -> int:
        return COPIES if info.config.augment == "paper" else 1

    def mark_copies(self, examples: Batch, numbers: Ints, rng: np.random.Generator) -> None:
        examples["x"][:, -2:] = np.stack([numbers, rng.random(len(numbers))], 1)

    def classify(self, trace: Trace, info: ModelInfo[Any], classifier: Classifier, *, budget: int | None) -> Prediction:
        """A tile of signal is transformed once, and gives a picture for each of its labels."""
        transform = StateTransform(**info.transform)
        hop, reach = LABEL_STEPS * transform.step, info.config.window_steps * transform.step
        first, centres, tried = moments(trace, hop, budget=budget)
        labels = 1 if budget else _TILE_LABELS
        signal = filtered_across_gaps(trace.signal, transform, margin=reach + labels * hop)
        tiles = sliding_window_view(signal[labels * hop + first + hop // 2 :], 2 * reach + (labels - 1) * hop)
        probabilities = np.zeros((len(centres) + labels, len(info.all_classes)), np.float32)
        starts = np.unique(tried // labels) * labels
        for some in starts[:, None] if labels > 1 else [starts] * bool(len(starts)):
            probabilities[(some[:, None] + np.arange(labels)).ravel()] = classifier(_unchanged(tiles[some * hop]))
        states, confidence = np.full(len(centres), UNTRIED, np.int8), np.zeros(len(centres), np.float32)
        states[tried], confidence[tried] = likeliest(probabilities[tried].T)
        return Prediction(first, hop, states, confidence)

    def encoder(self, info: ModelInfo[Any]) -> Encoder:
        from millsight.state.models.picture_encoder import PictureEncoder

        return PictureEncoder(
            info.config, StateTransform(**info.transform), steps=info.config.window_steps, label_steps=LABEL_STEPS
        )


def _unchanged(signals: Floats) -> Floats:
    """Append the two numbers that mark each example as the original, and not an augmented copy."""
    return np.pad(signals, ((0, 0), (0, 2)))
