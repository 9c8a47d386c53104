"""``inspect``: what a file, a folder or an output is. It reads little, and imports neither Ray nor torch."""

import posixpath
from collections import Counter

from millsight.artifacts.artifact import OUTPUT_MARKER, Artifact
from millsight.artifacts.parts import row_counts
from millsight.config.settings import InspectSettings
from millsight.errors import MillsightError, UsageError
from millsight.filesystems import storage
from millsight.outcome import Outcome
from millsight.readers import LogOptions, describe
from millsight.readers.names import listed
from millsight.readers.sources import SourceFile, list_source, no_data_files
from millsight.report.diagnosis import diagnose
from millsight.report.wording import count

_BYTES_DESCRIBED = 24_000_000
"""A folder's further files are described only while it stays quick."""


def inspect(path: str, settings: InspectSettings, *, at: str | None, given: set[str]) -> Outcome:
    """``given`` names the settings that are options of this call, and not the plant's file's."""
    stored = _output(path)
    if stored:
        used = {"machine", "aliases", "timezone"} if at is not None else set()
    else:
        used = InspectSettings.model_fields.keys() - {"machine", "aliases"}
    if (stored or at is None) and (unused := sorted(given - used)):
        what = "an output" + " without --at TIME" * (at is None) if stored else "raw files"
        raise UsageError(f"--{unused[0].replace('_', '-')} does nothing for {what}. Leave it out.")
    if at is not None:
        if not stored or (stored.manifest.kind, stored.manifest.task) != ("results", "state"):
            raise UsageError(f"--at needs the results of scoring power logs, and {path} holds none.")
        return Outcome(facts=diagnose(stored, settings, at))
    if stored:
        tables = {f"table {name}": count(rows, "row") for name, rows in row_counts(stored).items()}
        return Outcome([stored], facts=[tables] if tables else [])
    return _source(path, settings)


def _output(path: str) -> Artifact | None:
    """None for raw data, which may well come with a ``manifest.json`` of someone else's."""
    try:
        return Artifact.open(path)
    except MillsightError:
        if storage.exists(f"{path}/{OUTPUT_MARKER}"):
            raise
        return None


def _source(path: str, settings: InspectSettings) -> Outcome:
    listing = list_source(path)
    rejects = {file.name: file.problem for file in listing if file.problem}
    if not (files := [file for file in listing if not file.problem]):
        raise no_data_files(path)
    options = LogOptions.of(settings)
    if len(files) == 1:
        return Outcome(facts=[describe(files[0], options)], rejects=rejects)
    shown = _samples(files)
    folders = list(dict.fromkeys(filter(None, (posixpath.dirname(file.name) for file in files))))
    endings = Counter(posixpath.splitext(file.name)[1].lower() for file in files)
    summary = {
        "source": path,
        "files": f"{len(files):,} ({', '.join(f'{n:,} {ending}' for ending, n in endings.most_common())})",
        "size": f"{sum(file.size for file in files):,} bytes",
        "folders": listed(folders, most=10) or "none",
    }
    rest = f"Not opened: {count(len(files) - len(shown), 'file')}. Inspect any file by its own path."
    facts = [summary, *(describe(file, options) for file in shown)]
    return Outcome(facts=facts, rejects=rejects, notes=[rest] * (shown != files))


def _samples(files: list[SourceFile]) -> list[SourceFile]:
    """The first file, the last and one between: a source's label tables tend to lie at an end."""
    chosen = sorted({0, len(files) // 2, len(files) - 1})
    shown, size = [], 0
    for file in (files[index] for index in chosen):
        if size < _BYTES_DESCRIBED:
            shown.append(file)
            size += file.size
    return shown
