"""Numbers out of cells, whichever marks they use for decimals and thousands."""

import re
from collections.abc import Iterable

import polars as pl

from millsight.errors import UnusableFileError

OVER_RANGE = 9e37
"""Instruments write 9.9E+37 for over-range and 9.91E+37 for no data."""
MISSING = re.compile(r"(?i)^(?:[+-]?(?:nan|inf|infinity)|n/?a|#n/a|#[\w/]+[!?]|null|none|err|error|o\.?l|-+|–|—|\?)$")

_GAPS = "['’ \u00a0\u202f]"  # noqa: RUF001
_EXPONENT = r"(?:[eE][+-]?\d+)?"
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}(?:{mark}\d{{3}})+(?:{decimal}\d*)?$"
_EITHER_WAY = re.compile(r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$")
_DECIMAL = {
    ".": re.compile(rf"^[+-]?(?:\d*|\d{{1,3}}(?:(?:,|{_GAPS})\d{{3}})+)\.\d+{_EXPONENT}$"),
    ",": re.compile(rf"^[+-]?(?:\d*|\d{{1,3}}(?:(?:\.|{_GAPS})\d{{3}})+),\d+{_EXPONENT}$"),
}


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most of the telling cells use; ``1,234`` and ``17`` tell nothing."""
    telling = [cell for cell in cells if not _EITHER_WAY.match(cell)]
    return _commoner(*(sum(1 for cell in telling if pattern.match(cell)) for pattern in _DECIMAL.values()))


def to_numbers(cells: pl.Series, *, decimal: str | None = None, separator: str = "") -> pl.Series:
    """A column as Float64, null where a cell is no number. ``decimal`` is the file's mark, if its head showed one."""
    if cells.dtype != pl.String:
        numeric = cells.dtype.is_numeric() or cells.dtype == pl.Boolean
        return (cells if numeric else cells.clear(len(cells)).cast(pl.Null)).cast(pl.Float64).rename(cells.name)
    cells = cells.str.strip_chars().str.replace("−", "-", literal=True)
    decimal = _column_mark(cells, decimal, separator)
    mark = {".": ",", ",": r"\."}[decimal]
    grouped = cells.str.contains(_GROUPED.format(mark=f"(?:{mark}|{_GAPS})", decimal=re.escape(decimal)))
    if grouped.any():
        cells = cells.str.replace_all(f"{mark}|{_GAPS}", "").zip_with(grouped, cells)
    if decimal == ",":
        cells = cells.str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False)


def _column_mark(cells: pl.Series, decimal: str | None, separator: str) -> str:
    """The mark of most of a column's telling cells, or else the file's, or else the only one that makes sense."""
    has_commas = cells.str.contains(",", literal=True).any()
    if not has_commas and (decimal == "." or (decimal is None and separator in ("", ",", " "))):
        return "."
    is_doubtful = cells.str.contains(_EITHER_WAY.pattern)
    telling = cells.filter(~is_doubtful)
    own = _commoner(*(int(telling.str.contains(pattern.pattern).sum()) for pattern in _DECIMAL.values()))
    if own or decimal or not is_doubtful.any():
        return own or decimal or "."
    if has_commas and separator == ";":
        return ","
    # Grouping leaves numbers under a thousand bare, and a fixed count of decimals never does.
    if not has_commas and not telling.str.contains(r"^[+-]?[1-9]\d\d$").any():
        return "."
    raise UnusableFileError(
        f"{cells.filter(is_doubtful)[0]!r} could have a decimal or a thousands mark; export it without grouping"
    )


def _commoner(points: int, commas: int) -> str | None:
    return None if points == commas else "." if points > commas else ","
