"""From a model's guesses to runs: stretches with one state, one label and one file, inside one quarter of an hour."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from millsight.arrays import Floats, Ints, Weights
from millsight.state.answers.profile import profile
from millsight.state.signals.trace import Trace, run_starts
from millsight.state.signals.transform import DAY, QUARTER_HOUR, SECOND, StateTransform
from millsight.training.metrics import Tally, confusion
from millsight.training.model import Model
from millsight.vocabulary import STATES

NO_SIGNAL = -1
SCHEMA = pl.Schema(
    {
        "machine": pl.String,
        "clocked": pl.Boolean,
        "file": pl.String,
        "file_start_ns": pl.Int64,
        "start_ns": pl.Int64,
        "end_ns": pl.Int64,
        "state": pl.Int8,
        "label": pl.Int8,
        "confidence": pl.Float64,
        "integral": pl.Float64,  # of the signal over seconds
        "unit": pl.String,
        "mean": pl.Float64,  # this and the next are the profile's, for the run's state and quarter hour
        "low": pl.Float64,
        "model": pl.String,
    }
)
LENGTH = pl.col("end_ns") - pl.col("start_ns")
MIDDLE = pl.col("start_ns") + LENGTH // 2
DAY_OF_RUN = pl.when("clocked").then((MIDDLE // DAY).cast(pl.Int32).cast(pl.Date))
"""In UTC."""
_TOLERANCE = np.array([0.4, 0.7])
"""How far outside the training range, in log level and log roughness, confidence falls to 1/e."""


def predict(trace: Trace, model: Model, *, budget: int | None) -> pl.DataFrame:
    transform = StateTransform(**model.info.transform)
    guess = model.info.view.classify(trace, model.info, model.classify, budget=budget)
    states, confidence = guess.by_tick(len(trace.signal))
    states = owned(trace, states)
    known = slice(None if trace.clocked else 0)
    levels = profile(
        trace.signal[known], states[known].clip(-1), start_tick=trace.start_tick, rate_hz=transform.rate_hz
    )
    state = pl.col("state").cast(pl.Enum(STATES)).to_physical().cast(pl.Int8)
    return (
        to_runs(trace, states, confidence, model.calibration, transform)
        .with_columns(quarter=MIDDLE // QUARTER_HOUR * QUARTER_HOUR, unit=pl.lit(transform.unit))
        .join(
            levels.select(state, "mean", "low", quarter=pl.col("start").dt.epoch("ns")),
            ["quarter", "state"],
            "left",
            maintain_order="left",
        )
        .with_columns(model=pl.lit(model.info.arch))[SCHEMA.names()]
    )


def tally(runs: pl.DataFrame, *, rate_hz: float) -> Tally:
    """The ticks of each label and state."""
    tried = runs.filter(pl.col("state") >= 0)
    ticks = tried.select((LENGTH * (rate_hz / SECOND)).round()).to_series().to_numpy()
    return Tally(
        confusion(*(tried[name].to_numpy() for name in ("label", "state")), classes=len(STATES), weights=ticks)
    )


def owned(trace: Trace, states: Ints) -> Ints:
    """The states, with ``NO_SIGNAL`` wherever the trace has no data or is only context."""
    kept = np.full(len(states), NO_SIGNAL, np.int8)
    for span in trace.spans:
        kept[span.start : span.stop] = states[span.start : span.stop]
    kept[np.isnan(trace.signal)] = NO_SIGNAL
    return kept


def to_runs(
    trace: Trace, states: Ints, confidence: Floats, envelope: Weights, transform: StateTransform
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
        "state": states[starts],
        "label": trace.labels[starts],
        "confidence": certainty.clip(0, 1),
        "integral": character[:, 0] * lengths * (period / SECOND),
    }
    return pl.DataFrame(columns).cast({name: SCHEMA[name] for name in columns}).filter(pl.col("state") != NO_SIGNAL)


def fit_envelope(traces: Iterator[Trace]) -> Weights:
    """The range of level and roughness that each state had in training. A state never seen has an empty range."""
    characters, labels = [], []
    for trace in traces:
        starts = run_starts(trace.labels)
        characters.append(_character(trace.signal, starts))
        labels.append(trace.labels[starts])
    character, label = np.concatenate(characters), np.concatenate(labels)
    floor = np.abs(character[label >= 0]).mean(0).clip(1e-12) / 20
    bounds = np.zeros((2, len(STATES), 2))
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
