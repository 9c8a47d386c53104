"""Numbers, times and codes as people read them."""

from datetime import datetime
from zoneinfo import ZoneInfo

UNKNOWN = "–"


def number(value: float | None, unit: str = "") -> str:
    """Whole from 100 on, and otherwise to three figures."""
    if value is None:
        return UNKNOWN
    digits = f"{value:,.0f}" if abs(value) >= 100 or isinstance(value, int) else f"{value:.3g}"
    return f"{digits} {unit}".strip()


def fixed(value: float | None, decimals: int = 0) -> str:
    return UNKNOWN if value is None else f"{value:,.{decimals}f}"


def percent(share: float | None, decimals: int = 0) -> str:
    return UNKNOWN if share is None or share != share else f"{share:.{decimals}%}"


def count(how_many: int, thing: str) -> str:
    return f"{how_many:,} {thing}{'s' * (how_many != 1)}"


def words(code: str) -> str:
    return code.replace("_", " ")


def label(code: str) -> str:
    return words(code).capitalize()


def local(moment: datetime, zone: str) -> str:
    return f"{moment.astimezone(ZoneInfo(zone)):%Y-%m-%d %H:%M}"
