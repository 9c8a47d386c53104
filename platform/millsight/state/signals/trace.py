"""One block of one machine on the time grid: what every state model reads, and the dataset's ``samples`` table."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np
import polars as pl

from millsight.arrays import Floats, Ints
from millsight.artifacts.columns import ragged
from millsight.state.signals.transform import StateTransform
from millsight.vocabulary import UNLABELLED

_CHUNK_TICKS = 2**16
_SCHEMA = pl.Schema(
    {
        "group": pl.String(),
        "file": pl.String(),
        "clocked": pl.Boolean(),
        "file_start_ns": pl.Int64(),
        "start_ns": pl.Int64(),
        "signal": pl.List(pl.Float32),
        "labels": pl.List(pl.Int8),
    }
)


@dataclass(frozen=True)
class Span:
    """Positions in a trace that one file accounts for."""

    file: str
    file_start_ns: int
    start: int
    stop: int


@dataclass(frozen=True)
class Trace:
    machine: str
    clocked: bool
    start_tick: int
    signal: Floats
    """Shape (ticks,); NaN where there is no data."""
    labels: Ints
    """Positions in the transform's ``states``. ``UNLABELLED`` wherever there is no data or no span, or ``UNSEEN``."""
    spans: list[Span]
    """In order. Signal outside them is only context: it belongs to the neighbouring blocks."""


def run_starts(*series: Ints) -> Ints:
    """The positions at which any of these equally long series changes, beginning with 0."""
    changes = np.logical_or.reduce([values[1:] != values[:-1] for values in series])
    return np.append(0, np.flatnonzero(changes) + 1)


def ranges(starts: Ints, stops: Ints) -> Ints:
    """``range(start, stop)`` for each pair, one after another."""
    counts = stops - starts
    return np.asarray(np.repeat(stops - np.cumsum(counts), counts) + np.arange(counts.sum()))


def padded(values: Floats | Ints, start: int, stop: int, *, fill: float) -> Floats:
    """``values[start:stop]``, where the bounds may lie outside the array."""
    out = np.full(stop - start, fill, values.dtype)
    first, last = max(start, 0), min(stop, len(values))
    out[first - start : max(first, last) - start] = values[first : max(first, last)]
    return out  # type: ignore[return-value]


def to_table(traces: list[Trace], transform: StateTransform) -> pl.DataFrame:
    rows = [
        (trace, span, slice(start, min(start + _CHUNK_TICKS, span.stop)))
        for trace in traces
        for span in trace.spans
        for start in range(span.start, span.stop, _CHUNK_TICKS)
    ]
    rows = [(trace, span, chunk) for trace, span, chunk in rows if not np.isnan(trace.signal[chunk]).all()]
    columns = {
        "group": [trace.machine for trace, _, _ in rows],
        "file": [span.file for _, span, _ in rows],
        "clocked": [trace.clocked for trace, _, _ in rows],
        "file_start_ns": [span.file_start_ns for _, span, _ in rows],
        "start_ns": [(trace.start_tick + chunk.start) * transform.period_ns for trace, _, chunk in rows],
        "signal": ragged([trace.signal[chunk] for trace, _, chunk in rows], np.float32),
        "labels": ragged([trace.labels[chunk].clip(UNLABELLED) for trace, _, chunk in rows], np.int8),
    }
    return pl.DataFrame(columns, schema=_SCHEMA)


def from_table(rows: pl.DataFrame, transform: StateTransform) -> list[Trace]:
    """Join the chunks of one part of the table back into traces."""
    about = rows.drop("signal", "labels").with_row_index().to_dicts()
    traces = []
    for _, of_track in groupby(about, lambda row: row["clocked"] or row["file"]):
        chunks = list(of_track)
        starts = [(chunk["start_ns"] - chunks[0]["start_ns"]) // transform.period_ns for chunk in chunks]
        signal = np.full(starts[-1] + len(rows["signal"][chunks[-1]["index"]]), np.nan, np.float32)
        labels, spans = np.full(len(signal), UNLABELLED, np.int8), []
        for chunk, start in zip(chunks, starts, strict=True):
            values = rows["signal"][chunk["index"]].to_numpy()
            signal[start : start + len(values)] = values
            labels[start : start + len(values)] = rows["labels"][chunk["index"]].to_numpy()
            spans.append(Span(chunk["file"], chunk["file_start_ns"], start, start + len(values)))
        first = chunks[0]
        traces.append(
            Trace(first["group"], first["clocked"], first["start_ns"] // transform.period_ns, signal, labels, spans)
        )
    return traces
