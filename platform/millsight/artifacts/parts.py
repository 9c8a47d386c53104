"""Reading only what is needed of a stored table, which may be far larger than memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from millsight.artifacts.artifact import Artifact, Part, read_part
from millsight.filesystems import storage


@contextmanager
def _opened(stored: Artifact, part: Part) -> Iterator[pq.ParquetFile]:
    filesystem, path = storage.locate(stored.url(part))
    try:
        with filesystem.open(path, "rb") as stream:
            yield pq.ParquetFile(stream)
    except OSError, pa.ArrowInvalid:
        read_part(stored.url(part))  # if the part is at fault, this says so
        raise


def row_counts(stored: Artifact) -> dict[str, int]:
    return {table: sum(part.rows for part in stored.parts(table)) for table in stored.tables}


def parts_of(stored: Artifact, table: str, group: str) -> list[Part]:
    return [part for part in stored.parts(table) if part.group == group]


def schema(stored: Artifact, part: Part) -> pl.Schema:
    with _opened(stored, part) as file:
        return pl.DataFrame(file.read_row_groups([])).schema


def read(stored: Artifact, part: Part, columns: list[str]) -> pl.DataFrame:
    with _opened(stored, part) as file:
        return pl.DataFrame(file.read(columns))


def batches(stored: Artifact, part: Part, columns: list[str], *, rows: int) -> Iterator[pl.DataFrame]:
    with _opened(stored, part) as file:
        yield from map(pl.DataFrame, file.iter_batches(rows, columns=columns))


def tail(stored: Artifact, parts: list[Part], columns: list[str], *, rows: int) -> pl.DataFrame:
    """The last rows of some parts together."""
    tables: list[pl.DataFrame] = []
    for part in reversed(parts):
        if (wanted := rows - sum(map(len, tables))) or not tables:
            tables.append(_tail(stored, part, columns, wanted))
    return pl.concat(reversed(tables))


def _tail(stored: Artifact, part: Part, columns: list[str], rows: int) -> pl.DataFrame:
    with _opened(stored, part) as file:
        first, found = file.num_row_groups, 0
        while first and found < rows:
            first -= 1
            found += file.metadata.row_group(first).num_rows
        return pl.DataFrame(file.read_row_groups(range(first, file.num_row_groups), columns)).tail(rows).clone()


def during(parts: list[Part], first: datetime, last: datetime) -> list[Part]:
    """Those that may hold rows from these times: the parts of the periods between, and the nearest on either side."""
    dated = [part for part in parts if part.period]
    days = [moment.astimezone(UTC).date().isoformat() for moment in (first, last)]
    start = sum(part.period < days[0][: len(part.period)] for part in dated)
    stop = sum(part.period <= days[1] for part in dated)
    return dated[max(start - 1, 0) : stop + 1] or parts


def span(stored: Artifact, parts: list[Part]) -> tuple[datetime, datetime] | None:
    """From the first ``start`` to the last ``end``. None where the logs had no clock."""
    dated = [part for part in parts if part.period and part.rows] or parts
    spans = []
    for part in (dated[0], dated[-1]):
        with _opened(stored, part) as file:
            spans.append(_spans(file))
    first, last = pl.concat(spans).select(pl.min("start"), pl.max("end")).row(0)
    return (first, last) if first else None


def containing(stored: Artifact, parts: list[Part], moment: datetime) -> pl.DataFrame:
    """The rows from whose ``start`` to whose ``end`` a moment lies."""
    holds, tables = (pl.col("start") <= moment) & (pl.col("end") > moment), []
    for part in during(parts, moment, moment):
        with _opened(stored, part) as file:
            groups = _spans(file).with_row_index().filter(holds)["index"].to_list()
            tables.append(pl.DataFrame(file.read_row_groups(groups)).filter(holds))
    return pl.concat(tables)


def _spans(file: pq.ParquetFile) -> pl.DataFrame:
    """The ``start`` and ``end`` of each row group, from the file's footer alone."""

    def extremes(column: str, which: str) -> pl.Series:
        position = file.schema.names.index(column)
        known = [file.metadata.row_group(group).column(position).statistics for group in range(file.num_row_groups)]
        # Arrow imports pandas to convert a time, which takes longer than all the rest.
        raw = [getattr(each, f"{which}_raw") if each.has_min_max else None for each in known]
        return pl.Series(column, raw, pl.Int64).cast(pl.Datetime(file.schema_arrow.field(column).type.unit, "UTC"))

    return pl.DataFrame([extremes("start", "min"), extremes("end", "max")])
