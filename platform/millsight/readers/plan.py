"""Decide how a log will be read, and read its rows accordingly."""

import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import polars as pl
from numpy.typing import NDArray

from millsight.errors import UnusableFileError
from millsight.readers import cells, dates, names
from millsight.readers.clock import Clock, date_texts, find_clock, read_times
from millsight.readers.layout import HEAD_BYTES, Layout
from millsight.readers.machines import machine_of
from millsight.readers.numbers import OVER_RANGE, to_numbers
from millsight.readers.options import DateOrder, LogOptions
from millsight.readers.quantities import CELL_UNITS, WITH_UNIT, Quantity, find_quantity
from millsight.readers.sources import SourceFile
from millsight.readers.streams import Piece

_NO_READING = -9999
"""What many loggers write in place of a reading."""
_STRAY_ROWS = 2
_DEVICE = re.compile(r"(?:meter|device|asset|equipment|entity|sensor)(?:_?(?:id|name))?")
_NUMBERED_DEVICE = re.compile(r"id$|asset|device|equipment")
"""A number under these names a device. Under ``meter`` or ``sensor`` it may be a reading."""
_SERIES_NAME = re.compile(r"(?:\w+_)?(?:id|channel|phase|meter|device|asset|sensor|tag)")


@dataclass(frozen=True)
class Plan:
    """All that is settled before a log's rows are read. Every piece of a file arrives at the same plan."""

    file: SourceFile
    layout: Layout
    clock: Clock | None
    date_order: DateOrder | None
    quantity: Quantity
    machine: int | str
    """The machine column's position, or the one machine's name."""
    codes: dict[str, int] | None = None
    """If set, the quantity is text, and each new text gets the next number here."""

    def rows(self, tally: Counter[str], piece: Piece | None) -> Iterator[pl.DataFrame]:
        """Blocks of ``value``, with ``ns`` and ``zoned`` given a clock, and ``machine`` given a column of them."""
        layout = self.layout
        wanted: dict[int, type[pl.DataType]] = dict.fromkeys(self.quantity.scales, pl.Float64)
        wanted |= dict.fromkeys(wanted, pl.String) if self.quantity.has_units_in_cells or self.codes is not None else {}
        wanted |= self.clock.wanted if self.clock else {}
        wanted |= {self.machine: pl.String} if isinstance(self.machine, int) else {}
        devices = {} if isinstance(self.machine, int) else _first_devices(layout, taken=wanted)
        wanted |= dict.fromkeys(devices, pl.String)
        for frame in cells.frames(self.file, layout, wanted, tally, piece=piece):
            for at, first in devices.items():
                _check_one_device(frame[layout.names[at]], first)
            terms = [self._reading(frame[layout.names[at]]) * scale for at, scale in self.quantity.scales.items()]
            rows = pl.DataFrame([pl.Series("value", sum(terms[1:], terms[0]))])
            if self.clock:
                rows = rows.hstack(read_times(frame, layout, self.clock, self.date_order))
            if isinstance(self.machine, int):
                machine = frame[layout.names[self.machine]].cast(pl.String).str.strip_chars().replace("", None)
                rows = rows.with_columns(machine=machine)
            yield rows

    def _reading(self, column: pl.Series) -> NDArray[np.float64]:
        """A column's numbers, NaN where the instrument had none."""
        if self.codes is not None:
            texts = column.cast(pl.String).str.strip_chars().replace("", None)
            for text in texts.drop_nulls().unique(maintain_order=True):
                self.codes.setdefault(text, len(self.codes))
            column = texts.replace_strict(self.codes, default=None, return_dtype=pl.Float64)
        elif self.quantity.has_units_in_cells:
            number, unit = column.cast(pl.String).str.extract_groups(WITH_UNIT.pattern).struct.unnest()
            scales = {name: scale for name, (base, scale) in CELL_UNITS.items() if base == self.quantity.unit}
            column = to_numbers(number, decimal=self.layout.decimal, separator=self.layout.separator)
            column *= unit.replace_strict(scales, default=None, return_dtype=pl.Float64)
        values: NDArray[np.float64] = column.to_numpy()
        if len(values) and values.min() > _NO_READING and values.max() < OVER_RANGE:
            return values
        return np.where((np.abs(values) < OVER_RANGE) & (values != _NO_READING), values, np.nan)


def plan_log(file: SourceFile, layout: Layout, options: LogOptions) -> Plan:
    if not layout.rows:
        raise UnusableFileError("it has no data rows")
    clock = find_clock(layout)
    quantity = log_quantity(layout, clock, options)
    if clock is None and options.rate_hz is None:
        raise UnusableFileError("it has no time column; give its samples a second with --rate")
    machine = machine_column(layout, options)
    if clock:
        _check_one_series(layout, [*clock.wanted, *([] if machine is None else [machine])])
    order = options.date_order or (
        find_date_order(file, layout, clock, ends_then_whole(file, layout)) if clock else None
    )
    return Plan(file, layout, clock, order, quantity, machine_of(file) if machine is None else machine)


def log_quantity(layout: Layout, clock: Clock | None, options: LogOptions) -> Quantity:
    taken = [at for at, name in enumerate(layout.names) if name in names.MACHINE or (clock and at in clock.wanted)]
    taken += [at for at in [machine_column(layout, options)] if at is not None]
    quantity = find_quantity(layout, taken=taken, columns=options.columns, unit=options.unit)
    if set(taken) & set(quantity.scales):
        raise UnusableFileError(f"--columns names {quantity.column}, where it should name only the power or current")
    return quantity


def machine_column(layout: Layout, options: LogOptions) -> int | None:
    if options.machine_column:
        return names.positions([options.machine_column], layout.names, option="--machine-column")[0]
    return next((layout.names.index(name) for name in names.MACHINE if name in layout.names), None)


def is_seekable(layout: Layout) -> bool:
    """Whether a range of the file's bytes can be read as lines."""
    return layout.format == "text" and not layout.compression and not layout.encoding.startswith(("utf_16", "utf_32"))


def probes(file: SourceFile, *, count: int, size: int) -> list[Piece | None]:
    """Ranges of ``size`` bytes spread evenly from a file's start to its end; the whole, if they would cover it."""
    if file.size <= count * size:
        return [None]
    starts = ((file.size - size) * index // (count - 1) for index in range(count))
    return [(start, start + size) for start in starts]


def find_date_order(
    file: SourceFile, layout: Layout, clock: Clock, pieces: Sequence[Piece | None], *, blocks: int | None = None
) -> DateOrder | None:
    """From as few of the pieces as settle it, reading at most ``blocks`` of each."""
    if clock.kind != "date" or not any(map(dates.NUMERIC_DATE.match, layout.sample(clock.columns[0]))):
        return None
    texts = (
        date_texts(frame, layout, clock)
        for piece in pieces
        for frame in islice(cells.frames(file, layout, clock.wanted, Counter(), piece=piece), blocks)
    )
    return dates.date_order(texts, file_name=file.name)


def ends_then_whole(file: SourceFile, layout: Layout) -> list[Piece | None]:
    ends = probes(file, count=2, size=HEAD_BYTES) if is_seekable(layout) else []
    return [*filter(None, ends), None]


def _first_devices(layout: Layout, *, taken: Container[int]) -> dict[int, str]:
    """The first entry in each column that says which meter a row is from."""
    columns = [at for at, name in enumerate(layout.names) if _DEVICE.fullmatch(name) and at not in taken]
    columns = [at for at in columns if layout.holds_text(at) or _NUMBERED_DEVICE.search(layout.names[at])]
    return {at: layout.sample(at)[0] for at in columns if layout.sample(at)}


def _check_one_device(column: pl.Series, first: str) -> None:
    rows = column.drop_nulls().alias("device").value_counts().cast({"device": pl.String}).rows()
    if others := [name for name, count in rows if name.strip() not in (first, "") and count > _STRAY_ROWS]:
        raise UnusableFileError(
            f"it mixes {first!r} and {min(others)!r} in {column.name}; if those are machines, add "
            f"--machine-column {column.name}"
        )


def _check_one_series(layout: Layout, key: list[int]) -> None:
    """Refuse a log that interleaves devices or phases under some other column, rather than average them."""
    rows = [row for row in layout.rows if len(row) > max(key)]
    times = [tuple(row[at] for at in key) for row in rows]
    if len(set(times)) > 0.75 * len(times):
        return
    for at, name in enumerate(layout.names):
        if name and at not in key and (layout.holds_text(at) or _SERIES_NAME.fullmatch(name)):
            labels = ["".join(row[at : at + 1]) for row in rows]
            is_told_apart = len(set(zip(times, labels, strict=True))) >= 1.5 * len(set(times))
            if is_told_apart and 2 * len(set(labels)) <= len(labels):
                raise UnusableFileError(
                    f"it has several rows for each time, told apart by {name}; if those are machines, add "
                    f"--machine-column {name}, and if they are phases, give each a column of its own"
                )
