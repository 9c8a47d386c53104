"""Logs with a record on each line and no header: JSON lines, and ESPHome's console."""

import re
from collections.abc import Iterator
from contextlib import suppress

import polars as pl

from millsight.readers import limits, streams
from millsight.readers.sources import SourceFile

JSON, ESPHOME = "JSON lines", "ESPHome log"
_JSON = re.compile(r'^(?P<prefix>[^{"]*)(?P<record>\{\s*".*\})[\s,]*$')
_ESPHOME = re.compile(
    r"(?P<time>(?:\d{4}-\d\d-\d\d[ T])?\d\d:\d\d:\d\d(?:\.\d+)?)\].*'(?P<tag>[^']+)': Sending state (?P<value>\S+) "
    r"(?P<unit>\S*) ?with"
)
_PREFIX = "time before the record"
_TIME_IN_PREFIX = r"((?:\d[-./\d]{7,9}[ T])?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?)"


def form_of(text: bytes) -> str | None:
    """Which of the two forms a text's first lines have, if either."""
    head = text[: 2**16]
    if b"{" not in head and b"Sending state" not in head:
        return None
    lines = [line for line in head.decode(errors="replace").splitlines()[: limits.HEAD_LINES] if line.strip()]
    if any(map(_ESPHOME.search, lines)):
        return ESPHOME
    return JSON if 3 * sum(bool(_JSON.match(line)) for line in lines) >= len(lines) else None


def batches(file: SourceFile, form: str, encoding: str, *, is_head: bool) -> Iterator[pl.DataFrame]:
    """Lines of any other shape are passed over. The first records say which fields there are."""
    schema = None
    for block in streams.line_blocks(file, encoding, None):
        block = block[: block.find(b"\n", 2**18) + 1 or None] if is_head else block
        block = block if block.isascii() else block.decode("utf_8_sig", "replace").encode()
        if form == ESPHOME:
            lines = pl.read_lines(block).to_series()
            states = lines.filter(lines.str.contains("Sending state", literal=True))
            yield states.str.extract_groups(_ESPHOME.pattern).struct.unnest().drop_nulls("tag")
            continue
        schema = schema or _schema_of(_records(block[: 2**18])[1].head(limits.HEAD_LINES).str.json_path_match("$"))
        frame = _decoded(block, schema)
        while nested := [name for name, kind in frame.schema.items() if kind == pl.Struct]:
            frame = frame.unnest(nested, separator=".")
        yield frame


def _decoded(block: bytes, schema: pl.Struct) -> pl.DataFrame:
    """The last column has the time that stands before a record, if any does."""
    with suppress(pl.exceptions.ComputeError):  # a prefix, or a line that was cut short
        if block.startswith(b"{"):
            return pl.read_ndjson(block, schema=schema.to_schema()).with_columns(pl.lit(None, pl.String).alias(_PREFIX))
    prefixes, records = _records(block)
    fields = records.str.json_path_match("$").str.json_decode(schema).struct.unnest()
    return fields.with_columns(prefixes.str.extract(_TIME_IN_PREFIX).alias(_PREFIX))


def _records(block: bytes) -> tuple[pl.Series, pl.Series]:
    """What stands before each, and the records."""
    lines = pl.read_lines(block.decode(errors="ignore").encode()).to_series().str.strip_chars_end(", \r")
    lines = lines.filter(lines.str.contains("{", literal=True))
    prefixes, rest = lines.str.splitn("{", 2).struct.unnest()
    return prefixes, "{" + rest


def _schema_of(records: pl.Series) -> pl.Struct:
    """Their fields, with whole numbers widened, since a later one may have decimals."""

    def widened(kind: pl.DataType) -> pl.DataType:
        if isinstance(kind, pl.Struct):
            return pl.Struct({field.name: widened(field.dtype) for field in kind.fields})  # type: ignore[arg-type]
        return pl.Float64() if kind == pl.Null or kind.is_integer() else kind

    return pl.Struct(
        {
            name: widened(kind)
            for name, kind in pl.read_ndjson(
                "\n".join(records.drop_nulls()).encode(), infer_schema_length=None
            ).schema.items()
        }
    )
