"""Reading raw files into slices, each file once. Of a file that results hold, only the info is recalled."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import batched
from typing import Any

from pydantic_core import to_json

from millsight.artifacts.keys import content_key, key
from millsight.artifacts.output import Output
from millsight.artifacts.slices import Slice, pack
from millsight.artifacts.staging import Result, Staging
from millsight.cluster.mapping import map_batches
from millsight.errors import UnusableFileError
from millsight.filesystems import storage
from millsight.readers import streams
from millsight.readers.sources import SourceFile
from millsight.tasks.work import Job, Piece, Reader

_FILE_COST = 250_000
"""Opening and sniffing a file takes as long as parsing this many bytes."""
_FILES_AT_ONCE = 64

type _Outcome = tuple[FileRead[Any], list[tuple[object, bytes]]]
"""What was read, with the info and the packed arrays of each slice."""


@dataclass(frozen=True)
class FilePiece:
    file: SourceFile
    piece: Piece


@dataclass(frozen=True)
class FileRead[Info](Result):
    slices: list[Slice[Info]] = field(default_factory=list)
    """With no key or URL yet."""
    counts: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    blob: str = ""
    """The staged file that holds the slices' arrays, if they are kept."""
    reason: str = ""
    """For rejecting the file."""
    is_passing: bool = False
    """Whether the next run should try the file again."""

    @property
    def files(self) -> list[str]:
        return [self.blob] if self.blob else []


@dataclass(frozen=True)
class _Seen(Result):
    value: Any


@dataclass
class Intake:
    reader: Reader
    output: Output
    rejects: dict[str, str] = field(default_factory=dict)
    counts: dict[str, Counter[str]] = field(default_factory=dict)
    """Of each file."""
    notes: dict[str, set[str]] = field(default_factory=dict)
    """The files that each note applies to."""
    _jobs: dict[str, Job[FilePiece]] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return key(type(self.reader).__name__, self.reader)

    def read(self, files: list[SourceFile]) -> list[Slice[Any]]:
        """The slices of the usable files. Those that were only recalled have no arrays until they are fetched."""
        jobs = self._jobs_of(files)
        results = self._run(jobs)
        for job, result in zip(jobs, results, strict=True):
            if (name := job.item.file.name) not in self.rejects:
                self.counts.setdefault(name, Counter()).update(result.counts)
                for note in result.notes:
                    self.notes.setdefault(note, set()).add(name)
        return self._slices(jobs, results)

    def fetch(self, slices: list[Slice[Any]]) -> list[Slice[Any]]:
        """The same slices with their arrays, less those whose file turns out to be unusable."""
        jobs = [
            self._jobs[name] for name in dict.fromkeys(each.key.partition(".")[0] for each in slices if not each.url)
        ]
        self.output.journal.forget([job.key for job in jobs if not (self._recall(job.key) or FileRead()).blob])
        found = {piece.key: piece for piece in self._slices(jobs, self._run(jobs))}
        for piece in slices:
            if not piece.url and (piece.key not in found or found[piece.key].digest != piece.digest):
                self.rejects.setdefault(piece.file, "changed while it was being read; the next run will take it")
        return [
            piece if piece.url else replace(found[piece.key], info=piece.info)
            for piece in slices
            if piece.file not in self.rejects
        ]

    def drop_arrays(self, unread: list[SourceFile]) -> None:
        """Let the arrays go at the commit. What is known of ``unread`` files stays for a run that asks for them."""
        self._jobs_of(unread)
        self.output.journal.amend({name: replace(read, blob="") for name in self._jobs if (read := self._recall(name))})

    def _jobs_of(self, files: list[SourceFile]) -> list[Job[FilePiece]]:
        reading = self.key
        jobs = [
            Job(
                key(reading, file.url, file.name, file.fingerprint, piece),
                _FILE_COST + file.size // len(pieces),
                FilePiece(file, piece),
            )
            for file in files
            for pieces in [self.reader.pieces(file)]
            for piece in pieces
        ]
        self._jobs |= {job.key: job for job in jobs}
        return jobs

    def _run(self, jobs: list[Job[FilePiece]]) -> list[FileRead[Any]]:
        self.output.journal.forget([job.key for job in jobs if (read := self._recall(job.key)) and read.is_passing])
        results = map_batches(
            partial(reduce_pieces, self.reader, self.output.staging),
            jobs,
            self._returns,
            self.output,
            title="Reading files",
        )
        for job, result in zip(jobs, results, strict=True):
            if result.reason:
                self.rejects.setdefault(job.item.file.name, result.reason)
        return results

    def _recall(self, name: str) -> FileRead[Any] | None:
        return self.output.journal.recall(name, self._returns)

    @cached_property
    def _returns(self) -> type[FileRead[Any]]:
        return FileRead[self.reader.info_type]  # type: ignore[name-defined]

    def _slices(self, jobs: Iterable[Job[FilePiece]], results: list[FileRead[Any]]) -> list[Slice[Any]]:
        return [
            Slice(
                name,
                f"{job.key}.{number}",
                each.info,
                each.digest,
                read.blob and self.output.url(read.blob),
                each.start,
                each.end,
            )
            for job, read in zip(jobs, results, strict=True)
            if (name := job.item.file.name) not in self.rejects
            for number, each in enumerate(read.slices)
        ]


def reduce_pieces(reader: Reader, staging: Staging, pieces: list[FilePiece]) -> list[FileRead[Any]]:
    """Parse and reduce in one task, so that raw samples never enter the object store. The slices share one blob."""
    blob, results = bytearray(), []
    for result, slices in _outcomes(reader, pieces):
        for info, packed in slices:
            result.slices.append(Slice("", "", info, content_key(packed), "", len(blob), len(blob) + len(packed)))
            blob += packed
        results.append(result)
    name = staging.put("slices", bytes(blob), suffix="bin")
    return [replace(result, blob=name) if result.slices else result for result in results]


def _outcomes(reader: Reader, pieces: list[FilePiece]) -> Iterator[_Outcome]:
    for some in batched(pieces, _FILES_AT_ONCE, strict=False):
        files = streams.fetched([each.file for each in some])
        read = partial(_reduce_piece, reader.read_ahead(list(filter(streams.is_at_hand, files))))
        items = [FilePiece(file, each.piece) for file, each in zip(files, some, strict=True)]
        yield from map(read, items) if all(map(streams.is_at_hand, files)) else storage.in_threads(read, items, most=4)


def _reduce_piece(reader: Reader, item: FilePiece) -> _Outcome:
    slices, counts, notes = [], Counter[str](), dict[str, None]()
    try:
        for reduced in reader.reduce(item.file, item.piece):
            counts.update(reduced.counts)
            notes |= dict.fromkeys(reduced.notes)
            if reduced.arrays:
                slices.append((reduced.info, pack(reduced.arrays)))
    except UnusableFileError as error:
        return FileRead(reason=str(error)), []
    except FileNotFoundError:
        return FileRead(reason="was moved or deleted during the run", is_passing=True), []
    return FileRead(counts=dict(counts), notes=list(notes)), slices


def probe(output: Output, files: list[SourceFile], look: partial[Any]) -> list[Any]:
    keys = [key(look.func.__name__, look.keywords, file) for file in files]
    missing = {name: file for name, file in zip(keys, files, strict=True) if not output.journal.recall(name, _Seen)}
    if missing:
        seen = json.loads(to_json(storage.in_threads(look, missing.values())))
        output.journal.remember(dict(zip(missing, map(_Seen, seen), strict=True)))
    return [seen.value for name in keys if (seen := output.journal.recall(name, _Seen))]
