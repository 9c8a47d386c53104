"""The UTC days and months that parts are filed under, as in 2026-01-05 and 2026-01. Time with no clock has ""."""

import numpy as np
import polars as pl

from millsight.readers.durations import DAY


def day_of(time_ns: int) -> str:
    return str(np.datetime64(time_ns // DAY, "D"))


def days_between(start_ns: int, end_ns: int) -> list[str]:
    return [day_of(number * DAY) for number in range(start_ns // DAY, (end_ns - 1) // DAY + 1)]


def month_of(day: str) -> str:
    return day[:7]


def bounds_of(period: str) -> tuple[int, int]:
    """Where a day or month starts and ends, in nanoseconds."""
    first = np.datetime64(period)
    start, end = (
        np.array([first, first + np.timedelta64(1, "D" if period.count("-") == 2 else "M")])
        .astype("datetime64[ns]")
        .astype(np.int64)
        .tolist()
    )
    return start, end


def split(rows: pl.DataFrame, day: pl.Expr, *, by_month: bool = False) -> dict[str, pl.DataFrame]:
    """The rows of each period. ``day`` gives a row's date, which is null where it has none."""
    key = day.dt.month_start() if by_month else day
    parts = rows.with_columns(_period=key).partition_by("_period", as_dict=True, include_key=False)
    return {str(date or "")[: 7 if by_month else 10]: own for (date,), own in parts.items()}


def is_among(day: pl.Expr, days: set[str]) -> pl.Expr:
    dates = pl.Series([each or None for each in days], dtype=pl.String).str.to_date("%F")
    return day.is_in(dates.implode(), nulls_equal=True)
