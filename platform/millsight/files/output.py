"""Writing an output folder: claim it, stage parts, remember finished work, and commit one whole version."""

import io
import json
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import polars as pl
from pydantic_core import to_json

from millsight.errors import MillsightError
from millsight.files import storage
from millsight.files.keys import content_key
from millsight.files.lease import Lease
from millsight.files.sources import OUTPUT_MARKER as MARKER
from millsight.files.stored import MANIFEST, PART_NAME, Kind, Manifest, Part, Stored

REPORT = "report.html"
_WORK = "_work"
_JOURNAL = f"{_WORK}/journal"
_LEASES = f"{_WORK}/leases"
_REMOVED_AT_ONCE = 256


@dataclass(frozen=True)
class Record:
    """The outcome of one piece of work: JSON-like facts, and the staged files that go with them."""

    facts: Any
    files: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, parts: Iterable[Part], **facts: object) -> "Record":
        described = [part.model_dump() for part in parts]
        return cls(facts | {"parts": described}, [part["name"] for part in described])

    @property
    def parts(self) -> list[Part]:
        return [Part(**part) for part in self.facts["parts"]]


@dataclass(frozen=True)
class Staging:
    """Where workers put files: inside the output, outside its table folders."""

    folder: str

    def url(self, name: str) -> str:
        # The suffix keeps staged files out of a plain reader's `**/*.parquet`.
        return f"{self.folder}/{_WORK}/{name}.staged"

    def put(self, table: str, content: bytes, *, suffix: str) -> str:
        """Stage a file under a name taken from its content, so that a repeated task can do no harm."""
        name = f"{table}/{content_key(content)}.{suffix}"
        storage.write_bytes(self.url(name), content, durable=True)
        return name

    def put_table(self, table: str, rows: pl.DataFrame, **about: Any) -> Part:
        content = io.BytesIO()
        rows.write_parquet(content, compression_level=1)
        return Part(name=self.put(table, content.getvalue(), suffix="parquet"), rows=len(rows), **about)


class Output:
    def __init__(self, folder: str, kind: Kind, lease: Lease) -> None:
        self.folder, self.staging, self._lease = folder, Staging(folder), lease
        self._present = set(storage.names_under(folder))
        self._mark(kind)
        self._journal: dict[str, Record] = {}
        self._used: set[str] = set()
        pages = [f"{folder}/{name}" for name in self._present if re.fullmatch(rf"{_JOURNAL}/\w+\.json", name)]
        for page in storage.in_threads(storage.read_bytes, pages):
            self._journal |= {key: record for key, record in _records(page) if all(map(self._has, record.files))}

    def recall(self, key: str) -> Record | None:
        """Work that this run or an earlier one finished, whether or not it was committed."""
        self._used.add(key)
        return self._journal.get(key)

    def remember(self, records: dict[str, Record]) -> None:
        self._write_page(records)
        self._journal |= records
        self._used |= records.keys()

    def url(self, name: str) -> str:
        """Where a staged or already published file lies."""
        return f"{self.folder}/{name}" if name in self._present else self.staging.url(name)

    def scratch(self, name: str) -> str:
        """A folder that outlives a failed run and goes at the commit."""
        return f"{self.folder}/{_WORK}/scratch/{name}"

    def commit(self, manifest: Manifest) -> Stored:
        """Publish the manifest's parts, then the manifest, then drop whatever this run did not use."""
        self._lease.confirm()
        parts = {part.name for part in manifest.parts}
        storage.move([(self.staging.url(name), f"{self.folder}/{name}") for name in parts - self._present])
        content, url = manifest.model_dump_json(indent=1).encode(), f"{self.folder}/{MANIFEST}"
        if MANIFEST not in self._present or storage.read_bytes(url) != content:
            self._lease.confirm()
            storage.remove([f"{self.folder}/{REPORT}"])  # it shows the version before
            storage.write_bytes(url, content, durable=True)

        records = {key: record for key, record in self._journal.items() if key in self._used}
        staged = {self._staged(name) for record in records.values() for name in record.files if name not in parts}
        keep = parts | staged | {self._write_page(records)}
        ours = re.compile(rf"{PART_NAME}|{storage.DRAFT_NAME}|(?!{_LEASES}/){_WORK}/.*")
        stale = [name for name in storage.names_under(self.folder) if ours.fullmatch(name) and name not in keep]
        self._remove(stale)
        for folder in {_WORK, *(name.partition("/")[0] for name in stale)}:
            storage.remove_empty_folders(f"{self.folder}/{folder}")
        return Stored(self.folder, manifest)

    def _mark(self, kind: Kind) -> None:
        """Under the lease, since another run may have had the folder while this one waited for it."""
        held = storage.read_bytes(f"{self.folder}/{MARKER}").decode(errors="replace")
        if MANIFEST in self._present:
            Stored.open(self.folder, kind)
        elif held not in ("", kind) and any(name.startswith(_JOURNAL) for name in self._present):
            raise MillsightError(f"{self.folder} holds Millsight's unfinished {held}. Choose another folder.")
        if held != kind:
            storage.write_bytes(f"{self.folder}/{MARKER}", kind.encode())

    def _remove(self, names: list[str]) -> None:
        """A few at a time, so that a run that stalls and loses the folder does not go on to delete the next one's."""
        for start in range(0, len(names), _REMOVED_AT_ONCE):
            self._lease.confirm()
            storage.remove([f"{self.folder}/{name}" for name in names[start : start + _REMOVED_AT_ONCE]])

    def _staged(self, name: str) -> str:
        return self.staging.url(name).removeprefix(f"{self.folder}/")

    def _has(self, name: str) -> bool:
        return name in self._present or self._staged(name) in self._present

    def _write_page(self, records: dict[str, Record]) -> str:
        name = f"{_JOURNAL}/{uuid.uuid4().hex}.json"
        storage.write_bytes(f"{self.folder}/{name}", to_json(records))
        return name


def _records(page: bytes) -> list[tuple[str, Record]]:
    """A damaged page only costs doing its work again."""
    try:
        return [(key, Record(**record)) for key, record in json.loads(page).items()]
    except (ValueError, TypeError, AttributeError):
        return []


@contextmanager
def claim(folder: str, kind: Kind) -> Iterator[Output]:
    """Take a folder that is new, empty or already holds this kind of output, for as long as the block runs."""
    present = {name for name in storage.names_under(folder) if not re.fullmatch(storage.DRAFT_NAME, name)}
    if MANIFEST in present:
        Stored.open(folder, kind)
    elif present == {""}:
        raise MillsightError(f"{folder} is a file. Choose a new or empty folder.")
    elif present and MARKER not in present:
        raise MillsightError(f"{folder} is not empty and is not Millsight's. Choose a new or empty folder.")
    if MARKER not in present:
        with suppress(FileExistsError):
            storage.create(f"{folder}/{MARKER}", kind.encode())
    with Lease(f"{folder}/{_LEASES}", guards=folder) as lease:
        yield Output(folder, kind, lease)
