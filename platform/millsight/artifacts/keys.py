"""Names for stored work, derived from everything the work depends on."""

import hashlib
from functools import cache
from importlib.resources import files
from pathlib import Path

from pydantic_core import to_json


def key(*dependencies: object) -> str:
    """A short name for JSON-like values, dataclasses and settings, and for the code that will work on them."""
    return content_key(_code() + to_json(dependencies))


def content_key(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


@cache
def _code() -> bytes:
    """After an upgrade nothing that the old code computed is reused, whether or not a version number changed."""
    folders = (Path(str(files(package))) for package in ("millsight", "millsight_models"))
    modules = (path for folder in folders for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256(b"".join(path.read_bytes() for path in modules)).digest()
