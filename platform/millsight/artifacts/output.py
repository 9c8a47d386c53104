"""Writing an output folder: claim it, find what is damaged in it, and commit one whole version."""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from millsight.artifacts.artifact import (
    MANIFEST,
    PART_NAME,
    Artifact,
    Kind,
    Manifest,
    Part,
    UnreadableError,
    is_intact,
    read_checked,
)
from millsight.artifacts.artifact import OUTPUT_MARKER as MARKER
from millsight.artifacts.journal import PAGE, Journal
from millsight.artifacts.lease import Lease
from millsight.artifacts.staging import SUSPECT, WORK, Result, Staging, staged
from millsight.errors import MillsightError
from millsight.filesystems import storage

REPORT = "report.html"
DAMAGED = "damaged"
"""The folder for what is left of parts that could not be rebuilt."""
_LEASES = f"{WORK}/leases"
SPARE = f"{WORK}/{MANIFEST}"
"""A copy of the manifest of results, which cannot be made again."""
_IN_TRANSIT = rf"{WORK}/transit/\w+"
"""Lists the parts that a commit is about to add or remove, so that the next can finish the job if this one dies."""
_WORK_FILE = re.compile(
    rf"{WORK}/(.*\.staged|scratch/.*|(.*/)?{storage.DRAFT_NAME})|{storage.DRAFT_NAME}|{PAGE}|{_IN_TRANSIT}|{SUSPECT}"
)
_SIZES = "staged sizes"
"""The journal's record of how large each staged file was at the last commit."""
_REMOVED_AT_ONCE = 256


@dataclass(frozen=True)
class _Sizes(Result):
    of_file: dict[str, int]


class Output:
    def __init__(self, folder: str, kind: Kind, lease: Lease) -> None:
        self.folder, self.staging, self._lease = folder, Staging(folder), lease
        self._files = storage.files_under(folder)
        self.journal = Journal(folder, self._files)
        self.previous = _last_manifest(folder, kind, set(self._files))
        self._mark(kind)
        before = [*self.previous.parts, *self.previous.lost] if self.previous else []
        self._ours = {part.name for part in before} | self.journal.named | self._in_transit()
        if kind == "results" and not self.previous:
            self._require_no_strays()
        is_whole = storage.in_threads(self._is_whole, doubted := [part for part in before if self._is_doubted(part)])
        self.damaged = {part.name for part, whole in zip(doubted, is_whole, strict=True) if not whole}
        """The parts of the previous manifest that are missing, cut short or changed."""
        sizes = (self.journal.recall(_SIZES, _Sizes) or _Sizes({})).of_file
        self._whole = {name for name, file in self._files.items() if sizes.get(name, file.size) == file.size}
        self._whole -= self.damaged
        self.journal.forget_unless(lambda name: name in self._whole or staged(name) in self._whole)

    def url(self, name: str) -> str:
        """Where a staged or already published file lies."""
        return f"{self.folder}/{name}" if name in self._whole else self.staging.url(name)

    def scratch(self, name: str) -> str:
        """A folder that outlives a failed run and goes at the commit."""
        return f"{self.folder}/{WORK}/scratch/{name}"

    def commit(self, manifest: Manifest) -> Artifact:
        """Publish the manifest's parts, then the manifest, then drop those files of ours that are no longer needed."""
        parts = {part.name for part in manifest.parts}
        added, dropped = sorted(parts - self._whole), sorted((self._ours - parts) & self._files.keys())
        self._lease.confirm()
        if added or dropped:
            transit = "\n".join(added + dropped).encode()
            storage.write_bytes(f"{self.folder}/{WORK}/transit/{uuid.uuid4().hex}", transit, durable=True)
        storage.move([(self.staging.url(name), f"{self.folder}/{name}") for name in added])
        self._write_manifest(manifest)

        remains = [part.name for part in manifest.lost if part.name in self._files]
        storage.move([(f"{self.folder}/{name}", f"{self.folder}/{DAMAGED}/{name}.damaged") for name in remains])
        self._remove(dropped)
        self._remove(self._spent_work(parts, is_kept=manifest.kind != "results"))
        for folder in {WORK, *(name.partition("/")[0] for name in dropped)}:
            storage.remove_empty_folders(f"{self.folder}/{folder}")
        return Artifact(self.folder, manifest)

    def _write_manifest(self, manifest: Manifest) -> None:
        content = manifest.model_dump_json(indent=1).encode()
        for name in (MANIFEST, SPARE) if manifest.kind == "results" else (MANIFEST,):
            if name not in self._files or storage.read_bytes(f"{self.folder}/{name}") != content:
                self._lease.confirm()
                if name == MANIFEST:
                    storage.remove([f"{self.folder}/{REPORT}"])  # it shows the version before
                storage.write_bytes(f"{self.folder}/{name}", content, durable=True)

    def _spent_work(self, parts: set[str], *, is_kept: bool) -> list[str]:
        """Close the journal, and name the work files to remove. Results keep none that are staged."""
        if not is_kept:
            self.journal.forget_unless(parts.__contains__)
        work = {f"{WORK}/{name}": file.size for name, file in storage.files_under(f"{self.folder}/{WORK}").items()}
        needed = {staged(name) for name in self.journal.files_in_use() if name not in parts}
        self.journal.amend({_SIZES: _Sizes({name: work[name] for name in needed & work.keys()})})
        needed.add(self.journal.close())
        drafts = (name for name in self._files if "/" not in name)
        names = (name for name in (*work, *drafts) if name not in needed and not name.startswith(_LEASES))
        return list(filter(_WORK_FILE.fullmatch, names))

    def _is_doubted(self, part: Part) -> bool:
        """Sizes and times come with the listing, so a run reads only the parts that they cast doubt on."""
        file, manifest = self._files.get(part.name), self._files.get(MANIFEST)
        if not (file and manifest) or SUSPECT in self._files:
            return True
        return file.size != part.size or file.modified > manifest.modified

    def _is_whole(self, part: Part) -> bool:
        return part.name in self._files and is_intact(part.name, storage.read_bytes(f"{self.folder}/{part.name}"))

    def _in_transit(self) -> set[str]:
        lists = [f"{self.folder}/{name}" for name in self._files if re.fullmatch(_IN_TRANSIT, name)]
        return {name for url in lists for name in storage.read_bytes(url).decode(errors="replace").split()}

    def _require_no_strays(self) -> None:
        if any(re.fullmatch(PART_NAME, name) for name in self._files.keys() - self._ours):
            raise MillsightError(
                f"{self.folder} holds results, and its {MANIFEST} is gone. Restore that file, or choose another folder."
            )

    def _mark(self, kind: Kind) -> None:
        """Under the lease, since another run may have had the folder while this one waited for it."""
        held = storage.read_bytes(f"{self.folder}/{MARKER}").decode(errors="replace")
        if not self.previous and held not in ("", kind) and any(re.fullmatch(PAGE, name) for name in self._files):
            raise MillsightError(f"{self.folder} holds Millsight's unfinished {held}. Choose another folder.")
        if held != kind:
            storage.write_bytes(f"{self.folder}/{MARKER}", kind.encode())

    def _remove(self, names: list[str]) -> None:
        """A few at a time, so that a run that stalls and loses the folder does not go on to delete the next one's."""
        for start in range(0, len(names), _REMOVED_AT_ONCE):
            self._lease.confirm()
            storage.remove([f"{self.folder}/{name}" for name in names[start : start + _REMOVED_AT_ONCE]])


def _last_manifest(folder: str, kind: Kind, names: set[str]) -> Manifest | None:
    try:
        return Artifact.open(folder, kind).manifest
    except UnreadableError:
        if SPARE in names:
            return Artifact.open(f"{folder}/{WORK}", kind).manifest
        if MANIFEST in names:
            raise
        return None


@contextmanager
def claim(folder: str, kind: Kind) -> Iterator[Output]:
    """Take a folder that is new, empty or already holds this kind of output, for as long as the block runs."""
    if not storage.exists(f"{folder}/{MARKER}"):
        present = {name for name in storage.names_under(folder) if not re.fullmatch(storage.DRAFT_NAME, name)}
        if present == {""}:
            raise MillsightError(f"{folder} is a file. Choose a new or empty folder.")
        if present and MARKER not in present and not _last_manifest(folder, kind, present):
            raise MillsightError(f"{folder} is not empty and is not Millsight's. Choose a new or empty folder.")
        with suppress(FileExistsError):
            storage.create(f"{folder}/{MARKER}", kind.encode())
    else:
        with suppress(UnreadableError):  # another kind or a newer format is refused before anything is written
            read_checked(folder, kind)
    with Lease(f"{folder}/{_LEASES}", guards=folder) as lease:
        yield Output(folder, kind, lease)
