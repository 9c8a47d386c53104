"""Read the formats that are not delimited text, through their own libraries."""

import errno
import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import polars as pl
import pyarrow as pa

from millsight.errors import UnusableFileError
from millsight.readers import arrays, limits, lines, streams
from millsight.readers.sources import SourceFile
from millsight.readers.streams import Piece

_FORMATS = arrays.FORMATS | {b"PAR1": "Parquet", b"TDSm": "TDMS", b"PK\x03\x04": "Excel", b"\xd0\xcf\x11\xe0": "Excel"}

_DAY_ZERO = r"^1899-12-3[01] "
"""The date that a cell with only a time of day is given."""
_BATCH_CELLS = 4_000_000


def form_of(head: bytes) -> str:
    form = _FORMATS.get(head[:4], "text")
    is_only_a_word = form in ("MATLAB", "WAV") and b"\0" not in head[:256]
    return "text" if is_only_a_word else form


def batches(
    file: SourceFile, form: str, *, piece: Piece | None = None, rows: int | None = None, encoding: str = ""
) -> Iterator[pl.DataFrame]:
    """A file's rows under its own column names; ``rows`` at a time, where the format allows."""
    with _library_errors(form):
        if form in (lines.JSON, lines.ESPHOME):
            yield from lines.batches(file, form, encoding, is_head=bool(rows))
            return
        with _seekable(file) as stream:
            if form in arrays.FORMATS.values():
                yield arrays.table(stream, form)
            else:
                yield from _parquet(stream, piece, rows) if form == "Parquet" else _tdms(stream, rows)


def row_group_bytes(file: SourceFile) -> list[int]:
    with _library_errors("Parquet"), _seekable(file) as stream:
        metadata = _parquet_file(stream).metadata
        return [metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups)]


def column_extremes(file: SourceFile, position: int) -> pl.Series | None:
    """Each row group's least and greatest time or number in a Parquet column, if the footer has them all."""
    with _library_errors("Parquet"), _seekable(file) as stream:
        parquet = _parquet_file(stream)
        kind = parquet.schema_arrow.field(position).type
        is_time = pa.types.is_timestamp(kind)
        is_flat = not any(pa.types.is_nested(field.type) for field in parquet.schema_arrow)
        if (
            not is_flat
            or _instants(parquet)
            or not (is_time or pa.types.is_signed_integer(kind) or pa.types.is_float64(kind))
        ):
            return None
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        statistics = [group.column(position).statistics for group in groups if group.num_rows]
        if not all(each is not None and each.has_min_max for each in statistics):
            return None
        extremes = pl.Series(pa.array([x for each in statistics for x in (each.min_raw, each.max_raw)], kind))
        return extremes if is_time else extremes.cast(pl.Float64)


def workbook_as_csv(content: bytes) -> bytes:
    """A workbook's one table as text, so that titles, units and headers are found as in any other file."""
    import fastexcel

    with _library_errors("Excel"):
        if zipfile.is_zipfile(io.BytesIO(content)):
            parts = zipfile.ZipFile(io.BytesIO(content)).infolist()
            streams.check_expansion(sum(part.file_size for part in parts), len(content))
            if not any(part.filename.startswith("xl/") for part in parts):
                raise UnusableFileError("it is a zip archive, where one file is needed; unpack it first")
        workbook = fastexcel.read_excel(content)
        sheets = [workbook.load_sheet(name, header_row=None, dtypes="string") for name in workbook.sheet_names]
        sheets = [sheet for sheet in sheets if sheet.visible == "visible" and sheet.height]
        tables = [sheet for sheet in sheets if sheet.width > 1 and sheet.height > 1] or sheets
        if len(tables) > 1:
            titles = ", ".join(sheet.name for sheet in tables)
            raise UnusableFileError(f"it has tables on several sheets ({titles}); keep one, or save it as CSV")
        if not tables:
            return b""
        cells = tables[0].to_polars().select(pl.all().str.replace(_DAY_ZERO, ""))
        return cells.write_csv(include_header=False).encode()


@contextmanager
def _library_errors(form: str) -> Iterator[None]:
    """Turn a library's complaint about content into a refusal. These libraries share no base class for them."""
    try:
        yield
    except (Exception, pl.exceptions.PanicException) as error:
        storage_failed = isinstance(error, OSError) and not _is_damage(error)
        if storage_failed or isinstance(error, UnusableFileError | MemoryError) or _is_client_error(error):
            raise
        raise UnusableFileError(f"it is not a readable {form} file ({str(error).partition(chr(10))[0]})") from None


def _is_damage(error: OSError) -> bool:
    """Arrow reports damage as a bare OSError, and a seek to a damaged offset is EINVAL.

    A storage failure has another errno, or a type of its own.
    """
    return type(error) is OSError and error.errno in (None, errno.EINVAL) and error.__cause__ is None


def _is_client_error(error: BaseException) -> bool:
    return type(error).__module__.startswith(("botocore", "aiobotocore", "aiohttp", "fsspec", "gcsfs", "azure"))


@contextmanager
def _seekable(file: SourceFile) -> Iterator[IO[bytes]]:
    with streams.opened(file) as (stream, compression):
        yield io.BytesIO(streams.read_rest(stream, file, compression)) if compression else stream


def _parquet_file(stream: IO[bytes]) -> Any:
    import pyarrow.parquet

    return pyarrow.parquet.ParquetFile(stream, buffer_size=limits.MB, pre_buffer=False)


def _parquet(stream: IO[bytes], piece: Piece | None, rows: int | None) -> Iterator[pl.DataFrame]:
    parquet = _parquet_file(stream)
    groups = range(parquet.num_row_groups)[slice(*piece or (None,))]
    size = rows or _BATCH_CELLS // max(len(parquet.schema_arrow), 4)
    if not parquet.metadata.num_rows:
        yield pl.DataFrame(pa.Table.from_batches([], parquet.schema_arrow))
        return
    for batch in parquet.iter_batches(size, row_groups=groups, use_threads=False):
        frame = pl.DataFrame(batch).with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
        yield frame.with_columns(frame[name].dt.replace_time_zone("UTC") for name in _instants(parquet))


def _instants(parquet: Any) -> list[str]:
    """The columns of times that are in UTC without saying so: Spark's INT96, and all of InfluxDB's."""
    is_influx = any(
        key.lower().startswith(b"iox:")
        for each in (parquet.schema_arrow, *parquet.schema_arrow)
        for key in each.metadata or {}
    )
    old = {
        column.path
        for column in map(parquet.schema.column, range(len(parquet.schema)))
        if column.physical_type == "INT96"
    }
    plain = (field for field in parquet.schema_arrow if pa.types.is_timestamp(field.type) and not field.type.tz)
    return [field.name for field in plain if is_influx or field.name in old]


def _tdms(stream: IO[bytes], rows: int | None) -> Iterator[pl.DataFrame]:
    try:
        from nptdms import TdmsFile
    except ImportError:
        raise UnusableFileError("reading TDMS needs an extra: pip install 'millsight[tdms]'") from None

    tdms = TdmsFile.open(stream)
    channels = [channel for group in tdms.groups() for channel in group.channels() if len(channel) > 1]
    timings = {(len(channel), channel.properties.get("wf_increment")) for channel in channels}
    if len({length for length, _ in timings}) != 1 or len({step for _, step in timings if step}) > 1:
        raise UnusableFileError("it needs channels of one length and rate; export the ones you need to their own file")
    are_distinct = len({channel.name for channel in channels}) == len(channels)
    size = rows or _BATCH_CELLS // max(len(channels), 4)
    for start in range(0, len(channels[0]), size):
        columns = {_title(channel, are_distinct): channel.read_data(start, size) for channel in channels}
        frame = pl.DataFrame(columns).with_columns(pl.col(pl.Datetime).dt.replace_time_zone("UTC"))
        yield frame.with_columns(**_waveform_time(channels[0].properties, start, frame))


def _title(channel: Any, is_distinct: bool) -> str:
    """A channel's name, with its unit after a line break, where ``layout`` looks for it."""
    name = channel.name if is_distinct else f"{channel.group_name} {channel.name}"
    return f"{name}\n{channel.properties.get('unit_string', '')}"


def _waveform_time(properties: dict[str, Any], start: int, frame: pl.DataFrame) -> dict[str, pl.Series]:
    if not properties.get("wf_increment") or pl.Datetime in frame.dtypes:
        return {}
    seconds = properties.get("wf_start_offset", 0.0) + properties["wf_increment"] * np.arange(start, start + len(frame))
    origin = properties.get("wf_start_time")
    if origin is None or origin < np.datetime64("1990"):  # LabVIEW writes 1904 for a relative time.
        return {"elapsed_s": pl.Series(seconds)}
    times = origin.astype("datetime64[ns]") + np.rint(seconds * 1e9).astype("timedelta64[ns]")
    return {"timestamp": pl.Series(times).dt.replace_time_zone("UTC")}
