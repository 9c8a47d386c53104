"""The wear task's file scope: finding cuts in a source, and reducing each where it is read."""

import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from millsight.artifacts.keys import content_key
from millsight.config.checking import Checked
from millsight.config.settings import AnswerSettings, PreprocessSettings
from millsight.errors import MillsightError, UnusableFileError, UsageError
from millsight.readers import header, read_cut, read_table, streams
from millsight.readers.names import listed
from millsight.readers.sources import SourceFile
from millsight.tasks.work import Piece, Probe, Reduced, Survey
from millsight.wear.signals.features import cut_statistics, window_features, window_length
from millsight.wear.signals.labels import Cut, is_wear_table, measurements
from millsight.wear.signals.tool import STATISTICS

PROBED_CUTS = 5
_DIGESTED_ROWS = 2048
"""Of a cut, evenly spaced: enough to know it again, however it is saved."""
_HOPELESS = 200
"""A source whose first files are this many unusable ones is given up."""
_PACKED = (".gz", ".zst", ".zstd", ".bz2", ".xz")
_NOT_A_STATISTIC = re.compile(r"tool|cut|file|stage|wear(_\w+)?|flute_\d+")


class WearTransform(Checked):
    names: tuple[str, ...]
    """Of the whole-cut statistics."""
    channels: tuple[str, ...] = ()
    """Empty when the source was a table of statistics."""
    window: int = 0
    """In rows."""
    wear_limit_um: float = 300.0
    latest_start: int = 10
    """A tool whose first cut has a higher number was no longer new."""

    def limit_um(self, settings: AnswerSettings) -> float:
        """The limit to score against."""
        return settings.wear_limit_um or self.wear_limit_um


@dataclass(frozen=True)
class CutInfo:
    """What a slice holds: one raw cut, or one tool's rows of a table of statistics."""

    size: int
    """Of its file, unpacked."""
    digest: str = ""
    channels: tuple[str, ...] = ()
    window: int = 0
    names: tuple[str, ...] = ()
    """Of a table's statistics."""
    cuts: list[Cut] = field(default_factory=list)
    """A table's rows."""


@dataclass(frozen=True)
class CutReader:
    info_type = CutInfo
    columns: tuple[str, ...] | None
    channels: tuple[str, ...]
    """What the columns are called from here on."""
    window: int

    def pieces(self, file: SourceFile) -> list[Piece]:
        return [None]

    def reduce(self, file: SourceFile, piece: Piece) -> Iterator[Reduced]:
        cut = read_cut(file, columns=self.columns)
        if self.columns is None and tuple(cut.channels) != self.channels:
            if len(cut.channels) != len(self.channels) and cut.channels[0] == "channel_1":
                raise UnusableFileError(f"has {len(cut.channels)} channels where {len(self.channels)} are expected")
            cut = read_cut(file, columns=self.channels)
        if (rows := cut.values.shape[1]) < self.window:
            raise UnusableFileError(f"has {rows} rows, fewer than one window of {self.window}")
        arrays = {"windows": window_features(cut.values, window=self.window), "statistics": cut_statistics(cut.values)}
        digest = content_key(cut.values[:, :: -(-rows // _DIGESTED_ROWS)].tobytes())
        yield Reduced(CutInfo(_unpacked_size(file), digest, self.channels, self.window), arrays, cut.counts)


@dataclass(frozen=True)
class TableReader:
    """Reads a table of per-cut statistics, one slice a tool."""

    info_type = CutInfo
    names: tuple[str, ...]

    def pieces(self, file: SourceFile) -> list[Piece]:
        return [None]

    def reduce(self, file: SourceFile, piece: Piece) -> Iterator[Reduced]:
        table = read_table(file)
        numeric = {name for name, kind in table.schema.items() if kind.is_numeric()}
        if missing := [name for name in ("cut", *self.names) if name not in numeric] + ["tool"] * ("tool" not in table):
            raise UnusableFileError(f"lacks these columns of a table of statistics: {', '.join(missing[:8])}")
        whole = table.filter(pl.col("tool").is_not_null(), pl.all_horizontal(pl.col("cut", *self.names).is_finite()))
        whole = whole.unique(["tool", "cut", *self.names], maintain_order=True)
        if whole.is_empty():
            raise UnusableFileError("has no row with a tool, a cut and a number in every column")
        if (whole["cut"] % 1 != 0).any():
            raise UnusableFileError("has a cut number that is not whole")
        if len(twice := whole.filter(pl.struct("tool", "cut").is_duplicated())):
            raise UnusableFileError(f"has two different rows for cut {twice['cut'][0]:g} of {twice['tool'][0]}")
        counts = {"rows": len(table), "rows_incomplete_or_repeated": len(table) - len(whole)}
        wear = _measured_wear(file) if {"wear_um", "wear_mm"} & set(table.columns) else {}
        size = _unpacked_size(file)
        for (tool,), rows in whole.group_by("tool", maintain_order=True):
            values = rows.select(self.names).to_numpy(order="c").astype(np.float64)
            cuts = [
                Cut(
                    file.name,
                    tool,
                    cut,
                    wear.get((tool, cut)),
                    digest=content_key(values[row].astype(np.float32).tobytes()),
                    in_table=True,
                    row=row,
                )
                for row, cut in enumerate(rows["cut"].cast(pl.Int64))
            ]
            yield Reduced(CutInfo(size, names=self.names, cuts=cuts), {"statistics": values}, counts)
            counts = {}


def _unpacked_size(file: SourceFile) -> int:
    if not file.name.lower().endswith(_PACKED):
        return file.size
    with streams.opened(file, whole=True) as (stream, compression):
        return len(streams.read_rest(stream, file, compression))


def _measured_wear(file: SourceFile) -> dict[tuple[str, int], float | None]:
    try:
        return {(row["tool"], row["cut"]): row["wear_um"] for row in measurements(file)}
    except MillsightError as error:
        raise UnusableFileError(str(error)) from None


def statistic_names(channels: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{channel}_{statistic}" for channel in channels for statistic in STATISTICS)


def survey(files: list[SourceFile], settings: PreprocessSettings, fixed: WearTransform | None, probe: Probe) -> Survey:
    """Most of the first few usable files decide between raw cuts and statistics, and give channels and window."""
    every, files = files, [file for file in files if not is_wear_table(file.name)]
    if not files and (fixed or not every):
        return Survey([], TableReader(()))
    usable = _first_usable(files, settings, probe)
    tables = [each for each in usable if "names" in each]
    if 2 * len(tables) >= len(usable):
        if fixed:
            return Survey(files, TableReader(fixed.names))
        widest = max(tables, key=lambda table: len(table["names"]))
        notes = [f"These columns are mostly blank and were left out: {listed(widest['blank'])}"]
        return Survey(files, TableReader(tuple(widest["names"])), notes if widest["blank"] else [])

    usable = [each for each in usable if "channels" in each]
    found = statistics.mode(tuple(each["channels"]) for each in usable)
    window = settings.window or window_length(statistics.median(each["rows"] for each in usable))
    if fixed is None:
        return Survey(files, CutReader(settings.columns, found, window))
    channels = fixed.channels or tuple(dict.fromkeys(name.rpartition("_")[0] for name in fixed.names))
    if not set(fixed.names) <= set(statistic_names(channels)):
        raise MillsightError(f"The model needs a table of statistics with the columns {', '.join(fixed.names)}.")
    window = fixed.window or window
    if settings.columns is None or set(channels) <= set(found):
        if not any(set(channels) <= set(each["channels"]) for each in usable):
            raise MillsightError(
                f"The model needs the channels {', '.join(channels)}, and {usable[0]['file']} has "
                f"{', '.join(usable[0]['channels'])}. Name the matching ones, in the model's order, with --columns."
            )
        return Survey(files, CutReader(channels, channels, window))
    if len(settings.columns) != len(channels):
        raise UsageError(f"--columns must name one column for each of the model's channels: {', '.join(channels)}.")
    return Survey(files, CutReader(settings.columns, channels, window))


def _first_usable(files: list[SourceFile], settings: PreprocessSettings, probe: Probe) -> list[dict[str, Any]]:
    usable, causes = [], []
    for file in files:
        (seen,) = probe([file], partial(_glance, columns=settings.columns))
        if "reason" in seen:
            causes.append(f"{file.name}: {seen['reason']}")
        else:
            usable.append(seen | {"file": file.name})
        if len(usable) == PROBED_CUTS or len(causes) == _HOPELESS:
            break
    if not usable:
        raise MillsightError(f"No cut can be used. {causes[0]}" if causes else "The source holds labels and no cuts.")
    return usable


def _glance(file: SourceFile, *, columns: tuple[str, ...] | None) -> dict[str, Any]:
    try:
        if {"tool", "cut"} <= set(header(file)):
            return _statistics_in(read_table(file), columns)
        cut = read_cut(file, columns=columns)
    except UnusableFileError as error:
        return {"reason": str(error)}
    return {"channels": cut.channels, "rows": cut.values.shape[1]}


def _statistics_in(table: pl.DataFrame, columns: tuple[str, ...] | None) -> dict[str, Any]:
    if columns:
        return {"names": [name.lower() for name in columns], "blank": []}
    filled = {
        column.name: count
        for column in table
        if column.dtype.is_numeric()
        and not _NOT_A_STATISTIC.fullmatch(column.name)
        and (count := column.is_finite().sum())
    }
    if not filled:
        return {"reason": "has no statistics beside its tool and cut"}
    blank = [name for name, count in filled.items() if count < max(filled.values()) / 2]
    return {"names": [name for name in filled if name not in blank], "blank": blank}
