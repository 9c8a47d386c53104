"""The wear task's transform, and reducing each raw cut where it is read."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from millsight.artifacts.keys import content_key
from millsight.config.checking import Checked
from millsight.config.settings import AnswerSettings, SourceSettings
from millsight.errors import UnusableFileError
from millsight.readers import cuts, read_cut, streams
from millsight.readers.sources import SourceFile
from millsight.readers.wear import WearColumns
from millsight.tasks.work import Piece, Reduced
from millsight.wear.signals.features import cut_statistics, window_features
from millsight.wear.signals.labels import Cut
from millsight.wear.signals.tool import STATISTICS

_DIGESTED_ROWS = 2048
"""Of a cut, evenly spaced: enough to know it again, however it is saved."""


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
    conditions: int = 0
    """So many of the last ``names`` are cutting conditions."""
    tool_column: str | None = None
    cut_column: str | None = None
    wear_column: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    @classmethod
    def of_first(cls, info: CutInfo, settings: SourceSettings) -> WearTransform:
        """For a new dataset, from its first slice."""
        asked = {"wear_limit_um", "tool_column", "cut_column", "wear_column", "exclude"}
        found: dict[str, Any] = {"channels": info.channels, "window": info.window, "conditions": info.conditions}
        return cls(names=info.statistics, **found, **settings.model_dump(include=asked, exclude_none=True))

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
    conditions: int = 0
    cuts: list[Cut] = field(default_factory=list)
    """A table's rows."""

    @property
    def statistics(self) -> tuple[str, ...]:
        return self.names or statistic_names(self.channels)


@dataclass(frozen=True)
class CutReader:
    info_type = CutInfo
    columns: tuple[str, ...] | None
    channels: tuple[str, ...]
    """What the columns are called from here on."""
    window: int
    exclude: tuple[str, ...] = ()
    ready: dict[str, cuts.Cut] = field(default_factory=dict)
    """Those that were read ahead, by their files' names."""

    def pieces(self, file: SourceFile) -> list[Piece]:
        return [None]

    def read_ahead(self, files: list[SourceFile]) -> CutReader:
        return replace(self, ready=cuts.read_short_cuts(files, columns=self.columns, exclude=self.exclude))

    def reduce(self, file: SourceFile, piece: Piece) -> Iterator[Reduced]:
        cut = self.ready.get(file.name) or read_cut(file, columns=self.columns, exclude=self.exclude)
        if self.columns is None and tuple(cut.channels) != self.channels:
            if len(cut.channels) != len(self.channels) and cut.channels[0] == "channel_1":
                raise UnusableFileError(f"has {len(cut.channels)} channels where {len(self.channels)} are expected")
            cut = read_cut(file, columns=self.channels)
        if (rows := cut.values.shape[1]) < self.window:
            raise UnusableFileError(f"has {rows} rows, fewer than one window of {self.window}")
        arrays = {"windows": window_features(cut.values, window=self.window), "statistics": cut_statistics(cut.values)}
        digest = content_key(cut.values[:, :: -(-rows // _DIGESTED_ROWS)].tobytes())
        yield Reduced(CutInfo(streams.unpacked_size(file), digest, self.channels, self.window), arrays, cut.counts)


def statistic_names(channels: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{channel}_{statistic}" for channel in channels for statistic in STATISTICS)


def columns_named(settings: SourceSettings, fixed: WearTransform | None) -> WearColumns:
    """When scoring, the names that the model's own tables were read with stand in for those not given."""
    stored = fixed or settings
    tool, cut = settings.tool_column or stored.tool_column, settings.cut_column or stored.cut_column
    return WearColumns(tool, cut, settings.wear_column or stored.wear_column, (*settings.exclude, *stored.exclude))
