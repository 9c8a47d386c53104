"""Read tables of known states."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from millsight.errors import UnusableFileError
from millsight.readers import clock, dates, names, zones
from millsight.readers.durations import DAY
from millsight.readers.label_tables import (
    check_no_rivals,
    naming,
    paths,
    refuse,
    require_rows,
    with_blank,
    wrong_columns,
)
from millsight.readers.layout import Layout
from millsight.readers.options import DateOrder, LogOptions
from millsight.readers.sources import SourceFile
from millsight.readers.states import state_named
from millsight.readers.tables import numbers_of, read_text_table
from millsight.vocabulary import NO_DATA

_SYNONYMS = {"start_time": "start", "end_time": "end"} | dict.fromkeys(names.MACHINE, "machine")
_IS_OVERLAPPED = (
    ((pl.col("start_ns") < pl.col("end_ns").cum_max().shift()) | (pl.col("end_ns") > pl.col("start_ns").shift(-1)))
    .over("machine", "file", order_by="start_ns")
    .fill_null(False)
)


def read_state_labels(
    file: SourceFile,
    *,
    timezone: str | None,
    date_order: DateOrder | None = None,
    state_map: Mapping[str, str] | None = None,
    keep_left_out: bool = False,
) -> pl.DataFrame:
    """``machine``, ``file``, ``start_ns``, ``end_ns``, ``state``, ``drafted``, and whether the times were ``zoned``.

    A row with ``start`` and ``end`` has a machine, a null file, and times in UTC since 1970. Any other has a file, a
    null machine, and times from that file's start.

    Rows of ``no_data`` are dropped. ``keep_left_out`` keeps those labelled by ``user``: time that a person left out,
    unless another row labels some of it.
    """
    options = LogOptions(timezone=timezone, date_order=date_order)
    with naming(file):
        layout, table = _read(file)
        forms = ({"machine", "start", "end", "state"}, {"file", "start_s", "end_s", "state"})
        if not any(form <= set(table.columns) for form in forms):
            if not is_event_log(table.columns):
                raise wrong_columns(layout, "machine,start,end,state, file,start_s,end_s,state or machine,time,state")
            return _events(table, options, state_map or {})
        table = with_blank(table, "machine", "file", "start", "end", "start_s", "end_s", "labelled_by")
        states = _states(table["state"], state_map or {})
        labelled_by = table["labelled_by"].str.to_lowercase()
        if keep_left_out:
            states = states.scatter((states.is_null() & labelled_by.eq_missing("user")).arg_true(), NO_DATA)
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
            file=pl.when(~is_clocked).then(paths()),
            start_ns=start,
            end_ns=end,
            state=states,
            drafted=labelled_by.eq_missing("model"),
            zoned=instants["zoned"],
        )
        refuse(is_label & (start.is_null() | end.is_null()), "lacks a start or an end")
        refuse(is_label & labels["machine"].is_null() & labels["file"].is_null(), "names no machine or file")
        refuse(is_label & (end < start), "ends before it starts")
        refuse(is_label & (start < 0), "starts before its file does")
        labels = labels.with_row_index("row", 1).filter(is_label & (end > start))
        labels = labels.unique(["machine", "file", "start_ns", "end_ns", "state"], keep="first", maintain_order=True)
        labels = labels.filter((pl.col("state") != NO_DATA) | ~_IS_OVERLAPPED)
        _check_no_overlap(labels)
        return labels.drop("row")


def is_event_log(columns: Sequence[str]) -> bool:
    """Whether these are the columns of a controller's log of changes: a machine, a time and a state."""
    named = [_SYNONYMS.get(name, name) for name in columns if name]
    return len(named) == 3 and {"machine", "state"} < set(named) and any(map(names.TIME.fullmatch, named))


def _events(table: pl.DataFrame, options: LogOptions, state_map: Mapping[str, str]) -> pl.DataFrame:
    """A state lasts until its machine's next. The last one lasts as long as that state usually did."""
    (time,) = set(table.columns) - {"machine", "state"}
    refuse(table["machine"].is_null() | table[time].is_null(), "lacks a machine or a time")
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


def _read(file: SourceFile) -> tuple[Layout, pl.DataFrame]:
    layout, table = read_text_table(file)
    require_rows(table)
    check_no_rivals(table, r"file|machine|(?:start|end)(?:_s)?|state")
    for name in table.columns:
        if name in _SYNONYMS and _SYNONYMS[name] not in table:
            table = table.rename({name: _SYNONYMS[name]})
    return layout, table


def _states(texts: pl.Series, state_map: Mapping[str, str]) -> pl.Series:
    """Each row's state by its usual name, or null for ``no_data``."""
    refuse(texts.is_null(), "has no state")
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
        times = times.with_columns(ns=pl.coalesce(clock.to_ns(numbers, DAY, kind="serial"), "ns"))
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
