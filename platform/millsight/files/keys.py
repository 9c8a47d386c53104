"""Names for stored work, derived from everything the work depends on."""

import hashlib

from pydantic_core import to_json


def key(*dependencies: object) -> str:
    """A short name for JSON-like values, dataclasses and settings."""
    return content_key(to_json(dependencies))


def content_key(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
