"""From a machine's traces to drafted labels, and to the lessons that teach the drafter a plant's habits."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files

import numpy as np
import polars as pl

from millsight.arrays import Floats, Ints
from millsight.readers.durations import SECOND
from millsight.state.answers.runs import LENGTH, is_logged
from millsight.state.drafting import sheet
from millsight.state.models.drafter import CROP_STEPS, Stretch, probabilities
from millsight.state.models.ratios import BEAT_HZ, BEATS_PER_STEP
from millsight.state.models.views import Prediction
from millsight.state.signals.trace import Trace
from millsight.training.model import Model
from millsight.vocabulary import CUTTING, OFF, STANDBY, STATES, UNLABELLED

SHIPPED = str(files(__package__) / "model")
"""The drafter as it was trained on made-up machines: an ordinary model's folder."""
LEAST_CONFIDENCE = 0.5
"""An interval is left out unless its state is likelier than all the others together."""
_SHORTEST_NS = SECOND // 5
_SAMPLE_TICKS = 2**14
_MINUTE = 60 * BEAT_HZ
_SURE, _REHEARSALS_A_STATE = 0.9, 2


def sample_readings(traces: Sequence[Trace]) -> Floats:
    """A bounded number of readings, spread evenly over the traces."""
    hop = 1 + sum(len(trace.signal) for trace in traces) // _SAMPLE_TICKS
    readings: Floats = np.concatenate([np.empty(0, np.float32), *(trace.signal[::hop] for trace in traces)])
    return readings[~np.isnan(readings)]


def draft(runs: pl.DataFrame) -> pl.DataFrame:
    """A label sheet of those runs that have no label, and are sure and long enough."""
    found = runs.filter(
        is_logged(), pl.col("label").is_null(), pl.col("confidence") >= LEAST_CONFIDENCE, LENGTH >= _SHORTEST_NS
    )
    machine, file = pl.when("clocked").then("machine"), pl.when(~pl.col("clocked")).then("file")
    return sheet.tidy(found.with_columns(machine=machine, file=file, drafted=True))


def in_six_states(prediction: Prediction) -> Prediction:
    """Map ``auto``'s three states to the nearest of the six. That is a guess, so it gets the least confidence."""
    states = np.array([OFF, STANDBY, CUTTING], np.int8)[prediction.states]
    return replace(prediction, states=states, confidence=np.full(len(states), LEAST_CONFIDENCE))


def lessons_of(trace: Trace, model: Model, *, rehearse: bool) -> tuple[list[Stretch], list[Stretch]]:
    """Training examples from a trace: those that a person checked, and those to rehearse.

    The first are a stretch around each minute with a label. Those minutes are the doubtful ones, and seldom hold a
    power-up. So that the model does not forget such states, ``rehearse`` adds a few stretches for each state, labelled
    by the model where it is sure.
    """
    features, states = model.info.view.stretch(trace, model.info.transform["rate_hz"])
    is_open = states == UNLABELLED
    states = np.where((states >= 0) & (states < len(STATES)), states, UNLABELLED)  # not a plant's own, nor left out

    def around(beat: int, labels: Ints) -> Stretch:
        first, stop = max(beat // BEATS_PER_STEP - CROP_STEPS * 3 // 4, 0), beat // BEATS_PER_STEP + CROP_STEPS * 3 // 4
        return features[:, first:stop], labels[first * BEATS_PER_STEP : stop * BEATS_PER_STEP]

    known = np.flatnonzero(states >= 0)
    minutes = np.split(known, np.flatnonzero(np.diff(known // _MINUTE)) + 1) if len(known) else []
    checked = [around(int(beats[len(beats) // 2]), states) for beats in minutes]
    if not rehearse:
        return checked, []
    odds, rng = probabilities(features, model.classify), np.random.default_rng(0)
    is_sure = features[0].astype(bool).repeat(BEATS_PER_STEP) & is_open & (odds.max(0) > _SURE)
    sure = np.where(is_sure, odds.argmax(0), states)
    beats = (rng.choice(np.flatnonzero(sure == state), _REHEARSALS_A_STATE) for state in np.unique(sure[sure >= 0]))
    return checked, [around(int(beat), sure) for some in beats for beat in some]
