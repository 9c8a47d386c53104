"""Tables in memory as sources: each is written to a temporary Parquet file, and so read as any other file is."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from millsight.errors import UsageError


@contextmanager
def as_file(table: Any, name: str) -> Iterator[str]:
    """The path of a file that holds a pandas, Polars or Arrow table."""
    try:
        frame = _to_polars(table)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise UsageError(f"The {name} cannot be read as a table: {error}") from None
    with TemporaryDirectory(prefix="millsight-") as folder:
        frame.write_parquet(path := Path(folder, f"{name}.parquet"), compression="uncompressed")
        yield str(path)


def _to_polars(table: Any) -> pl.DataFrame:
    """A pandas index is a column if it has a name or holds times. Columns of mixed objects are text, as in a CSV."""
    if isinstance(table, pl.LazyFrame):
        return table.collect()
    if (pandas := sys.modules.get("pandas")) and isinstance(table, pandas.DataFrame):
        if isinstance(table.index, pandas.DatetimeIndex) and not table.index.name:
            table = table.rename_axis("time")
        table = table.reset_index([name for name in table.index.names if name and name not in table.columns])
        return pl.from_pandas(table.astype({name: "string" for name, kind in table.dtypes.items() if kind == "O"}))
    return pl.DataFrame(table)
