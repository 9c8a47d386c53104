"""Find the input files under a SOURCE: a folder, a single file or a zip archive, on any fsspec URL."""

import posixpath
import re
import stat
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from natsort import natsort_keygen

from millsight.errors import MillsightError, UsageError
from millsight.files import inventory, storage

OUTPUT_MARKER = ".millsight"
"""The file that marks a folder as one of our outputs, which is never read as a source."""

_DATA = re.compile(
    r"\.(?:(?:csv|tsv|txt|dat|log)(?:\.(?:gz|zst|zstd|bz2|xz))?|gz|zst|parquet|pq|tdms|xlsx?|zip)$", re.I
)
_HIDDEN = re.compile(r"(?:^|/)(?:\.|~\$|__MACOSX/|\$RECYCLE\.BIN/|System Volume Information/|_temporary/)")
_PROSE = re.compile(r"(?:^|/)(?:(?:read_?me|licen[cs]e|changelog)[^/]*|(?:notes?|\w*sums)\.txt)$", re.I)

Listing = dict[str, tuple[int, str]]
"""Size and version stamp by relative path."""


@dataclass(frozen=True)
class SourceFile:
    """One input file, known from a listing alone."""

    name: str
    """The posix path relative to SOURCE, such as ``c1.zip/c1/c_1_001.csv`` for a member of an archive.

    Accents are composed, as people type them and unlike how macOS stores them.
    """
    url: str
    """Where the file is stored; for a member, where its archive is."""
    size: int
    fingerprint: str
    """Changes when the content does."""
    member: str | None = None
    """The path inside the archive."""


def source_file(url: str) -> SourceFile:
    """The file at a path or URL, whatever its name."""
    url = storage.absolute(url)
    info = _info(url)
    if info["type"] == "directory":
        raise MillsightError(f"{url} is a folder, where a file is needed")
    return _source_file(url.rpartition("/")[2], url, info["size"], _stamp(info))


def list_source(url: str) -> list[SourceFile]:
    """Every data file of a folder, file or zip archive, in natural name order. Exports among others are none."""
    url = storage.absolute(url)
    if _info(url)["type"] == "directory":
        listing = dict(_walk(Path(url))) if storage.is_local(url) else _find(url)
        found = [_source_file(name, f"{url}/{name}", *listing[name]) for name in _data_names(listing)]
        exports = _exports(url, listing)
        found = [file for file in found if exports.get(file.name) != file.fingerprint] or found
        files = [member for file in found for member in _unpack(file, prefix=f"{file.name}/")]
    else:
        files = _unpack(source_file(url), prefix="")
    if not files:
        raise MillsightError(f"{url} holds no data files (CSV or other delimited text, Parquet, TDMS or xlsx)")
    natural = natsort_keygen()
    return sorted(files, key=lambda file: (natural(file.name.casefold()), file.name))


def _source_file(name: str, url: str, size: int, stamp: str) -> SourceFile:
    return SourceFile(unicodedata.normalize("NFC", name), url, size, f"{size}-{stamp}")


def _info(url: str) -> dict[str, Any]:
    filesystem, path = storage.locate(url)
    try:
        info: dict[str, Any] = filesystem.info(path)
    except (FileNotFoundError, NotADirectoryError):
        raise MillsightError(f"{url} does not exist") from None
    return info | {"mtime": Path(url).stat().st_mtime_ns} if storage.is_local(url) else info


def _stamp(info: dict[str, Any]) -> str:
    keys = ("ETag", "etag", "md5Hash", "mtime", "LastModified", "last_modified", "updated", "created")
    return next((str(info[key]).strip('"') for key in keys if info.get(key)), "")


def _walk(folder: Path, prefix: str = "", above: tuple[Path, ...] = ()) -> Iterator[tuple[str, tuple[int, str]]]:
    """List a local folder through its symbolic links, except those that lead back up."""
    above = (*above, folder.resolve())
    for path in folder.iterdir():
        if path.name not in (OUTPUT_MARKER, inventory.EXPORTED) and _HIDDEN.match(f"{path.name}/"):
            continue
        try:
            status = path.stat()
        except OSError:
            if path.is_symlink() and not _DATA.search(path.name):
                continue
            raise
        if stat.S_ISREG(status.st_mode):
            yield prefix + path.name, (status.st_size, str(status.st_mtime_ns))
        elif stat.S_ISDIR(status.st_mode) and path.resolve() not in above:
            yield from _walk(path, f"{prefix}{path.name}/", above)


def _find(url: str) -> Listing:
    filesystem, path = storage.locate(url)
    return {
        name.removeprefix(path).lstrip("/"): (info["size"], _stamp(info))
        for name, info in filesystem.find(path, detail=True).items()
    }


def _exports(url: str, listing: Listing) -> inventory.Inventory:
    """The inventories of all exports below a folder, as one. A damaged one says nothing of any file."""
    exported: inventory.Inventory = {}
    for folder, _, name in (each.rpartition("/") for each in listing):
        if name == inventory.EXPORTED:
            with suppress(UsageError):
                own = inventory.read(posixpath.join(url, folder, name))
                exported |= {posixpath.join(folder, file): fingerprint for file, fingerprint in own.items()}
    return exported


def _data_names(listing: Listing) -> list[str]:
    outputs = tuple(name.removesuffix(OUTPUT_MARKER) for name in listing if name.rpartition("/")[2] == OUTPUT_MARKER)
    return [
        name
        for name in listing
        if _DATA.search(name) and not (_HIDDEN.search(name) or _PROSE.search(name) or name.startswith(outputs))
    ]


def _unpack(file: SourceFile, *, prefix: str) -> list[SourceFile]:
    """The members of a zip archive. Any other file stands for itself, as does a broken archive, to be rejected."""
    if not file.name.lower().endswith(".zip"):
        return [file]
    filesystem, path = storage.locate(file.url)
    try:
        with filesystem.open(path, "rb") as stream, zipfile.ZipFile(stream) as archive:
            members = {re.sub(r"^(?:\.?/)+", "", info.filename.replace("\\", "/")): info for info in archive.infolist()}
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError):
        return [file]
    listing = {name: (info.file_size, f"{info.CRC:08x}") for name, info in members.items()}
    return [
        replace(_source_file(prefix + name, file.url, *listing[name]), member=members[name].filename)
        for name in _data_names(listing)
    ]
