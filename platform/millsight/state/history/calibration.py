"""Keeping ``auto``'s levels from run to run. A sample of each machine's readings is stored for finding them."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from natsort import natsorted
from pydantic import TypeAdapter

from millsight.arrays import Bools
from millsight.artifacts.artifact import HISTORY, Part
from millsight.artifacts.keys import key
from millsight.artifacts.slices import Slice, load
from millsight.artifacts.staging import Result, Staging
from millsight.readers.durations import DAY, HOUR, SECOND
from millsight.readers.names import listed
from millsight.state.signals.blocks import MachineItem
from millsight.state.signals.levels import Histogram, Levels, find_levels, sample, with_overrides
from millsight.state.signals.logs import LogInfo, times_of, track_name
from millsight.state.signals.spans import Spans
from millsight.state.signals.trace import run_starts
from millsight.tasks.history import Past, Scoring, Source
from millsight.tasks.work import Job, WorkItem
from millsight.vocabulary import AUTO, NO_DATA

SAMPLE = f"{HISTORY}sample"
_SAMPLE = pl.Schema({"track": pl.String, "time_ns": pl.Int64, "reading": pl.Float32, "seconds": pl.Float32})
WEEK = 7 * DAY
_LEAST_DAYS = 4
"""A week fixes the levels only if this many of its days have logs."""
_KEPT_WHILE_PROVISIONAL = 4 * WEEK
"""How much logged time the sample holds until the levels are fixed."""
_DRIFT_RATIO, _DRIFT_SHARE = 1.25, 0.15
"""Levels have drifted if the last week's differ by this factor, or would change this share of its time."""


@dataclass(frozen=True)
class Found:
    """What is known of one machine."""

    levels: Levels
    drifted_to: float | None = None
    """The last week's ``working_above``, if it is far from that in force."""
    scored_with: str = ""
    """A name for the levels that its logs were last scored with."""


_FOUND = TypeAdapter(dict[str, Found])


class Gone(NamedTuple):
    """A span whose sampled readings no longer count."""

    track: str
    start_ns: int
    end_ns: int


@dataclass(frozen=True)
class _Machine:
    name: str
    slices: list[Slice[LogInfo]]
    is_all_read: bool
    """Whether those are all that the source holds of it."""
    gone: list[Gone]
    stored: list[Part]
    before: Levels | None


@dataclass(frozen=True)
class _Calibrated(Result):
    found: Found | None


class Calibration:
    """Each machine's levels during a run. A run with a trained model passes the stored ones on unchanged."""

    def __init__(self, scoring: Scoring, past: Past, *, forgotten: set[str]) -> None:
        self._scoring, named = scoring, scoring.settings.machine_named
        stored = sorted(stored_levels(past.manifest.details).items(), key=lambda each: each[0] == named(each[0]))
        self._found = {named(name): found for name, found in stored if named(name) not in forgotten}
        self._stored = [part for part in past.table(SAMPLE) if named(part.group or "") not in forgotten]
        self._is_auto = scoring.model == AUTO
        self.samples: dict[str, list[Part]] = {}
        """By machine, the parts of the samples that this run has made."""

    def learn(self, source: Source, slices: list[Slice[LogInfo]], gone: dict[str, list[Gone]]) -> set[str]:
        """Update the levels from new slices, and forget the readings that are ``gone``.

        Gives the machines in the source whose logs were last scored with other levels.
        """
        if not self._is_auto:
            return set()
        named = self._scoring.settings.machine_named
        own: dict[str, list[Slice[LogInfo]]] = {name: [] for name in sorted(gone.keys() & self._found.keys())}
        for piece in slices:
            own.setdefault(piece.info.machine, []).append(piece)
        at_hand = Counter(piece.info.machine for piece in source.arranged.slices)
        machines = [
            _Machine(
                name,
                pieces,
                len(pieces) == at_hand[name],
                gone.get(name, []),
                [part for part in self._stored if named(part.group or "") == name],
                self._found[name].levels if name in self._found else None,
            )
            for name, pieces in own.items()
        ]
        jobs = [
            Job(
                key("levels", replace(each, slices=[]), [p.key for p in each.slices]),
                sum(p.info.rows for p in each.slices),
                each,
            )
            for each in machines
        ]
        results = source.run(partial(_calibrate, self._scoring.staging), jobs, _Calibrated, title="Finding levels")
        for name, result in zip(own, results, strict=True):
            before, self.samples[name] = self._found.pop(name, None), result.parts
            if result.found:
                self._found[name] = replace(result.found, scored_with=before.scored_with if before else "")
        keys = {name: self.key_of(name) for name in self._found.keys() & at_hand.keys()}
        changed = {name for name in keys if self._found[name].scored_with != keys[name]}
        self._found |= {name: replace(self._found[name], scored_with=keys[name]) for name in changed}
        return changed

    def with_levels(self, units: list[WorkItem]) -> list[WorkItem]:
        if not self._is_auto:
            return units
        known = (unit for unit in units if isinstance(unit, MachineItem) and unit.group in self._found)
        return [replace(unit, levels=self._in_force(unit.group)) for unit in known]

    def key_of(self, machine: str) -> str:
        """A key that changes with the machine's levels; "" if they are not in use."""
        return key(self._in_force(machine)) if machine in self._found and self._is_auto else ""

    def _in_force(self, machine: str) -> list[Levels]:
        return with_overrides(self._found[machine].levels, machine, self._scoring.settings)

    def details(self) -> dict[str, Any]:
        return {"levels": _FOUND.dump_python(dict(sorted(self._found.items())), mode="json")} if self._found else {}

    def notes(self) -> list[str]:
        if not self._is_auto:
            return []
        settings = self._scoring.settings
        own = {
            name: found.levels
            for name, found in natsorted(self._found.items())
            if self._in_force(name)[-1].working_above == found.levels.working_above
        }
        known = {name.casefold() for name in self._found}
        drifts = [
            f"{name} from {levels.working_above:g} to {to:g} {levels.unit}".strip()
            for name, levels in own.items()
            if (to := self._found[name].drifted_to)
        ]
        notes = {
            "Only one level has been seen on {}, so none of that time counts as working. If it is work, set "
            "working_above under `levels` in the plant's file.": [
                name for name, levels in own.items() if levels.working_above is None
            ],
            "The levels of {} are provisional until a week with work in it has been logged.": [
                name for name, levels in own.items() if levels.provisional and levels.working_above is not None
            ],
            "Drift: the last week's readings would move working_above for {}. The levels stay as they were; to follow "
            "the drift, set them under `levels` in the plant's file.": drifts,
            "`levels` in the plant's file names {}, and there is no such machine.": [
                name for name in settings.levels if settings.machine_named(name).casefold() not in known
            ],
        }
        return [note.format(listed(names, most=10)) for note, names in notes.items() if names]


def stored_levels(details: dict[str, Any]) -> dict[str, Found]:
    return _FOUND.validate_python(details.get("levels", {}))


def _calibrate(staging: Staging, machine: _Machine) -> _Calibrated:
    """Update one machine's stored sample, and find its levels unless they are fixed already."""
    new, stored, before = _sampled(machine.slices), staging.read(machine.stored, _SAMPLE), machine.before
    unit = machine.slices[0].info.unit if machine.slices else before.unit if before else ""
    read = [Gone(track_name(p), p.info.first_ns, p.info.last_ns + 1) for p in machine.slices]
    if before and (before.unit != unit or (machine.is_all_read and _contradicts(new, stored, read))):
        stored, before = stored.clear(), None
    rows = pl.concat([new, stored.filter(~_is_within(stored, [*read, *machine.gone]))])
    rows = rows.sort("track", "time_ns", "reading").filter(pl.struct("track", "time_ns").rle_id().is_first_distinct())
    levels = before if before and not before.provisional else _first_week(rows, unit)
    if (rows := _latest(rows, WEEK if levels else _KEPT_WHILE_PROVISIONAL)).is_empty():
        return _Calibrated(Found(levels) if levels else None)
    recent = find_levels(readings := Histogram.of_sample(rows), unit=unit)
    found = Found(levels, _drift(levels, recent, readings)) if levels else Found(recent)
    return _Calibrated(found, parts=[staging.put_table(SAMPLE, rows, group=machine.name)])


def _sampled(slices: list[Slice[LogInfo]]) -> pl.DataFrame:
    tables = [_SAMPLE.to_frame()]
    for piece, arrays in zip(slices, load(slices), strict=True):
        rows = sample(times_of(piece, arrays), arrays["values"], period_ns=piece.info.period_ns)
        unseen = [(each.start_ns, each.end_ns) for each in piece.info.statuses if each.state == NO_DATA]
        is_unseen = _is_in_any(rows["time_ns"], unseen)
        rows = rows if is_unseen.all() else rows.filter(~is_unseen)
        tables.append(rows.select(pl.lit(track_name(piece)).alias("track"), pl.all()))
    return pl.concat(tables)


def _is_within(rows: pl.DataFrame, spans: list[Gone]) -> pl.Series:
    of_track, inside = defaultdict(list), np.zeros(len(rows), bool)
    for track, start_ns, end_ns in spans:
        of_track[track].append((start_ns, end_ns))
    for (track,), own in rows.with_row_index().partition_by("track", as_dict=True).items():
        inside[own["index"]] = _is_in_any(own["time_ns"], of_track[track])
    return pl.Series(inside)


def _is_in_any(time_ns: pl.Series, spans: list[tuple[int, int]]) -> Bools:
    return Spans.of(*np.reshape(spans, (-1, 2)).T).touch(time_ns, time_ns + 1)


def _contradicts(new: pl.DataFrame, stored: pl.DataFrame, read: list[Gone]) -> bool:
    """Whether the same hours now read otherwise, as when a unit, a column or a machine's folder has been put right."""
    hours = (
        rows.group_by("track", hour=pl.col("time_ns") // HOUR).agg(pl.mean("reading"))
        for rows in (new, stored.filter(_is_within(stored, read)))
    )
    both = next(hours).join(next(hours), ["track", "hour"])
    low, high = sorted(float(both[name].abs().sum()) for name in ("reading", "reading_right"))
    return high > _DRIFT_RATIO * low


def _first_week(rows: pl.DataFrame, unit: str) -> Levels | None:
    """Fixed levels, from the first whole week that starts on a day with work in it."""
    clocked = rows.filter(track="")
    time_ns, seconds = clocked["time_ns"].to_numpy(), clocked["seconds"].to_numpy()
    for first in run_starts(time_ns // DAY) if len(clocked) else ():
        start = int(time_ns[first])
        if time_ns[-1] + 2 * seconds[-1] * SECOND < start + WEEK:
            break
        week = clocked[first : time_ns.searchsorted(start + WEEK)]
        levels = find_levels(Histogram.of_sample(week), unit=unit)
        work = week.filter(pl.col("reading") > (levels.working_above or np.inf))
        is_seen = (week["time_ns"] // DAY).n_unique() >= _LEAST_DAYS
        if is_seen and work["seconds"].sum() >= HOUR / SECOND and work["time_ns"][0] // DAY == start // DAY:
            return replace(levels, provisional=False)
    return None


def _latest(rows: pl.DataFrame, logged_ns: int) -> pl.DataFrame:
    """The last rows, which together stand for this much logged time."""
    return rows.filter(
        pl.col("seconds").cast(pl.Float64).cum_sum(reverse=True).shift(-1).fill_null(0) < logged_ns / SECOND
    )


def _drift(fixed: Levels, recent: Levels, readings: Histogram) -> float | None:
    """The recent ``working_above``, if it is far from the fixed one."""
    if not (fixed.working_above and recent.working_above):
        return None
    low, high = sorted((fixed.working_above, recent.working_above))
    changes = readings.share(low, high)
    return recent.working_above if high > _DRIFT_RATIO * low or changes > _DRIFT_SHARE else None
