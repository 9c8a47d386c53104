"""From a trace and a model, or a machine's levels, to runs."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
import polars as pl

from millsight.arrays import Floats, Ints, Weights
from millsight.state.answers.profile import profile
from millsight.state.answers.runs import LEVELS, MIDDLE, SCHEMA
from millsight.state.models import auto
from millsight.state.models.views import Prediction
from millsight.state.signals.levels import Levels
from millsight.state.signals.trace import Trace, run_starts
from millsight.state.signals.transform import QUARTER_HOUR, SECOND, StateTransform
from millsight.training.model import Model
from millsight.vocabulary import AUTO, NO_DATA, UNSEEN

NO_SIGNAL = -1
_TOLERANCE = np.array([0.4, 0.7])
"""How far outside the training range, in log level and log roughness, confidence falls to 1/e."""


def by_model(trace: Trace, model: Model, transform: StateTransform, *, budget: int | None = None) -> pl.DataFrame:
    """The transform's ``states`` begin with the model's."""
    guess = model.info.view.classify(trace, model.info, model.classify, budget=budget)
    runs = runs_of(trace, guess, transform, model.calibration)
    return runs.with_columns(model=pl.lit(model.info.arch), levels=pl.lit(None, LEVELS))


def by_levels(trace: Trace, levels: list[Levels], transform: StateTransform, *, meter_period_ns: int) -> pl.DataFrame:
    """The transform's ``states`` begin with ``auto``'s."""
    levels = auto.in_force(levels, trace)
    runs = runs_of(trace, auto.classify(trace, levels, transform, meter_period_ns=meter_period_ns), transform)
    in_force = np.searchsorted(
        [each.valid_from_ns or 0 for each in levels[1:]], runs.select(MIDDLE).to_series(), "right"
    )
    table = pl.DataFrame(map(asdict, levels)).select(pl.struct(list(LEVELS.to_schema())).cast(LEVELS)).to_series()
    return runs.with_columns(model=pl.lit(AUTO), levels=table.gather(in_force))


def runs_of(
    trace: Trace, guess: Prediction, transform: StateTransform, envelope: Weights | None = None
) -> pl.DataFrame:
    """With no ``model``, ``levels`` or ``minutes`` yet."""
    states, confidence = guess.by_tick(len(trace.signal))
    states, known = owned(trace, states), slice(None if trace.clocked else 0)
    quarters = profile(
        trace.signal[known],
        np.where(trace.labels == UNSEEN, NO_SIGNAL, states)[known],
        start_tick=trace.start_tick,
        rate_hz=transform.rate_hz,
        names=transform.states,
    )
    return (
        to_runs(trace, states, confidence, envelope, transform)
        .with_columns(quarter=MIDDLE // QUARTER_HOUR * QUARTER_HOUR, unit=pl.lit(transform.unit))
        .join(
            quarters.select("state", "mean", "low", quarter=pl.col("start").dt.epoch("ns")),
            ["quarter", "state"],
            "left",
            maintain_order="left",
        )
        .select(SCHEMA.names()[:-3])
    )


def owned(trace: Trace, states: Ints) -> Ints:
    """The states, with ``NO_SIGNAL`` wherever the trace has no data or is only context."""
    kept = np.full(len(states), NO_SIGNAL, np.int8)
    for span in trace.spans:
        kept[span.start : span.stop] = states[span.start : span.stop]
    kept[np.isnan(trace.signal)] = NO_SIGNAL
    return kept


def to_runs(
    trace: Trace, states: Ints, confidence: Floats, envelope: Weights | None, transform: StateTransform
) -> pl.DataFrame:
    """``states`` and ``confidence`` have a value for each tick. Every time zone's midnight falls between two runs."""
    size, period = len(states), transform.period_ns
    first_ns = trace.start_tick * period
    quarters = range(first_ns - first_ns % QUARTER_HOUR + QUARTER_HOUR, first_ns + size * period, QUARTER_HOUR)
    span_starts = [span.start for span in trace.spans]
    cuts = np.array([*span_starts, *(transform.tick_at(time) - trace.start_tick for time in quarters)])
    starts = np.union1d(run_starts(states, trace.labels), cuts[cuts < size])
    lengths, character = np.diff(starts, append=size), _character(trace.signal, starts)
    certainty = np.add.reduceat(confidence, starts) / lengths
    if envelope:
        certainty *= _familiarity(character, states[starts], lengths, envelope)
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
        "integral": character[:, 0] * lengths * (period / SECOND),
        "backflow": np.add.reduceat((-trace.signal).clip(0), starts, dtype=np.float64) / lengths,
    }
    return pl.DataFrame(columns).cast({name: SCHEMA[name] for name in columns}).filter(states[starts] != NO_SIGNAL)


def _names(codes: Ints, transform: StateTransform) -> pl.Series:
    """Null for a negative code."""
    return pl.Series([None, *transform.states]).gather(codes.astype(np.int64).clip(-1) + 1)


def fit_envelope(traces: Iterator[Trace], *, states: int) -> Weights:
    """The range of level and roughness that each state had in training. A state never seen has an empty range."""
    characters, labels = [], []
    for trace in traces:
        starts = run_starts(trace.labels)
        characters.append(_character(trace.signal, starts))
        labels.append(trace.labels[starts])
    character, label = np.concatenate(characters), np.concatenate(labels)
    floor = np.abs(character[label >= 0]).mean(0).clip(1e-12) / 20
    bounds = np.zeros((2, states, 2))
    for code in np.unique(label[label >= 0]):
        bounds[:, code] = np.quantile(np.arcsinh(character[label == code] / floor), [0.001, 0.999], axis=0)
    return {"floor": floor, "bounds": bounds}


def _character(signal: Floats, starts: Ints) -> Floats:
    """Each run's mean, and its mean change from one tick to the next; shape (runs, 2)."""
    lengths = np.diff(starts, append=len(signal))
    changes = np.abs(np.diff(signal, prepend=signal[:1]))
    changes[starts] = 0
    sums = np.add.reduceat(signal, starts, dtype=np.float64), np.add.reduceat(changes, starts)
    return np.stack([sums[0] / lengths, sums[1] / (lengths - 1).clip(1)], axis=1)


def _familiarity(character: Floats, states: Ints, lengths: Ints, envelope: Weights) -> Floats:
    """1 inside the training range of the predicted state, falling to 0 outside it."""
    low, high = envelope["bounds"][:, states.clip(0)]
    place = np.arcsinh(character / envelope["floor"])
    outside = np.maximum(low - place, place - high).clip(0) / _TOLERANCE
    outside[lengths < 4, 1] = 0  # too short to have a roughness
    return np.exp(-np.square(outside).sum(1))  # type: ignore[no-any-return]
