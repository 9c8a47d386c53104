"""Find the columns that hold a log's time, and turn them into nanoseconds."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from millsight.config.checking import split_names
from millsight.errors import UnusableFileError
from millsight.readers import dates, names
from millsight.readers.cells import Wanted
from millsight.readers.durations import DAY, MINUTE, SECOND
from millsight.readers.layout import Layout, as_text
from millsight.readers.numbers import to_numbers
from millsight.readers.options import DateOrder
from millsight.timezones import zone_named

EARLIEST_NS, LATEST_NS = (int(np.datetime64(year, "ns").astype(np.int64)) for year in ("1990", "2100"))

_TIME_OF_DAY = r"^\s*(\d+):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*(?:([AaPp])\.?[Mm]\.?)?\s*$"
_STARTS_WITH_TIME = re.compile(r"^\d{1,2}:\d\d")
_MARKED = re.compile(r"\d:\d\d|\d{4}[-/]\d+[-/]\d|\d[-./]\d+[-./]\d{4}")
_HAS_TIME = re.compile(r"\d:\d\d|\d{8}T?\d{6}")
_OFFSET = re.compile(
    r"(?<![a-z])(?:utc|gmt)(?![a-z])(?:\s*(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?[\s)\]]*$|(?!.?.?\d))",
    re.I,
)
_ZONE = re.compile(r"[A-Z][a-z]+(?:/[A-Z][\w-]+)+")
_EPOCH_UNITS = {"seconds": 1e9, "milliseconds": 1e6, "microseconds": 1e3, "nanoseconds": 1.0}
_ELAPSED_UNITS = {"ns": 1.0, "us": 1e3, "ms": 1e6, "milliseconds": 1e6, "min": 6e10, "minutes": 6e10}
_ELAPSED_UNITS |= {"msec": 1e6, "h": 3.6e12, "hours": 3.6e12, "d": DAY, "days": DAY}
_ELAPSED_UNITS |= dict.fromkeys(("s", "sec", "secs", "seconds"), 1e9)
_SPREADSHEET_EPOCH_DAYS = 25_569


@dataclass(frozen=True)
class Clock:
    kind: Literal["date", "epoch", "serial", "elapsed", "time of day"]
    description: str
    columns: tuple[int, ...]
    """One column, or a date and a time."""
    millisecond: int | None = None
    tick_ns: float = 1.0
    """What one unit of a numeric column is worth."""
    offset_ns: int | None = None
    """The offset from UTC, where the header states it."""
    zone: str | None = None
    """The time zone, where the header names one."""

    @property
    def is_absolute(self) -> bool:
        return self.kind in ("date", "epoch", "serial")

    @property
    def wanted(self) -> Wanted:
        kind = pl.String if self.kind in ("date", "time of day") else pl.Float64
        return dict.fromkeys(self.columns, kind) | ({} if self.millisecond is None else {self.millisecond: pl.Float64})


def find_clock(layout: Layout, column: str | None = None) -> Clock | None:
    """Dates are known by their cells, and numbers by their column's name. A true clock beats elapsed time."""
    usable = [at for at, name in enumerate(layout.names) if name and name not in names.MACHINE]
    if column:
        usable = names.positions(split_names(column), layout.names, option="--time-column")
    usable.sort(key=lambda at: (not names.TIME.fullmatch(layout.names[at]), _stated_offset(layout, at) is None))
    is_named = {at: bool(column or names.TIME.fullmatch(layout.names[at])) for at in usable}
    dated = [at for at in usable if layout.mostly(at, dates.ANY_DATE) and (is_named[at] or layout.mostly(at, _MARKED))]
    timed = [at for at in usable if layout.mostly(at, _STARTS_WITH_TIME)]
    stamps = [at for at in dated if any(map(_HAS_TIME.search, layout.sample(at)))]
    stamps = [at for at in stamps if not (timed and all("00:00:00" in cell for cell in layout.sample(at)))]
    millisecond = next((at for at in usable if _is_millisecond(layout, at)), None)
    numeric = [clock for at in usable if is_named[at] and at not in dated + timed and (clock := _numeric(layout, at))]
    numeric.sort(key=lambda clock: not clock.is_absolute)

    stamps.sort(key=lambda at: len(set(layout.sample(at))) == 1)  # A constant is when the file was begun or exported.
    columns = tuple(stamps[:1]) or (tuple(dated[:1] + timed[:1]) if dated and timed else ())
    if columns and not (numeric and len({tuple(row[at : at + 1]) for row in layout.rows for at in columns}) == 1):
        return _dated(layout, columns, millisecond)
    if numeric:
        return numeric[0]
    if timed:
        return _time_of_day(layout, timed[0], millisecond)
    if column and not dated:
        raise UnusableFileError(f"{column} holds no times; --time-column can name {names.listed(layout.names)}")
    return _dated(layout, (dated[0],), None) if dated and is_named[dated[0]] else None


def date_texts(frame: pl.DataFrame, layout: Layout, clock: Clock) -> pl.Series:
    date, *time = (as_text(frame[layout.names[at]]) for at in clock.columns)
    return date.str.strip_chars().str.replace(r"[T ]00:00:00\S*$", "") + " " + time[0] if time else date


def read_times(frame: pl.DataFrame, layout: Layout, clock: Clock, order: DateOrder | None) -> pl.DataFrame:
    """``ns``, null where unreadable, and ``zoned``, which is false for a wall time that still needs its zone."""
    column = frame[layout.names[clock.columns[0]]]
    if isinstance(column.dtype, pl.Datetime) and len(clock.columns) == 1:
        times = pl.DataFrame({"ns": column.dt.epoch("ns")}).with_columns(zoned=column.dtype.time_zone is not None)
    elif clock.kind == "date":
        times = dates.parse(date_texts(frame, layout, clock), order)
    else:
        ticks = _seconds_of_day(as_text(column)) if clock.kind == "time of day" else column
        ns = to_ns(ticks, 1e9 if clock.kind == "time of day" else clock.tick_ns, kind=clock.kind)
        times = pl.DataFrame({"ns": ns}).with_columns(zoned=clock.kind != "serial")
    if clock.millisecond is not None:
        extra = to_ns(frame[layout.names[clock.millisecond]], 1e6)
        times = times.with_columns(ns=pl.col("ns") // SECOND * SECOND + extra)
    if clock.offset_ns is None:
        return times
    return times.with_columns(ns=pl.when("zoned").then("ns").otherwise(pl.col("ns") - clock.offset_ns), zoned=True)


def to_ns(ticks: pl.Series, tick_ns: float, *, kind: str = "elapsed") -> pl.Series:
    """Whole nanoseconds, rounded to what a float of that kind can hold."""
    grain = {"epoch": 10**3, "serial": 10**6}.get(kind, 1)
    ticks = ticks - _SPREADSHEET_EPOCH_DAYS if kind == "serial" else ticks
    grains = (ticks * (tick_ns / grain)).clip(-9e18 / grain, 9e18 / grain)
    return grains.zip_with(ticks.abs() < 1e30, ticks.clear(len(ticks))).round().cast(pl.Int64, strict=False) * grain


def is_serial_date(value: float) -> bool:
    """Whether a number is a date between 1990 and 2100 in a spreadsheet's count of days."""
    return EARLIEST_NS <= (value - _SPREADSHEET_EPOCH_DAYS) * DAY < LATEST_NS


def epoch_unit(value: float) -> tuple[str, float] | None:
    """The unit in which a number is a date between 1990 and 2100."""
    return next(((unit, ns) for unit, ns in _EPOCH_UNITS.items() if EARLIEST_NS <= value * ns < LATEST_NS), None)


def _dated(layout: Layout, columns: tuple[int, ...], millisecond: int | None) -> Clock:
    example = " ".join(layout.sample(at)[0] for at in columns)
    offset = next((offset for at in columns if (offset := _stated_offset(layout, at)) is not None), None)
    titles = " ".join(f"{(layout.titles or layout.names)[at]} {layout.units[at]}" for at in columns)
    zone = next((name for name in _ZONE.findall(titles) if _is_zone(name)), None)
    return Clock("date", f"dates like {example}", columns, millisecond, offset_ns=offset, zone=zone)


def _is_zone(name: str) -> bool:
    try:
        return bool(zone_named(name))
    except ValueError:
        return False


def _stated_offset(layout: Layout, position: int) -> int | None:
    """The offset from UTC that a title states, as in ``time_utc`` or ``Date Time, GMT+01:00``."""
    titles = (layout.titles or layout.names)[position], layout.units[position]
    if stated := next(filter(None, map(_OFFSET.search, titles)), None):
        minutes = 60 * int(stated["hours"] or 0) + int(stated["minutes"] or 0)
        return (-1 if stated["sign"] == "-" else 1) * minutes * MINUTE
    return None


def _is_millisecond(layout: Layout, position: int) -> bool:
    """Whether a column is a part of a second, rather than a count of milliseconds that runs on."""
    is_named = names.MILLISECOND.fullmatch(layout.names[position])
    return bool(is_named) and all(len(re.split("[.,]", cell)[0]) <= 3 for cell in layout.sample(position))


def _time_of_day(layout: Layout, position: int, millisecond: int | None) -> Clock:
    name, cells = layout.names[position], layout.sample(position)
    pairs = [pair for cell in cells if (pair := re.fullmatch(r"(\d+):\d\d([.,]\d+)?", cell))]
    if any("elapsed" in name or int(pair[1]) > 24 or pair[2] for pair in pairs) and 2 * len(pairs) > len(cells):
        raise UnusableFileError(
            f"{cells[0]!r} in column {name} lacks its hours or its seconds; export whole times, or seconds as numbers"
        )
    return Clock("time of day", "a time with no date, counted from the first row", (position,), millisecond)


def _numeric(layout: Layout, position: int) -> Clock | None:
    name = layout.names[position]
    cells = pl.Series(layout.sample(position), dtype=pl.String)
    values = to_numbers(cells, decimal=layout.decimal, separator=layout.separator).drop_nulls().to_numpy()
    if name == "second" and "minute" in layout.names:
        return None
    if not len(values):
        if name == "t" or not len(cells):
            return None
        raise UnusableFileError(f"{cells[0]!r} in column {name} is not a time that can be read; write it as ISO 8601")
    typical = float(np.median(values))
    stated = names.normalise(layout.units[position]) or (
        named["unit"] if (named := names.TIME.fullmatch(name)) else None
    )
    stated = "ms" if name == "millis" else stated
    epoch = epoch_unit(typical)
    if epoch and _ELAPSED_UNITS.get(stated or "", epoch[1]) == epoch[1]:
        if re.fullmatch(r"\d[.,]\d{1,5}E\+\d+", cells[0]) and not np.ptp(values):
            raise UnusableFileError(f"a spreadsheet has rounded its times to {cells[0]}; use the logger's own file")
        return Clock("epoch", f"{epoch[0]} since 1970", (position,), tick_ns=epoch[1])
    steps = np.diff(values)
    if name == "t" and not stated and 4 * (steps <= 0).sum() > len(steps):  # A temperature, then.
        return None
    if not stated and is_serial_date(typical):
        step_s = 86_400 * float(np.median(np.abs(steps[steps != 0]))) if steps.any() else 0
        if "dat" in name or (0.5 < step_s < 61 and abs(step_s - round(step_s)) < 0.01):
            return Clock("serial", "a spreadsheet's days since 1900", (position,), tick_ns=DAY)
        if step_s <= 3601:
            raise UnusableFileError(
                f"{cells[0]} in column {name} could be seconds or a spreadsheet's date; "
                "name the column time_s or datetime"
            )
    unit = stated if stated in _ELAPSED_UNITS else "s"
    return Clock("elapsed", f"elapsed time in {unit}", (position,), tick_ns=_ELAPSED_UNITS[unit])


def _seconds_of_day(texts: pl.Series) -> pl.Series:
    parts = texts.str.extract_groups(_TIME_OF_DAY).struct.unnest()
    hour, minute, second = (pl.col(group).str.replace(",", ".").cast(pl.Float64, strict=False) for group in "123")
    half = pl.col("4").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    return parts.select(hour * 3600 + minute * 60 + second.fill_null(0)).to_series()
