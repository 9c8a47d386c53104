"""Which tool and cut each file is, and what is known of its wear."""

import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import polars as pl

from millsight.arrays import Floats, Ints
from millsight.errors import MillsightError, UnusableFileError
from millsight.filesystems import storage
from millsight.readers import read_table, read_wear_labels
from millsight.readers.names import listed
from millsight.readers.sources import SourceFile, source_file
from millsight.readers.wear import WearColumns
from millsight.vocabulary import NORMAL, SEVERE, UNLABELLED
from millsight.wear.signals import numbering
from millsight.wear.signals.tool import History

_PHM_CUT = re.compile(r"c_(\d+)_(\d+)\.", re.IGNORECASE)
_PHM_WEAR_TABLE = re.compile(r"(c\d+)_wear\.", re.IGNORECASE)
_PHM_LAST_CUTS = (50, 175)
"""The last cuts of the initial and the normal stage, as the wear paper has them."""

type Row = dict[str, Any]
"""One row of ``read_wear_labels``."""


@dataclass(frozen=True)
class Cut:
    file: str
    tool: str
    cut: int
    wear_um: float | None = None
    stage: int = UNLABELLED
    digest: str = ""
    """A checksum of its content."""
    by_order: bool = False
    """Its number is only its place among the files that are there now."""
    in_table: bool = False
    """It is a row of a table of statistics, so its file's name says nothing of it."""
    row: int = 0
    """Its position in the slice that holds it."""
    life: float | None = None
    """Its tool's life in cuts, where the labels give it."""
    limit_um: float | None = None
    """Its tool's own wear limit, where the labels give one."""


def is_wear_table(name: str) -> bool:
    return bool(_PHM_WEAR_TABLE.match(posixpath.basename(name)))


def identify(
    source: str, names: list[str], digests: dict[str, str]
) -> tuple[dict[str, Cut], dict[str, str], list[str]]:
    """The cut that each usable file is, the reason for those that cannot be told, and notes. A tool is a file's folder.

    ``digests`` are of the usable files. A copy that has no number of its own is left out.
    """
    cuts, rejects, usable = {}, dict[str, str](), set(digests)
    by_folder: dict[str, list[str]] = defaultdict(list)
    for name in names:
        if match := _PHM_CUT.match(posixpath.basename(name)):
            cuts[name] = Cut(name, f"c{match[1]}", int(match[2]), digest=digests.get(name, ""))
        else:
            by_folder[posixpath.dirname(name)].append(name)
    folders = {PurePosixPath(folder): files for folder, files in by_folder.items() if usable.intersection(files)}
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


def stage_edges(limit_um: float) -> Floats:
    """The wear at which the normal and the severe stage begin."""
    return np.array([limit_um / 3, limit_um])


def stages_of_wear(wear_um: Floats, *, limit_um: float) -> Ints:
    return np.where(np.isnan(wear_um), UNLABELLED, np.digitize(wear_um, stage_edges(limit_um)))


def is_staged_by_wear(history: History, limit_um: float) -> bool:
    """Whether its measured cuts have the stages of their wear, as PHM2010's do not. Its own limit prevails."""
    stages = stages_of_wear(history.wear_um, limit_um=history.upkeep.limit_um or limit_um)
    return bool(((stages == history.stages) | np.isnan(history.wear_um)).all())


def refuse_leak(history: History) -> None:
    """A statistic that is the wear itself, in µm or mm and under whatever name, would give the label away."""
    known = np.isfinite(history.wear_um)
    wear, statistics = history.wear_um[known, None], history.statistics[known]
    is_wear = np.isclose(statistics, wear, 1e-4).all(axis=0) | np.isclose(1000 * statistics, wear, 1e-4).all(axis=0)
    if len(np.unique(wear)) > 2 and is_wear.any() and not history.windows:
        name = history.names[is_wear.argmax()]
        raise MillsightError(f"The column {name} is the measured wear of {history.tool}. Add --exclude {name}.")


def labelled(cut: Cut, row: Row) -> Cut:
    """The cut, with what a row of labels says of it."""
    known = {name: row[name] for name in ("cut", "wear_um", "life", "limit_um") if row[name] is not None}
    if row["worn"] is not None and row["wear_um"] is None:
        known["stage"] = SEVERE if row["worn"] else NORMAL
    return replace(cut, **known) if any(getattr(cut, name) != value for name, value in known.items()) else cut


def own_limit_um(cuts: list[Cut]) -> float | None:
    """The limit that the labels give one tool, if they do."""
    return next((cut.limit_um for cut in cuts if cut.limit_um), None)


def with_stages(cuts: list[Cut], *, limit_um: float) -> list[Cut]:
    """One tool's cuts, staged by their wear unless they have a stage. A tool's life stands in for its wear.

    ``limit_um`` serves for a tool that has no limit of its own.
    """
    limit_um = own_limit_um(cuts) or limit_um
    life = next((cut.life for cut in cuts if cut.life), 0)
    within = [at for at, cut in enumerate(cuts) if 0 < cut.cut <= life]
    if within and all(cut.wear_um is None for cut in cuts):
        cuts, last = cuts.copy(), within[-1]
        cuts[last] = replace(cuts[last], wear_um=limit_um * (cuts[last].cut / life))
    stages = stages_of_wear(np.array([cut.wear_um for cut in cuts], float), limit_um=limit_um).tolist()
    return [replace(cut, stage=new) if cut.stage < 0 <= new else cut for cut, new in zip(cuts, stages, strict=True)]


def read_rows(url: str | None, columns: WearColumns) -> list[Row] | None:
    """The rows of a file of labels. None if there is no file, or it is one of PHM2010's wear tables."""
    return read_wear_labels(source_file(url), columns).to_dicts() if url and not is_wear_table(url) else None


def from_rows(cuts: list[Cut], rows: list[Row], url: str) -> tuple[list[Cut], set[str]]:
    """The cuts labelled by the rows of ``url``, and the tools that those name in vain.

    A row that names a file may also set its tool and cut.
    """
    renamed = _renamed(cuts, _by_file(cuts, rows), url)
    matches = _matching_rows(cuts, renamed, rows)
    if not any(matches):
        raise MillsightError(
            f"No row of {url} matches a cut. Its `file` is relative to SOURCE, like {cuts[0].file}, "
            f"which is cut {cuts[0].cut} of tool {cuts[0].tool}."
        )
    found = zip(cuts, renamed, matches, strict=True)
    present = {name.casefold() for name in (*renamed, *(cut.tool for cut in cuts))}
    unknown = {row["tool"] for row in rows if not row["file"] and row["tool"].casefold() not in present}
    return [reduce(labelled, own, replace(cut, tool=tool)) for cut, tool, own in found], unknown


def for_stored_numbers(cuts: list[Cut], rows: list[Row], *, limit_um: float) -> list[Cut]:
    """Label one tool's cuts again, where its name or their numbers in the history are not what the files suggest."""
    bare = [replace(cut, wear_um=None, stage=UNLABELLED, life=None) for cut in cuts]
    matches = _matching_rows(bare, [cut.tool for cut in cuts], rows)
    found = [replace(reduce(labelled, own, cut), cut=cut.cut) for cut, own in zip(bare, matches, strict=True)]
    return with_stages(found, limit_um=limit_um)


def _by_file(cuts: list[Cut], rows: list[Row]) -> dict[str, Row]:
    """A row that names a file labels a cut only where each file is one cut."""
    is_table = len({cut.file for cut in cuts}) < len(cuts)
    return {} if is_table else {row["file"]: row for row in rows if row["file"]}


def _matching_rows(cuts: list[Cut], tools: list[str], rows: list[Row]) -> list[list[Row]]:
    """For each cut, the row of its whole tool and then its own row, where it has them. ``tools`` has each cut's tool.

    A row that names only a tool is of its last cut, when it was removed. If it was then unworn, so were all its cuts.
    """
    numbered = [row for row in rows if row["tool"] and (row["cut"] is not None or not row["file"])]
    by_number = {(spell(row["tool"]), row["cut"]): row for spell in (str.casefold, str) for row in numbered}
    by_file = _by_file(cuts, rows)
    last = {tool: cut.cut for cut, tool in sorted(zip(cuts, tools, strict=True), key=lambda pair: pair[0].cut)}

    def rows_of(cut: Cut, tool: str) -> list[Row]:
        spellings = tool, cut.tool, tool.casefold()
        whole, single = (
            next(filter(None, (by_number.get((name, at)) for name in spellings)), None) for at in (None, cut.cut)
        )
        if whole and cut.cut != last[tool]:
            whole = whole | {"wear_um": None, "worn": None if whole["worn"] else whole["worn"]}
        return [row for row in (whole, by_file.get(cut.file) or single) if row]

    return list(map(rows_of, cuts, tools, strict=True))


def _renamed(cuts: list[Cut], rows: dict[str, Row], url: str) -> list[str]:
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
