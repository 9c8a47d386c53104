"""Choosing the logs to use: those that were asked for, and those whose unit and rate suit the rest or the model."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from millsight.artifacts.slices import Slice
from millsight.config.settings import MAX_GRID_HZ, PreprocessSettings, SourceSettings
from millsight.errors import UsageError
from millsight.readers import LogOptions, log_span
from millsight.readers.durations import DAY, SECOND
from millsight.readers.sources import SourceFile
from millsight.state.signals.logs import LogInfo
from millsight.state.signals.spans import EARLIEST, LATEST
from millsight.state.signals.transform import StateTransform
from millsight.tasks.work import Probe, Transform
from millsight.timezones import zone_named

SLOWEST_SHARE = 1 / 25
"""A log this much slower than the fleet's median does not get to set the grid."""
LEAST_RATE_SHARE = 0.7
_LONGEST_PERIOD_S = 2 * 3600
_UNITS = {"W": "watts", "A": "amperes", "%": "percent", "": "no known unit"}


def moment_ns(text: str, timezone: str | None) -> int:
    """An ISO 8601 date or time, in the plant's zone unless it has an offset."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise UsageError(f"{text!r} is not an ISO 8601 time, such as 2026-01-05 or 2026-01-05T08:30.") from None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=zone_named(timezone))
    return round(moment.timestamp() * 1e6) * 1000


def span_asked(settings: SourceSettings) -> tuple[int | None, int | None]:
    """``--since`` and ``--until`` in nanoseconds; None for one that was not given."""
    since, until = (moment_ns(text, settings.timezone) if text else None for text in (settings.since, settings.until))
    if since is not None and until is not None and since >= until:
        raise UsageError("--since must be before --until.")
    return since, until


def bounds_asked(settings: SourceSettings) -> tuple[int, int]:
    """The span asked for, in numbers that fit 64 bits. An end that was left open is ``EARLIEST`` or ``LATEST``.

    A given time stops just short of those, as only a span with both ends open takes in logs with no clock.
    """
    since, until = (ns and min(max(ns, EARLIEST + 1), LATEST - 1) for ns in span_asked(settings))
    return EARLIEST if since is None else since, LATEST if until is None else until


def machines_asked(settings: SourceSettings) -> set[str]:
    """The present names, in lower case, of the machines that ``--machine`` chose. Empty for all machines."""
    return {settings.machine_named(name).casefold() for name in settings.machine}


def with_present_names(slices: list[Slice[LogInfo]], settings: SourceSettings) -> list[Slice[LogInfo]]:
    """The slices with ``aliases`` applied to their machines."""
    names = {name: settings.machine_named(name) for name in {piece.info.machine for piece in slices}}
    return [
        piece
        if (name := names[piece.info.machine]) == piece.info.machine
        else replace(piece, info=replace(piece.info, machine=name))
        for piece in slices
    ]


def rows_with_present_names(rows: pl.DataFrame, settings: SourceSettings) -> pl.DataFrame:
    """With ``aliases`` applied to the ``machine`` column."""
    names = {name: settings.machine_named(name) for name in rows["machine"].drop_nulls().unique()}
    return rows.with_columns(pl.col("machine").replace(names))


def left_in_part(slices: list[Slice[LogInfo]], settings: SourceSettings) -> set[str]:
    """The files with readings that were not asked for, or that another file contradicts."""
    (since, until), machines = bounds_asked(settings), machines_asked(settings)
    return {
        piece.file
        for piece in slices
        if piece.conflict
        or (machines and piece.info.machine.casefold() not in machines)
        or piece.info.first_ns < since
        or piece.info.last_ns >= until
    }


def copies(slices: list[Slice[LogInfo]], is_labelled: Callable[[str], bool]) -> set[str]:
    """The files with no clock that repeat another's readings. Of each such set, labelled files or else one remain."""
    contents, files = defaultdict(list), defaultdict(list)
    for piece in slices:
        if not piece.info.clocked:
            contents[piece.file].append((piece.info.machine, piece.digest, piece.info.varies))
    for file, content in contents.items():
        if any(varies for _, _, varies in content):
            files[tuple(content)].append(file)
    ranked = (sorted(same, key=lambda file: (not is_labelled(file), len(file))) for same in files.values())
    return {file for _, *others in ranked for file in others if not is_labelled(file)}


def files_asked(
    files: list[SourceFile], options: LogOptions, settings: SourceSettings, fixed: Transform | None, probe: Probe
) -> list[SourceFile]:
    """Leave out the files that, at a glance, hold nothing of the machines and times asked for, or of their context."""
    (since, until), machines = span_asked(settings), machines_asked(settings)
    if since is None and until is None and not machines:
        return files
    transform = StateTransform(**fixed) if fixed else None
    context = transform.context_ns if transform else DAY
    margin = 2 * context + round(settings.max_gap_s * SECOND)

    def is_needed(span: dict[str, Any]) -> bool:
        named = {settings.machine_named(name).casefold() for name in span["machines"] or ()}
        other_machines = machines and named and not machines & named
        before = since is not None and span["last_ns"] is not None and span["last_ns"] + margin < since
        after = until is not None and span["first_ns"] is not None and span["first_ns"] - margin > until
        return not (other_machines or before or after)

    spans = probe(files, partial(log_span, options=options))
    return [file for file, span in zip(files, spans, strict=True) if span is None or is_needed(span)]


def settle(slices: list[Slice[LogInfo]], settings: PreprocessSettings) -> StateTransform:
    """A new dataset's transform: the commonest unit, and the slowest machine's rate, so that all look alike."""
    unit = Counter(piece.info.electrical_unit for piece in slices).most_common(1)[0][0]
    periods = defaultdict(list)
    for piece in slices:
        if piece.info.period_ns and piece.info.electrical_unit == unit:
            periods[piece.info.machine].append((piece.info.period_ns, piece.info.rows))
    typical = [
        float(np.quantile(period, 0.5, weights=rows, method="inverted_cdf"))
        for period, rows in (np.transpose(own) for own in periods.values())
    ] or [SECOND]
    median = np.quantile(typical, 0.5, method="lower")
    slowest = max(period for period in typical if period * SLOWEST_SHARE <= median)
    rate_hz = settings.grid_hz or min(float(f"{SECOND / slowest:.12g}"), MAX_GRID_HZ)
    return StateTransform.derive(settings, rate_hz=rate_hz, unit=unit)


def fitting(
    slices: list[Slice[LogInfo]], transform: StateTransform, settings: SourceSettings, *, needed_by: str
) -> tuple[list[Slice[LogInfo]], dict[str, str]]:
    """The slices that can go on this grid, and the reason for each file, or machine in a file, that cannot."""
    files: dict[str, dict[str, list[Slice[LogInfo]]]] = defaultdict(lambda: defaultdict(list))
    rows = Counter[tuple[str, str]]()
    for piece in slices:
        files[piece.file][piece.info.machine].append(piece)
        rows[piece.info.machine, piece.info.unit] += piece.info.rows
    ranked = sorted((piece.info for piece in slices), key=lambda info: (rows[info.machine, info.unit], info.rows))
    usual = {info.machine: info for info in ranked}
    kept, rejects = [], {}
    for file, machines in files.items():
        reasons = {name: _misfit(own, transform, settings, needed_by, usual[name]) for name, own in machines.items()}
        if all(reasons.values()):
            rejects[file] = next(iter(reasons.values()))
        else:
            rejects |= {f"{file}, machine {name}": reason for name, reason in reasons.items() if reason}
            kept += [piece for name, own in machines.items() if not reasons[name] for piece in own]
    return kept, rejects


def _misfit(
    slices: list[Slice[LogInfo]], transform: StateTransform, settings: SourceSettings, needed_by: str, usual: LogInfo
) -> str:
    """Why one machine's slices of a file cannot be used, or "". ``usual`` is like most of that machine's slices."""
    info = slices[0].info
    rate_hz = max((SECOND / period for piece in slices if (period := piece.info.period_ns)), default=0)
    if conflict := next(filter(None, (piece.conflict for piece in slices)), None):
        return conflict
    unit, needed = (info.unit, usual.unit) if transform.own_rates_hz else (info.electrical_unit, transform.unit)
    if unit != needed:
        other = f"most of {info.machine}'s data" if transform.own_rates_hz else needed_by
        return (
            f"is in {_UNITS[info.unit]}, and {other} is in {_UNITS[needed]}; "
            "choose another column with --columns, or give its unit with --unit"
        )
    if not info.clocked and (settings.since or settings.until):
        return "has no clock, which --since and --until need"
    if not rate_hz and not (transform.own_rates_hz and usual.period_ns):
        return "has a single reading"
    if 0 < rate_hz < 1 / _LONGEST_PERIOD_S:
        return f"has a reading every {1 / rate_hz / 3600:.3g} hours, too few to tell its energy; export a counter"
    if rate_hz < LEAST_RATE_SHARE * transform.rate_hz and not transform.own_rates_hz:
        return (
            f"is sampled at {rate_hz:.4g} Hz, and {needed_by} needs {transform.rate_hz:.4g} Hz; "
            f"preprocess and train with --grid-hz {rate_hz:.4g} to use it"
        )
    return ""
