"""Read one cut: a few channels, sampled evenly, with no need of a clock."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from millsight.errors import UnusableFileError
from millsight.readers import cells, names, sensors
from millsight.readers.counts import Counts, take
from millsight.readers.heads import FIGURE
from millsight.readers.layout import Layout, sniff
from millsight.readers.numbers import OVER_RANGE
from millsight.readers.sources import SourceFile

PHM2010_CHANNELS = ("force_x", "force_y", "force_z", "vibration_x", "vibration_y", "vibration_z", "ae_rms")

_MOST_UNREADABLE = 0.2
_SHORT_BYTES = 2**17
_DATE_OR_TIME = re.compile(r"\d:\d|\d([-/.])\d\d?\1\d")
_NOT_SIGNALS = frozenset((*names.MACHINE, "tool", "cut", "file"))


@dataclass(frozen=True)
class Cut:
    channels: list[str]
    values: NDArray[np.float32]
    """(channels, rows), C-contiguous and finite."""
    counts: Counts


def read_cut(file: SourceFile, *, columns: Sequence[str] | None = None, exclude: Sequence[str] = ()) -> Cut:
    """A cut's channels: those named by ``columns``, in that order, or else all but time, index and text columns."""
    layout = sniff(file, whole=True)
    channels = _wanted_channels(layout, columns, exclude)
    tally: Counter[str] = Counter()
    frame = cells.whole(file, layout, dict.fromkeys(channels, pl.Float32), tally)
    if not columns and layout.titles:  # A column that is blank throughout is not a sensor.
        channels = {at: x for at, x in channels.items() if layout.sample(at) or frame[layout.names[at]].count()}
        frame = frame.select(layout.names[at] for at in channels) if len(channels) < frame.width else frame
    if not channels:
        raise UnusableFileError("it has no column of numbers")
    return _checked(list(channels.values()), frame.to_numpy(order="fortran", writable=True).T, tally)


def read_short_cuts(
    files: list[SourceFile], *, columns: Sequence[str] | None = None, exclude: Sequence[str] = ()
) -> dict[str, Cut]:
    """What ``read_cut`` gives for the short and clean ones among these files, by name. The others are left to it.

    Calling the parser takes far longer than parsing a few hundred rows, so files of one dialect share a call.
    """
    alike: dict[Hashable, tuple[dict[int, str], list[tuple[SourceFile, Layout]]]] = {}
    for file in (file for file in files if file.size <= _SHORT_BYTES):
        with suppress(UnusableFileError, FileNotFoundError):
            layout = sniff(file, whole=True)
            if layout.content and len(layout.content) <= _SHORT_BYTES:
                channels = _wanted_channels(layout, columns, exclude)
                dialect = layout.separator, layout.decimal, layout.width, len(layout.names), *channels.items()
                alike.setdefault(dialect, (channels, []))[1].append((file, layout))
    cuts = {}
    for channels, group in alike.values():
        if parsed := cells.clean_together(group, dict.fromkeys(channels, pl.Float32)):
            frame, rows = parsed
            for (file, _), values in zip(group, np.split(frame.to_numpy(), np.cumsum(rows)[:-1]), strict=True):
                with suppress(UnusableFileError):
                    cuts[file.name] = _checked(list(channels.values()), values.T, Counter(rows=len(values)))
    return cuts


def _wanted_channels(layout: Layout, columns: Sequence[str] | None, exclude: Sequence[str]) -> dict[int, str]:
    channels = find_channels(layout, columns)
    unwanted = names.present(exclude, list(channels.values()))
    if not (channels := {at: name for at, name in channels.items() if name not in unwanted}):
        raise UnusableFileError("all its columns of numbers are excluded")
    return channels


def _checked(found: list[str], values: NDArray[np.float32], tally: Counter[str]) -> Cut:
    """The cut without its unreadable rows. One with a faulty sensor is refused."""
    values = np.ascontiguousarray(values)
    low, high = values.min(axis=1), values.max(axis=1)
    if not (np.maximum(-low, high) < OVER_RANGE).all():
        values = _readable_rows(found, values, tally)
        low, high = values.min(axis=1), values.max(axis=1)
    for name, least, most in zip(found, low.tolist(), high.tolist(), strict=True):
        if max(-least, most) > sensors.ABSURD:
            raise sensors.absurd(name, max(least, most, key=abs))
        if least == most:
            raise UnusableFileError(f"{name} is dead: it reads {least:g} throughout; --exclude can leave it out")
    sensors.check_not_junk(found, values)
    return Cut(found, values, take(tally))


def find_channels(layout: Layout, columns: Sequence[str] | None) -> dict[int, str]:
    """Channel names by column position."""
    if not layout.rows:
        raise UnusableFileError("it has no data rows")
    is_phm2010 = not layout.titles and len(layout.names) == len(PHM2010_CHANNELS)
    known = list(PHM2010_CHANNELS) if is_phm2010 else layout.names
    if columns:
        return {at: known[at] for at in names.positions(columns, known)}
    channels = {at: name for at, name in enumerate(known) if name and _is_signal(layout, at)}
    if not channels:
        raise UnusableFileError("it has no column of numbers")
    return channels


def _is_signal(layout: Layout, position: int) -> bool:
    name = layout.names[position]
    if name in _NOT_SIGNALS or any(kind.fullmatch(name) for kind in (names.TIME, names.INDEX, names.MILLISECOND)):
        return False
    has_figures = not layout.holds_text(position) or layout.mostly(position, FIGURE)
    return has_figures and not layout.mostly(position, _DATE_OR_TIME)


def _readable_rows(channels: list[str], values: NDArray[np.float32], tally: Counter[str]) -> NDArray[np.float32]:
    is_readable = np.abs(values) < OVER_RANGE
    keep = is_readable.all(axis=0)
    tally["rows_unreadable"] = int((~keep).sum())
    if keep.mean() < 1 - _MOST_UNREADABLE:
        missing = (~is_readable).sum(axis=1)
        raise UnusableFileError(
            f"{channels[missing.argmax()]} has no number in {missing.max():,} of {keep.size:,} rows; "
            "--exclude can leave it out"
        )
    return np.ascontiguousarray(values[:, keep])
