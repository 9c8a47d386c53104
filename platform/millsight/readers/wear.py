"""Tables about tools: labels, measurements, tool changes, and statistics of each cut, which may hold their labels."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import polars as pl

from millsight.errors import UnusableFileError
from millsight.readers import label_tables, names
from millsight.readers.label_tables import refuse
from millsight.readers.layout import Layout
from millsight.readers.sources import SourceFile
from millsight.readers.tables import numbers_of, read_text_table

_KEYS = {key: re.compile(rf"{key}_?(?:id|no|nr|number|name)?") for key in ("tool", "cut")}
_UNIT = r"(?:_(?:um|mm))?"
_WEAR = re.compile(rf"(?:(?:flank|tool)?_?wear|vb_?[bcn]?)(?:_?(?:max|mean|avg|measured))?{_UNIT}")
_FLUTE = re.compile(rf"(?:(?:wear|vb)_?)?(?:flute|blade|edge|tooth|insert|wear|vb)_?\d+(?:_wear)?{_UNIT}")
_LIMIT = re.compile(rf"(?:wear_)?limit{_UNIT}")
_EITHER = re.compile(r"limit|(?:blade|edge|tooth|insert)_?\d+")
"""These are labels in a table of labels, and signals in one of statistics."""
_SPREAD_OF_VB = re.compile(r"vb_(?:rms|var|std|kurt\w*|skew\w*)")
_LIFE = re.compile(r"(?:tool_)?life(?:_cuts)?")
_NO_STATISTIC = re.compile(r"tool|cut|file|stage|label|rul|remaining_\w+|cuts_left|(?:\w+_)?wear(?:_\w+)?")
_WORN = {"worn": True, "dull": True, "unworn": False, "not worn": False, "sharp": False, "new": False}
_YES = {"1": True, "1.0": True, "yes": True, "true": True, "0": False, "0.0": False, "no": False, "false": False}
_MOST_MM, _LEAST_UM = 2, 10
"""No tool wears past the first in millimetres, and nobody measures only below the second in micrometres."""
_MOST_WEAR_UM = 20_000

type Kind = Literal["statistics", "labels", "measurements"]


@dataclass(frozen=True)
class WearColumns:
    """The user's names for a table's columns. One that a table lacks is passed over."""

    tool: str | None = None
    cut: str | None = None
    wear: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def keys_in(self, columns: list[str]) -> dict[str, str]:
        """The columns that stand for ``tool`` and ``cut``."""
        found = {
            key: names.present([named or ""], columns)
            or [key] * (key in columns)
            or [*filter(usual.fullmatch, columns)]
            for (key, usual), named in zip(_KEYS.items(), (self.tool, self.cut), strict=True)
        }
        return {key: matches[0] for key, matches in found.items() if matches}


@dataclass(frozen=True)
class WearTable:
    layout: Layout
    cells: pl.DataFrame
    """As text, with the columns ``tool`` and ``cut`` under those names."""
    named_wear: list[str]
    kind: Kind

    @classmethod
    def read(cls, file: SourceFile, columns: WearColumns, kind: Kind = "statistics") -> Self:
        layout, cells = read_text_table(file)
        label_tables.check_no_rivals(cells, r"file|tool|cut|wear_[um]m")
        cells = cells.drop(names.present(columns.exclude, cells.columns))
        keys = {name: key for key, name in columns.keys_in(cells.columns).items() if name != key}
        cells = cells.drop(keys.values(), strict=False).rename(keys)
        if "tool" in cells:
            cells = cells.with_columns(_tool_names(cells["tool"], may_be_merged="file" not in cells))
        return cls(layout, cells, names.present(columns.wear, cells.columns), kind)

    def _named(self, *patterns: re.Pattern[str]) -> list[str]:
        found = (name for name in self.cells.columns if any(pattern.fullmatch(name) for pattern in patterns))
        return [name for name in found if self.kind != "statistics" or not _EITHER.fullmatch(name)]

    @cached_property
    def wear_columns(self) -> list[str]:
        """The columns that look like measured wear. Beside ``va`` and ``vc``, or a ``vb_rms``, ``vb`` is a sensor."""
        is_sensor = {"va", "vc"} <= {name.partition("_")[0] for name in self.cells.columns} or self._named(
            _SPREAD_OF_VB
        )
        found = (name for name in self._named(_WEAR, _FLUTE) if not (is_sensor and name.startswith("vb")))
        return list(dict.fromkeys([*self.named_wear, *found]))

    @property
    def other_columns(self) -> list[str]:
        """The columns that neither tell a row's place nor give its label away."""
        unfit = self._named(_NO_STATISTIC, _LIMIT, _LIFE, names.INDEX, names.TIME)
        return [name for name in self.cells.columns if name not in (*unfit, *self.wear_columns, self._worn_column)]

    def labels(self) -> pl.DataFrame:
        """For each row ``file``, ``tool``, ``cut``, ``wear_um``, ``worn``, ``life`` and ``limit_um``, or null."""
        cells = label_tables.with_blank(self.cells, "file", "tool", "cut")
        cut = numbers_of(cells["cut"], self.layout)
        refuse((cut % 1 != 0) | (cut.abs() > 2**53), "has a cut that is not a whole number")
        labels = cells.select(
            label_tables.paths(),
            "tool",
            cut=cut.cast(pl.Int64),
            wear_um=self._wear(cells["tool"]),
            worn=self._worn(),
            life=next((numbers_of(cells[name], self.layout) for name in self._named(_LIFE)), None),
            limit_um=next((self._micrometres([name]).to_series() for name in self._named(_LIMIT)), None),
        ).cast({"wear_um": pl.Float64, "worn": pl.Boolean, "life": pl.Float64, "limit_um": pl.Float64})
        refuse(labels["limit_um"] == 0, "has a limit of 0")
        is_one_life = pl.col("life").drop_nulls().n_unique().over("tool") == 1  # or else it is some counter
        return labels.with_columns(life=pl.when(is_one_life, pl.col("life") > 0).then("life"))

    @cached_property
    def _worn_column(self) -> str | None:
        for name in self.cells.columns:
            if words := {word.lower() for word in self.cells[name].drop_nulls().unique().head(len(_WORN | _YES) * 3)}:
                is_bare = name in self.wear_columns and not self._unit(name) and len(words) > 1
                is_flag = name in ("worn", "is_worn") or (is_bare and words <= _YES.keys())
                if is_flag or (words <= _WORN.keys() and words != {"new"}):
                    return name
        return None

    def _worn(self) -> pl.Series | None:
        if not self._worn_column:
            return None
        words = self.cells[self._worn_column].str.to_lowercase()
        worn = words.replace_strict(_WORN | _YES, default=None, return_dtype=pl.Boolean)
        refuse(words.is_not_null() & worn.is_null(), f"has a {words.name} that is neither worn nor unworn")
        return worn

    def _wear(self, tools: pl.Series) -> pl.Series | None:
        """Of several flutes the most worn counts. Only a measurement may lack some of its tool's flutes."""
        found = [name for name in self.named_wear or self.wear_columns if name != self._worn_column]
        whole = [name for name in found if not self.named_wear and not _FLUTE.fullmatch(name)]
        whole = [name for name in whole if name in ("wear_um", "wear_mm")][:1] or whole
        if len(whole) > 1:
            raise UnusableFileError(f"the wear could be {' or '.join(whole)}; name one with --wear-column")
        if not found:
            return None
        flutes = self._micrometres(whole or found)
        is_skipped = pl.any_horizontal(pl.all().is_null() & pl.all().is_not_null().any().over(pl.lit(tools)))
        counts = ~is_skipped | (self.kind == "measurements")
        wear = flutes.select(pl.when(counts).then(pl.max_horizontal(pl.all()))).to_series().rename("wear")
        value, by_tool = pl.col("wear"), pl.lit(tools)
        is_odd = (value.cum_max().over(by_tool) >= _LEAST_UM) | (value.max().over(by_tool) < _MOST_MM)
        in_mm = wear.to_frame().select(value.is_between(0, _MOST_MM / 2, "none") & is_odd).to_series()
        refuse(in_mm, "has a wear of under 1 µm, which must be millimetres")
        return wear

    def _micrometres(self, columns: list[str]) -> pl.DataFrame:
        """The columns in µm. Where no unit is stated, the size of the numbers tells it."""
        numbers = [numbers_of(self.cells[name], self.layout) for name in columns]
        most = pl.concat(numbers).to_frame().max().item() or 0
        scaled = []
        for column in numbers:
            unit = self._unit(column.name)
            refuse(column < 0, "has negative wear")
            if unit == "um" and 0 < most < _MOST_MM:
                raise UnusableFileError(
                    f"{column.name} is at most {most:g}, which must be millimetres; end the column's name in _mm"
                )
            if not unit and _MOST_MM <= most < _LEAST_UM:
                raise UnusableFileError(f"{column.name} could be in µm or in mm; end the column's name in _um or _mm")
            scaled.append(column * 1000 if unit == "mm" or (not unit and most < _MOST_MM) else column)
            refuse(scaled[-1] > _MOST_WEAR_UM, f"gives a wear of over {_MOST_WEAR_UM:,} µm, which no tool has")
        return pl.DataFrame(scaled).select(pl.all().round(9))

    def _unit(self, name: str) -> str:
        stated = names.normalise(self.layout.units[self.layout.names.index(name)]), name.rpartition("_")[2]
        return next((unit for unit in stated if unit in ("um", "mm")), "")


def _tool_names(tools: pl.Series, *, may_be_merged: bool) -> pl.Series:
    """pandas writes whole numbers as 3.0 beside a blank, and merged cells name each tool only in its first row."""
    if tools.str.contains(r"^\d+\.0$").all():
        tools = tools.str.strip_suffix(".0")
    is_merged = may_be_merged and 2 * tools.count() <= len(tools) and tools.drop_nulls().is_unique().all()
    return tools.forward_fill() if is_merged else tools


def read_wear_labels(file: SourceFile, columns: WearColumns | None = None, *, kind: Kind = "labels") -> pl.DataFrame:
    """The distinct rows of ``WearTable.labels``. Each names a file, a tool's cut, or a tool.

    Measurements are a running log: there may be none yet, and a later row replaces an earlier one.
    """
    with label_tables.naming(file, kind):
        table = WearTable.read(file, columns or WearColumns(), kind)
        if kind == "labels":
            label_tables.require_rows(table.cells)
        labels = table.labels()
        says_nothing = not table.wear_columns and not labels["worn", "life", "limit_um"].count().sum_horizontal().item()
        if says_nothing or not {"file", "tool"} & set(table.cells.columns):
            needed = "file or tool, any cut, and wear_um, a column for each flute, worn, life or limit_um"
            raise label_tables.wrong_columns(table.layout, needed)
        is_of_a_cut = labels["wear_um"].is_not_null() & ("cut" in table.cells)
        has_no_place = labels["tool"].is_null() | (is_of_a_cut & labels["cut"].is_null())
        refuse(labels["file"].is_null() & has_no_place, "names no file, nor a tool and cut")
        if kind == "measurements":
            return labels
        is_first = pl.struct(pl.all()).is_first_distinct()
        is_of_a_tool = pl.col("tool").is_not_null() & (pl.col("cut").is_not_null() | pl.col("file").is_null())
        for key, is_keyed in ((["file"], pl.col("file").is_not_null()), (["tool", "cut"], is_of_a_tool)):
            conflicts = labels.select(is_keyed & is_first & ~pl.struct(key).is_first_distinct()).to_series()
            refuse(conflicts, f"contradicts an earlier row for the same {' and '.join(key)}")
        return labels.filter(is_first)


def read_tool_changes(file: SourceFile, columns: WearColumns) -> pl.DataFrame:
    """``tool`` and ``cut``: the first cut of each fresh tool."""
    with label_tables.naming(file, "tool changes"):
        table = WearTable.read(file, columns)
        if not {"tool", "cut"} <= set(table.cells.columns):
            raise label_tables.wrong_columns(table.layout, "tool,cut")
        changes = WearTable(table.layout, table.cells["tool", "cut"], [], "labels").labels()["tool", "cut"]
        refuse(changes["tool"].is_null() | changes["cut"].is_null(), "lacks a tool or a cut")
        return changes.unique().sort("tool", "cut")
