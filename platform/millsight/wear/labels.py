"""Which tool and cut each file is, and what is known of its wear."""

import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import PurePosixPath

import polars as pl

from millsight.errors import MillsightError, UnusableFileError
from millsight.files import storage
from millsight.files.reading import read_table, read_wear_labels
from millsight.files.sources import SourceFile, source_file
from millsight.vocabulary import UNLABELLED

_PHM_CUT = re.compile(r"c_(\d+)_(\d+)\.", re.IGNORECASE)
_PHM_WEAR_TABLE = re.compile(r"(c\d+)_wear\.", re.IGNORECASE)
_PHM_LAST_CUTS = (50, 175)
"""Of the initial and the normal stage, as the wear paper has them."""
_HIGHEST_COUNTER = 100_000


@dataclass(frozen=True)
class Cut:
    file: str
    tool: str
    cut: int
    wear_um: float | None = None
    stage: int = UNLABELLED


def is_wear_table(name: str) -> bool:
    return bool(_PHM_WEAR_TABLE.match(PurePosixPath(name).name))


def identify(source: str, names: list[str]) -> dict[str, Cut]:
    """A tool is a file's folder. Its cuts take the counter that ends their names or, lacking one, their order."""
    cuts, folders = {}, defaultdict(list)
    for name in names:
        if match := _PHM_CUT.match(PurePosixPath(name).name):
            cuts[name] = Cut(name, f"c{match[1]}", int(match[2]))
        else:
            folders[PurePosixPath(name).parent].append(name)
    distinct = len({folder.name for folder in folders}) == len(folders)
    for folder, files in folders.items():
        tool = (folder.name if distinct else "/".join(folder.parts)) or PurePosixPath(source).name
        endings = [re.search(r"(\d+)\D*$", PurePosixPath(name).name.partition(".")[0]) for name in files]
        numbers = [int(ending[1]) for ending in endings if ending]
        counted = len(numbers) == len(files) and all(a < b for a, b in pairwise([*numbers, _HIGHEST_COUNTER]))
        order = numbers if counted else range(1, len(files) + 1)
        cuts |= {name: Cut(name, tool, number) for name, number in zip(files, order, strict=True)}
    return cuts


def stage_of_wear(wear_um: float | None, *, limit_um: float) -> int:
    return UNLABELLED if wear_um is None else (wear_um >= limit_um / 3) + (wear_um >= limit_um)


def from_file(cuts: list[Cut], url: str) -> tuple[list[Cut], set[str]]:
    """Take wear from a labels file, whose rows may also set a file's tool and cut. Also gives every file it names."""
    rows = read_wear_labels(source_file(url)).to_dicts()
    by_file = {row["file"]: row for row in rows if row["file"]}
    by_number = {(row["tool"], row["cut"]): row for row in rows}
    is_table = len({cut.file for cut in cuts}) < len(cuts)
    matches = [(None if is_table else by_file.get(cut.file)) or by_number.get((cut.tool, cut.cut)) for cut in cuts]
    if not any(matches):
        raise MillsightError(
            f"No row of {url} matches a cut. Its `file` is relative to SOURCE, like {cuts[0].file}, "
            f"which is cut {cuts[0].cut} of tool {cuts[0].tool}."
        )
    known = (
        {name: row[name] for name in ("tool", "cut", "wear_um") if row and row[name] is not None} for row in matches
    )
    return [replace(cut, **values) for cut, values in zip(cuts, known, strict=True)], set(by_file)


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
