"""A finished dataset, model or result, read by its manifest so that it is always one whole version."""

import json
from dataclasses import dataclass
from typing import Any, Literal, Self

import polars as pl
from pydantic import BaseModel, Field, ValidationError

from millsight.errors import MillsightError
from millsight.files import storage
from millsight.files.keys import content_key

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
PART_NAME = r"[a-z_]+/[0-9a-f]{24}\.(parquet|safetensors)"

Kind = Literal["dataset", "model", "results", "evaluation", "sweep"]


class Part(BaseModel):
    """One file of a table, or a model's weights."""

    name: str = Field(pattern=f"^{PART_NAME}$")
    rows: int = 0
    group: str | None = None
    classes: list[int] = []
    """How many labelled samples of each class it holds."""

    @property
    def table(self) -> str:
        return self.name.partition("/")[0]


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


def read_parquet(url: str) -> pl.DataFrame:
    return pl.read_parquet(storage.read_bytes(url))


@dataclass(frozen=True)
class Stored:
    folder: str
    manifest: Manifest

    @classmethod
    def open(cls, folder: str, kind: Kind | None = None) -> Self:
        wanted = kind or "output"
        try:
            content = json.loads(storage.read_bytes(f"{folder}/{MANIFEST}"))
            if content["format_version"] > FORMAT_VERSION:
                raise MillsightError(
                    f"{folder} has format version {content['format_version']}, and this Millsight reads up to "
                    f"version {FORMAT_VERSION}. Upgrade Millsight."
                )
            manifest = Manifest.model_validate(content)
        except (FileNotFoundError, NotADirectoryError):
            raise MillsightError(f"{folder} holds no finished Millsight {wanted}: it has no {MANIFEST}.") from None
        except (ValueError, ValidationError, KeyError, TypeError):
            raise MillsightError(f"{folder}/{MANIFEST} is damaged, or is not Millsight's.") from None
        if kind and manifest.kind != kind:
            raise MillsightError(f"{folder} holds Millsight's {manifest.kind}, where its {kind} is needed.")
        return cls(folder, manifest)

    @property
    def version(self) -> str:
        """Changes when the settings or the content do."""
        return content_key(self.manifest.model_dump_json(include={"settings", "parts"}).encode())

    def parts(self, table: str) -> list[Part]:
        return [part for part in self.manifest.parts if part.table == table]

    def url(self, part: Part) -> str:
        return f"{self.folder}/{part.name}"

    def table(self, name: str) -> pl.DataFrame:
        """A whole table, in memory."""
        if not self.parts(name):
            tables = ", ".join(sorted({part.table for part in self.manifest.parts}))
            raise MillsightError(f"{self.folder} has no table {name!r}; it has {tables}.")
        try:
            return pl.concat(read_parquet(self.url(part)) for part in self.parts(name))
        except FileNotFoundError:
            raise MillsightError(
                f"Part of {self.folder}/{name} is gone: a later run replaced it, or it was deleted. Run it again."
            ) from None
