"""A finished dataset, model or result, read by its manifest so that it is always one whole version."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import polars as pl
from pydantic import BaseModel, Field, ValidationError
from pydantic_core import to_json

from millsight.artifacts.keys import content_key
from millsight.errors import MillsightError
from millsight.filesystems import storage

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
OUTPUT_MARKER = ".millsight"
"""The file that marks a folder as one of our outputs, which is never read as a source."""
HISTORY = "history/"
"""The tables below this folder are the records from which results are kept up to date."""
PART_NAME = rf"({HISTORY})?[a-z_]+/([0-9-]+-)?[0-9a-f]{{24}}\.(parquet|safetensors|tfevents)"

Kind = Literal["dataset", "model", "results", "evaluation", "sweep"]


class UnreadableError(MillsightError):
    """A manifest is absent or damaged."""


class Extent(NamedTuple):
    """The history in a part, in seconds since 1970 or in cuts."""

    first: float
    last: float
    amount: float

    def covers(self, other: Self) -> bool:
        return max(self.first - other.first, other.last - self.last, other.amount - self.amount) <= 0.5


class Part(BaseModel):
    """One file of a table, or a model's weights."""

    name: str = Field(pattern=f"^{PART_NAME}$")
    rows: int = 0
    size: int = 0
    """In bytes."""
    group: str | None = None
    period: str = ""
    """The UTC day or month that it holds, such as 2026-01-05 or 2026-01."""
    extent: Extent | None = None
    """Where its history cannot be derived from other parts."""
    classes: list[int] = []
    """How many labelled samples of each class it holds."""

    @property
    def is_format_1(self) -> bool:
        return not self.size

    @property
    def table(self) -> str:
        return self.name.rpartition("/")[0]


class Manifest(BaseModel):
    kind: Kind
    format_version: int = FORMAT_VERSION
    task: Literal["wear", "state"]
    origin: str
    """Whether the data was real, surrogate or simulated, and whether a model labelled it."""
    settings: dict[str, Any] = {}
    counts: dict[str, int] = {}
    notes: list[str] = []
    details: dict[str, Any] = {}
    """What is particular to the kind, such as metrics."""
    inputs: dict[str, str] = {}
    """The fingerprint of each input."""
    parts: list[Part] = []
    lost: list[Part] = []
    """Parts of results that were found damaged or missing, and could not be rebuilt."""


def is_intact(name: str, content: bytes) -> bool:
    """Every stored file is named after its content."""
    return f"{content_key(content)}." in name.rpartition("/")[2]


def damaged(url: str) -> MillsightError:
    return MillsightError(
        f"{url} is damaged or gone: it was changed or deleted, or a later run replaced it. "
        "Run the command that wrote it again, which rebuilds what it can."
    )


def read_part(url: str) -> bytes:
    try:
        content = storage.read_bytes(url)
    except FileNotFoundError:
        raise damaged(url) from None
    if not is_intact(url, content):
        raise damaged(url)
    return content


def read_parquet(url: str) -> pl.DataFrame:
    return pl.read_parquet(read_part(url))


class _Header(BaseModel):
    """What the manifests of all format versions have."""

    format_version: int
    kind: str = ""


def read_checked(folder: str, kind: Kind | None) -> bytes:
    """A folder's manifest, if it is of this kind and of a format that can be read."""
    try:
        content = storage.read_bytes(f"{folder}/{MANIFEST}")
    except FileNotFoundError, NotADirectoryError:
        raise UnreadableError(
            f"{folder} holds no finished Millsight {kind or 'output'}: it has no {MANIFEST}."
        ) from None
    with _readable(folder):
        header = _Header.model_validate_json(content)
    if header.format_version > FORMAT_VERSION:
        raise MillsightError(
            f"{folder} has format version {header.format_version}, and this Millsight reads up to "
            f"version {FORMAT_VERSION}. Upgrade Millsight."
        )
    if kind and header.kind != kind:
        raise MillsightError(f"{folder} holds Millsight's {header.kind}, where its {kind} is needed.")
    return content


@contextmanager
def _readable(folder: str) -> Iterator[None]:
    try:
        yield
    except ValidationError:
        raise UnreadableError(
            f"{folder}/{MANIFEST} is damaged, or is not Millsight's. `score` can restore that of results."
        ) from None


@dataclass(frozen=True)
class Artifact:
    folder: str
    manifest: Manifest

    @classmethod
    def open(cls, folder: str, kind: Kind | None = None) -> Self:
        with _readable(folder):
            return cls(folder, Manifest.model_validate_json(read_checked(folder, kind)))

    @property
    def version(self) -> str:
        """Changes when the settings or the content do."""
        return content_key(to_json([self.manifest.settings, [part.name for part in self.manifest.parts]]))

    @property
    def tables(self) -> list[str]:
        """Those meant for users. A model's weights are no table."""
        names = {part.table for part in self.manifest.parts if part.name.endswith(".parquet")}
        return sorted(name for name in names if not name.startswith(HISTORY))

    def parts(self, table: str) -> list[Part]:
        return [part for part in self.manifest.parts if part.table == table]

    def url(self, part: Part) -> str:
        return f"{self.folder}/{part.name}"

    def table(self, name: str) -> pl.DataFrame:
        """A whole table, in memory."""
        if not self.parts(name):
            raise MillsightError(f"{self.folder} has no table {name!r}; it has {', '.join(self.tables)}.")
        return pl.concat(storage.in_threads(read_parquet, map(self.url, self.parts(name))), how="diagonal")
