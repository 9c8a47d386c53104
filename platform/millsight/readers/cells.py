"""Execute a layout: a file's rows as frames of the columns asked for."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import zip_longest

import numpy as np
import polars as pl

from millsight.errors import UnusableFileError
from millsight.readers import binary, streams
from millsight.readers.layout import Layout
from millsight.readers.numbers import to_numbers
from millsight.readers.sources import SourceFile
from millsight.readers.streams import Piece

type Wanted = Mapping[int, type[pl.DataType]]
"""Column types by position: Float32, Float64, or String for cells as they are (a binary format's times stay times)."""

_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n|$)")
_TAIL_BYTES = 16 * 1024


def frames(
    file: SourceFile,
    layout: Layout,
    wanted: Wanted,
    tally: Counter[str],
    *,
    piece: Piece | None = None,
    keep_last_line: bool = False,
) -> Iterator[pl.DataFrame]:
    """The wanted columns under their normalised names, a block at a time.

    Blank rows and repeats of the header are left out. A cell that is no number is null, and so is every cell of a row
    that has too many. ``tally`` counts the rows, and a last line that is dropped for being cut short.
    """
    if layout.separator:
        texts = _data_blocks(file, layout, piece)
        blocks: Iterator[pl.DataFrame] = (
            _parse(text if keep_last_line else _without_cut_line(text, layout, tally), layout, wanted) for text in texts
        )
    else:
        blocks = binary.batches(file, layout.format, piece=piece, encoding=layout.encoding)
    for block in blocks:
        tally["rows"] += len(block)
        yield pl.DataFrame(
            [_converted(block.to_series(at), kind, layout).alias(layout.names[at]) for at, kind in wanted.items()]
        )


def whole(file: SourceFile, layout: Layout, wanted: Wanted, tally: Counter[str]) -> pl.DataFrame:
    blocks = list(frames(file, layout, wanted, tally))
    if not any(map(len, blocks)):
        raise UnusableFileError("it has no data rows")
    return blocks[0] if len(blocks) == 1 else pl.concat(blocks)


def clean_together(files: list[tuple[SourceFile, Layout]], wanted: Wanted) -> tuple[pl.DataFrame, list[int]] | None:
    """The rows of text files of one dialect in one frame, and how many each has. None if any row needs mending."""
    texts, layout = [b"".join(_data_blocks(*each, None)) for each in files], files[0][1]
    if layout.width > len(layout.names) or any(_without_cut_line(text, layout, Counter()) != text for text in texts):
        return None
    texts = [text if text.endswith(b"\n") else text + b"\n" for text in texts]
    frame, rows = _typed(b"".join(texts), layout, wanted), [text.count(b"\n") for text in texts]
    if frame is None or len(frame) != sum(rows) or any(frame.to_series(at).has_nulls() for at in wanted):
        return None
    return frame[:, list(wanted)], rows


def _converted(cells: pl.Series, kind: type[pl.DataType], layout: Layout) -> pl.Series:
    if kind == pl.String or cells.dtype == kind:
        return cells
    if cells.dtype == pl.Duration:
        return cells.dt.total_nanoseconds() / 1e9
    return to_numbers(cells, decimal=layout.decimal, separator=layout.separator).cast(kind)


def _data_blocks(file: SourceFile, layout: Layout, piece: Piece | None) -> Iterator[bytes]:
    is_held = layout.content is not None and piece is None
    blocks = [layout.content or b""] if is_held else streams.line_blocks(file, layout.encoding, piece)
    skip = 0 if piece and piece[0] else layout.skip_lines
    for block in blocks:
        start = 0
        while skip and start < len(block) and (line := _LINE.match(block, start)):
            start, skip = line.end(), skip - 1
        if start < len(block):
            yield block[start:].removeprefix(b"\xef\xbb\xbf")


def _parse(block: bytes, layout: Layout, wanted: Wanted) -> pl.DataFrame:
    """All of a block's columns: typed at once where it is clean, and otherwise as text."""
    if layout.separator == " ":
        block = b"\n".join(b" ".join(line.split()) for line in block.splitlines()) + b"\n"
    if (frame := _typed(block, layout, wanted)) is None:
        frame = _as_text(block, layout)
    if frame.to_series(max(wanted)).has_nulls():
        has_text = pl.col(pl.String).str.contains(r"\S").fill_null(False)
        frame = frame.filter(pl.any_horizontal(has_text, pl.exclude(pl.String).is_not_null()))
    if beyond := frame.columns[len(layout.names) :]:
        fits = pl.all_horizontal(pl.col(beyond).is_null())
        frame = frame.select(pl.when(fits).then(pl.all()).name.keep())
    return frame


def _typed(block: bytes, layout: Layout, wanted: Wanted) -> pl.DataFrame | None:
    """None unless the block has no quotes, and every wanted cell is blank or a number with a decimal point."""
    has_numbers = any(kind != pl.String for kind in wanted.values())
    has_points = layout.decimal == "." or (layout.decimal is None and layout.separator in ", ")
    if has_numbers and has_points and b'"' not in block and b"\n" in block[:_TAIL_BYTES]:
        return _polars(block, layout, [wanted.get(at, pl.String) for at in range(layout.width)], is_quoted=False)
    return None


def _polars(block: bytes, layout: Layout, kinds: list[type[pl.DataType]], *, is_quoted: bool) -> pl.DataFrame | None:
    try:
        return pl.read_csv(
            block,
            has_header=False,
            separator=layout.separator,
            quote_char='"' if is_quoted else None,
            schema={str(position): kind for position, kind in enumerate(kinds)},
            missing_columns="insert",
        )
    except pl.exceptions.PolarsError:
        return None


def _as_text(block: bytes, layout: Layout) -> pl.DataFrame:
    """Stripped cells, null where blank, with one more column for whatever lies beyond the last."""
    block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\0", b"").rstrip(b"\x1a")
    frame, is_quoted = None, b'"' in block
    if not is_quoted or _quotes_are_plain(block, layout.separator):
        frame = _polars(block, layout, [pl.String] * (layout.width + 1), is_quoted=is_quoted)
    if frame is None:
        frame = _irregular(block, layout)
    frame = frame.select(pl.all().str.strip_chars().str.strip_prefix("\ufeff").replace("", None))
    for row in (layout.titles, layout.units):
        if repeats := [pl.nth(at).str.strip_chars("[]() ") == x.strip("[]() ") for at, x in enumerate(row[:8]) if x]:
            frame = frame.filter(~pl.all_horizontal(repeats).fill_null(False))
    return frame


def _quotes_are_plain(block: bytes, separator: str) -> bool:
    """Whether each pair of quotes wraps a whole cell on one line, as Polars requires."""
    text = np.frombuffer(b"\n" + block + b"\n", np.uint8)
    quotes = np.flatnonzero(text == ord('"'))
    if (np.searchsorted(quotes, np.flatnonzero(text == ord("\n"))) % 2).any():
        return False
    return bool(np.isin(np.r_[text[quotes[::2] - 1], text[quotes[1::2] + 1]], list(f'\n"{separator}'.encode())).all())


def _irregular(block: bytes, layout: Layout) -> pl.DataFrame:
    """Ragged rows and loose quotes, which the standard library reads the way a spreadsheet does."""
    width = layout.width
    lines = io.StringIO(block.decode(errors="replace"))
    try:
        rows = list(csv.reader(lines, delimiter=layout.separator, skipinitialspace=True))
    except csv.Error as error:
        raise UnusableFileError(f"it has an overlong cell or a quote that is never closed ({error})") from None
    if len(rows) < block.count(b"\n"):
        for cell in (cell for row in rows for cell in row if "\n" in cell):
            if any(line.count(layout.separator) >= width - 1 for line in cell.splitlines()[1:]):
                raise UnusableFileError(f"the quote before {cell[:40]!r} is never closed")
    cells = zip_longest([""] * (width + 1), *([*row[:width], "".join(row[width:])] for row in rows), fillvalue="")
    return pl.DataFrame({str(at): pl.Series(column[1:], dtype=pl.String) for at, column in enumerate(cells)})


def _without_cut_line(block: bytes, layout: Layout, tally: Counter[str]) -> bytes:
    """Drop an unended last line if it lacks cells or decimals that all the lines before it have."""
    if block.endswith((b"\n", b"\r")):
        return block
    *earlier, last = block[-_TAIL_BYTES:].splitlines()[-21:]
    separator, earlier = layout.separator.encode(), [line for line in earlier[1:] if line]
    if not earlier or not last.strip(b" \t\0\x1a" + separator):
        return block

    def decimals(line: bytes) -> int:
        number = re.fullmatch(rb"\s*[+-]?\d*([.,][\dEe+-]*)?\s*", line.rpartition(separator)[2])
        return len(number[1] or b"") if number else -1

    usual = {decimals(line) for line in earlier}
    lacks_cells = last.count(separator) < min(line.count(separator) for line in earlier)
    lacks_decimals = len(earlier) >= 8 and len(usual) == 1 and 0 <= decimals(last) < min(usual)
    if not (lacks_cells or lacks_decimals or last.count(b'"') % 2):
        return block
    tally.update(rows=1, rows_cut_short=1)
    return block[: -len(last)]
