"""An output's tables as CSV that is safe in a spreadsheet, and its scalograms as the state paper's images."""

import codecs
import re
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

import polars as pl
import polars.selectors as cs

from millsight.artifacts import parts
from millsight.artifacts.artifact import Artifact, Part
from millsight.errors import UsageError
from millsight.filesystems import storage
from millsight.report.destination import IMAGES, claim_destination
from millsight.report.scalograms import jpegs
from millsight.vocabulary import classes_of

SHEET_ROWS = 1_000_000
"""A spreadsheet silently drops what lies beyond 1,048,576 rows, so a longer table goes on in another file."""
_BATCH_ROWS, _BATCH_IMAGES = 50_000, 64
_SIGNALS = {("state", "samples"), ("state", "examples")}
"""Tables that are nothing without their arrays."""
_FORMULA = r"(^|[;\t\r\n])(\s*[=+\-@＝＋－＠])"  # noqa: RUF001
"""What starts a formula: at the start of a cell, or after a semicolon or tab at which a spreadsheet may split."""


def export(stored: Artifact, out: str) -> list[str]:
    """Write into ``out``, in place of an earlier export, and return the top-level files and folders."""
    tables = {
        name: rows for name, rows in parts.row_counts(stored).items() if (stored.manifest.task, name) not in _SIGNALS
    }
    sheets = {table: _sheet_names(table, rows) for table, rows in tables.items()}
    if not sheets:
        raise UsageError(f"{stored.folder} holds a {stored.manifest.kind} with no tables. Export results or a dataset.")
    files = [name for names in sheets.values() for name in names]
    images = [name for _, names in _image_names(stored) for name in names]
    with claim_destination(out, files, images):
        for table, names in sheets.items():
            _write_sheets(_rows(stored, table), [f"{out}/{name}" for name in names])
        for part, names in _image_names(stored):
            _write_images(stored, part, [f"{out}/{name}" for name in names])
    return [f"{out}/{name}" for name in files + [IMAGES] * bool(images)]


def _sheet_names(table: str, rows: int) -> list[str]:
    return [f"{table}.csv", *(f"{table}-{number + 1}.csv" for number in range(1, -(-rows // SHEET_ROWS)))]


def _rows(stored: Artifact, table: str) -> Iterator[pl.DataFrame]:
    """The columns that fit in cells, in batches, of which the first is empty. Signals stay in the Parquet files."""
    empty = parts.schema(stored, stored.parts(table)[0]).to_frame()
    columns = empty.select(~cs.nested() | cs.by_name("statistics", require_all=False)).columns
    images = {part.name: names for part, names in _image_names(stored)} if table == IMAGES else {}

    def cells(rows: pl.DataFrame, names: list[str]) -> pl.DataFrame:
        if "statistics" in columns:
            each = enumerate(stored.manifest.settings["names"])
            # A user's own column may be called `file` or `group`.
            named = {name + "_" * (name in columns): pl.col("statistics").list.get(index) for index, name in each}
            rows = rows.select(pl.exclude("statistics"), *(value.alias(name) for name, value in named.items()))
        return rows.with_columns(image=pl.Series(names, dtype=pl.String)) if images else rows

    yield cells(empty.select(columns), [])
    for part in stored.parts(table):
        done = 0
        for rows in parts.batches(stored, part, columns, rows=_BATCH_ROWS):
            yield cells(rows, images.get(part.name, [])[done : done + len(rows)])
            done += len(rows)


def _write_sheets(batches: Iterator[pl.DataFrame], urls: list[str]) -> None:
    header = _csv(pl.DataFrame([next(batches).columns], orient="row"))

    def by_sheet() -> Iterator[tuple[int, bytes]]:
        yield 0, b""
        written = 0
        for rows in batches:
            while len(rows):
                sheet, used = divmod(written, SHEET_ROWS)
                fitting, rows = rows[: SHEET_ROWS - used], rows[SHEET_ROWS - used :]
                written += len(fitting)
                yield sheet, _csv(fitting)

    for sheet, pieces in groupby(by_sheet(), itemgetter(0)):
        filesystem, path = storage.locate(urls[sheet])
        with filesystem.open(path, "wb") as file:
            file.write(codecs.BOM_UTF8 + header)  # without the mark, Excel garbles accents
            for _, content in pieces:
                file.write(content)


def _csv(rows: pl.DataFrame) -> bytes:
    """Text that could be taken for a formula gets an apostrophe. Numbers are not text, so they stay numbers."""
    safe = rows.with_columns(cs.string().str.replace_all(_FORMULA, "${1}'${2}"))
    return safe.write_csv(include_header=False, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ").encode()


def _image_names(stored: Artifact) -> Iterator[tuple[Part, list[str]]]:
    """The file name of each row of each part. Its number keeps apart machines whose names become alike in a path."""
    numbered = 0
    for part in stored.parts(IMAGES):
        machine = re.sub(r"[^\w-]+", "_", part.group or "")[:40]
        states = parts.read(stored, part, ["state"])["state"].cast(
            pl.Enum(classes_of("state", stored.manifest.settings))
        )
        yield part, [f"{IMAGES}/{state}/{number:07}_{machine}.jpg" for number, state in enumerate(states, numbered + 1)]
        numbered += len(states)


def _write_images(stored: Artifact, part: Part, urls: list[str]) -> None:
    waiting = iter(urls)
    for rows in parts.batches(stored, part, ["log_magnitude"], rows=_BATCH_IMAGES):
        pictures = jpegs(rows, scales=stored.manifest.settings["scales"])
        storage.in_threads(lambda pair: storage.write_bytes(*pair), [(next(waiting), each) for each in pictures])
