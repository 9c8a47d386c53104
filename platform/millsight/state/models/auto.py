"""The built-in model: off, idle or working by each machine's own levels, at its own rate and in its own unit."""

import numpy as np

from millsight.arrays import Bools, Floats
from millsight.config.settings import PreprocessSettings
from millsight.readers.durations import HOUR, SECOND
from millsight.state.models.views import Prediction
from millsight.state.signals.levels import Levels
from millsight.state.signals.trace import Trace, run_starts
from millsight.state.signals.transform import StateTransform
from millsight.vocabulary import AUTO_STATES

TRANSFORM = StateTransform.derive(PreprocessSettings(), rate_hz=1, unit="").model_copy(
    update={"states": AUTO_STATES, "own_rates_hz": (1, 4), "context_s": HOUR / SECOND}
)
"""A slow meter's reading holds until its next, on a grid of seconds. A fast meter's ripple is averaged away."""
WORKING = AUTO_STATES.index("working")
_DIP_NS, _DIP_READINGS = (30 * SECOND, HOUR // 2), 2
"""The longest dip that is bridged: so many readings, within these bounds."""
_BRAKING_NS = 10 * SECOND
"""No machine is switched off for less."""


def classify(trace: Trace, levels: list[Levels], transform: StateTransform, *, meter_period_ns: int) -> Prediction:
    """The states are positions in ``AUTO_STATES``. Each of ``levels`` holds until the next does."""
    signal = trace.signal
    states, confidence = np.zeros(len(signal), np.int8), np.zeros(len(signal), np.float32)
    longest_dip = np.clip(_DIP_READINGS * meter_period_ns, *_DIP_NS) / transform.period_ns
    for each in in_force(levels, trace):
        held = slice(
            max(transform.tick_at(each.valid_from_ns) - trace.start_tick, 0) if each.valid_from_ns else 0, None
        )
        is_on = _bridged(signal >= (each.off_below or -np.inf), signal, -np.inf, _BRAKING_NS / transform.period_ns)
        states[held], confidence[held] = is_on[held], 0.5
        if (above := each.working_above) is not None:  # a short dip of one step of a coarse meter is rounding
            states[held][_bridged(signal > above, signal, above - each.resolution, longest_dip)[held]] = WORKING
            confidence[held] = _confidence(signal[held], above)
    return Prediction(0, 1, states, confidence)


def in_force(levels: list[Levels], trace: Trace) -> list[Levels]:
    """The levels that apply to a trace. A log with no clock has only the first, as the others start at a time."""
    return levels if trace.clocked else levels[:1]


def _bridged(is_in: Bools, signal: Floats, floor: float, longest_dip: float) -> Bools:
    """``is_in`` with each short dip filled in, if the signal stays above the floor during it."""
    starts = run_starts(is_in.view(np.int8))
    lengths = np.diff(starts, append=len(signal))
    is_bridged = (lengths <= longest_dip) & (np.minimum.reduceat(signal, starts) > floor)
    is_bridged[[0, -1]] = False
    return np.repeat(is_in[starts] | is_bridged, lengths)


def _confidence(signal: Floats, threshold: float) -> Floats:
    """0.5 at the threshold, rising to nearly 1 at half or twice the threshold."""
    ratio = signal / np.float32(max(threshold, 1e-12))
    nearness = np.minimum(ratio, 1 / ratio.clip(1)).clip(0)
    return np.asarray(1 - np.square(nearness * nearness) / 2)
