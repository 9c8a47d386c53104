"""The drafter's view: a signal as ratios to its machine's own size, whatever its rate and unit."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from millsight.arrays import Batch, Floats, Ints
from millsight.artifacts.artifact import Part
from millsight.artifacts.columns import ragged
from millsight.artifacts.staging import Staging
from millsight.state.models.ratios import BEAT_HZ, BEATS_PER_STEP, FEATURES, Scale, describe
from millsight.state.models.views import Prediction
from millsight.state.signals.trace import Trace, from_table, padded
from millsight.state.signals.transform import StateTransform
from millsight.training.architecture import Classifier, ModelInfo, View
from millsight.vocabulary import STATES, UNLABELLED

if TYPE_CHECKING:
    from millsight.training.encoder import Encoder

CROP_STEPS = 768
_TILE_STEPS = 16_384
_SMOOTHING_BEATS = 5

Stretch = tuple[Floats, Ints]
"""Features, (``FEATURES``, steps), and the state at each beat."""


@dataclass(frozen=True)
class Ratios(View):
    balance = 0.7
    scales: dict[str, Scale] = field(default_factory=dict)
    """By machine. Any other is measured against the block of its signal that is at hand."""

    def features(self, trace: Trace, rate_hz: float) -> Floats:
        scale = self.scales.get(trace.machine) or Scale.fit(trace.signal[~np.isnan(trace.signal)])
        return describe(trace.signal, scale, rate_hz=rate_hz)

    def stretch(self, trace: Trace, rate_hz: float) -> Stretch:
        features = self.features(trace, rate_hz)
        ticks = ((np.arange(features.shape[1] * BEATS_PER_STEP) + 0.5) * (rate_hz / BEAT_HZ)).astype(np.int64)
        labels = np.where(np.isnan(trace.signal), UNLABELLED, trace.labels)
        return features, np.pad(labels, (0, 1), constant_values=UNLABELLED)[ticks.clip(0, len(labels))].astype(np.int8)

    def draw(self, rows: pl.DataFrame, info: ModelInfo[Any], quota: Ints, rng: np.random.Generator) -> Batch:
        """From a dataset's signals, or from a table that ``to_table`` made.

        Crops lie anywhere, whatever their states: a draft is better for knowing how rare each is.
        """
        if "ratios" not in rows:
            transform = StateTransform(**info.transform)
            rows = to_table(self.stretch(trace, transform.rate_hz) for trace in from_table(rows, transform))
        features, states = ([row.to_numpy() for row in rows[name]] for name in ("ratios", "labels"))
        offsets, x, y = np.cumsum([0, *map(len, states)]), [], []
        for position in (positions := rng.choice(np.flatnonzero(np.concatenate(states) >= 0), quota.sum())):
            row = np.searchsorted(offsets, position, side="right") - 1
            first = (position - offsets[row]) // BEATS_PER_STEP - rng.integers(CROP_STEPS // 8, CROP_STEPS * 7 // 8)
            span = np.array([first, first + CROP_STEPS])
            x.append(padded(features[row], *span * FEATURES, fill=0).reshape(-1, FEATURES))
            y.append(padded(states[row], *span * BEATS_PER_STEP, fill=UNLABELLED))
        return {"x": np.stack(x).mT, "y": np.stack(y), "id": positions // (CROP_STEPS * BEATS_PER_STEP)}

    def classify(self, trace: Trace, info: ModelInfo[Any], classifier: Classifier, *, budget: int | None) -> Prediction:
        from scipy.ndimage import uniform_filter1d

        rate_hz = info.transform["rate_hz"]
        by_beat = uniform_filter1d(probabilities(self.features(trace, rate_hz), classifier), _SMOOTHING_BEATS)
        middles = ((np.arange(len(trace.signal)) + 0.5) * (BEAT_HZ / rate_hz)).astype(np.int64)
        return Prediction(0, 1, by_beat.argmax(0)[middles], by_beat.max(0)[middles])

    def encoder(self, info: ModelInfo[Any]) -> Encoder:
        from millsight.state.models.encoders import AsTheyAre

        return AsTheyAre(FEATURES, labels_per_step=BEATS_PER_STEP)


def probabilities(features: Floats, classifier: Classifier) -> Floats:
    """From (``FEATURES``, steps) to (states, beats), a tile at a time."""
    from millsight_models.drafter import REACH, STRIDE

    steps, inner = features.shape[1], slice(REACH * BEATS_PER_STEP, -REACH * BEATS_PER_STEP)
    x = np.pad(features, ((0, 0), (REACH, REACH + -steps % STRIDE)))[None]
    tiles = [classifier(x[:, :, at : at + _TILE_STEPS + 2 * REACH])[0, :, inner] for at in range(0, steps, _TILE_STEPS)]
    return np.concatenate(tiles, 1)[:, : steps * BEATS_PER_STEP]


def to_table(stretches: Iterable[Stretch]) -> pl.DataFrame:
    """A ``samples`` table of features that are ready made, so that its rows may come from logs of any rates."""
    features, states = zip(*((each.T.astype(np.float16), labels) for each, labels in stretches), strict=True)
    return pl.DataFrame({"ratios": ragged(features, np.float16), "labels": ragged(states, np.int8)})


def stage(staging: Staging, group: str, stretches: Iterable[Stretch]) -> Part:
    """Store the stretches as one part of a dataset."""
    rows = to_table(stretches)
    states = rows["labels"].explode().to_numpy()
    return staging.put_table(
        "samples", rows, group=group, classes=np.bincount(states[states >= 0], minlength=len(STATES)).tolist()
    )
