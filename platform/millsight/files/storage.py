"""Whole-object reads and atomic writes on any fsspec URL."""

import uuid
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem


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
