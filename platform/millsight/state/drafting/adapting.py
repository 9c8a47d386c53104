"""Teaching the drafting network a plant's habits from a few checked minutes, so that it drafts the rest better.

The checked minutes are the doubtful ones, and seldom hold a power-up. So that the network does not forget such states,
it also rehearses its own sure answers.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from millsight.arrays import Batch, Floats, Ints
from millsight.state.drafting.features import BEAT_HZ, BEATS_PER_STEP, Scale, describe
from millsight.state.drafting.network import STRIDE, Drafter, pretrained, state_probabilities
from millsight.state.drafting.training import CROP_STEPS, cross_entropy, optimise
from millsight.state.trace import Trace, padded
from millsight.vocabulary import STATES, UNLABELLED

_STEPS = CROP_STEPS + STRIDE
_MINUTE = 60 * BEAT_HZ
_SURE, _REHEARSALS_A_STATE = 0.9, 2


@dataclass(frozen=True)
class Lesson:
    """A few minutes of one trace, around one beat."""

    features: Floats
    states: Ints
    is_checked: bool
    beat: int

    def crop(self) -> Batch:
        first = self.beat // BEATS_PER_STEP - _STEPS // 2
        x = np.stack([padded(feature, first, first + _STEPS, fill=0) for feature in self.features], dtype=np.float16)
        y = padded(self.states, first * BEATS_PER_STEP, (first + _STEPS) * BEATS_PER_STEP, fill=UNLABELLED)
        return {"x": x, "y": y, "is_checked": np.array(self.is_checked)}


def lessons_of(trace: Trace, scale: Scale, *, rate_hz: float, rehearse: bool) -> list[Lesson]:
    """One for each minute with a label and, to ``rehearse``, a few for each state that is sure."""
    features, checked = describe(trace.signal, scale, rate_hz=rate_hz), trace.labels
    ticks = ((np.arange(features.shape[1] * BEATS_PER_STEP) + 0.5) * (rate_hz / BEAT_HZ)).astype(np.int64)
    has_data = np.append(~np.isnan(trace.signal), False)[ticks.clip(0, len(checked))]
    states = np.where(has_data, checked[ticks.clip(0, len(checked) - 1)], UNLABELLED).astype(np.int8)
    known = np.flatnonzero(states >= 0)
    minutes = np.split(known, np.flatnonzero(np.diff(known // _MINUTE)) + 1) if len(known) else []
    lessons = [Lesson(features, states, True, int(beats[len(beats) // 2])) for beats in minutes]
    if rehearse:
        odds, rng = state_probabilities(features, pretrained()), np.random.default_rng(0)
        is_sure = has_data & (states < 0) & (odds.max(1) > _SURE)
        sure = np.where(is_sure, odds.argmax(1), states).astype(np.int8)
        for state in np.unique(sure[sure >= 0]):
            beats = rng.choice(np.flatnonzero(sure == state), _REHEARSALS_A_STATE)
            lessons += [Lesson(features, sure, False, int(beat)) for beat in beats]
    return lessons


def stacked(lessons: list[Lesson]) -> Batch:
    """``x`` is (lessons, ``FEATURES``, steps) and ``y`` is (lessons, beats)."""
    crops = [lesson.crop() for lesson in lessons]
    return {name: np.stack([crop[name] for crop in crops]) for name in crops[0]}


def adapt(lessons: Batch, *, updates: int = 400) -> Drafter:
    """Needs at least one checked lesson."""
    x, y, is_checked = (torch.from_numpy(lessons[name]) for name in ("x", "y", "is_checked"))
    checked, rehearsed = is_checked.nonzero()[:, 0], (is_checked.all() | ~is_checked).nonzero()[:, 0]
    counts = torch.bincount(y[checked][y[checked] >= 0], minlength=len(STATES))
    weights = counts.clamp(min=counts.sum() // 10 + 1) ** -0.7
    network = Drafter()
    network.load_state_dict(pretrained().state_dict())
    dice = torch.Generator().manual_seed(0)

    def loss_on(among: Tensor, size: int, weights: Tensor | None) -> Tensor:
        rows = among[torch.randint(len(among), (size,), generator=dice)]
        first = int(torch.randint(STRIDE, (), generator=dice))
        states = y[rows, first * BEATS_PER_STEP : (first + CROP_STEPS) * BEATS_PER_STEP]
        return cross_entropy(network(x[rows, :, first : first + CROP_STEPS].float()), states, weights)

    network.eval()  # a few minutes would skew the running statistics
    optimise(network, lambda: loss_on(checked, 10, weights) + loss_on(rehearsed, 6, None) / 2, updates, rate=1.5e-3)
    return network
