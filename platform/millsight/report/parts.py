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
        return pl.DataFrame(file.schema_arrow.empty_table()).schema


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
        spans = _spans(file).values()
    return (min(start for start, _ in spans), max(end for _, end in spans)) if spans else None


def containing(stored: Stored, part: Part, moment: datetime) -> pl.DataFrame:
    """The rows from whose ``start`` to whose ``end`` a moment lies."""
    with _opened(stored, part) as file:
        groups = [number for number, (start, end) in _spans(file).items() if start <= moment < end]
        return pl.DataFrame(file.read_row_groups(groups)).filter(pl.col("start") <= moment, pl.col("end") > moment)


def _spans(file: pq.ParquetFile) -> dict[int, tuple[datetime, datetime]]:
    """Of each row group that has times, from the file's footer alone."""
    start, end = map(file.schema.names.index, ("start", "end"))
    return {
        number: (group.column(start).statistics.min, group.column(end).statistics.max)
        for number, group in enumerate(map(file.metadata.row_group, range(file.num_row_groups)))
        if group.column(start).statistics.has_min_max
    }
