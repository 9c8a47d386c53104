"""The primary table of tools' history: each cut's answers, with what later runs need to know of it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import polars as pl

from millsight.artifacts.artifact import HISTORY, Part
from millsight.artifacts.keys import content_key, key
from millsight.artifacts.slices import Slice
from millsight.artifacts.staging import Staging
from millsight.tasks.work import WorkItem
from millsight.wear.models.regression import COLUMNS
from millsight.wear.signals.cuts import CutInfo, WearTransform
from millsight.wear.signals.labels import Cut
from millsight.wear.signals.upkeep import Upkeep

CUTS, LATEST = f"{HISTORY}cuts", f"{HISTORY}latest"
ANSWERS = pl.Schema(
    {
        "file": pl.String(),
        "tool": pl.String(),
        "cut": pl.Int64(),
        "stage": pl.String(),
        "confidence": pl.Float64(),
        **dict.fromkeys(COLUMNS, pl.Float64()),
        "extrapolated": pl.Boolean(),
        "label": pl.String(),
        "measured_um": pl.Float64(),
        "model": pl.String(),
    }
)
SCHEMA = pl.Schema(
    {
        **ANSWERS,
        "size": pl.Int64(),  # of its file, unpacked where that is known
        "digest": pl.String(),
        "is_replacement": pl.Boolean(),
        "read_as": pl.String(),
        "statistics": pl.List(pl.Float64),
        "scored_with": pl.String(),
    }
)
_LATEST = pl.Schema(
    {
        **ANSWERS,
        "digest": pl.String(),
        "first_cut": pl.Int64(),
        "last_measured_cut": pl.Int64(),  # by the labels
        "last_measured_um": pl.Float64(),
        "part": pl.String(),
    }
)
_CUT_COST = 50_000
_RETIRED = re.compile(r" \(retired (\d+)\)$")


@dataclass(frozen=True)
class ToolItem(WorkItem):
    slices: list[Slice[CutInfo]]
    about: list[Cut]
    """One for each slice."""
    upkeep: Upkeep = field(default_factory=Upkeep)
    since: int | None = None
    """From this cut on, stored cuts are estimated again even if their files are gone."""

    @property
    def key(self) -> str:
        return key(super().key, self.upkeep, self.since)


def retired(tool: str, number: int) -> str:
    """What a tool is called once a fresh one has taken its name."""
    return f"{tool} (retired {number})"


def folder_of(tool: str) -> str:
    """The name that a tool has, or had, in the source: the inverse of ``retired``."""
    return _RETIRED.sub("", tool)


def retirement(tool: str) -> int:
    """The number in a retired tool's name, or 0 for a tool in use."""
    return int(match[1]) if (match := _RETIRED.search(tool)) else 0


def is_retired(tool: str) -> bool:
    return folder_of(tool) != tool


def unit_of(
    tool: str,
    cuts: Sequence[tuple[Slice[CutInfo], Cut]],
    upkeep: Upkeep,
    stored: tuple[Part, ...] = (),
    since: int | None = None,
) -> ToolItem:
    """The work for one tool. A table's slice recurs for each of its cuts, so its own list of cuts is emptied."""
    slices = [replace(piece, info=replace(piece.info, cuts=[])) if cut.in_table else piece for piece, cut in cuts]
    return ToolItem(
        tool, slices, [cut for _, cut in cuts], _CUT_COST * max(len(cuts), 1), stored=stored, upkeep=upkeep, since=since
    )


def read_as(transform: WearTransform) -> str:
    """A key of the statistics' names. Digests and statistics compare only where it is the same."""
    return content_key("\n".join(transform.names).encode())


def is_readable(transform: WearTransform) -> pl.Expr:
    """Whether a row has the statistics that a model needs."""
    return pl.col("read_as").eq_missing(read_as(transform))


def read(staging: Staging, parts: Sequence[Part]) -> pl.DataFrame:
    """One tool's rows. Later parts prevail."""
    return reduce(overlay, (staging.read([part]) for part in parts), SCHEMA.to_frame())


def overlay(under: pl.DataFrame, over: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([under.join(over, "cut", "anti"), over]).sort("cut")


def latest(staging: Staging, parts: Sequence[Part], earlier: Sequence[Part]) -> pl.DataFrame:
    """Each tool's last row, with the first cut that has statistics. Only tools that ``earlier`` lacks are read."""
    names = {part.name: part for part in parts if part.table == CUTS}
    known = staging.read((part for part in earlier if part.table == LATEST), _LATEST)
    known = known.filter(pl.col("part").is_in(list(names)))
    is_measured = pl.col("measured_um").is_not_null()
    summary = {
        "first_cut": pl.col("cut").filter(pl.col("read_as").eq_missing(pl.last("read_as"))).min(),
        "last_measured_cut": pl.col("cut").filter(is_measured).last(),
        "last_measured_um": pl.col("measured_um").filter(is_measured).last(),
    }
    rows = [
        staging.read([names[name]]).with_columns(**summary, part=pl.lit(name)).tail(1)[_LATEST.names()]
        for name in names.keys() - set(known["part"])
    ]
    return pl.concat([known, *rows]).sort("tool", "cut")
