"""Reading only what is needed of a stored table, which may be far larger than memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

import polars as pl
import pyarrow.parquet as pq

from millsight.files import storage
from millsight.files.stored import Part, Stored


@contextmanager
def _opened(stored: Stored, part: Part) -> Iterator[pq.ParquetFile]:
    filesystem, path = storage.locate(stored.url(part))
    with filesystem.open(path, "rb") as stream:
        yield pq.ParquetFile(stream)


def row_counts(stored: Stored) -> dict[str, int]:
    """Of each table. A model's weights are no table."""
    tables = sorted({part.table for part in stored.manifest.parts if part.name.endswith(".parquet")})
    return {table: sum(part.rows for part in stored.parts(table)) for table in tables}


def parts_of(stored: Stored, table: str, group: str) -> list[Part]:
    return [part for part in stored.parts(table) if part.group == group]


def schema(stored: Stored, part: Part) -> pl.Schema:
    with _opened(stored, part) as file:
        return pl.DataFrame(file.read_row_groups([])).schema


def read(stored: Stored, part: Part, columns: list[str]) -> pl.DataFrame:
    with _opened(stored, part) as file:
        return pl.DataFrame(file.read(columns))


def batches(stored: Stored, part: Part, columns: list[str], *, rows: int) -> Iterator[pl.DataFrame]:
    with _opened(stored, part) as file:
        yield from map(pl.DataFrame, file.iter_batches(rows, columns=columns))


def tail(stored: Stored, part: Part, columns: list[str], *, rows: int) -> pl.DataFrame:
    with _opened(stored, part) as file:
        first, found = file.num_row_groups, 0
        while first and found < rows:
            first -= 1
            found += file.metadata.row_group(first).num_rows
        return pl.DataFrame(file.read_row_groups(range(first, file.num_row_groups), columns)).tail(rows).clone()


def span(stored: Stored, part: Part) -> tuple[datetime, datetime] | None:
    """From the first ``start`` to the last ``end``. None where the logs had no clock."""
    with _opened(stored, part) as file:
        first, last = _spans(file).select(pl.min("start"), pl.max("end")).row(0)
    return (first, last) if first else None


def containing(stored: Stored, part: Part, moment: datetime) -> pl.DataFrame:
    """The rows from whose ``start`` to whose ``end`` a moment lies."""
    holds = (pl.col("start") <= moment) & (pl.col("end") > moment)
    with _opened(stored, part) as file:
        groups = _spans(file).with_row_index().filter(holds)["index"].to_list()
        return pl.DataFrame(file.read_row_groups(groups)).filter(holds)


def _spans(file: pq.ParquetFile) -> pl.DataFrame:
    """The ``start`` and ``end`` of each row group, from the file's footer alone."""

    def extremes(column: str, which: str) -> pl.Series:
        position = file.schema.names.index(column)
        known = [file.metadata.row_group(group).column(position).statistics for group in range(file.num_row_groups)]
        # Arrow imports pandas to convert a time, which takes longer than all the rest.
        raw = [getattr(each, f"{which}_raw") if each.has_min_max else None for each in known]
        return pl.Series(column, raw, pl.Int64).cast(pl.Datetime(file.schema_arrow.field(column).type.unit, "UTC"))

    return pl.DataFrame([extremes("start", "min"), extremes("end", "max")])
