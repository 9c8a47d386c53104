"""The one source of zone rules: the ``tzdata`` package. The system's and Polars' own may be older."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

_OFFSET = re.compile(r"(?:UTC|GMT)?\s*([+-])(\d\d?)(?::?([0-5]\d))?", re.I)
SLOT_NS = 900 * 10**9
"""Every zone changes its offset on a quarter of an hour."""


@cache
def zone_named(name: str | None) -> tzinfo:
    """``Europe/Berlin`` or ``+05:30``; UTC for none. Raises ``ValueError`` for any other text."""
    if offset := _OFFSET.fullmatch(name or "+0"):
        return timezone(int(f"{offset[1]}1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
    if name not in files("tzdata").joinpath("zones").read_text().split():
        raise ValueError(f"{name!r} is not a time zone; use a name such as Europe/Berlin, or an offset such as +05:30")
    with files("tzdata.zoneinfo").joinpath(*name.split("/")).open("rb") as rules:
        return ZoneInfo.from_file(rules, key=name)


def from_ns(utc_ns: int) -> datetime:
    """The moment so many nanoseconds after 1970 began in UTC, to the microsecond."""
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=utc_ns // 1000)


def local(moment: datetime, zone: str | None) -> str:
    """The zone's date and time, for a message. In the hour that the clocks repeat, the second pass is marked."""
    shown = moment.astimezone(zone_named(zone))
    return f"{shown:%Y-%m-%d %H:%M}" + " (2nd)" * shown.fold


def to_wall(utc_ns: pl.Series, zone: str | None) -> pl.Series:
    """What the zone's clocks showed, in nanoseconds since their 1970."""
    slots, which = np.unique(utc_ns.fill_null(0).to_numpy() // SLOT_NS, return_inverse=True)
    rules = zone_named(zone)
    offsets = [nanoseconds(datetime.fromtimestamp(900 * slot, rules).utcoffset()) for slot in slots.tolist()]
    return utc_ns + pl.Series(np.array(offsets, np.int64)[which])


def offsets_between(start_ns: int, end_ns: int, zone: str | None) -> list[tuple[int, int]]:
    """For a page's clock: from when each of the zone's offsets holds, and the offset, in milliseconds."""
    margin = 200 * SLOT_NS
    slots = pl.int_range((start_ns - margin) // SLOT_NS, (end_ns + margin) // SLOT_NS, eager=True) * SLOT_NS
    rows = pl.DataFrame({"since": slots, "offset": to_wall(slots, zone) - slots}) // 10**6
    return rows.filter(pl.col("offset").ne_missing(pl.col("offset").shift())).rows()


def on_the_clock(utc_ns: pl.Expr, zone: str | None) -> pl.Expr:
    """``to_wall`` as an expression."""
    return utc_ns.map_batches(lambda ns: to_wall(ns, zone), pl.Int64, is_elementwise=True) if zone else utc_ns


def nanoseconds(offset: timedelta | None) -> int:
    """The length of a zone's offset; 0 for none."""
    return (offset or timedelta()) // timedelta(seconds=1) * 10**9
