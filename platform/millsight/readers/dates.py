"""Dates and times out of text, and which way round a file writes its day and month."""

import re
from collections.abc import Iterable
from itertools import product

import numpy as np
import polars as pl
import pyarrow as pa

from millsight.errors import UnusableFileError
from millsight.readers.options import DATE_ORDERS, DateOrder

NUMERIC_DATE = re.compile(r"^\s*(\d{1,2})([-./])(\d{1,2})[-./](\d{4}|\d\d)(?:\D|$)")
ANY_DATE = re.compile(
    r"\d{1,4}[-./]\d{1,2}[-./]\d{2,4}|^(?:19|20)\d{6}(?:T?\d{6}|$)|\d[ -][A-Za-z]{3,9}[ -]\d|\d, \d{4}"
)

_PLAIN_DATES = ("%Y-%m-%d", "%d-%b-%Y", "%d-%b-%y", "%d %B %Y", "%B %d %Y")
_ORDERED_DATES = {None: (), "day-first": ("%d-%m-%Y", "%d-%m-%y"), "month-first": ("%m-%d-%Y", "%m-%d-%y")}
_TIMES = (" %H:%M:%S%.f", " %H:%M", " %I:%M:%S%.f %p", " %I:%M %p")
_OFFSET = "%#z"
_TIDYING = (
    (r"^(\d{4})(\d\d)(\d\d)[T ]?(\d\d):?(\d\d):?(\d\d)", "$1-$2-$3 $4:$5:$6"),
    (r"^(\d{4})(\d\d)(\d\d)( |$)", "$1-$2-$3$4"),
    (r"^(\d{1,4})[./](\d{1,2})[./](\d{1,4})", "$1-$2-$3"),
    (r"(\d)(?:T|,\s*|\s\s+|_)(\d{1,2}:|\d{4}\b)", "$1 $2"),
    (r"(\d{4}) (\d{1,2}:\d\d.*)|(\d{4}),\s*(\d{1,2}:\d\d.*)", "$1$3 $2$4"),
    (r"(:\d\d:\d\d)[,:](\d)", "$1.$2"),
    (r"(:\d\d)\s*([AP]M)(\.\d+)", "$1$3 $2"),
    (r"\s*([AP])\.?M\.?", " ${1}M"),
    (r"\s*(?:Z|UTC|GMT)$", "+00"),
    (r"(:\d\d(?:\.\d+)?(?: [AP]M)?)\s*(?:UTC|GMT)?([+-]\d)", "$1$2"),
)
_HOUR_US = 3_600_000_000


def parse(texts: pl.Series, order: DateOrder | None) -> pl.DataFrame:
    """``ns`` since 1970, null where unreadable, and whether each time was ``zoned``: UTC, rather than wall time."""
    iso = _rearranged(texts, order)
    for zone in ("UTC", None):  # Arrow reads clean ISO 8601 ten times faster than any format string is read.
        try:
            iso.head(1).to_arrow().cast(kind := pa.timestamp("ns", zone))
            times = pl.Series(iso.to_arrow().cast(kind).view(pa.int64()))
        except pa.ArrowInvalid:
            continue
        return pl.DataFrame({"ns": times}).with_columns(zoned=zone is not None)
    return _parse_by_formats(texts, order)


def _rearranged(texts: pl.Series, order: DateOrder | None) -> pl.Series:
    """Dates of fixed width in ISO's order, if the first text has one. A text of any other shape becomes unreadable."""
    first = (len(texts) and texts[0]) or ""
    if re.fullmatch(r"\d{4}[./]\d\d[./]\d\d [\d:.]+", first):
        year, month, day = 0, 5, 8
    elif order and re.fullmatch(r"\d\d[-./]\d\d[-./]\d{4} [\d:.]+", first):
        year, month, day = (6, 3, 0) if order == "day-first" else (6, 0, 3)
    else:
        return texts
    cut = texts.str.slice
    return cut(year, 4) + "-" + cut(month, 2) + "-" + cut(day, 2) + cut(10)


def date_order(blocks: Iterable[pl.Series], *, file_name: str) -> DateOrder:
    """Which way round a file's dates are, reading no more blocks of them than it takes."""
    example = ""
    is_symmetric = True
    continuous: set[DateOrder] = set()
    for texts in blocks:
        texts = texts.filter(texts.str.contains(NUMERIC_DATE.pattern))
        if texts.is_empty():
            continue
        example = example or texts[0]
        day = texts.str.extract(r"^\s*([-./\d]+)")
        changes = (day != day.shift(1)).fill_null(True) | (day != day.shift(-1)).fill_null(True)
        times = {order: _parse_by_formats(texts.filter(changes), order)["ns"] for order in DATE_ORDERS}
        only = [
            order
            for order, other in zip(DATE_ORDERS, DATE_ORDERS[::-1], strict=True)
            if (times[order].is_not_null() & times[other].is_null()).any()
        ]
        if len(only) == 2:
            raise UnusableFileError("it mixes day-first and month-first dates; rewrite them as YYYY-MM-DD")
        if only:
            return _unless_year_first(only[0], example)
        is_symmetric &= times["day-first"].equals(times["month-first"])
        continuous |= {order for order in DATE_ORDERS if _runs_through_midnight(times[order])}
        if len(continuous) == 1:
            return _unless_year_first(continuous.pop(), example)
    if is_symmetric or _is_dotted(example):
        return _unless_year_first("day-first", example)
    digits = re.sub(r"[-_./]", "", file_name)
    days = {
        order: _parse_by_formats(pl.Series([example]), order)["ns"].cast(pl.Datetime("ns")) for order in DATE_ORDERS
    }
    named = [order for order, day in days.items() if (day.dt.strftime("%Y%m%d")[0] or "/") in digits]
    if len(named) == 1:
        return named[0]
    raise UnusableFileError(
        f"the date in {example!r} could be read both ways; give --date-order day-first or --date-order month-first"
    )


def _is_dotted(example: str) -> bool:
    return bool(re.match(r"\s*\d+\.", example))


def _unless_year_first(order: DateOrder, example: str) -> DateOrder:
    date = NUMERIC_DATE.match(example)
    if date and order == "day-first" and len(date[4]) == 2 and int(date[4]) <= 31 and not _is_dotted(example):
        raise UnusableFileError(
            f"{example!r} could start with the day or the year; give --date-order day-first, or write four-digit years"
        )
    return order


def _runs_through_midnight(times: pl.Series) -> bool:
    ns = times.drop_nulls().to_numpy() // 1000
    return bool(((np.diff(ns // (24 * _HOUR_US)) != 0) & (np.abs(np.diff(ns)) <= _HOUR_US)).any())


def _parse_by_formats(texts: pl.Series, order: DateOrder | None) -> pl.DataFrame:
    texts = texts.str.strip_chars().str.to_uppercase()
    for pattern, replacement in _TIDYING:
        if texts.str.contains(pattern).any():
            texts = texts.str.replace(pattern, replacement)
    dates = (*_ORDERED_DATES[order], *_PLAIN_DATES)
    formats = [date + time + offset for offset, time, date in product(("", _OFFSET), _TIMES, dates)] + list(dates)
    left = pl.DataFrame({"text": texts}).with_row_index().filter(pl.col("text").str.contains(r"\d[- ]\w+[- ]\d|\d \d"))
    ns, zoned = np.zeros(len(texts), np.int64), np.zeros(len(texts), np.bool_)
    is_read = zoned.copy()
    probe = left["text"].head(3)
    likeliest = next((form for form in formats if _strptime(probe, form).count()), formats[0])
    for form in (likeliest, *formats):
        if left.is_empty():
            break
        times = _strptime(left["text"], form)
        rows = left["index"].filter(times.is_not_null()).to_numpy()
        ns[rows], zoned[rows], is_read[rows] = times.drop_nulls().to_numpy() * 1000, form.endswith(_OFFSET), True
        left = left.filter(times.is_null())
    return pl.DataFrame({"ns": ns, "zoned": zoned}).with_columns(ns=pl.when(pl.Series(is_read)).then("ns"))


def _strptime(texts: pl.Series, form: str) -> pl.Series:
    """Microseconds since 1970. ``%Y`` also takes two digits, so years before 1900 are no match."""
    us = texts.str.to_datetime(form, time_unit="us", strict=False, cache=False).dt.epoch("us")
    return us.zip_with(us.is_between(-70 * 8766 * _HOUR_US, 290 * 8766 * _HOUR_US), us.clear(len(us)))
