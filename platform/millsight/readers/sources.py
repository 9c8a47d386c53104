"""Find the input files under a SOURCE: a folder, a single file or a zip archive, on any fsspec URL."""

import calendar
import os
import posixpath
import re
import stat
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from natsort import natsort_keygen

from millsight.artifacts.artifact import OUTPUT_MARKER
from millsight.errors import MillsightError, UsageError, raise_if_storage_failed
from millsight.filesystems import inventory, storage

TEXT_ENDING = r"\.(?:csv|tsv|txt|dat|log|lvm|jsonl|ndjson)(?:[-._]\d[-_\d]*|\.old)?"
"""With the number or date that a rotated log is given, as in ``power.csv.1`` and ``power.csv-20260105``."""
BINARY_ENDING = r"\.(?:gz|zst|parquet|pq|tdms|xlsx?|zip|npy|mat|h5|hdf5|wav)"
_DATA = re.compile(rf"(?:{TEXT_ENDING}(?:\.(?:zstd|bz2|xz))?|{BINARY_ENDING})$", re.I)
_HIDDEN = re.compile(r"(?:^|/)(?:\.|~\$|__MACOSX/|\$RECYCLE\.BIN/|System Volume Information/|_temporary/)")
_PROSE = re.compile(r"(?:^|/)(?:(?:read_?me|licen[cs]e|changelog)[^/]*|(?:notes?|\w*sums)\.txt)$", re.I)


class _Entry(NamedTuple):
    size: int
    stamp: str
    """Changes with the file's version."""
    problem: str = ""


Listing = dict[str, _Entry]
"""By relative path."""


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
    problem: str = ""
    """Why it cannot be opened, where the listing shows that."""


def source_file(url: str) -> SourceFile:
    """The file at a path or URL, whatever its name."""
    url = storage.absolute(url)
    info = _info(url)
    if info["type"] == "directory":
        raise MillsightError(f"{url} is a folder, where a file is needed")
    return _source_file(url.rpartition("/")[2], url, info["size"], _stamp(info))


def list_source(url: str, passed_over: list[str] | None = None) -> list[SourceFile]:
    """Every data file of a folder, file or zip archive, in natural name order. Exports among others are none.

    The names of files of other kinds are added to ``passed_over``.
    """
    url, others = storage.absolute(url), [] if passed_over is None else passed_over
    if _info(url)["type"] == "directory":
        listing = dict(_walk(url)) if storage.is_local(url) else _find(url)
        found = [_source_file(name, f"{url}/{name}", *listing[name]) for name in _data_names(listing, others)]
        exports = _exports(url, listing)
        found = [file for file in found if exports.get(file.name) != file.fingerprint] or found
        files = [member for file in found for member in _unpack(file, others, prefix=f"{file.name}/")]
    else:
        files = _unpack(source_file(url), others, prefix="")
    natural = natsort_keygen()
    return sorted(files, key=lambda file: (natural(file.name.casefold()), file.name))


def written_at(file: SourceFile) -> float:
    """In seconds since 1970, or 0 where that is not known. An archive keeps no zone, so its times are taken as UTC."""
    if not file.member:
        return storage.modified(file.url)
    filesystem, path = storage.locate(file.url)
    with filesystem.open(path, "rb") as stream, zipfile.ZipFile(stream) as archive, suppress(ValueError):
        return calendar.timegm(archive.getinfo(file.member).date_time)
    return 0


def no_data_files(url: str) -> MillsightError:
    return MillsightError(f"{url} holds no data files (delimited text, JSON lines, Parquet, xlsx, TDMS or arrays)")


def _source_file(name: str, url: str, size: int, stamp: str, problem: str = "") -> SourceFile:
    return SourceFile(unicodedata.normalize("NFC", name), url, size, f"{size}-{stamp}", problem=problem)


def _info(url: str) -> dict[str, Any]:
    filesystem, path = storage.locate(url)
    try:
        info: dict[str, Any] = filesystem.info(path)
    except FileNotFoundError, NotADirectoryError:
        raise MillsightError(f"{url} does not exist") from None
    return info | {"mtime": Path(url).stat().st_mtime_ns} if storage.is_local(url) else info


def _stamp(info: dict[str, Any]) -> str:
    keys = ("ETag", "etag", "md5Hash", "mtime", "LastModified", "last_modified", "modify", "updated", "created")
    return next((str(info[key]).strip('"') for key in keys if info.get(key)), "")


def _walk(folder: str, prefix: str = "", above: tuple[str, ...] = ()) -> Iterator[tuple[str, _Entry]]:
    """List a local folder through its symbolic links, except those that lead back up."""
    above = (*above, os.path.realpath(folder))
    with os.scandir(folder) as entries:
        shown = [e for e in entries if e.name in (OUTPUT_MARKER, inventory.EXPORTED) or not _HIDDEN.match(f"{e.name}/")]
    for entry in shown:
        name = prefix + entry.name
        try:
            status = entry.stat()
        except OSError as error:
            if entry.is_symlink():
                yield name, _Entry(0, "", f"is a link to {Path(entry.path).readlink()}: {error.strerror}")
            elif not isinstance(error, FileNotFoundError):
                yield name, _Entry(0, "", f"cannot be read: {error.strerror}")
            continue
        problem = "" if os.access(entry.path, os.R_OK) else "cannot be read: Permission denied"
        if stat.S_ISREG(status.st_mode) or (problem and entry.name != "lost+found"):
            yield name, _Entry(status.st_size, str(status.st_mtime_ns), problem)
        elif stat.S_ISDIR(status.st_mode) and not problem and os.path.realpath(entry.path) not in above:
            yield from _walk(entry.path, f"{name}/", above)


def _find(url: str) -> Listing:
    filesystem, path = storage.locate(url)
    return {
        name.removeprefix(path).lstrip("/"): _Entry(info["size"], _stamp(info))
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


def _data_names(listing: Listing, others: list[str]) -> list[str]:
    outputs = tuple(name.removesuffix(OUTPUT_MARKER) for name in listing if name.rpartition("/")[2] == OUTPUT_MARKER)
    found: list[str] = []
    for name, entry in listing.items():
        if not (_HIDDEN.search(name) or name.startswith(outputs)):
            is_data = _DATA.search(name) or (entry.problem and not posixpath.splitext(name)[1])
            (found if is_data and not _PROSE.search(name) else others).append(name)
    return found


def _unpack(file: SourceFile, others: list[str], *, prefix: str) -> list[SourceFile]:
    """The members of a zip archive. Any other file stands for itself, as does a broken archive, to be rejected."""
    if file.problem or not file.name.lower().endswith(".zip"):
        return [file]
    filesystem, path = storage.locate(file.url)
    try:
        with filesystem.open(path, "rb") as stream, zipfile.ZipFile(stream) as archive:
            members = {re.sub(r"^(?:\.?/)+", "", info.filename.replace("\\", "/")): info for info in archive.infolist()}
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        raise_if_storage_failed(error)
        return [file]
    listing = {name: _Entry(info.file_size, f"{info.CRC:08x}") for name, info in members.items()}
    return [
        replace(_source_file(prefix + name, file.url, *listing[name]), member=members[name].filename)
        for name in _data_names(listing, others)
    ]
