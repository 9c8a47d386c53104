"""Keeping ``auto``'s levels from run to run. A sample of each machine's readings is stored for finding them."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from natsort import natsorted
from pydantic import TypeAdapter

from millsight.artifacts.artifact import HISTORY, Part
from millsight.artifacts.keys import content_key, key
from millsight.artifacts.slices import Slice, load
from millsight.artifacts.staging import Result, Staging
from millsight.readers.names import listed
from millsight.state.signals.blocks import MachineItem
from millsight.state.signals.levels import Histogram, Levels, find_levels, with_overrides
from millsight.state.signals.logs import LogInfo, times_of
from millsight.state.signals.spans import Spans
from millsight.state.signals.trace import run_starts
from millsight.state.signals.transform import DAY, HOUR, SECOND
from millsight.tasks.history import Past, Scoring, Source, names_of
from millsight.tasks.work import Job, WorkItem
from millsight.vocabulary import AUTO

SAMPLE = f"{HISTORY}sample"
_SAMPLE = pl.Schema({"track": pl.String, "time_ns": pl.Int64, "reading": pl.Float32, "seconds": pl.Float32})
WEEK = 7 * DAY
_SAMPLED_EVERY, _LEAST_SAMPLES = 7 * SECOND, 64
"""Seven seconds is in step with no round cycle time. A short log is sampled more often."""
_KEPT_WHILE_PROVISIONAL = 4 * WEEK
"""Of logged time."""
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


@dataclass(frozen=True)
class _Machine:
    name: str
    slices: list[Slice[LogInfo]]
    stored: list[Part]
    before: Levels | None


@dataclass(frozen=True)
class _Calibrated(Result):
    found: Found


class Calibration:
    """Each machine's levels during a run. One with a trained model only hands them on."""

    def __init__(self, scoring: Scoring, past: Past, *, forgotten: set[str]) -> None:
        self._scoring, named = scoring, scoring.settings.machine_named
        stored = sorted(stored_levels(past.manifest.details).items(), key=lambda each: each[0] == named(each[0]))
        self._found = {named(name): found for name, found in stored if named(name) not in forgotten}
        self._stored = [part for part in past.table(SAMPLE) if named(part.group or "") not in forgotten]
        self._is_auto = scoring.model == AUTO
        self.samples: dict[str, list[Part]] = {}
        """Those that are new."""

    def learn(self, source: Source, slices: list[Slice[LogInfo]]) -> set[str]:
        """From new slices. Gives the machines at hand whose logs were last scored with other levels."""
        if not self._is_auto:
            return set()
        own, named = defaultdict(list), self._scoring.settings.machine_named
        for piece in slices:
            own[piece.info.machine].append(piece)
        machines = [
            _Machine(
                name,
                pieces,
                [part for part in self._stored if named(part.group or "") == name],
                self._found[name].levels if name in self._found else None,
            )
            for name, pieces in own.items()
        ]
        jobs = [
            Job(
                key("levels", each.name, [piece.key for piece in each.slices], names_of(each.stored), each.before),
                sum(piece.info.rows for piece in each.slices),
                each,
            )
            for each in machines
        ]
        results = source.run(partial(_calibrate, self._scoring.staging), jobs, _Calibrated, title="Finding levels")
        for name, result in zip(own, results, strict=True):
            scored_with = self._found[name].scored_with if name in self._found else ""
            self._found[name], self.samples[name] = replace(result.found, scored_with=scored_with), result.parts
        keys = {
            name: self.key_of(name) for name in self._found.keys() & {p.info.machine for p in source.arranged.slices}
        }
        changed = {name for name in keys if self._found[name].scored_with != keys[name]}
        self._found |= {name: replace(self._found[name], scored_with=keys[name]) for name in changed}
        return changed

    def with_levels(self, units: list[WorkItem]) -> list[WorkItem]:
        if not self._is_auto:
            return units
        known = (unit for unit in units if isinstance(unit, MachineItem) and unit.group in self._found)
        return [replace(unit, levels=self._in_force(unit.group)) for unit in known]

    def key_of(self, machine: str) -> str:
        """A name for its levels, if they are in use."""
        return content_key(repr(self._in_force(machine)).encode()) if self._is_auto else ""

    def _in_force(self, machine: str) -> list[Levels]:
        return with_overrides(self._found[machine].levels, machine, self._scoring.settings)

    def details(self) -> dict[str, Any]:
        return {"levels": _FOUND.dump_python(dict(sorted(self._found.items())), mode="json")} if self._found else {}

    def notes(self) -> list[str]:
        if not self._is_auto:
            return []
        settings = self._scoring.settings
        latest = {name: self._in_force(name)[-1] for name in natsorted(self._found)}
        own = {name: levels for name, levels in latest.items() if levels.source == "auto"}
        known = {name.casefold() for name in latest}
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
    unit, before = machine.slices[0].info.unit, machine.before
    is_same_meter = before is None or before.unit == unit
    sample = _merged(staging.read(machine.stored if is_same_meter else [], _SAMPLE), machine.slices)
    levels = before if before and is_same_meter and not before.provisional else _first_week(sample, unit)
    sample = _latest(sample, WEEK if levels else _KEPT_WHILE_PROVISIONAL)
    readings = _histogram(sample)
    recent = find_levels(readings, unit=unit)
    found = Found(levels, _drift(levels, recent, readings)) if levels else Found(recent)
    return _Calibrated(found, parts=[staging.put_table(SAMPLE, sample, group=machine.name)])


def _merged(stored: pl.DataFrame, slices: list[Slice[LogInfo]]) -> pl.DataFrame:
    """New readings take the place of those that were stored for their time."""
    tables, spans = [], defaultdict(list)
    for piece, arrays in zip(slices, load(slices), strict=True):
        info, time_ns = piece.info, times_of(piece, arrays)
        every = min(_SAMPLED_EVERY, (info.last_ns - info.first_ns) // _LEAST_SAMPLES + 1)
        kept, track = run_starts(time_ns // every), "" if info.clocked else piece.file
        columns = track, time_ns[kept], arrays["values"][kept], max(every, info.period_ns) / SECOND
        tables.append(pl.DataFrame(dict(zip(_SAMPLE, columns, strict=True))).cast(_SAMPLE))
        spans[track].append((info.first_ns, info.last_ns + 1))
    for (track,), own in stored.partition_by("track", as_dict=True).items():
        covered = Spans.of(*np.reshape(spans[track], (-1, 2)).T)
        tables.append(own.filter(~covered.touch(own["time_ns"], own["time_ns"] + 1)))
    return (
        pl.concat(tables)
        .sort("track", "time_ns", "reading")
        .filter(pl.struct("track", "time_ns").rle_id().is_first_distinct())
    )


def _first_week(sample: pl.DataFrame, unit: str) -> Levels | None:
    """Fixed levels, from the first whole week that starts on a day with work in it."""
    clocked = sample.filter(track="")
    time_ns, seconds = clocked["time_ns"].to_numpy(), clocked["seconds"].to_numpy()
    for first in run_starts(time_ns // DAY) if len(clocked) else ():
        start = int(time_ns[first])
        if time_ns[-1] + 2 * seconds[-1] * SECOND < start + WEEK:
            break
        week = clocked[first : time_ns.searchsorted(start + WEEK)]
        levels = find_levels(_histogram(week), unit=unit)
        work = week.filter(pl.col("reading") > (levels.working_above or np.inf))
        if work["seconds"].sum() >= HOUR / SECOND and work["time_ns"][0] // DAY == start // DAY:
            return replace(levels, provisional=False)
    return None


def _latest(sample: pl.DataFrame, logged_ns: int) -> pl.DataFrame:
    return sample.filter(
        pl.col("seconds").cast(pl.Float64).cum_sum(reverse=True).shift(-1).fill_null(0) < logged_ns / SECOND
    )


def _histogram(sample: pl.DataFrame) -> Histogram:
    return Histogram.of(sample["reading"].to_numpy(), sample["seconds"].to_numpy())


def _drift(fixed: Levels, recent: Levels, readings: Histogram) -> float | None:
    if not (fixed.working_above and recent.working_above):
        return None
    low, high = sorted((fixed.working_above, recent.working_above))
    changes = readings.share(low, high)
    return recent.working_above if high > _DRIFT_RATIO * low or changes > _DRIFT_SHARE else None
