"""Sniff a file's head into a layout: its format, encoding, dialect and columns."""

import codecs
import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, islice, zip_longest

import charset_normalizer
import polars as pl

from millsight.errors import UnusableFileError
from millsight.readers import binary, limits, lines, streams
from millsight.readers.heads import Row, find_table, is_value
from millsight.readers.names import normalise
from millsight.readers.numbers import MISSING, decimal_mark
from millsight.readers.sources import SourceFile

HEAD_BYTES = 64 * 1024

# Left to choose among all code pages, the detector takes a lone "µ" or "ä" for Chinese or Urdu.
_LIKELY_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_SHORT_HEAD_LINES = 24


@dataclass(frozen=True)
class Layout:
    """How a file's cells are laid out. Columns are known by position."""

    format: str
    compression: str
    names: list[str]
    """Normalised and distinct; "" for a column to ignore (unnamed, or a copy of another)."""
    titles: Row
    """As written; empty without a header."""
    units: Row
    """From a units row; "" where there is none."""
    rows: list[Row] = field(repr=False)
    """The first data rows, as text."""
    encoding: str = ""
    separator: str = ""
    decimal: str | None = None
    header_line: int | None = None
    skip_lines: int = 0
    width: int = 0
    content: bytes | None = field(default=None, repr=False)
    """The whole text in UTF-8, where sniffing has already read it."""

    def sample(self, position: int) -> Row:
        """A column's first cells that are not blank."""
        return [row[position] for row in self.rows if position < len(row) and row[position]]

    def holds_text(self, position: int) -> bool:
        cells = self._first_cells[position]
        return 2 * sum(map(is_value, cells)) < len(cells)

    def mostly(self, position: int, pattern: re.Pattern[str]) -> bool:
        cells = self._first_cells[position]
        return 2 * sum(map(bool, map(pattern.search, cells))) > len(cells)

    def is_live(self, position: int) -> bool:
        """Whether the column's first cells include a reading."""
        return any(is_value(c) and not MISSING.match(c) and "E+37" not in c.upper() for c in self.sample(position))

    @cached_property
    def _first_cells(self) -> list[Row]:
        """Of each column, the five that decide what it holds."""
        columns = zip_longest([""] * len(self.names), *self.rows, fillvalue="")
        return [list(islice(filter(None, column), 5)) for column in columns]


def sniff(file: SourceFile, *, whole: bool = False) -> Layout:
    """Look at a file's head. With ``whole``, keep all its text too, which saves opening it again."""
    with streams.opened(file, whole=whole) as (stream, compression):
        raw = streams.read_rest(stream, file, compression) if whole else stream.read(HEAD_BYTES)
        form = binary.form_of(raw)
        is_whole = whole or len(raw) < HEAD_BYTES
        if form == "Excel":
            raw += streams.read_rest(stream, file, compression)
        elif form == "text" and not is_whole and raw.count(b"\n") < limits.HEAD_LINES:
            raw += stream.read(4 * limits.LINE_BYTES)
            is_whole = len(raw) < HEAD_BYTES + 4 * limits.LINE_BYTES
    if form == "Excel":
        return _text_layout(binary.workbook_as_csv(raw), form, compression, is_whole=True)
    if form == "text":
        return _text_layout(raw, form, compression, is_whole=is_whole, file=file)
    return _binary_layout(file, form, compression)


def _text_layout(raw: bytes, form: str, compression: str, *, is_whole: bool, file: SourceFile | None = None) -> Layout:
    if not is_whole:  # End on a whole character.
        raw = raw[: len(raw) // 4 * 4] if b"\0" in raw[:64] else raw.rstrip(bytes(range(128, 256)))
    encoding = _encoding(raw)
    text = raw if encoding == "utf_8" else raw.decode(encoding, errors="replace").encode()
    text = text.removeprefix(codecs.BOM_UTF8)
    if file and (records := lines.form_of(text)):
        return _binary_layout(file, records, compression, encoding)
    head = find_table(_lines(text, _SHORT_HEAD_LINES, is_whole))
    if head.skip_lines > 2 or len(head.rows) < _SHORT_HEAD_LINES // 2 or not all(map(is_value, head.rows[0][:1])):
        head = find_table(_lines(text, limits.HEAD_LINES, is_whole))

    if (
        not any(any(map(is_value, row[1:] or row)) for row in head.rows[-3:])
        and text.count(b"\n") > limits.HEAD_LINES
        and _has_later_table(text)
    ):
        raise UnusableFileError(f"its header does not lie within the first {limits.HEAD_LINES} lines, the limit")
    lengths = Counter(map(len, head.rows))
    count = head.header_width or max(lengths, key=lambda length: (lengths[length], length), default=0)
    if 2 * sum(rows for length, rows in lengths.items() if length > count) > len(head.rows):
        raise UnusableFileError(
            f"its rows have more cells than the {count} that its header on line {head.header_line} names; "
            "if it has decimal commas, separate its cells with semicolons"
        )
    titles = head.titles or [f"channel_{position + 1}" for position in range(count)]
    return Layout(
        format=form,
        compression=compression,
        names=_names(_padded(titles, count), head.rows),
        titles=_padded(head.titles, count) if head.titles else [],
        units=[unit.strip("[]() ") for unit in _padded(head.units, count)],
        rows=head.rows,
        encoding=encoding,
        separator=head.separator,
        decimal=decimal_mark(chain(*head.rows[:4])) or decimal_mark(chain(*head.rows)),
        header_line=head.header_line,
        skip_lines=head.skip_lines,
        width=max(head.width, count),
        content=text if is_whole else None,
    )


def _encoding(raw: bytes) -> str:
    """Valid UTF-8 is UTF-8, whatever else it might look like."""
    with suppress(UnicodeDecodeError):
        if raw.count(b"\0", 0, 64) < 2 and (raw.isascii() or raw.decode()):  # Zeros are UTF-16's, without its mark.
            return "utf_8"
    detect = partial(charset_normalizer.from_bytes, raw, preemptive_behaviour=False)
    match = detect(cp_isolation=_LIKELY_ENCODINGS, threshold=1).best() or detect().best()
    if match is None:
        raise UnusableFileError("it is not text in any known encoding, nor Parquet, TDMS or Excel")
    return match.encoding


def _lines(text: bytes, count: int, is_whole: bool) -> list[str]:
    stream = io.TextIOWrapper(io.BytesIO(text), encoding="utf-8", errors="replace")
    first = list(islice(iter(lambda: stream.readline(limits.LINE_BYTES + 1), ""), count))
    streams.check_line(max(map(len, first), default=0))
    return first if is_whole or len(first) == count else first[:-1]


def _has_later_table(text: bytes) -> bool:
    """Whether the lines at the end of a file's head are numbers, where those at its start are not."""
    return all(
        len(re.findall(rb"[a-zA-Z]", line)) < len(re.findall(rb"\d", line)) / 3 for line in text.splitlines()[-6:-1]
    )


def _binary_layout(file: SourceFile, form: str, compression: str, encoding: str = "") -> Layout:
    frame = next(binary.batches(file, form, rows=limits.HEAD_LINES, encoding=encoding), pl.DataFrame()).head(
        limits.HEAD_LINES
    )
    if frame.width > limits.COLUMNS:
        raise UnusableFileError(f"it has more than {limits.COLUMNS:,} columns, the limit")
    titles, units = ([column.partition("\n")[part] for column in frame.columns] for part in (0, 2))
    rows = [list(row) for row in zip(*map(_cells, frame), strict=True)]
    return Layout(form, compression, _names(titles, rows), titles, units, rows, encoding)


def as_text(column: pl.Series) -> pl.Series:
    """A cast would drop the fractions of a time of day."""
    return column.dt.to_string("%H:%M:%S%.f") if column.dtype == pl.Time else column.cast(pl.String)


def _cells(column: pl.Series) -> Row:
    if column.dtype == pl.Duration:
        column = column.dt.total_nanoseconds() / 1e9
    if column.dtype.is_nested() or column.dtype == pl.Binary:
        return ["(not a number)"] * len(column)
    return as_text(column).fill_null("").to_list()


def _padded(row: Row, count: int) -> Row:
    return (row + [""] * count)[:count]


def _names(titles: Row, rows: list[Row]) -> list[str]:
    """Normalised names. A repeated name is ignored if it repeats the data too, and otherwise gets ``_copy2``."""
    names = ["" if title.startswith(("Unnamed: ", "__index_level")) else normalise(title) for title in titles]
    if names[:1] == [""] or (
        names[-1:] == [""] and titles[-1].startswith("__index_level")
    ):  # pandas' index may be the time
        at = 0 if names[0] == "" else len(names) - 1
        is_dated = rows and all(re.search(r"\d\d:\d\d", "".join(row[at : at + 1])) for row in rows[:3])
        names[at] = "index_time" if is_dated else ""
    if len(set(names)) == len(names):
        return names
    columns = list(zip_longest([""] * len(names), *rows, fillvalue=""))
    seen: dict[str, list[tuple[str, ...]]] = {}
    for position, name in enumerate(names):
        earlier = seen.setdefault(name, [])
        if name and earlier:
            is_copy = columns[position] in earlier and len(set(columns[position][1:])) > 1
            names[position] = "" if is_copy else f"{name}_copy{len(earlier) + 1}"
        earlier.append(columns[position])
    return names
