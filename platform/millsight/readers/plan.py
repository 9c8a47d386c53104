"""A log's plan, and its rows as that plan reads them."""

import re
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
import polars as pl
from numpy.typing import NDArray

from millsight.errors import UnusableFileError
from millsight.readers import cells, faults, selecting
from millsight.readers.clock import Clock, read_times
from millsight.readers.layout import Layout
from millsight.readers.numbers import OVER_RANGE, to_numbers
from millsight.readers.options import DateOrder
from millsight.readers.quantities import Quantity
from millsight.readers.sources import SourceFile
from millsight.readers.streams import Piece
from millsight.readers.tags import Tags
from millsight.readers.units import CELL_UNITS, WITH_UNIT

_NO_READING = -9999
"""What many loggers write in place of a reading."""
_STRAY_ROWS = 2
_DEVICE = re.compile(r"(?:meter|device|asset|equipment|entity|sensor)(?:_?(?:id|name))?")
_NUMBERED_DEVICE = re.compile(r"id$|asset|device|equipment")
"""A number under these names a device. Under ``meter`` or ``sensor`` it may be a reading."""


@dataclass(frozen=True)
class Plan:
    """All that is settled before a log's rows are read. Every piece of a file arrives at the same plan."""

    file: SourceFile
    layout: Layout
    clock: Clock | None
    date_order: DateOrder | None
    quantity: Quantity
    machine: int | str
    """The machine column's position, or the one machine's name; "" if tags or columns name the machines."""
    where: dict[int, str] = field(default_factory=dict)
    tags: Tags | None = None
    wide: dict[str, Quantity] = field(default_factory=dict)
    """For ``--wide``, each machine's quantity."""
    faults: dict[str, str] = field(default_factory=dict)
    """What is wrong with the whole file's meter, by kind. Reading rows may add to it."""
    codes: dict[str, int] | None = None
    """If set, the quantity is text, and each new text gets the next number here."""

    def rows(self, tally: Counter[str], piece: Piece | None) -> Iterator[pl.DataFrame]:
        """Blocks of ``value``, with ``ns`` and ``zoned`` given a clock, and ``machine`` unless there is only one."""
        layout, quality = self.layout, selecting.quality_column(self.layout)
        wanted: dict[int, type[pl.DataType]] = {}
        for each in (self.quantity, *self.wide.values()):
            wanted |= dict.fromkeys(
                each.scales, pl.String if each.has_units_in_cells or self.codes is not None else pl.Float64
            )
        texts = self.machine, self.tags and self.tags.column, quality, *self.where
        wanted |= dict.fromkeys((at for at in texts if isinstance(at, int) and at not in wanted), pl.String)
        wanted |= self.clock.wanted if self.clock else {}
        devices = _first_devices(layout, taken=wanted) if self.machine and isinstance(self.machine, str) else {}
        for frame in cells.frames(self.file, layout, wanted | dict.fromkeys(devices, pl.String), tally, piece=piece):
            frame = self.selected(frame, tally)
            for at, first in devices.items():
                _check_one_device(frame[layout.names[at]], first)
            rows = self._values(frame)
            if quality is not None and not (is_good := selecting.is_good(frame[layout.names[quality]])).all():
                bad = int((~is_good).sum())
                tally.update(rows_of_bad_quality=bad, rows_unreadable=-bad)  # each will be counted as that too
                rows = rows.with_columns(pl.when(is_good).then(pl.all()).name.keep())
            times = read_times(frame, layout, self.clock, self.date_order) if self.clock else pl.DataFrame()
            if self.wide:
                yield from (
                    own.alias("value").to_frame().hstack(times).with_columns(machine=pl.lit(own.name)) for own in rows
                )
            else:
                yield rows.hstack(times).hstack(self._machines(frame))

    def selected(self, frame: pl.DataFrame, tally: Counter[str]) -> pl.DataFrame:
        names = self.layout.names
        tests = [selecting.is_match(frame[names[at]], value) for at, value in self.where.items()]
        if self.tags:
            tests.append(frame[names[self.tags.column]].is_in(list(self.tags.machines)))
        kept = frame.filter(*tests) if tests else frame
        tally["rows_not_selected"] += len(frame) - len(kept)
        return kept

    def _values(self, frame: pl.DataFrame) -> pl.DataFrame:
        """``value``, or a column for each machine of a wide table."""
        columns, names = {}, self.layout.names
        for name, quantity in (self.wide or {"value": self.quantity}).items():
            terms = {names[at]: self._reading(frame[names[at]], quantity) * by for at, by in quantity.scales.items()}
            if len(terms) == 3 and len(frame):
                self.faults.update(faults.of_phases(terms, quantity.unit))
            columns[name] = reduce(np.add, terms.values())
        if self.tags and set(self.tags.scales.values()) != {1}:
            columns["value"] *= frame[names[self.tags.column]].replace_strict(self.tags.scales).to_numpy()
        return pl.DataFrame(columns)

    def _machines(self, frame: pl.DataFrame) -> list[pl.Series]:
        if isinstance(self.machine, int):
            column = frame[self.layout.names[self.machine]]
            is_whole = column.dtype.is_float() and (column % 1 == 0).all()  # as JSON's numbers come
            return [
                column.cast(pl.Int64 if is_whole else column.dtype)
                .cast(pl.String)
                .str.strip_chars()
                .replace("", None)
                .alias("machine")
            ]
        if self.tags and not self.machine:
            return [
                frame[self.layout.names[self.tags.column]]
                .replace_strict(self.tags.machines, return_dtype=pl.String)
                .alias("machine")
            ]
        return []

    def _reading(self, column: pl.Series, quantity: Quantity) -> NDArray[np.float64]:
        """A column's numbers, NaN where the instrument had none."""
        if self.codes is not None:
            texts = column.cast(pl.String).str.strip_chars().replace("", None)
            for text in texts.drop_nulls().unique(maintain_order=True):
                self.codes.setdefault(text, len(self.codes))
            column = texts.replace_strict(self.codes, default=None, return_dtype=pl.Float64)
        elif quantity.has_units_in_cells:
            number, unit = column.cast(pl.String).str.extract_groups(WITH_UNIT.pattern).struct.unnest()
            scales = {name: scale for name, (base, scale) in CELL_UNITS.items() if base == quantity.unit}
            column = to_numbers(number, decimal=self.layout.decimal, separator=self.layout.separator)
            column *= unit.replace_strict(scales, default=None, return_dtype=pl.Float64)
        values: NDArray[np.float64] = column.to_numpy()
        if len(values) and values.min() > _NO_READING and values.max() < OVER_RANGE:
            return values
        return np.where((np.abs(values) < OVER_RANGE) & (values != _NO_READING), values, np.nan)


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
