"""Lowering a model's confidence where the signal is unlike any that it was trained on."""

from collections.abc import Iterator

import numpy as np

from millsight.arrays import Floats, Ints, Weights
from millsight.state.signals.trace import Trace, run_starts

_TOLERANCE = np.array([0.4, 0.7])
"""How far outside the training range, in log level and log roughness, confidence falls to 1/e."""


def fit_envelope(traces: Iterator[Trace], *, states: int) -> Weights:
    """The range of level and roughness that each state had in training. A state never seen has an empty range."""
    of_traces, labels = [], []
    for trace in traces:
        starts = run_starts(trace.labels)
        of_traces.append(level_and_roughness(trace.signal, starts))
        labels.append(trace.labels[starts])
    features, label = np.concatenate(of_traces), np.concatenate(labels)
    floor = np.abs(features[label >= 0]).mean(0).clip(1e-12) / 20
    bounds = np.zeros((2, states, 2))
    for code in np.unique(label[label >= 0]):
        bounds[:, code] = np.quantile(np.arcsinh(features[label == code] / floor), [0.001, 0.999], axis=0)
    return {"floor": floor, "bounds": bounds}


def level_and_roughness(signal: Floats, starts: Ints) -> Floats:
    """Each run's mean, and its mean change from one tick to the next; shape (runs, 2)."""
    lengths = np.diff(starts, append=len(signal))
    changes = np.abs(np.diff(signal, prepend=signal[:1]))
    changes[starts] = 0
    sums = np.add.reduceat(signal, starts, dtype=np.float64), np.add.reduceat(changes, starts)
    return np.stack([sums[0] / lengths, sums[1] / (lengths - 1).clip(1)], axis=1)


def discount(features: Floats, states: Ints, lengths: Ints, envelope: Weights) -> Floats:
    """The factor on each run's confidence: 1 inside its state's training range, and falling to 0 outside it."""
    low, high = envelope["bounds"][:, states.clip(0)]
    place = np.arcsinh(features / envelope["floor"])
    outside = np.maximum(low - place, place - high).clip(0) / _TOLERANCE
    outside[lengths < 4, 1] = 0  # too short to have a roughness
    return np.exp(-np.square(outside).sum(1))  # type: ignore[no-any-return]
