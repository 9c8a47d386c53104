"""Whose a log is and when it runs, without reading it whole."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import polars as pl

from millsight.errors import UnusableFileError
from millsight.readers import binary, cells, selecting, zones
from millsight.readers.clock import EARLIEST_NS, LATEST_NS, Clock, find_clock, read_times
from millsight.readers.layout import Layout, sniff
from millsight.readers.machines import machine_of
from millsight.readers.options import LogOptions
from millsight.readers.planning import machine_column
from millsight.readers.probing import find_date_order, is_seekable, probes
from millsight.readers.sources import SourceFile
from millsight.readers.tags import tag_columns

_PROBES = 5
"""The probes between the two ends catch exports that were joined out of order."""
_PROBE_BYTES = 16 * 1024


@dataclass(frozen=True)
class LogSpan:
    """A field is None where it cannot be known safely."""

    machines: tuple[str, ...] | None
    first_ns: int | None
    """No reading is earlier; UTC since 1970."""
    last_ns: int | None
    """No reading is later, though the last one lasts a period beyond its time."""


def log_span(file: SourceFile, options: LogOptions) -> LogSpan | None:
    """From the path, and a few probes of the text or Parquet's statistics. None if the head is not a table's."""
    try:
        layout = sniff(file)
    except UnusableFileError:
        return None
    if options.wide or options.machine_column or tag_columns(layout):
        return LogSpan(None, None, None)
    machines = (machine_of(file),) if machine_column(layout, options) is None else None
    with suppress(UnusableFileError):
        clock = find_clock(selecting.without_columns(layout, options.exclude), options.time_column)
        if clock and clock.is_absolute:
            times = _outer_times(file, layout, clock, options)
            if times is not None and len(times):
                return LogSpan(machines, *_utc_bounds(times, clock.zone or options.timezone))
    return LogSpan(machines, None, None)


def _outer_times(file: SourceFile, layout: Layout, clock: Clock, options: LogOptions) -> pl.DataFrame | None:
    """Times that include the file's earliest and latest, if they can be had cheaply."""
    if layout.format == "Parquet" and not layout.compression and len(clock.wanted) == 1:
        extremes = binary.column_extremes(file, clock.columns[0])
        if extremes is None:
            return None
        times = read_times(extremes.alias(layout.names[clock.columns[0]]).to_frame(), layout, clock, None)
        return None if times["ns"].has_nulls() else times.with_columns(pl.col("ns").clip(EARLIEST_NS, LATEST_NS))
    if not is_seekable(layout) or machine_column(layout, options) is not None:
        return None
    pieces = probes(file, count=_PROBES, size=_PROBE_BYTES)
    order = options.date_order or find_date_order(file, layout, clock, pieces)
    parts = []
    for piece in pieces:
        frames = cells.frames(file, layout, clock.wanted, Counter(), piece=piece)
        own = [read_times(frame, layout, clock, order) for frame in frames]
        own = [times.filter(pl.col("ns").is_between(EARLIEST_NS, LATEST_NS)) for times in own]
        if not any(map(len, own)):
            return None
        parts += own
    times = pl.concat(parts)
    return times if times["ns"].is_sorted() else None


def _utc_bounds(times: pl.DataFrame, zone: str | None) -> tuple[int, int]:
    """A wall time in a repeated hour counts as both its instants."""
    early, late = (times["ns"].to_numpy().copy() for _ in range(2))
    if zone and (is_wall := ~times["zoned"].to_numpy()).any():
        early[is_wall], late[is_wall] = zones.to_utc(early[is_wall], zone)
    return int(early.min()), int(late.max())
