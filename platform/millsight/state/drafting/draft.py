"""From one machine's traces to drafted labels."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy import ndimage

from millsight.arrays import Floats
from millsight.state import runs
from millsight.state.drafting import sheet
from millsight.state.drafting.features import BEAT_HZ, Scale, describe
from millsight.state.drafting.network import Drafter, pretrained, state_probabilities
from millsight.state.trace import Trace
from millsight.state.transform import SECOND, StateTransform
from millsight.vocabulary import UNLABELLED

LEAST_CONFIDENCE = 0.5
"""An interval is left out unless its state is likelier than all the others together."""
_SHORTEST_NS = SECOND // 5
_SMOOTHING_BEATS = 5
_SAMPLE_TICKS = 2**14


def draft_machine(traces: Sequence[Trace], transform: StateTransform) -> pl.DataFrame:
    """A label sheet for all of one machine's traces. A stage takes the same two steps a block at a time."""
    scale = Scale.fit(sample_readings(traces))
    return pl.concat([draft(trace, scale, transform, pretrained()) for trace in traces])


def sample_readings(traces: Sequence[Trace]) -> Floats:
    """A bounded number of readings, spread evenly over the traces."""
    hop = 1 + sum(len(trace.signal) for trace in traces) // _SAMPLE_TICKS
    readings: Floats = np.concatenate([np.empty(0, np.float32), *(trace.signal[::hop] for trace in traces)])
    return readings[~np.isnan(readings)]


def draft(trace: Trace, scale: Scale, transform: StateTransform, network: Drafter) -> pl.DataFrame:
    """A label sheet for the time that the trace accounts for and has no label for."""
    by_beat = state_probabilities(describe(trace.signal, scale, rate_hz=transform.rate_hz), network)
    by_beat = ndimage.uniform_filter1d(by_beat, _SMOOTHING_BEATS, axis=0)
    middles = ((np.arange(len(trace.signal)) + 0.5) * (BEAT_HZ / transform.rate_hz)).astype(np.int64)
    states, confidence = runs.owned(trace, by_beat.argmax(1)[middles]), by_beat.max(1)[middles]
    states[trace.labels != UNLABELLED] = runs.NO_SIGNAL
    found = runs.to_runs(trace, states, confidence, {}, transform)
    is_kept = (pl.col("confidence") >= LEAST_CONFIDENCE) & (pl.col("end_ns") - pl.col("start_ns") >= _SHORTEST_NS)
    columns = {
        "machine": pl.when("clocked").then("machine"),
        "file": pl.when(~pl.col("clocked")).then("file"),
        "drafted": pl.lit(True),
    }
    return sheet.tidy(found.filter(is_kept).with_columns(**columns))
