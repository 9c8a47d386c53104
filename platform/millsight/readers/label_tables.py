"""What the readers of labels share. Any doubt about a label is an error, which names the file and the row."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from millsight.errors import MillsightError, UnusableFileError
from millsight.readers import names
from millsight.readers.layout import Layout
from millsight.readers.sources import SourceFile


@contextmanager
def naming(file: SourceFile, content: str = "labels") -> Iterator[None]:
    try:
        yield
    except UnusableFileError as error:
        raise MillsightError(f"The {content} in {file.name} cannot be used: {error}") from None


def require_rows(table: pl.DataFrame) -> None:
    if table.is_empty():
        raise UnusableFileError("it has no data rows")


def check_no_rivals(table: pl.DataFrame, needed: str) -> None:
    """``needed`` is a pattern of the names that may not stand over two different columns."""
    for name in table.columns:
        original = re.sub(r"_copy\d+$", "", name)
        if re.fullmatch(needed, original) and original in table and not table[name].equals(table[original]):
            raise UnusableFileError(f"two different columns are named {original}")


def wrong_columns(layout: Layout, needed: str) -> UnusableFileError:
    found = f"the columns {names.listed(layout.names)}" if layout.titles else "no header"
    return UnusableFileError(f"it has {found}, and needs {needed}")


def with_blank(table: pl.DataFrame, *columns: str) -> pl.DataFrame:
    return table.with_columns(pl.Series(name, [None] * len(table), pl.String) for name in columns if name not in table)


def paths() -> pl.Expr:
    return pl.col("file").str.replace_all("\\", "/", literal=True).str.strip_prefix("./")


def refuse(is_wrong: pl.Series, fault: str) -> None:
    if is_wrong.any():
        raise UnusableFileError(f"data row {is_wrong.arg_true()[0] + 1} {fault}")
