"""Read tables of measured wear and of known states. Any doubt about a label is an error."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import polars as pl

from millsight.errors import MillsightError, UnusableFileError
from millsight.readers import clock, dates, names, zones
from millsight.readers.layout import Layout
from millsight.readers.options import DateOrder, LogOptions
from millsight.readers.sources import SourceFile
from millsight.readers.states import state_named
from millsight.readers.tables import numbers_of, read_text_table
from millsight.vocabulary import NO_DATA

_WEAR_COLUMNS = {"wear_um": 1.0, "wear_mm": 1000.0}
_SYNONYMS = {"start_time": "start", "end_time": "end"} | dict.fromkeys(names.MACHINE, "machine")


def read_wear_labels(file: SourceFile) -> pl.DataFrame:
    """``file``, ``tool``, ``cut`` and ``wear_um``, each null where the table leaves it out."""
    with _naming(file):
        layout, table = _read(file)
        stated = {
            f"wear_{names.normalise(unit)}": "wear"
            for name, unit in zip(layout.names, layout.units, strict=True)
            if name == "wear"
        }
        unit = next((name for name in _WEAR_COLUMNS if name in table or name in stated), None)
        if unit is None or not ("file" in table or {"tool", "cut"} <= set(table.columns)):
            raise _wrong_columns(layout, "file,tool,cut,wear_um or tool,cut,wear_um")
        table = _with_blank(table, "file", "tool", "cut")
        wear = numbers_of(table[stated.get(unit, unit)], layout) * _WEAR_COLUMNS[unit]
        cut = numbers_of(table["cut"], layout)
        _refuse(wear < 0, "has negative wear")
        _refuse((cut % 1 != 0) | (cut.abs() > 2**53), "has a cut that is not a whole number")
        labels = table.select(_paths(), "tool", cut=cut.cast(pl.Int64), wear_um=wear)
        _refuse(
            labels["file"].is_null() & (labels["tool"].is_null() | cut.is_null()), "names no file, nor a tool and cut"
        )
        is_first = pl.struct(pl.all()).is_first_distinct()
        for key in (["file"], ["tool", "cut"]):
            is_keyed = pl.all_horizontal(pl.col(key).is_not_null())
            conflicts = labels.select(is_keyed & is_first & ~pl.struct(key).is_first_distinct()).to_series()
            _refuse(conflicts, f"contradicts an earlier row for the same {' and '.join(key)}")
        return labels.filter(is_first)


def read_state_labels(
    file: SourceFile,
    *,
    timezone: str | None,
    date_order: DateOrder | None = None,
    state_map: Mapping[str, str] | None = None,
) -> pl.DataFrame:
    """``machine``, ``file``, ``start_ns``, ``end_ns``, ``state``, ``drafted``, and whether the times were ``zoned``.

    A row with ``start`` and ``end`` has a machine, a null file, and times in UTC since 1970. Any other has a file, a
    null machine, and times from that file's start.
    """
    options = LogOptions(timezone=timezone, date_order=date_order)
    with _naming(file):
        layout, table = _read(file)
        forms = ({"machine", "start", "end", "state"}, {"file", "start_s", "end_s", "state"})
        if not any(form <= set(table.columns) for form in forms):
            if not is_event_log(table.columns):
                raise _wrong_columns(layout, "machine,start,end,state, file,start_s,end_s,state or machine,time,state")
            return _events(table, options, state_map or {})
        table = _with_blank(table, "machine", "file", "start", "end", "start_s", "end_s", "labelled_by")
        states = _states(table["state"], state_map or {})
        is_label = states.is_not_null()
        is_clocked = table["start"].is_not_null() & table["end"].is_not_null()
        instants = _instants(
            table.with_columns(pl.when(is_clocked & is_label).then(pl.col("start", "end")).name.keep()), options
        )
        start, end = (
            instants[side].zip_with(is_clocked, clock.to_ns(numbers_of(table[f"{side}_s"], layout), 1e9))
            for side in ("start", "end")
        )
        labels = table.select(
            machine=pl.when(is_clocked).then("machine"),
            file=pl.when(~is_clocked).then(_paths()),
            start_ns=start,
            end_ns=end,
            state=states,
            drafted=pl.col("labelled_by").str.to_lowercase().eq_missing("model"),
            zoned=instants["zoned"],
        )
        _refuse(is_label & (start.is_null() | end.is_null()), "lacks a start or an end")
        _refuse(is_label & labels["machine"].is_null() & labels["file"].is_null(), "names no machine or file")
        _refuse(is_label & (end < start), "ends before it starts")
        _refuse(is_label & (start < 0), "starts before its file does")
        labels = labels.with_row_index("row", 1).filter(is_label & (end > start))
        labels = labels.unique(["machine", "file", "start_ns", "end_ns", "state"], keep="first", maintain_order=True)
        _check_no_overlap(labels)
        return labels.drop("row")


def is_event_log(columns: Sequence[str]) -> bool:
    """Whether these are the columns of a controller's log of changes: a machine, a time and a state."""
    named = [_SYNONYMS.get(name, name) for name in columns if name]
    return len(named) == 3 and {"machine", "state"} < set(named) and any(map(names.TIME.fullmatch, named))


def _events(table: pl.DataFrame, options: LogOptions, state_map: Mapping[str, str]) -> pl.DataFrame:
    """A state lasts until its machine's next. The last one lasts as long as that state usually did."""
    (time,) = set(table.columns) - {"machine", "state"}
    _refuse(table["machine"].is_null() | table[time].is_null(), "lacks a machine or a time")
    instants = _instants(table.with_columns(start=time, end=time), options)
    events = table.select(
        "machine", start_ns=instants["start"], zoned=instants["zoned"], state=_states(table["state"], state_map)
    )
    machine, length = pl.col("machine").str.to_lowercase(), pl.col("length")
    end = pl.col("start_ns") + length.fill_null(length.median().cast(pl.Int64).over(machine, "state"))
    return (
        events.sort("start_ns", maintain_order=True)
        .with_columns(length=-pl.col("start_ns").diff(-1).over(machine))
        .select(
            "machine",
            pl.lit(None, pl.String).alias("file"),
            "start_ns",
            end.alias("end_ns"),
            "state",
            drafted=False,
            zoned="zoned",
        )
        .filter(pl.col("state").is_not_null(), pl.col("end_ns") > pl.col("start_ns"))
    )


@contextmanager
def _naming(file: SourceFile) -> Iterator[None]:
    try:
        yield
    except UnusableFileError as error:
        raise MillsightError(f"The labels in {file.name} cannot be used: {error}") from None


def _read(file: SourceFile) -> tuple[Layout, pl.DataFrame]:
    layout, table = read_text_table(file)
    if table.is_empty():
        raise UnusableFileError("it has no data rows")
    for name in table.columns:
        original = re.sub(r"_copy\d+$", "", name)
        is_needed = re.fullmatch(r"file|tool|cut|wear_[um]m|machine|(?:start|end)(?:_s)?|state", original)
        if is_needed and original in table and not table[name].equals(table[original]):
            raise UnusableFileError(f"two different columns are named {original}")
        if name in _SYNONYMS and _SYNONYMS[name] not in table:
            table = table.rename({name: _SYNONYMS[name]})
    return layout, table


def _wrong_columns(layout: Layout, needed: str) -> UnusableFileError:
    found = f"the columns {names.listed(layout.names)}" if layout.titles else "no header"
    return UnusableFileError(f"it has {found}, and needs {needed}")


def _with_blank(table: pl.DataFrame, *columns: str) -> pl.DataFrame:
    return table.with_columns(pl.Series(name, [None] * len(table), pl.String) for name in columns if name not in table)


def _paths() -> pl.Expr:
    return pl.col("file").str.replace_all("\\", "/", literal=True).str.strip_prefix("./")


def _refuse(is_wrong: pl.Series, fault: str) -> None:
    if is_wrong.any():
        raise UnusableFileError(f"data row {is_wrong.arg_true()[0] + 1} {fault}")


def _states(texts: pl.Series, state_map: Mapping[str, str]) -> pl.Series:
    """Null for ``no_data``."""
    _refuse(texts.is_null(), "has no state")
    states = {}
    for text in texts.unique(maintain_order=True):
        try:
            states[text] = state_named(text, state_map)
        except UnusableFileError as error:
            raise UnusableFileError(f"in data row {(texts == text).arg_true()[0] + 1}, {error}") from None
    return texts.replace(states).replace(NO_DATA, None)


def _instants(table: pl.DataFrame, options: LogOptions) -> dict[str, pl.Series]:
    """``start`` and ``end`` in UTC, and whether both were ``zoned``.

    They are read in turn, as one clock, so that their order can settle a doubt.
    """
    turns = np.arange(2 * len(table)).reshape(2, -1).T.ravel()
    texts = pl.concat([table["start"], table["end"]]).gather(turns)
    order = options.date_order
    if order is None and texts.str.contains(dates.NUMERIC_DATE.pattern).any():
        order = dates.date_order([texts], file_name="")
    times = dates.parse(texts, order)
    numbers = texts.str.replace(",", ".").cast(pl.Float64, strict=False)
    if numbers.count() and (epoch := clock.epoch_unit(numbers.drop_nulls()[0])):
        ns = clock.to_ns(numbers, epoch[1], kind="epoch")
        times = times.select(ns=pl.coalesce(ns, "ns"), zoned=pl.col("zoned") | ns.is_not_null())
    elif numbers.count() and clock.is_serial_date(numbers.drop_nulls()[0]):
        times = times.with_columns(ns=pl.coalesce(clock.to_ns(numbers, clock.DAY_NS, kind="serial"), "ns"))
    is_bad = texts.is_not_null() & ~times["ns"].is_between(clock.EARLIEST_NS, clock.LATEST_NS).fill_null(False)
    if is_bad.any():
        at = is_bad.arg_true()[0]
        raise UnusableFileError(
            f"data row {at // 2 + 1} has {texts[at]!r}, which is not a date and time from 1990 to 2100"
        )
    ns, zoned = times["ns"].clone(), times["zoned"].fill_null(False)
    if options.timezone:
        walls = times.with_columns(machine=table["machine"].gather(turns % len(table))).with_row_index()
        for own in walls.filter(~pl.col("zoned") & pl.col("ns").is_not_null()).partition_by("machine"):
            utc, in_doubt = zones.settle(own["ns"].to_numpy(), options.timezone, are_samples=False)
            if in_doubt.any():
                at = own["index"][int(in_doubt.argmax())]
                raise UnusableFileError(
                    f"data row {at // 2 + 1} has {texts[at]!r}, which occurs twice in {options.timezone}; "
                    "add its offset"
                )
            ns = ns.scatter(own["index"], utc)
    return {
        "start": ns.gather_every(2),
        "end": ns.gather_every(2, 1),
        "zoned": zoned.gather_every(2) & zoned.gather_every(2, 1),
    }


def _check_no_overlap(labels: pl.DataFrame) -> None:
    previous = pl.col("row", "end_ns").shift().over("machine", "file").name.prefix("previous_")
    overlaps = labels.sort("start_ns").with_columns(previous).filter(pl.col("start_ns") < pl.col("previous_end_ns"))
    if len(overlaps):
        first = overlaps.row(0, named=True)
        raise UnusableFileError(
            f"data rows {first['previous_row']} and {first['row']} overlap on {first['machine'] or first['file']}"
        )
