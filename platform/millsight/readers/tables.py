"""Read small tables whole."""

import re
from collections import Counter

import polars as pl

from millsight.errors import UnusableFileError
from millsight.readers import cells
from millsight.readers.layout import Layout, sniff
from millsight.readers.numbers import MISSING, to_numbers
from millsight.readers.sources import SourceFile

_TEXT_COLUMNS = ("tool", "machine", "file", "state")
_TOTALS = re.compile(r"(?:(?:grand )?totals?|sum|summe|average|mean):?", re.I)


def header(file: SourceFile) -> list[str]:
    """A file's normalised column names, from its head alone; ``channel_1`` and so on if it has no header."""
    return [name for name in sniff(file).names if name]


def read_table(file: SourceFile) -> pl.DataFrame:
    """A table under normalised names. A column of numbers is Float64, null where one is missing; the rest are text."""
    layout, table = read_text_table(file)
    return pl.DataFrame([typed(column, layout) for column in table])


def read_text_table(file: SourceFile) -> tuple[Layout, pl.DataFrame]:
    """Every cell as stripped text, null where blank. Unlike a signal, a table may not lose a row."""
    layout = sniff(file, whole=True)
    wanted = {position: pl.String for position, name in enumerate(layout.names) if name}
    if not wanted:
        raise UnusableFileError("it has no named columns")
    table = pl.concat(
        [pl.DataFrame(schema=dict.fromkeys(filter(None, layout.names), pl.String))]
        + [_as_text(frame) for frame in cells.frames(file, layout, wanted, Counter(), keep_last_line=True)]
    )
    is_lost = table.select(pl.all_horizontal(pl.all().is_null())).to_series()
    if layout.separator and is_lost.any():
        raise UnusableFileError(f"data row {is_lost.arg_true()[0] + 1} has cells outside the header's columns")
    table = table.filter(~is_lost).with_columns(pl.all().str.normalize("NFC"))
    has_totals = len(table) > 2 and _TOTALS.fullmatch(table[-1, 0] or "") and table[-1, 0] not in table[:-1, 0]
    return layout, table[:-1] if has_totals else table


def numbers_of(column: pl.Series, layout: Layout) -> pl.Series:
    """A text column as numbers, null where one is missing. Any other word is an error."""
    numbers = to_numbers(column, decimal=layout.decimal, separator=layout.separator)
    if (
        numbers.count() < column.count()
        and (is_word := numbers.is_null() & ~column.str.contains(MISSING.pattern)).any()
    ):
        row = is_word.arg_true()[0]
        raise UnusableFileError(f"{column.name} in data row {row + 1} is {column[row]!r}, which is not a number")
    return numbers if (is_finite := numbers.is_finite()).all() else numbers.set(~is_finite, None)


def typed(column: pl.Series, layout: Layout) -> pl.Series:
    """A text column as numbers, unless it is mostly words."""
    if column.name in _TEXT_COLUMNS:
        return column
    numbers = to_numbers(column, decimal=layout.decimal, separator=layout.separator)
    others = column.filter(numbers.is_null() & ~column.str.contains(MISSING.pattern))
    is_text = len(others) and others.str.contains(r"\pL").sum() >= numbers.count()
    return column if is_text else numbers_of(column, layout)


def _as_text(frame: pl.DataFrame) -> pl.DataFrame:
    plain = frame.select(~pl.selectors.nested() & ~pl.selectors.binary() & ~pl.selectors.duration())
    blanks = {name: pl.lit(None, pl.String) for name in frame.columns if name not in plain}
    return frame.with_columns(**blanks).select(pl.all().cast(pl.String).str.strip_chars().replace("", None))
