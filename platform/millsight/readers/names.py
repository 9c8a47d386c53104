"""One spelling for column names, and the names that have a meaning of their own."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from millsight.errors import UnusableFileError

MACHINE = ("machine", "machine_id", "machine_name", "machineid", "machinename", "machine_no", "maschine")
INDEX = re.compile(r"index|idx|id|n|no|nr|row|line|(?:store|sample|record|row)s?(?:_?(?:no|nr|number|index|id))?")
TIME = re.compile(
    r"(?:(?:local|utc|unix|epoch|iso|start|sample|log|logged|elapsed|relative|event|reading|record|measurement)_?)*"
    r"(?:time_?stamp|date_?(?:and_)?time|time|date|ts|t|epoch|unix|utc|elapsed|seconds?|secs?|millis|x_value|"
    r"(?:recorded|created|measured|logged)_at|last_(?:changed|updated)|time_?string|zeit|zeitstempel|uhrzeit|datum|datum_(?:uhr)?zeit|fecha|hora|heure)"
    r"(?:_(?P<unit>ns|us|ms|msec|s|sec|secs|seconds|milliseconds|min|minutes|h|hours|d|days)|_(?:utc|gmt|local|iso|unix|epoch))*"
)
MILLISECOND = re.compile(r"milli_?seconds?|msec|ms")

_SPELLED_OUT = str.maketrans({"μ": "u", "σ": "_sigma", "ς": "_sigma", "∑": "_sigma"})  # noqa: RUF001


@lru_cache(maxsize=8192)
def normalise(name: str) -> str:
    """``Power [kW]`` becomes ``power_kw``."""
    text = unicodedata.normalize("NFKC", name).lower().translate(_SPELLED_OUT)
    return re.sub(r"[\W_]+", "_", text).strip("_")


def positions(wanted: Sequence[str], names: Sequence[str], *, option: str = "--columns") -> list[int]:
    """Where each wanted column lies. It may be spelled in any case, and without its unit if that is unambiguous."""
    found = []
    for column in wanted:
        if len(matches := _matches(column, names)) != 1:
            raise UnusableFileError(f"it has no column {column!r}; {option} can name {listed(names)}")
        found.append(names.index(matches[0]))
    return list(dict.fromkeys(found))


def present(wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    """Those of the wanted columns that are there, spelled as for ``positions``."""
    distinct = list(dict.fromkeys(names))
    return list(dict.fromkeys(matches[0] for column in wanted if len(matches := _matches(column, distinct)) == 1))


def _matches(column: str, names: Sequence[str]) -> list[str]:
    if not (key := normalise(column)):
        return []
    return [name for name in names if name == key] or [name for name in names if name.rpartition("_")[0] == key]


def listed(names: Sequence[str], *, most: int = 40) -> str:
    shown = [name[:60] for name in names if name]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")
