"""Numbers, times and codes as people read them."""

from datetime import date, datetime, timedelta
from functools import partial

import polars as pl

from millsight.timezones import zone_named

UNKNOWN = "–"


def number(value: float | None, unit: str = "") -> str:
    """Whole from 100 on, and otherwise to three figures."""
    if value is None:
        return UNKNOWN
    digits = f"{value:,.0f}" if abs(value) >= 100 or isinstance(value, int) else f"{value:.3g}"
    return f"{digits} {unit}".strip()


def fixed(value: float | None, decimals: int = 0) -> str:
    return UNKNOWN if value is None else f"{value:,.{decimals}f}"


def money(value: float | None, currency: str) -> str:
    """Every sum of money on a page is written this way."""
    return UNKNOWN if value is None else f"{value:,.2f} {currency}".strip()


def figures(rows: pl.DataFrame, headings: dict[str, str], currency: str) -> dict[str, list[str]]:
    """A table's cells by heading, for those columns in ``headings`` that have any value.

    Costs are written as money. Any other column has as many decimals as its largest value needs.
    """
    shown = {}
    for column, heading in headings.items():
        if rows[column].count():
            largest = max(rows[column].drop_nulls().abs())
            write = (
                partial(money, currency=currency)
                if column.endswith("cost")
                else partial(fixed, decimals=(largest < 10) + (largest < 1000))
            )
            shown[heading] = list(map(write, rows[column]))
    return shown


def duration(seconds: float) -> str:
    if seconds >= 3600:
        return number(seconds / 3600, "h")
    return number(seconds / 60, "min") if seconds >= 60 else number(seconds, "s")


def percent(share: float | None, decimals: int = 0) -> str:
    return UNKNOWN if share is None or share != share else f"{share:.{decimals}%}"


def count(how_many: int, thing: str) -> str:
    return f"{how_many:,} {thing}{'s' * (how_many != 1)}"


def words(code: str) -> str:
    return code.replace("_", " ")


def label(code: str) -> str:
    return words(code).capitalize()


def day(moment: date) -> str:
    return f"{moment.day} {moment:%B %Y}"


def date_and_time(moment: datetime, zone: str) -> str:
    """As ``clock.js`` writes it in the timeline: "Sun 25 Oct 2026, 02:30", and which pass if the clocks repeat it."""
    shown = moment.astimezone(zone_named(zone))
    is_repeated = shown.replace(fold=0).utcoffset() != shown.replace(fold=1).utcoffset()
    return f"{shown:%a} {shown.day} {shown:%b %Y, %H:%M}" + (" (1st)", " (2nd)")[shown.fold] * is_repeated


def dates(start: datetime, end: datetime, zone: str) -> str:
    """The first and the last day of a span that does not include its end, with the times if it is under a day."""
    if end - start < timedelta(hours=23):
        first, last = (moment.astimezone(zone_named(zone)) for moment in (start, end))
        return f"{day(first)}, {first:%H:%M} to {last:%H:%M}"
    return " to ".join(
        dict.fromkeys(day(moment.astimezone(zone_named(zone))) for moment in (start, end - timedelta(seconds=1)))
    )
