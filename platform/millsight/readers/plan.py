"""Decide how a log will be read, and read its rows accordingly."""

import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import islice

import numpy as np
import polars as pl
from numpy.typing import NDArray

from millsight.errors import UnusableFileError
from millsight.readers import cells, dates, faults, names, selecting
from millsight.readers.clock import Clock, date_texts, find_clock, read_times
from millsight.readers.layout import HEAD_BYTES, Layout
from millsight.readers.machines import machine_of
from millsight.readers.numbers import OVER_RANGE, to_numbers
from millsight.readers.options import DateOrder, LogOptions
from millsight.readers.quantities import (
    CELL_UNITS,
    WITH_UNIT,
    Quantity,
    find_quantity,
    machine_in,
    machines_side_by_side,
)
from millsight.readers.sources import SourceFile
from millsight.readers.streams import Piece
from millsight.readers.tags import TagColumns, Tags, choose_tags, tag_columns

_NO_READING = -9999
"""What many loggers write in place of a reading."""
_STRAY_ROWS = 2
_NOTHING = Quantity({}, "", "")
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
    """The machine column's position, or the one machine's name; "" if tags or columns name the machines."""
    where: dict[int, str] = field(default_factory=dict)
    tags: Tags | None = None
    wide: dict[str, Quantity] = field(default_factory=dict)
    """By machine."""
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


def plan_log(file: SourceFile, layout: Layout, options: LogOptions) -> Plan:
    if not layout.rows:
        raise UnusableFileError("it has no data rows")
    plan = plan_values(file, layout, options)
    layout, clock, machine = plan.layout, plan.clock, machine_column(plan.layout, options)
    if clock is None and options.rate_hz is None:
        raise UnusableFileError(
            "it has no time column; name it with --time-column, or give its samples a second with --rate"
        )
    if clock:
        keys = machine, plan.tags and plan.tags.column, *plan.where, *clock.wanted
        _check_one_series(layout, [at for at in keys if isinstance(at, int)])
    order = options.date_order or (clock and find_date_order(file, layout, clock, ends_then_whole(file, layout)))
    return replace(plan, date_order=order or None, machine=_machine_of(plan) if machine is None else machine)


def plan_values(file: SourceFile, layout: Layout, options: LogOptions) -> Plan:
    """As far as its clock and what is read, with no machine or order of dates yet."""
    layout = selecting.without_columns(layout, options.exclude)
    clock, where = find_clock(layout, options.time_column), selecting.conditions(layout, options.where)
    plan = Plan(file, layout, clock, None, _NOTHING, "", where)
    if options.wide:
        taken = _taken(layout, plan.clock, options)
        wide = machines_side_by_side(layout, taken=taken, columns=options.columns, unit=options.unit)
        first, read = next(iter(wide.values())), {at for each in wide.values() for at in each.scales}
        others = [name for at, name in enumerate(layout.names) if name and at not in {*read, *taken}]
        notes = (f"these columns were not taken for machines: {names.listed(others, most=5)}",) * bool(others)
        return replace(plan, wide=wide, quantity=replace(first, column="each machine's column", notes=notes))
    columns = tag_columns(layout)
    if (
        columns
        and columns.value not in _taken(layout, clock, options)
        and not (options.columns and names.positions(options.columns, layout.names) != [columns.value])
    ):
        title = (layout.titles or layout.names)[columns.tag]
        tags = choose_tags(_distinct_tags(plan, columns, options), columns, title, given_unit=options.unit)
        notes = (f"its other tags were not read: {names.listed(tags.passed_over, most=5)}",) * bool(tags.passed_over)
        return replace(
            plan, tags=tags, quantity=Quantity({columns.value: 1}, tags.unit, layout.names[columns.value], notes)
        )
    quantity = log_quantity(layout, plan.clock, options)
    if quantity.unit == "W" and faults.is_kilowatts(layout, quantity.scales):
        detail = f"the volts and amperes beside {quantity.column} show that it is in kW, and so it was read"
        return replace(
            plan, quantity=replace(quantity, scales=dict.fromkeys(quantity.scales, 1e3)), faults={"wrong_unit": detail}
        )
    return replace(plan, quantity=quantity)


def _distinct_tags(plan: Plan, columns: TagColumns, options: LogOptions) -> pl.DataFrame:
    """A file that is sorted by tag shows only one of them in its head, so all of it is looked at."""
    layout, found = plan.layout, [pl.DataFrame(schema={"tag": pl.String, "unit": pl.String})]
    unit = pl.lit(None) if columns.unit is None else pl.col(layout.names[columns.unit])
    wanted = dict.fromkeys((at for at in (columns.tag, columns.unit, *plan.where) if at is not None), pl.String)
    for frame in cells.frames(
        plan.file, layout, {**wanted, columns.value: pl.Float64}, Counter()
    ):  # numbers parse faster
        frame = plan.selected(frame.drop(layout.names[columns.value]).unique(), Counter())
        found.append(frame.select(tag=pl.col(layout.names[columns.tag]), unit=unit).cast(pl.String).drop_nulls("tag"))
    tags, excluded = pl.concat(found).unique(), set(map(names.normalise, options.exclude))
    tags = tags.filter([not {names.normalise(tag), names.normalise(machine_in(tag))} & excluded for tag in tags["tag"]])
    if tags.is_empty():
        raise UnusableFileError("--where and --exclude leave none of its rows")
    return tags


def _machine_of(plan: Plan) -> str:
    """For a log with no machine column. Tags name their machines, but a folder names that of a lone tag."""
    if plan.wide or (plan.tags and len(plan.tags.machines) > 1 and all(plan.tags.machines.values())):
        return ""
    if plan.tags and len(plan.tags.machines) > 1:
        raise UnusableFileError(
            f"only some of its tags name a machine: {names.listed(list(plan.tags.machines))}; see --where"
        )
    tag, by_tag = next(iter(plan.tags.machines.items())) if plan.tags else ("", "")
    if by_tag in ("", tag):  # then it names a sensor, or only the quantity
        return machine_of(plan.file)
    return by_tag if tag.startswith("sensor.") else machine_of(plan.file, or_by_name=False) or by_tag


def _taken(layout: Layout, clock: Clock | None, options: LogOptions) -> list[int]:
    """The columns that cannot be the reading."""
    others = machine_column(layout, options), selecting.quality_column(layout), *(clock.wanted if clock else ())
    return [at for at, name in enumerate(layout.names) if name in names.MACHINE or at in others]


def log_quantity(layout: Layout, clock: Clock | None, options: LogOptions) -> Quantity:
    taken = _taken(layout, clock, options)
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
    if pattern := re.search(
        r"\b(dd|mm)[-./](?:dd|mm)[-./]yy",
        f"{layout.units[clock.columns[0]]} {(layout.titles or layout.names)[clock.columns[0]]}",
        re.I,
    ):
        return "day-first" if pattern[1].lower() == "dd" else "month-first"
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
                    f"--machine-column {name}, and otherwise choose one with --where"
                )
