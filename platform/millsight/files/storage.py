"""Whole-object reads and atomic writes on any fsspec URL."""

import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import fsspec
from fsspec.implementations.local import LocalFileSystem

T = TypeVar("T")
R = TypeVar("R")


def locate(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """The filesystem and path of a URL. A local path is taken literally, whatever characters it holds."""
    protocol, separator, _ = url.partition("://")
    if not separator:
        return LocalFileSystem(auto_mkdir=True), url
    filesystem = fsspec.filesystem(protocol, use_listings_cache=False)
    return filesystem, filesystem._strip_protocol(url)


def absolute(location: str | Path) -> str:
    """A spelling of a path or URL that means the same in every process."""
    text = str(location).removeprefix("file://")
    return text.rstrip("/") if "://" in text else str(Path(text).expanduser().resolve())


def is_local(url: str) -> bool:
    return "://" not in url


def exists(url: str) -> bool:
    filesystem, path = locate(url)
    return bool(filesystem.exists(path))


def read_bytes(url: str, start: int | None = None, end: int | None = None) -> bytes:
    filesystem, path = locate(url)
    content: bytes = filesystem.cat_file(path, start=start, end=end)
    return content


def write_bytes(url: str, content: bytes) -> None:
    """Write an object so that no reader sees half of it."""
    filesystem, path = locate(url)
    if not is_local(url):
        filesystem.pipe_file(path, content)
        return
    draft = Path(path).with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        filesystem.pipe_file(str(draft), content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def names_under(url: str) -> list[str]:
    """Every file below a folder, relative to it. A folder that does not exist has none."""
    filesystem, path = locate(url)
    return [name.removeprefix(path).lstrip("/") for name in filesystem.find(path)]


def move(pairs: list[tuple[str, str]]) -> None:
    """Move files within one filesystem, from the first URL of each pair to the second."""

    def move_one(pair: tuple[str, str]) -> None:
        (filesystem, origin), (_, target) = map(locate, pair)
        if is_local(pair[0]):
            filesystem.mv(origin, target)
        else:
            filesystem.cp_file(origin, target)
            filesystem.rm_file(origin)

    in_threads(move_one, pairs)


def remove(urls: list[str]) -> None:
    def remove_one(url: str) -> None:
        filesystem, path = locate(url)
        with suppress(FileNotFoundError):
            filesystem.rm_file(path)

    in_threads(remove_one, urls)


def in_threads(call: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Overlap the round trips of many small storage calls."""
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(call, items))
