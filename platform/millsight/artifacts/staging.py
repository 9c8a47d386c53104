"""What workers know of an output folder: where they put new files, and how they read its parts."""

import io
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from millsight.artifacts.artifact import Part, is_intact
from millsight.artifacts.keys import content_key
from millsight.errors import MillsightError
from millsight.filesystems import storage

WORK = "_work"
SUSPECT = f"{WORK}/suspect"
"""Asks the next run to check the content of every part, and not only its size."""


@dataclass(frozen=True)
class Result:
    """The outcome of one piece of work. Each step adds its own fields in a subclass."""

    parts: list[Part] = field(default_factory=list, kw_only=True)

    @property
    def files(self) -> list[str]:
        """All that it staged."""
        return [part.name for part in self.parts]


def staged(name: str) -> str:
    """Where in its folder a file waits. The suffix keeps it out of a plain reader's ``**/*.parquet``."""
    return f"{WORK}/{name}.staged"


@dataclass(frozen=True)
class Staging:
    folder: str

    def url(self, name: str) -> str:
        return f"{self.folder}/{staged(name)}"

    def put(self, table: str, content: bytes, *, suffix: str, period: str = "") -> str:
        """Stage a file under a name taken from its content, so that a repeated task can do no harm.

        The name begins with the ``period``, so that a plain reader finds a table's parts in the order of time.
        """
        name = f"{table}/{period and f'{period}-'}{content_key(content)}.{suffix}"
        storage.write_bytes(self.url(name), content, durable=True)
        return name

    def put_table(self, table: str, rows: pl.DataFrame, *, period: str = "", **about: Any) -> Part:
        content = io.BytesIO()
        rows.rechunk().write_parquet(content, compression_level=1)
        name = self.put(table, content.getvalue(), suffix="parquet", period=period)
        return Part(name=name, rows=len(rows), size=content.tell(), period=period, **about)

    def read(self, parts: Iterable[Part], schema: pl.Schema | None = None) -> pl.DataFrame:
        """Published or staged parts, as one table. With a ``schema`` there may be none."""
        tables = [pl.read_parquet(self._content(part.name)) for part in parts]
        return pl.concat(tables or [pl.DataFrame(schema=schema)])

    def _content(self, name: str) -> bytes:
        for url in (f"{self.folder}/{name}", self.url(name)):
            with suppress(FileNotFoundError):
                if is_intact(name, content := storage.read_bytes(url)):
                    return content
        storage.write_bytes(f"{self.folder}/{SUSPECT}", b"")
        raise MillsightError(f"{self.folder}/{name} is damaged or gone. Run the command again, to rebuild it.")
