"""Reading a table of statistics: one row a cut."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from millsight.artifacts.keys import content_key
from millsight.errors import UnusableFileError
from millsight.readers import names, streams
from millsight.readers.sources import SourceFile
from millsight.readers.tables import numbers_of, typed
from millsight.readers.wear import WearColumns, WearTable
from millsight.tasks.work import Piece, Reduced
from millsight.wear.signals.cuts import CutInfo
from millsight.wear.signals.labels import Cut, labelled
from millsight.wear.signals.numbering import without_ending

MOST_KINDS = 24
"""The most different texts that one condition, such as the material, may have."""


@dataclass(frozen=True)
class TableReader:
    """Reads a table of statistics into one slice for each tool."""

    info_type = CutInfo
    names: tuple[str, ...]
    """A condition that is text has one for each kind, as ``material=steel``, and ``material=`` for any other."""
    conditions: int = 0
    columns: WearColumns = WearColumns()  # noqa: RUF009

    def pieces(self, file: SourceFile) -> list[Piece]:
        return [None]

    def read_ahead(self, files: list[SourceFile]) -> TableReader:
        return self

    def reduce(self, file: SourceFile, piece: Piece) -> Iterator[Reduced]:
        """With no column of tools the file is one tool, and with none of cuts its rows are in order."""
        table = WearTable.read(file, self.columns)
        needed = dict.fromkeys(name.partition("=")[0] for name in self.names)
        if missing := [name for name in needed if name not in table.cells]:
            raise UnusableFileError(f"lacks these columns of a table of statistics: {names.listed(missing, most=8)}")
        values, by_order = pl.DataFrame([self._column(table, name) for name in self.names]), "cut" not in table.cells
        rows = table.labels().with_columns(values=values.to_numpy(order="c").astype(np.float64))
        if "tool" not in table.cells:
            rows = rows.with_columns(tool=pl.lit(without_ending(file.name)))
        if by_order:
            rows = rows.with_columns(cut=pl.int_range(1, pl.len() + 1).over("tool"))
        whole = rows.drop_nulls(["tool", "cut"]).unique(["tool", "cut", "values", "wear_um"], maintain_order=True)
        if whole.is_empty() or not values.count().sum_horizontal().item():
            raise UnusableFileError("has no row with a tool, a cut and numbers")
        if len(twice := whole.filter(pl.struct("tool", "cut").is_duplicated())):
            raise UnusableFileError(f"has two different rows for cut {twice['cut'][0]} of {twice['tool'][0]}")

        counts = {"rows": len(rows), "rows_incomplete_or_repeated": len(rows) - len(whole)}
        size = streams.unpacked_size(file)
        for (tool,), own in whole.group_by("tool", maintain_order=True):
            statistics = own["values"].to_numpy()
            digests = (content_key(each.tobytes()) for each in statistics.astype(np.float32))
            cuts = [
                labelled(
                    Cut(file.name, tool, label["cut"], digest=digest, by_order=by_order, in_table=True, row=row), label
                )
                for row, (label, digest) in enumerate(zip(own.drop("values").to_dicts(), digests, strict=True))
            ]
            info = CutInfo(size, names=self.names, conditions=self.conditions, cuts=cuts)
            yield Reduced(info, {"statistics": statistics}, counts)
            counts = {}

    def _column(self, table: WearTable, name: str) -> pl.Series:
        column, is_kind, kind = name.partition("=")
        if not is_kind:
            return numbers_of(table.cells[column], table.layout)
        texts = table.cells[column].str.to_lowercase()
        known = [each.partition("=")[2] for each in self.names if each.startswith(f"{column}=")]
        return (texts == kind if kind else ~texts.is_in(known)).cast(pl.Float64).rename(name)


def statistics_in(table: WearTable, columns: tuple[str, ...] | None, conditions: tuple[str, ...]) -> dict[str, Any]:
    """The ``names`` that a reader needs, how many are ``conditions``, and the columns that are too ``blank`` to use."""
    every = table.cells.columns
    marked = [every[at] for at in names.positions(conditions, every, option="--conditions")]
    asked = [every[at] for at in names.positions(columns, every)] if columns else table.other_columns
    if leaks := [name for name in (*asked, *marked) if name in table.wear_columns]:
        raise UnusableFileError(f"{leaks[0]} is the wear, and so cannot be an input as well")
    signals = (typed(table.cells[name], table.layout) for name in asked if name not in marked)
    filled = {column.name: count for column in signals if column.dtype.is_numeric() and (count := column.count())}
    if not filled:
        raise UnusableFileError("has no statistics beside its tool and cut")
    blank = [] if columns else [name for name, count in filled.items() if count < max(filled.values()) / 2]
    encoded = [each for name in marked for each in _encoded(typed(table.cells[name], table.layout))]
    return {
        "names": [*(name for name in filled if name not in blank), *encoded],
        "conditions": len(encoded),
        "blank": blank,
        "wear": table.wear_columns,
        "has_tools": "tool" in every,
    }


def _encoded(condition: pl.Series) -> list[str]:
    if condition.dtype.is_numeric():
        return [condition.name]
    kinds = condition.drop_nulls().str.to_lowercase().unique().sort()
    if len(kinds) > MOST_KINDS:
        raise UnusableFileError(f"the condition {condition.name} has over {MOST_KINDS} different texts, the limit")
    return [f"{condition.name}={kind}" for kind in (*kinds, "")]
