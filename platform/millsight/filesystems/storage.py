"""Whole-object reads and atomic writes on any fsspec URL."""

import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import fsspec
from fsspec.implementations.local import LocalFileSystem

from millsight.errors import StorageError, UsageError

DRAFT_NAME = r"\.[0-9a-f]{32}\.tmp"
"""What a killed local write leaves behind."""
_STAND_INS = {"?": "\ufdd0", "#": "\ufdd1", "::": "\ufdd2"}
"""A file's name may hold these, but fsspec would end the path there. Unicode keeps their stand-ins out of all text."""


def locate(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """The filesystem and path of a URL. A path is taken literally, whatever characters it holds."""
    protocol, separator, _ = url.partition("://")
    if not separator:
        return LocalFileSystem(auto_mkdir=True), url
    if protocol in ("s3", "s3a"):
        from millsight.filesystems.s3 import S3

        return S3(), S3._strip_protocol(url)
    try:
        # Object stores take this option. SFTP would hand it to its SSH client, and FTP cannot list without its cache.
        options = {"use_listings_cache": False} if fsspec.get_filesystem_class(protocol).async_impl else {}
        filesystem, path = fsspec.url_to_fs(_swap(url, _STAND_INS.items()), **options)
    except (ValueError, ImportError) as error:
        raise UsageError(f"Cannot open {protocol}:// URLs: {error}") from None
    except Exception as error:  # some connect at once, and each client has errors of its own
        raise StorageError(f"Cannot open {url}: {error}") from error
    filesystem.invalidate_cache()
    return filesystem, _swap(path, ((new, old) for old, new in _STAND_INS.items()))


def _swap(text: str, pairs: Iterable[tuple[str, str]]) -> str:
    for old, new in pairs:
        text = text.replace(old, new)
    return text


def absolute(location: str | Path) -> str:
    """A spelling of a path or URL that means the same in every process."""
    text = str(location).removeprefix("file://")
    if isinstance(location, Path) and text.partition(":/")[0] in {*fsspec.available_protocols()} - {"file"}:
        text = text.replace(":/", "://", 1)  # Path("s3://a/b") drops a slash
    if is_local(text):
        return str(Path(text).expanduser().resolve())
    if re.match(r"s3a?://[^/:@]+:[^@]*@", text):
        raise UsageError("A URL must not hold a password. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead.")
    if re.match(r"\w+://[^/:@]+:(?!\d+/)[^@]*@", text):  # HOST:PORT/a@b.csv holds none
        raise UsageError("A URL must not hold a password. Put it in fsspec's configuration instead.")
    if re.match(r"s3a?://(/|$)", text):
        raise UsageError(f"{text} names no bucket. Write s3://BUCKET/FOLDER.")
    return text.rstrip("/")


def is_local(url: str) -> bool:
    return "://" not in url


def exists(url: str) -> bool:
    filesystem, path = locate(url)
    return bool(filesystem.exists(path))


def read_bytes(url: str, start: int | None = None, end: int | None = None) -> bytes:
    filesystem, path = locate(url)
    content: bytes = filesystem.cat_file(path, start=start, end=end)
    return content


def read_many(urls: list[str]) -> dict[str, bytes]:
    """Objects of one filesystem, by URL, with their requests under way together. Those that are gone are left out."""
    if not urls:
        return {}
    filesystems, paths = zip(*map(locate, urls), strict=True)
    contents = filesystems[0].cat_ranges(list(paths), [None] * len(urls), [None] * len(urls), on_error="return")
    for content in contents:
        if isinstance(content, Exception) and not isinstance(content, FileNotFoundError):
            raise content
    return {url: content for url, content in zip(urls, contents, strict=True) if isinstance(content, bytes)}


def write_bytes(url: str, content: bytes, *, durable: bool = False) -> None:
    """Write an object so that no reader sees half of it; if ``durable``, not even after a power cut."""
    filesystem, path = locate(url)
    if not is_local(url):
        filesystem.pipe_file(path, content)
        return
    draft = Path(path).with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, url) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def create(url: str, content: bytes) -> None:
    """Write an object, or raise ``FileExistsError``. Of any number of callers, one succeeds."""
    filesystem, path = locate(url)
    if is_local(url):  # here fsspec looks first and writes afterwards
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).touch(exist_ok=False)
        write_bytes(url, content)
    elif not filesystem.async_impl and type(filesystem).cp_file is fsspec.AbstractFileSystem.cp_file:
        # Such as SFTP. Every output begins with this call, and its commit would need to copy.
        raise UsageError(f"{url.partition('://')[0]}:// URLs cannot hold an output. Use a folder or an s3:// URL.")
    else:
        filesystem.pipe_file(path, content, mode="create")


class File(NamedTuple):
    size: int
    modified: float
    """In seconds since 1970; 0 where the store does not say."""


def files_under(url: str) -> dict[str, File]:
    """Every file below a folder, relative to it. A folder that does not exist has none, and a file has one: ""."""
    filesystem, path = locate(url)
    if is_local(url):
        return {"": File(0, 0)} if Path(path).is_file() else dict(_local_files(path))
    return {
        name.removeprefix(path).lstrip("/"): File(info["size"], _modified(info))
        for name, info in filesystem.find(path, detail=True).items()
        if info["type"] != "directory" and not name.endswith("/")  # as a web console's "new folder" does
    }


def names_under(url: str) -> list[str]:
    return sorted(files_under(url))


def modified(url: str) -> float:
    """As in ``File``, and 0 for a file that is gone."""
    filesystem, path = locate(url)
    with suppress(FileNotFoundError):
        return _modified(filesystem.info(path))
    return 0


def _modified(info: dict[str, Any]) -> float:
    time = info.get("LastModified") or info.get("last_modified") or info.get("mtime")
    return time.timestamp() if isinstance(time, datetime) else time if isinstance(time, float) else 0


def _local_files(folder: str, prefix: str = "") -> Iterator[tuple[str, File]]:
    """Unlike fsspec's ``find``, this survives a file that another writer renames meanwhile."""
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _local_files(entry.path, f"{prefix}{entry.name}/")
            elif not entry.is_dir():
                with suppress(FileNotFoundError):
                    status = entry.stat()
                    yield prefix + entry.name, File(status.st_size, status.st_mtime)


def move(pairs: list[tuple[str, str]]) -> None:
    """Move files within one filesystem, from the first URL of each pair to the second."""

    def move_one(pair: tuple[str, str]) -> None:
        (filesystem, origin), (_, target) = map(locate, pair)
        if is_local(pair[0]):
            filesystem.mv(origin, target)
        else:
            filesystem.cp_file(origin, target)
            _remove_one(pair[0])

    in_threads(move_one, pairs)


def remove(urls: list[str]) -> None:
    in_threads(_remove_one, urls)


def _remove_one(url: str) -> None:
    """It may be gone already, as after a first try whose answer was lost."""
    filesystem, path = locate(url)
    with suppress(FileNotFoundError):
        filesystem.rm_file(path)


def remove_empty_folders(url: str) -> None:
    """A local folder and those below it, where they hold no file."""
    if is_local(url):
        for folder, _, _ in os.walk(url, topdown=False):
            with suppress(OSError):
                Path(folder).rmdir()


def in_threads[T, R](call: Callable[[T], R], items: Iterable[T], *, most: int = 16) -> list[R]:
    """Overlap the round trips of many small storage calls. After one has failed, no other starts."""
    failures: list[Exception] = []

    def call_one(item: T) -> R:
        if failures:
            raise failures[0]
        try:
            return call(item)
        except Exception as error:
            failures.append(error)
            raise

    with ThreadPoolExecutor(most) as pool:
        return list(pool.map(call_one, items))
