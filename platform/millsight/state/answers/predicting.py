"""From a trace and a model, or a machine's levels, to runs."""

from dataclasses import asdict

import numpy as np
import polars as pl

from millsight.arrays import Floats, Ints, Weights
from millsight.readers.durations import SECOND
from millsight.state.answers.profile import profile
from millsight.state.answers.runs import LEVELS, MIDDLE, QUARTER_OF_RUN, SCHEMA
from millsight.state.models import auto, novelty
from millsight.state.models.views import Prediction
from millsight.state.signals.levels import Levels
from millsight.state.signals.trace import Trace, run_starts
from millsight.state.signals.transform import QUARTER_HOUR, StateTransform
from millsight.training.model import Model
from millsight.vocabulary import AUTO, NO_DATA, UNSEEN

NO_SIGNAL = -1


def by_model(trace: Trace, model: Model, transform: StateTransform, *, budget: int | None = None) -> pl.DataFrame:
    """A trace's runs as a trained model sees them. The transform's ``states`` must begin with the model's."""
    prediction = model.info.view.classify(trace, model.info, model.classify, budget=budget)
    runs = runs_of(trace, prediction, transform, model.calibration)
    return runs.with_columns(model=pl.lit(model.info.arch), levels=pl.lit(None, LEVELS))


def by_levels(trace: Trace, levels: list[Levels], transform: StateTransform, *, meter_period_ns: int) -> pl.DataFrame:
    """A trace's runs as ``auto`` sees them. The transform's ``states`` must begin with ``auto``'s."""
    levels = auto.in_force(levels, trace)
    runs = runs_of(trace, auto.classify(trace, levels, transform, meter_period_ns=meter_period_ns), transform)
    in_force = np.searchsorted(
        [each.valid_from_ns or 0 for each in levels[1:]], runs.select(MIDDLE).to_series(), "right"
    )
    table = pl.DataFrame(map(asdict, levels)).select(pl.struct(list(LEVELS.to_schema())).cast(LEVELS)).to_series()
    return runs.with_columns(model=pl.lit(AUTO), levels=table.gather(in_force))


def runs_of(
    trace: Trace, prediction: Prediction, transform: StateTransform, envelope: Weights | None = None
) -> pl.DataFrame:
    """Cut a prediction into runs, with their quarter hour's profile. An ``envelope`` lowers confidence by novelty."""
    states, confidence = prediction.by_tick(len(trace.signal))
    states = owned(trace, states)
    profiled = slice(None if trace.clocked else 0)  # a log with no clock has no profile
    quarters = profile(
        trace.signal[profiled],
        np.where(trace.labels == UNSEEN, NO_SIGNAL, states)[profiled],
        start_tick=trace.start_tick,
        rate_hz=transform.rate_hz,
        names=transform.states,
    )
    return (
        _to_runs(trace, states, confidence, envelope, transform)
        .with_columns(quarter=QUARTER_OF_RUN, unit=pl.lit(transform.unit))
        .join(
            quarters.select("state", "mean", "low", quarter=pl.col("start").dt.epoch("ns")),
            ["quarter", "state"],
            "left",
            maintain_order="left",
        )
        .select(name for name in SCHEMA if name not in ("model", "levels", "minutes"))
    )


def owned(trace: Trace, states: Ints) -> Ints:
    """The states, with ``NO_SIGNAL`` wherever the trace has no data or is only context."""
    kept = np.full(len(states), NO_SIGNAL, np.int8)
    for span in trace.spans:
        kept[span.start : span.stop] = states[span.start : span.stop]
    kept[np.isnan(trace.signal)] = NO_SIGNAL
    return kept


def _to_runs(
    trace: Trace, states: Ints, confidence: Floats, envelope: Weights | None, transform: StateTransform
) -> pl.DataFrame:
    """Runs from a state and confidence for each tick. They end at quarter hours, and so at every zone's midnight."""
    size, period = len(states), transform.period_ns
    first_ns = trace.start_tick * period
    quarters = range(first_ns - first_ns % QUARTER_HOUR + QUARTER_HOUR, first_ns + size * period, QUARTER_HOUR)
    span_starts = [span.start for span in trace.spans]
    cuts = np.array([*span_starts, *(transform.tick_at(time) - trace.start_tick for time in quarters)])
    starts = np.union1d(run_starts(states, trace.labels), cuts[cuts < size])
    lengths, features = np.diff(starts, append=size), novelty.level_and_roughness(trace.signal, starts)
    certainty = np.add.reduceat(confidence, starts) / lengths
    if envelope:
        certainty *= novelty.discount(features, states[starts], lengths, envelope)
    owner = np.searchsorted(span_starts, starts, side="right").clip(1) - 1
    columns = {
        "machine": trace.machine,
        "clocked": trace.clocked,
        "file": pl.Series([span.file for span in trace.spans]).gather(owner),
        "file_start_ns": np.array([span.file_start_ns for span in trace.spans])[owner],
        "start_ns": first_ns + starts * period,
        "end_ns": first_ns + (starts + lengths) * period,
        "state": _names(states[starts], transform).scatter(np.flatnonzero(trace.labels[starts] == UNSEEN), NO_DATA),
        "label": _names(trace.labels[starts], transform),
        "confidence": certainty.clip(0, 1),
        "integral": features[:, 0] * lengths * (period / SECOND),
        "backflow": np.add.reduceat((-trace.signal).clip(0), starts, dtype=np.float64) / lengths,
    }
    return pl.DataFrame(columns).cast({name: SCHEMA[name] for name in columns}).filter(states[starts] != NO_SIGNAL)


def _names(codes: Ints, transform: StateTransform) -> pl.Series:
    """The name of each state's code; null for a negative one."""
    return pl.Series([None, *transform.states]).gather(codes.astype(np.int64).clip(-1) + 1)
