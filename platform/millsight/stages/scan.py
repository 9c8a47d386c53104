"""The file scope, shared by every stage that takes raw files: read what is new, and arrange all of it into units."""

import json
import posixpath
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl
from natsort import natsorted
from pydantic_core import to_json

from millsight.errors import MillsightError, UnusableFileError
from millsight.files import storage
from millsight.files.inventory import SIMULATED
from millsight.files.keys import key
from millsight.files.output import Output, Record, Staging, claim
from millsight.files.slices import Slice, pack
from millsight.files.sources import SourceFile, list_source, source_file
from millsight.files.stored import Kind, Manifest, Part, Stored
from millsight.settings import Settings
from millsight.stages.sharing import require_shared
from millsight.stages.spread import Job, spread
from millsight.task import Arrangement, Piece, Reader, Transform, task_named

Facts = dict[str, Any]
_FILE_COST = 500_000
"""Opening and sniffing a file takes as long as parsing this many bytes."""


@dataclass(frozen=True)
class Scan:
    """A source that has been read, and the output that is being made of it."""

    output: Output
    arranged: Arrangement
    manifest: Manifest
    """All that the file scope knows. A stage adds its parts and details."""

    def commit(self, parts: list[Part], *, notes: list[str] | None = None, **fields: Any) -> Stored:
        rejects = pl.DataFrame(
            natsorted(self.arranged.rejects.items()), {"file": pl.String, "reason": pl.String}, orient="row"
        )
        parts = [*parts, self.output.staging.put_table("rejects", rejects)]
        fields |= {"parts": parts, "notes": self.manifest.notes + (notes or [])}
        return self.output.commit(self.manifest.model_copy(update=fields))


@contextmanager
def scan(
    task_name: str, source: str, folder: str, kind: Kind, settings: Settings, fixed: Transform | None = None
) -> Iterator[Scan]:
    """Claim ``folder`` and read ``source`` into it. ``fixed`` is a model's transform, when scoring."""
    task = task_named(task_name)
    labels = [source_file(settings.labels)] if settings.labels else []
    files = [file for file in list_source(source) if file.url not in (settings.labels, *settings.skip)]
    require_shared(source)
    with claim(folder, kind) as output:
        require_shared(output.folder)
        survey = task.survey(files, settings, fixed, partial(_probe, output))
        slices, rejects, counts, notes = _read(survey.files, survey.reader, output)
        if not slices:
            raise nothing_usable(source, rejects)
        arranged = task.arrange(source, files, slices, settings, fixed)
        arranged.rejects |= rejects
        if not arranged.units:
            raise nothing_usable(source, arranged.rejects)

        used = [name for name in counts if name not in arranged.rejects]
        totals = Counter(files=len(used), files_rejected=len(arranged.rejects), **arranged.counts)
        for name in used:
            totals.update(counts[name])
        manifest = Manifest(
            kind=kind,
            task=task_name,  # type: ignore[arg-type]
            origin=(settings.origin or _origin(source)) + ", model-labelled" * arranged.model_labelled,
            settings=arranged.transform,
            counts={name: count for name, count in totals.items() if count},
            notes=[*survey.notes, *_summarise(notes), *arranged.notes],
            inputs={file.name: file.fingerprint for file in (*labels, *survey.files)},
        )
        yield Scan(output, arranged, manifest)


def _read(
    files: list[SourceFile], reader: Reader, output: Output
) -> tuple[list[Slice], dict[str, str], dict[str, Counter[str]], dict[str, set[str]]]:
    """The slices, the reason for each rejected file, each file's counts, and the files that each note applies to."""
    reading = key(type(reader).__name__, reader)
    jobs = [
        Job(
            key(reading, file.url, file.name, file.fingerprint, piece),
            _FILE_COST + file.size // len(pieces),
            (file, piece),
        )
        for file in files
        for pieces in [reader.pieces(file)]
        for piece in pieces
    ]
    records = spread(partial(_reduce, reader, output.staging), jobs, output, title="Reading files")
    outcomes = [(job.item[0].name, job.key, record) for job, record in zip(jobs, records, strict=True)]
    rejects = {name: record.facts["reason"] for name, _, record in reversed(outcomes) if "reason" in record.facts}
    slices: list[Slice] = []
    counts: dict[str, Counter[str]] = {}
    notes: dict[str, set[str]] = {}
    for name, job_key, record in outcomes:
        if name not in rejects:
            counts.setdefault(name, Counter()).update(record.facts["counts"])
            for note in record.facts["notes"]:
                notes.setdefault(note, set()).add(name)
            for number, (facts, start, end) in enumerate(record.facts["slices"]):
                slices.append(Slice(name, f"{job_key}.{number}", facts, output.url(record.files[0]), start, end))
    return slices, rejects, counts, notes


def _reduce(reader: Reader, staging: Staging, pieces: list[tuple[SourceFile, Piece]]) -> list[Record]:
    """Parse and reduce in one task, so that raw samples never enter the object store. The slices share one blob."""
    read = partial(_reduce_piece, reader)
    outcomes = map(read, pieces) if storage.is_local(pieces[0][0].url) else storage.in_threads(read, pieces, most=4)
    blob, described = bytearray(), []
    for facts, slices in outcomes:
        placed = []
        for own, packed in slices:
            placed.append((own, len(blob), len(blob) + len(packed)))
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
    return {"counts": dict(counts), "notes": list(notes)}, slices


def _probe(output: Output, files: list[SourceFile], look: "partial[Any]") -> list[Any]:
    keys = [key(look.func.__name__, look.keywords, file) for file in files]
    missing = {name: file for name, file in zip(keys, files, strict=True) if not output.recall(name)}
    if missing:
        seen = json.loads(to_json(storage.in_threads(look, missing.values())))
        output.remember(dict(zip(missing, map(Record, seen), strict=True)))
    return [record.facts for name in keys if (record := output.recall(name))]


def _summarise(notes: dict[str, set[str]]) -> list[str]:
    return [
        f"{min(files)}{f' and {len(files) - 1:,} more' * (len(files) > 1)}: {note}" for note, files in notes.items()
    ]


def _origin(source: str) -> str:
    """Data is taken to be real unless ``simulate`` wrote it, or ``--origin`` says otherwise."""
    folder = source
    for _ in range(4):
        if storage.exists(f"{folder}/{SIMULATED}"):
            return "simulated"
        if (folder := posixpath.dirname(folder)).endswith((":", "/")):
            break
    return "real"


def nothing_usable(source: str, rejects: dict[str, str]) -> MillsightError:
    if not rejects:
        return MillsightError(f"{source} holds no data for the machines and times asked for.")
    causes = "".join(f"\n  {name}: {reason}" for name, reason in natsorted(rejects.items())[:5])
    return MillsightError(f"No file of {source} can be used ({len(rejects):,} rejected).{causes}")


def no_label_on_data(settings: Settings) -> MillsightError:
    return MillsightError(f"No label in {settings.labels} falls on data.")
