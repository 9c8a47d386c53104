"""Which tool and cut each file is, and what is known of its wear."""

import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

import polars as pl

from millsight.errors import MillsightError, UnusableFileError
from millsight.filesystems import storage
from millsight.readers import read_table, read_wear_labels
from millsight.readers.names import listed
from millsight.readers.sources import SourceFile, source_file
from millsight.vocabulary import UNLABELLED
from millsight.wear.signals import numbering

_PHM_CUT = re.compile(r"c_(\d+)_(\d+)\.", re.IGNORECASE)
_PHM_WEAR_TABLE = re.compile(r"(c\d+)_wear\.", re.IGNORECASE)
_PHM_LAST_CUTS = (50, 175)
"""Of the initial and the normal stage, as the wear paper has them."""
_MOST_WEAR_UM = 20_000


@dataclass(frozen=True)
class Cut:
    file: str
    tool: str
    cut: int
    wear_um: float | None = None
    stage: int = UNLABELLED
    digest: str = ""
    """Of its content."""
    by_order: bool = False
    """Its number is only its place among the files that are there now."""
    in_table: bool = False
    """It is a row of a table of statistics, so its file's name says nothing of it."""
    row: int = 0
    """Of the slice that holds it."""


def is_wear_table(name: str) -> bool:
    return bool(_PHM_WEAR_TABLE.match(PurePosixPath(name).name))


def identify(
    source: str, names: list[str], digests: dict[str, str]
) -> tuple[dict[str, Cut], dict[str, str], list[str]]:
    """The cut that each usable file is, the reason for those that cannot be told, and notes. A tool is a file's folder.

    ``digests`` are of the usable files. A copy that has no number of its own is left out.
    """
    cuts, rejects, usable = {}, dict[str, str](), set(digests)
    folders: dict[PurePosixPath, list[str]] = defaultdict(list)
    for name in names:
        if match := _PHM_CUT.match(PurePosixPath(name).name):
            cuts[name] = Cut(name, f"c{match[1]}", int(match[2]), digest=digests.get(name, ""))
        else:
            folders[PurePosixPath(name).parent].append(name)
    folders = {folder: files for folder, files in folders.items() if usable.intersection(files)}
    distinct = len({folder.name for folder in folders}) == len(folders)
    root = PurePosixPath(source)
    unnamed = (root.parent.name if names == [root.name] else "") or root.name
    uncounted = []
    for folder, files in folders.items():
        tool = (folder.name if distinct else "/".join(folder.parts)) or unnamed
        try:
            numbers, by_order = numbering.number(files, usable)
            if by_order:
                numbers, by_order = numbering.number(_without_copies(files, digests), usable)
        except UnusableFileError as error:
            rejects |= dict.fromkeys(usable.intersection(files), str(error))
            continue
        for name, number in numbers.items():
            cuts[name] = Cut(name, tool, number, digest=digests.get(name, ""), by_order=by_order)
        uncounted += [tool] * by_order
    note = f"The file names of {listed(uncounted)} hold no rising counter, so the cuts are numbered from 1 in order."
    return cuts, rejects, [note] if uncounted else []


def _without_copies(names: list[str], digests: dict[str, str]) -> list[str]:
    """Of files with one content, the one with the shortest name stays."""
    originals = {digests.get(name, name): name for name in sorted(names, key=len)[::-1]}
    return [name for name in names if originals[digests.get(name, name)] == name]


def stage_of_wear(wear_um: float | None, *, limit_um: float) -> int:
    return UNLABELLED if wear_um is None else (wear_um >= limit_um / 3) + (wear_um >= limit_um)


def measurements(file: SourceFile) -> list[dict[str, Any]]:
    """The rows of a table of measured wear. An instrument's overload value, such as 9.9E+37, is refused."""
    rows = read_wear_labels(file)
    if len(wild := rows["wear_um"].filter(rows["wear_um"] > _MOST_WEAR_UM)):
        raise MillsightError(f"{file.name} gives a wear of {wild[0]:g} µm, which no tool has. Correct it or blank it.")
    return rows.to_dicts()


def from_file(cuts: list[Cut], url: str) -> tuple[list[Cut], set[str]]:
    """Take wear from a labels file, whose rows may also set a file's tool and cut. Also gives every file it names."""
    rows = measurements(source_file(url))
    by_file = {row["file"]: row for row in rows if row["file"]}
    by_number = {(row["tool"], row["cut"]): row for row in rows}
    is_table = len({cut.file for cut in cuts}) < len(cuts)
    own = {} if is_table else by_file
    renamed = _renamed(cuts, own, url)
    matches = [
        own.get(cut.file) or by_number.get((tool, cut.cut)) or by_number.get((cut.tool, cut.cut))
        for cut, tool in zip(cuts, renamed, strict=True)
    ]
    if not any(matches):
        raise MillsightError(
            f"No row of {url} matches a cut. Its `file` is relative to SOURCE, like {cuts[0].file}, "
            f"which is cut {cuts[0].cut} of tool {cuts[0].tool}."
        )
    known = ({name: row[name] for name in ("cut", "wear_um") if row and row[name] is not None} for row in matches)
    labelled = [replace(cut, tool=tool, **values) for cut, tool, values in zip(cuts, renamed, known, strict=True)]
    return labelled, set(by_file)


def for_stored_numbers(cuts: list[Cut], url: str | None, *, limit_um: float) -> list[Cut]:
    """Look wear up again, for cuts whose tool or number in the history is not the one that their files suggest."""
    if not url or is_wear_table(url):
        return cuts
    rows = measurements(source_file(url))
    wear = {row["file"] or (row["tool"], row["cut"]): row["wear_um"] for row in rows}
    found = (wear.get(cut.file, wear.get((cut.tool, cut.cut))) for cut in cuts)
    return [
        replace(cut, wear_um=wear_um, stage=stage_of_wear(wear_um, limit_um=limit_um))
        for cut, wear_um in zip(cuts, found, strict=True)
    ]


def _renamed(cuts: list[Cut], rows: dict[str, dict[str, Any]], url: str) -> list[str]:
    """Each cut's tool. Rows may rename a folder as a whole; to split or renumber it they must cover all its files."""
    stated = [(cut, rows.get(cut.file, {})) for cut in cuts]
    names, renumbered = defaultdict(set), set()
    for cut, row in stated:
        if row.get("tool"):
            names[cut.tool].add(row["tool"])
        if row.get("cut") not in (None, cut.cut):
            renumbered.add(cut.tool)
    for cut, row in stated:
        for column, is_needed in (("tool", len(names[cut.tool]) > 1), ("cut", cut.tool in renumbered)):
            if is_needed and row.get(column) is None:
                raise MillsightError(
                    f"{url} changes the {column} of some files of {cut.tool} and gives none for {cut.file}. "
                    f"Give every file a row with its {column}, leaving unmeasured wear blank."
                )
    return [row.get("tool") or min(names[cut.tool], default=cut.tool) for cut, row in stated]


def from_wear_tables(cuts: list[Cut], source: str, files: list[SourceFile]) -> list[Cut]:
    """Take wear, and the paper's stages, from PHM2010's tables in the source or in the two folders above it."""
    tables = {match[1].lower(): f for f in files if (match := _PHM_WEAR_TABLE.match(PurePosixPath(f.name).name))}
    parent = posixpath.dirname(source)
    wear: dict[tuple[str, int], float] = {}
    for tool in {cut.tool for cut in cuts if re.fullmatch(r"c\d", cut.tool.lower())}:
        nearby = (
            f"{folder}/{tool}_wear.csv" for folder in (parent, posixpath.dirname(parent)) if folder[-1:] not in ":/"
        )
        table = tables.get(tool.lower()) or next((source_file(url) for url in nearby if storage.exists(url)), None)
        if table:
            wear |= {(tool, int(cut)): mean for cut, mean in _mean_flute_wear(table)}
    return [
        replace(cut, wear_um=wear[cut.tool, cut.cut], stage=sum(cut.cut > last for last in _PHM_LAST_CUTS))
        if (cut.tool, cut.cut) in wear
        else cut
        for cut in cuts
    ]


def _mean_flute_wear(file: SourceFile) -> list[tuple[float, float]]:
    try:
        flutes = pl.mean_horizontal("flute_1", "flute_2", "flute_3")
        return read_table(file).select(pl.col("cut").cast(pl.Float64), flutes).drop_nulls().rows()
    except (UnusableFileError, pl.exceptions.PolarsError) as error:
        raise MillsightError(f"{file.name} is not a table of cut, flute_1, flute_2, flute_3: {error}") from None
