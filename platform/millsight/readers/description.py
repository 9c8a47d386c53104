"""Say how a file will be read, in bounded time and without failing on its content."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from millsight.errors import MillsightError, UnusableFileError
from millsight.readers import limits, names, zones
from millsight.readers.clock import Clock, find_clock
from millsight.readers.cuts import find_channels, read_cut
from millsight.readers.labels import is_event_log, read_state_labels
from millsight.readers.layout import Layout, sniff
from millsight.readers.logs import Readings, execute
from millsight.readers.options import LogOptions
from millsight.readers.planning import completed, log_quantity, plan_values
from millsight.readers.probing import ends_then_whole, find_date_order, is_seekable, probes
from millsight.readers.selecting import without_columns
from millsight.readers.sources import SourceFile
from millsight.readers.wear import WearColumns, WearTable
from millsight.vocabulary import in_order

Entries = Iterator[tuple[str, str]]

_SMALL_BYTES = 24 * limits.MB
_SAMPLE_BYTES = 4 * limits.MB
_GAP_PERIODS = 5
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_UNITS = {"W": "W", "A": "A", "%": "%", "J": "W, from a column of energy", "": "unknown; --unit gives it"}


def describe(file: SourceFile, options: LogOptions) -> dict[str, str]:
    """Entries to show in order. Whatever would stop the file from being read is the last, ``problem``."""
    entries = {"file": file.name, "size": f"{file.size:,} bytes"}
    try:
        layout = sniff(file)
        for key, value in _layout(layout):
            entries[key] = value
        for key, value in _content(file, layout, options):
            entries[key] = value
    except MillsightError as error:
        entries["problem"] = str(error)
    return entries


def _layout(layout: Layout) -> Entries:
    yield "format", ", ".join(filter(None, (layout.format, layout.compression)))
    if layout.format == "text":
        yield "encoding", layout.encoding.replace("_", "-")
        yield "dialect", f"{_SEPARATORS[layout.separator]}, decimal {'comma' if layout.decimal == ',' else 'point'}"
    if layout.separator:
        units = ", with a units row" if any(layout.units) else ""
        yield "header", f"line {layout.header_line}{units}" if layout.header_line else "none"
    yield "columns", names.listed(layout.names)


def _content(file: SourceFile, layout: Layout, options: LogOptions) -> Entries:
    columns, is_small = set(layout.names), _is_small(file, layout)
    kept = without_columns(layout, options.exclude)
    is_of_cuts = not columns.isdisjoint(("cut", "wear_um", "wear_mm"))
    if "state" in columns and (columns & {"start", "start_s", "start_time"} or is_event_log(layout.names)):
        yield "kind", "state labels"
        labels = read_state_labels(
            file, timezone=options.timezone, date_order=options.date_order, state_map=options.state_map
        )
        counts = Counter(labels["state"])
        yield "rows", f"{len(labels):,}"
        yield "states", ", ".join(f"{state} {counts[state]:,}" for state in in_order(counts))
    elif is_of_cuts and not is_small:
        yield "kind", "table"
    elif (
        is_small
        and (is_of_cuts or "tool" in columns)
        and ((table := WearTable.read(file, WearColumns(exclude=options.exclude))).wear_columns or is_of_cuts)
    ):
        yield from _wear_table(table)
    elif _is_log(kept, clock := find_clock(kept, options.time_column), options):
        yield "kind", "log"
        yield from _log(file, layout, clock, options)
    else:
        yield "kind", "cut" if clock else "cut, or a log if given --rate"
        channels = list(find_channels(layout, options.columns).values())
        unwanted = names.present(options.exclude, channels)
        yield "channels", names.listed([name for name in channels if name not in unwanted])
        if is_small:
            yield from _counts(Counter(read_cut(file, columns=options.columns, exclude=options.exclude).counts))
        else:
            yield "sampled", "only the head was read"


def _wear_table(table: WearTable) -> Entries:
    yield "kind", "wear labels" if table.wear_columns and not table.other_columns else "table"
    measured = f", of which {table.labels()['wear_um'].count():,} measured" if table.wear_columns else ""
    yield "rows", f"{len(table.cells):,}{measured}"
    if table.wear_columns:
        yield "wear", names.listed(table.wear_columns)


def _is_small(file: SourceFile, layout: Layout) -> bool:
    return file.size * (1 if layout.format == "text" and layout.compression in ("", "zip") else 4) <= _SMALL_BYTES


def _is_log(layout: Layout, clock: Clock | None, options: LogOptions) -> bool:
    if clock is None or clock.is_absolute:
        return clock is not None or options.rate_hz is not None
    try:
        log_quantity(layout, clock, options)
    except UnusableFileError as error:
        return "power columns" in str(error)
    return True


def _log(file: SourceFile, layout: Layout, clock: Clock | None, options: LogOptions) -> Entries:
    used = " + ".join(layout.names[at] for at in clock.wanted) if clock else ""
    yield "time", f"{used}: {clock.description}" if clock else "none; rows are evenly spaced at --rate"
    plan = plan_values(file, layout, options)
    quantity = plan.quantity
    yield "column", quantity.column
    scales = {scale for scale in quantity.scales.values() if scale != 1 and quantity.unit == "W"}
    yield "unit", _UNITS[quantity.unit] + "".join(f" (the file's numbers × {scale:g})" for scale in scales)
    is_small = _is_small(file, layout)
    pieces, blocks = ends_then_whole(file, layout), None if is_small else 1
    if clock and (order := options.date_order or find_date_order(file, layout, clock, pieces, blocks=blocks)):
        yield "date order", order
        options = replace(options, date_order=order)
    plan = completed(plan, options)
    if is_small:
        stretches = list(execute(plan, options, None))
    elif is_seekable(layout) and clock and clock.is_absolute:
        yield "sampled", f"only the first and last {_SAMPLE_BYTES // limits.MB} MB were read"
        ends = probes(file, count=2, size=_SAMPLE_BYTES)
        stretches = [x for piece in ends for x in execute(plan, options, piece, is_sample=True) if len(x.time_ns)]
    else:
        yield "sampled", "only the first rows were read"
        stretches = list(execute(plan, options, None, is_sample=True))
    if stretches:
        yield from _readings(stretches, is_whole=is_small)


def _readings(stretches: list[Readings], *, is_whole: bool) -> Entries:
    machines: dict[str, list[np.ndarray]] = {}
    for stretch in stretches:
        machines.setdefault(stretch.machine, []).append(stretch.time_ns)
    yield "machines", names.listed(list(machines), most=10)
    yield from _counts(sum((Counter(stretch.counts) for stretch in stretches), Counter()))
    runs = [np.sort(np.concatenate(x)) for x in machines.values()] if is_whole else [x.time_ns for x in stretches]
    first, last = min(run[0] for run in runs), max(run[-1] for run in runs)
    span = f"{zones.show(first)} to {zones.show(last)} UTC" if stretches[0].clocked else f"{(last - first) / 1e9:g} s"
    yield "span", span
    if steps := [step[step > 0] / 1e9 for run in runs if (step := np.diff(run)).any()]:
        periods = [float(np.median(step)) for step in steps]
        yield "rate", " to ".join(dict.fromkeys(f"{1 / period:.4g} Hz" for period in (max(periods), min(periods))))
        gaps = np.concatenate([step[step > _GAP_PERIODS * period] for step, period in zip(steps, periods, strict=True)])
        yield (
            "gaps",
            f"{len(gaps):,} over {_GAP_PERIODS} periods, the longest {gaps.max():g} s" if len(gaps) else "none",
        )
    yield "range", f"{min(x.values.min() for x in stretches):g} to {max(x.values.max() for x in stretches):g}"
    if notes := dict.fromkeys(note for stretch in stretches for note in stretch.notes):
        yield "notes", "; ".join(notes)


def _counts(counts: Counter[str]) -> Entries:
    dropped = [
        f"{count:,} {key.removeprefix('rows_').replace('_', ' ')}" for key, count in counts.items() if key != "rows"
    ]
    yield "rows", f"{counts['rows']:,}" + (f" ({', '.join(dropped)})" if dropped else "")
