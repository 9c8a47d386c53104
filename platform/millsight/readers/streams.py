"""A file's bytes: out of its archive, decompressed, and in blocks of whole lines."""

import codecs
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, cast

import pyarrow as pa

from millsight.errors import UnusableFileError, raise_if_storage_failed
from millsight.filesystems import storage
from millsight.readers import limits
from millsight.readers.sources import SourceFile

type Piece = tuple[int, int]
"""A half-open range of bytes, holding the lines that start in it, or of a Parquet file's row groups."""

BLOCK_BYTES = 16 * limits.MB
_REMOTE_BLOCK_BYTES = limits.MB

_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\xfd7zXZ": "xz"} | {
    b"BZh%d1AY" % level: "bz2" for level in range(1, 10)
}
_DAMAGE = (gzip.BadGzipFile, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_ARROW_DAMAGE = ("zstd decompress", "bz2 decompress", "truncated compressed")  # Arrow raises these as plain OSError.


@dataclass(frozen=True)
class _Fetched(SourceFile):
    content: bytes = field(default=b"", repr=False)


def fetched(files: list[SourceFile]) -> list[SourceFile]:
    """The same files. The small remote ones are downloaded side by side, and then open with no request."""
    contents = storage.read_many([file.url for file in files if _is_one_request(file, _REMOTE_BLOCK_BYTES)])
    return [_Fetched(**vars(file), content=contents[file.url]) if file.url in contents else file for file in files]


def is_at_hand(file: SourceFile) -> bool:
    return isinstance(file, _Fetched) or storage.is_local(file.url)


@contextmanager
def opened(file: SourceFile, *, whole: bool = False) -> Iterator[tuple[IO[bytes], str]]:
    """A stream of the file's content, and the compression that was undone. ``whole`` if all of it will be read."""
    try:
        with ExitStack() as stack:
            stream = stack.enter_context(_stored(file, whole))
            if file.member is not None:
                stream = stack.enter_context(_member(stream, file.member))
            magic = stream.read(8)
            stream.seek(0)
            codec = next((name for mark, name in _CODECS.items() if magic.startswith(mark)), "")
            if codec:
                stream = stack.enter_context(_decompressed(stream, codec))
            yield stream, codec or ("zip" if file.member else "")
    except (*_DAMAGE, OSError) as error:
        raise_if_storage_failed(error)
        if isinstance(error, _DAMAGE) or str(error).lower().startswith(_ARROW_DAMAGE):
            raise UnusableFileError(f"its compressed data is damaged or cut short ({error})") from None
        raise


def read_rest(stream: IO[bytes], file: SourceFile, compression: str) -> bytes:
    """All that is left of a stream, within the limits."""
    blocks: list[bytes] = []
    total = 0
    while block := stream.read(BLOCK_BYTES):
        blocks.append(block)
        total += len(block)
        if compression:
            check_expansion(total, file.size)
        if max(total, file.size) > limits.WHOLE_BYTES:
            raise UnusableFileError(f"it is over {limits.WHOLE_BYTES // limits.MB:,} MB, the limit for a cut or table")
    return b"".join(blocks)


def unpacked_size(file: SourceFile) -> int:
    if not file.name.lower().endswith((".gz", ".zst", ".zstd", ".bz2", ".xz")):
        return file.size
    with opened(file, whole=True) as (stream, compression):
        return len(read_rest(stream, file, compression))


def line_blocks(file: SourceFile, encoding: str, piece: Piece | None) -> Iterator[bytes]:
    """The file, or a piece of it, as blocks of whole lines in UTF-8. Only the file's last line can lack its end."""
    decoder = codecs.getincrementaldecoder(encoding)(errors="replace")
    unfinished = b""
    for raw in _raw_blocks(file, piece):
        block = unfinished + (raw if encoding == "utf_8" else decoder.decode(raw).encode())
        end = (block.rfind(b"\n") + 1) or (block.rfind(b"\r") + 1)
        block, unfinished = block[:end], block[end:]
        check_line(len(unfinished))
        if len(raw) < BLOCK_BYTES:
            block, unfinished = block + unfinished, b""
        if block:
            yield block
    if unfinished:
        yield unfinished


def check_line(length: int) -> None:
    if length > limits.LINE_BYTES:
        raise UnusableFileError(f"it has a line longer than {limits.LINE_BYTES // limits.MB} MB, the limit")


def check_expansion(expanded: int, stored: int) -> None:
    if expanded > max(limits.EXPANSION_FLOOR_BYTES, limits.EXPANSION * stored):
        raise UnusableFileError(
            f"it expands to over {limits.EXPANSION} times its size, the limit; if it is real data, unpack it first"
        )


def _raw_blocks(file: SourceFile, piece: Piece | None) -> Iterator[bytes]:
    with opened(file) as (stream, compression):
        if compression:
            total = 0
            while block := stream.read(BLOCK_BYTES):
                check_expansion(total := total + len(block), file.size)
                yield block
            return
        start, end = piece or (0, sys.maxsize)
        length = stream.seek(0, io.SEEK_END)

        def next_line(offset: int) -> int:
            """Found before the block is read, which then needs no copying to end on a line."""
            if not 0 < offset < length:
                return min(offset, length)
            stream.seek(offset - 1)
            rest = len(stream.readline(limits.LINE_BYTES + 1))
            if piece:
                check_line(rest)
            return offset - 1 + rest

        start = next_line(start)
        while start < min(end, length):
            stop = next_line(min(start + BLOCK_BYTES, end))
            stream.seek(start)
            yield stream.read(stop - start)
            start = stop


def _stored(file: SourceFile, whole: bool) -> IO[bytes]:
    if isinstance(file, _Fetched):
        return io.BytesIO(file.content)
    if storage.is_local(file.url):
        return Path(file.url).open("rb")
    if _is_one_request(file, limits.WHOLE_BYTES if whole else _REMOTE_BLOCK_BYTES):
        return io.BytesIO(storage.read_bytes(file.url))
    filesystem, path = storage.locate(file.url)
    return cast(IO[bytes], io.BufferedReader(filesystem.open(path, "rb", block_size=_REMOTE_BLOCK_BYTES)))


def _is_one_request(file: SourceFile, most_bytes: int) -> bool:
    """Whether it is a remote file to download whole, where a stream would make three requests."""
    return not storage.is_local(file.url) and file.member is None and file.size <= most_bytes


def _member(stream: IO[bytes], name: str) -> IO[bytes]:
    archive = zipfile.ZipFile(stream)
    try:
        info = archive.getinfo(name)
        check_expansion(info.file_size, info.compress_size)
        return archive.open(info)
    except (KeyError, RuntimeError) as error:
        raise UnusableFileError(f"it cannot be taken from its archive ({error}); unpack the archive first") from None


def _decompressed(stream: IO[bytes], codec: str) -> IO[bytes]:
    if codec == "gzip":
        return cast(IO[bytes], gzip.GzipFile(fileobj=stream))
    if codec == "xz":
        return cast(IO[bytes], lzma.LZMAFile(stream))
    return cast(IO[bytes], pa.CompressedInputStream(stream, codec))
