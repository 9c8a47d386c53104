"""Reading raw files into slices, each file once. Of a file that earlier results hold, only the facts are recalled."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pydantic_core import to_json

from millsight.errors import UnusableFileError
from millsight.files import storage
from millsight.files.keys import content_key, key
from millsight.files.output import Output
from millsight.files.slices import Slice, pack
from millsight.files.sources import SourceFile
from millsight.files.staging import Record, Staging
from millsight.stages.spread import spread
from millsight.task import Job, Piece, Reader

Facts = dict[str, Any]
_FILE_COST = 500_000
"""Opening and sniffing a file takes as long as parsing this many bytes."""


@dataclass
class Intake:
    reader: Reader
    output: Output
    rejects: dict[str, str] = field(default_factory=dict)
    counts: dict[str, Counter[str]] = field(default_factory=dict)
    """Of each file."""
    notes: dict[str, set[str]] = field(default_factory=dict)
    """The files that each note applies to."""
    _jobs: dict[str, Job[tuple[SourceFile, Piece]]] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return key(type(self.reader).__name__, self.reader)

    def read(self, files: list[SourceFile]) -> list[Slice]:
        """The slices of the usable files. Those that were only recalled have no arrays until they are fetched."""
        jobs = self._jobs_of(files)
        records = self._run(jobs)
        for job, record in zip(jobs, records, strict=True):
            if (name := job.item[0].name) not in self.rejects:
                self.counts.setdefault(name, Counter()).update(record.facts["counts"])
                for note in record.facts["notes"]:
                    self.notes.setdefault(note, set()).add(name)
        return self._slices(jobs, records)

    def fetch(self, slices: list[Slice]) -> list[Slice]:
        """The same slices with their arrays, less those whose file turns out to be unusable."""
        jobs = [
            self._jobs[name] for name in dict.fromkeys(each.key.partition(".")[0] for each in slices if not each.url)
        ]
        journal = self.output.journal
        journal.forget([job.key for job in jobs if not (journal.recall(job.key) or Record({})).files])
        found = {piece.key: piece for piece in self._slices(jobs, self._run(jobs))}
        for piece in slices:
            if not piece.url and (piece.key not in found or found[piece.key].digest != piece.digest):
                self.rejects.setdefault(piece.file, "changed while it was being read; the next run will take it")
        return [
            piece if piece.url else replace(found[piece.key], facts=piece.facts)
            for piece in slices
            if piece.file not in self.rejects
        ]

    def keep_facts_only(self, unread: list[SourceFile]) -> None:
        """Let the arrays go at the commit. What is known of ``unread`` files stays for a run that asks for them."""
        self._jobs_of(unread)
        journal = self.output.journal
        journal.amend({name: Record(record.facts) for name in self._jobs if (record := journal.recall(name))})

    def _jobs_of(self, files: list[SourceFile]) -> list[Job[tuple[SourceFile, Piece]]]:
        reading = self.key
        jobs = [
            Job(
                key(reading, file.url, file.name, file.fingerprint, piece),
                _FILE_COST + file.size // len(pieces),
                (file, piece),
            )
            for file in files
            for pieces in [self.reader.pieces(file)]
            for piece in pieces
        ]
        self._jobs |= {job.key: job for job in jobs}
        return jobs

    def _run(self, jobs: list[Job[tuple[SourceFile, Piece]]]) -> list[Record]:
        journal = self.output.journal
        journal.forget([job.key for job in jobs if (seen := journal.recall(job.key)) and "passing" in seen.facts])
        records = spread(partial(_reduce, self.reader, self.output.staging), jobs, self.output, title="Reading files")
        for job, record in zip(jobs, records, strict=True):
            if "reason" in record.facts:
                self.rejects.setdefault(job.item[0].name, record.facts["reason"])
        return records

    def _slices(self, jobs: Iterable[Job[tuple[SourceFile, Piece]]], records: list[Record]) -> list[Slice]:
        return [
            Slice(
                name, f"{job.key}.{number}", facts, digest, self.output.url(*record.files) if record.files else "", *at
            )
            for job, record in zip(jobs, records, strict=True)
            if (name := job.item[0].name) not in self.rejects
            for number, (facts, digest, *at) in enumerate(record.facts["slices"])
        ]


def _reduce(reader: Reader, staging: Staging, pieces: list[tuple[SourceFile, Piece]]) -> list[Record]:
    """Parse and reduce in one task, so that raw samples never enter the object store. The slices share one blob."""
    read = partial(_reduce_piece, reader)
    outcomes = map(read, pieces) if storage.is_local(pieces[0][0].url) else storage.in_threads(read, pieces, most=4)
    blob, described = bytearray(), []
    for facts, slices in outcomes:
        placed = []
        for own, packed in slices:
            placed.append((own, content_key(packed), len(blob), len(blob) + len(packed)))
            blob += packed
        described.append(facts | {"slices": placed})
    name = staging.put("slices", bytes(blob), suffix="bin")
    return [Record(facts, [name] if facts["slices"] else []) for facts in described]


def _reduce_piece(reader: Reader, piece: tuple[SourceFile, Piece]) -> tuple[Facts, list[tuple[Facts, bytes]]]:
    """Its counts and notes, or the reason to reject its file; and each slice's facts and packed arrays."""
    slices, counts, notes = [], Counter[str](), dict[str, None]()
    try:
        for reduced in reader.reduce(*piece):
            counts.update(reduced.counts)
            notes |= dict.fromkeys(reduced.notes)
            if reduced.arrays:
                slices.append((reduced.facts, pack(reduced.arrays)))
    except UnusableFileError as error:
        return {"reason": str(error)}, []
    except FileNotFoundError:
        return {"reason": "was moved or deleted during the run", "passing": True}, []
    return {"counts": dict(counts), "notes": list(notes)}, slices


def probe(output: Output, files: list[SourceFile], look: "partial[Any]") -> list[Any]:
    keys = [key(look.func.__name__, look.keywords, file) for file in files]
    missing = {name: file for name, file in zip(keys, files, strict=True) if not output.journal.recall(name)}
    if missing:
        seen = json.loads(to_json(storage.in_threads(look, missing.values())))
        output.journal.remember(dict(zip(missing, map(Record, seen), strict=True)))
    return [record.facts for name in keys if (record := output.journal.recall(name))]
