"""Put a log's rows on one time axis, machine by machine."""

import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import polars as pl

from millsight.arrays import Floats, Ints
from millsight.errors import UnusableFileError
from millsight.readers import names, sensors, zones
from millsight.readers.clock import EARLIEST_NS, LATEST_NS
from millsight.readers.durations import DAY
from millsight.readers.layout import HEAD_BYTES
from millsight.readers.options import LogOptions
from millsight.readers.plan import Plan
from millsight.readers.streams import Piece

Series = tuple[str, Ints, Floats]
"""A machine, and its times (ns) and values in file order. NaN marks a row with no reading."""

_MOST_ABSURD = 0.001
_LONGEST_ELAPSED_NS = 3653 * DAY


@dataclass
class Timeline:
    """Reads one piece of a log, remembering between blocks what their times depend on."""

    plan: Plan
    options: LogOptions
    piece: Piece | None
    is_sample: bool = False
    tally: Counter[str] = field(default_factory=Counter)
    notes: dict[str, None] = field(default_factory=dict)
    is_zoned: bool = False
    _rows_before: Counter[str] = field(default_factory=Counter)
    _last_times: dict[str, Ints] = field(default_factory=dict)
    _origin_ns: int | None = None
    _held: list[pl.DataFrame] = field(default_factory=list)
    """Rows around a repeated hour, which can only be placed once all of them are known."""

    def __iter__(self) -> Iterator[Series]:
        if self.plan.clock and self.plan.clock.zone:
            self.options = replace(self.options, timezone=self.plan.clock.zone)
        self._look_behind()
        for rows in islice(
            self.plan.rows(self.tally, self.piece), max(len(self.plan.wide), 1) if self.is_sample else None
        ):
            if self.plan.clock:
                rows = self._plausible(rows)
                rows = self._localised(rows, self.options.timezone) if self.options.timezone else rows
            for machine, own in self._by_machine(rows):
                yield self._readable(machine, self._times(machine, own), own["value"].to_numpy())
        if self._held and self.options.timezone:
            yield from self._repeated_hours(self.options.timezone)

    def _by_machine(self, rows: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
        if self.plan.machine and isinstance(self.plan.machine, str):
            yield from [(self.plan.machine, rows)] if len(rows) else []
            return
        for (machine,), own in rows.partition_by("machine", as_dict=True).items():
            if machine is None:
                self.tally["rows_without_machine"] += len(own)
            elif "\ufffd" in machine:
                raise UnusableFileError(f"the machine name {machine!r} is not in the file's encoding; save it as UTF-8")
            elif names.normalise(machine) in map(names.normalise, self.options.exclude):
                self.tally["rows_not_selected"] += len(own)
            else:
                yield unicodedata.normalize("NFC", machine), own

    def _plausible(self, rows: pl.DataFrame) -> pl.DataFrame:
        is_absolute = self.plan.clock is not None and self.plan.clock.is_absolute
        bounds = (EARLIEST_NS, LATEST_NS) if is_absolute else (-_LONGEST_ELAPSED_NS, _LONGEST_ELAPSED_NS)
        ns = rows["ns"].to_numpy()
        if len(ns) and bounds[0] <= ns.min() and ns.max() <= bounds[1]:
            return rows
        is_plausible = rows["ns"].is_between(*bounds)
        unreadable, plausible = rows["ns"].null_count(), int(is_plausible.sum())
        self.tally.update(rows_unreadable=unreadable, rows_implausible_time=len(rows) - unreadable - plausible)
        return rows.filter(is_plausible)

    def _localised(self, rows: pl.DataFrame, zone: str) -> pl.DataFrame:
        if rows["zoned"].all():
            return rows
        is_held = pl.Series(zones.near_repeated_hour(rows["ns"].to_numpy(), zone)) & ~rows["zoned"]
        if is_held.any():
            self._held.append(rows.filter(is_held))
            rows = rows.filter(~is_held)
        ns, is_wall = rows["ns"].to_numpy(writable=True), ~rows["zoned"].to_numpy()
        ns[is_wall] = zones.to_utc(ns[is_wall], zone)[0]
        return rows.with_columns(ns=ns, zoned=True)

    def _times(self, machine: str, rows: pl.DataFrame) -> Ints:
        clock = self.plan.clock
        if clock is None:
            index = self._rows_before[machine] + np.arange(len(rows))
            self._rows_before[machine] += len(rows)
            return np.asarray(np.rint(index * (1e9 / (self.options.rate_hz or 1))), np.int64)
        ns: Ints = rows["ns"].to_numpy()
        if clock.is_absolute and rows["zoned"].all():
            self.is_zoned = True
            return ns
        recent = np.concatenate([self._last_times.get(machine, ns[:0]), ns])
        if clock.is_absolute:
            self.notes["times have no zone and were taken as UTC; --timezone gives the plant's"] = None
            zones.check_no_repeated_hour(recent)
        elif clock.kind == "time of day":
            recent = recent + DAY * np.cumsum(np.rint(-np.diff(recent, prepend=recent[0]) / DAY).astype(np.int64))
        self._last_times[machine] = recent[-3:].copy()
        if clock.is_absolute:
            return ns
        ns = recent[-len(ns) :]
        if self._origin_ns is None:
            self._origin_ns = int(ns.min())
        return ns - self._origin_ns

    def _readable(self, machine: str, ns: Ints, values: Floats) -> Series:
        quantity = self.plan.quantity
        sensors.check_not_junk([quantity.column], values[None])
        keep = np.abs(values) <= sensors.ABSURD * (3600 if quantity.unit == "J" else 1)
        if keep.all():
            return machine, ns, values
        unreadable = int(np.isnan(values).sum())
        absurd = int((~keep).sum()) - unreadable
        if absurd > max(1, _MOST_ABSURD * len(values)):
            raise sensors.absurd(quantity.column, values[np.nanargmax(np.abs(values))])
        self.tally.update(rows_unreadable=unreadable, rows_absurd=absurd)
        return machine, ns, np.where(keep, values, np.nan)

    def _look_behind(self) -> None:
        """Learn the last times before this piece, in case the clock steps back just where it begins."""
        if not self.piece or not self.piece[0] or self.options.timezone:
            return
        start = self.piece[0]
        behind = (start - 1 if self.plan.layout.format == "Parquet" else max(0, start - HEAD_BYTES), start)
        scout = Timeline(self.plan, self.options, behind)
        for rows in self.plan.rows(scout.tally, behind):
            for machine, own in scout._by_machine(scout._plausible(rows)):
                self._last_times[machine] = own["ns"].tail(3).to_numpy()

    def _repeated_hours(self, zone: str) -> Iterator[Series]:
        """Place the held rows. A piece may hold only part of the hour, so the rest of the file is searched too."""
        parts = [pl.concat(self._held).with_columns(own=True)]
        if self.piece and not self.is_sample:
            before, after = (self._held_in(piece, zone) for piece in ((0, self.piece[0]), (self.piece[1], 2**62)))
            parts = before + parts + after
        rows = pl.concat(parts)
        if "machine" in rows:
            rows = rows.filter(pl.col("own") | pl.col("machine").is_not_null())
        for machine, own in self._by_machine(rows):
            utc, in_doubt = zones.settle(own["ns"].to_numpy(), zone)
            is_own = own["own"].to_numpy()
            self.tally["rows_ambiguous_time"] += int((is_own & in_doubt).sum())
            keep = is_own & ~in_doubt
            yield self._readable(machine, utc[keep], own["value"].to_numpy()[keep])

    def _held_in(self, piece: Piece, zone: str) -> list[pl.DataFrame]:
        scout = Timeline(self.plan, self.options, piece)
        for rows in self.plan.rows(scout.tally, piece):
            scout._localised(scout._plausible(rows), zone)
        return [rows.with_columns(own=False) for rows in scout._held]
