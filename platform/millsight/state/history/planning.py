"""What a run has to do: which time to score, which stored time to remove, and which machines to bring up to date."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import polars as pl

from millsight.artifacts.artifact import Part
from millsight.artifacts.keys import key
from millsight.artifacts.slices import Slice
from millsight.artifacts.staging import Result, Staging
from millsight.config.settings import DERIVED_WITH, ScoreSettings
from millsight.readers.durations import DAY, SECOND
from millsight.readers.names import listed
from millsight.readers.states import spelt
from millsight.state.history import meter_faults, periods, readings
from millsight.state.history.calibration import SAMPLE, Calibration, Gone
from millsight.state.history.ledger import Comparison, Ledger
from millsight.state.history.merging import RUNS
from millsight.state.history.meter_faults import METER_FAULTS
from millsight.state.history.readings import READINGS
from millsight.state.signals import blocks, selection
from millsight.state.signals.logs import LogInfo
from millsight.state.signals.spans import ALL_TIME, Spans
from millsight.state.signals.transform import QUARTER_HOUR, StateTransform
from millsight.tasks.history import Change, Past, Plan, Scoring, Source, by_group, refuse_to_prune
from millsight.tasks.work import Job, WorkItem
from millsight.vocabulary import AUTO, WORKING_STATES

_RECOMPUTING = ("working_states", "shifts", "holidays")
_ROW_COST = 3
_MOST_TWINS = 3

Track = tuple[str, str]
"""A machine, and "" for its clock or else the name of a file that has none."""


class Moved(NamedTuple):
    """Stored runs that belong elsewhere now."""

    track: str
    file: str
    start_ns: int
    end_ns: int


class Arrived(NamedTuple):
    """A log with new readings, and the stored files that are versions of it."""

    start_ns: int
    end_ns: int
    versions: list[str]


@dataclass(frozen=True)
class Edit(Change):
    """What happens to a machine's history besides new runs."""

    is_outdated: bool
    """Its tables were derived with other settings."""
    moved: list[Moved]
    arrived: list[Arrived]
    set_aside: dict[str, str]
    """A new name for each log with no clock whose own has been taken."""
    pruned: tuple[int, int] | None
    """The span in which only new runs remain."""


@dataclass(frozen=True)
class _Slices:
    slices: list[Slice[LogInfo]]


def plan(scoring: Scoring, source: Source, past: Past) -> Plan:
    """Compare the source's readings with the stored ones, update ``auto``'s levels, and list the work that follows."""
    settings, arranged, transform = scoring.settings, source.arranged, StateTransform(**scoring.transform)
    span = selection.bounds_asked(settings)
    is_afresh = scoring.prune or settings.has_labels
    has_lost_track = any(part.table in (READINGS, SAMPLE, METER_FAULTS) for part in past.damaged)
    settled = set() if scoring.prune or has_lost_track else set(past.settled)

    stored, damaged = _by_machine(scoring, past.parts), _by_machine(scoring, past.damaged)
    renamed = {name for name, parts in stored.items() if any(part.group != name for part in parts)}
    machines = selection.machines_asked(settings)
    pruned = {name for name in {*stored, *damaged} if scoring.prune and (not machines or name.casefold() in machines)}
    is_routine = past.manifest.details.get("scored_with") == scoring.key and not (renamed or pruned)

    def compared(now: pl.DataFrame) -> tuple[Ledger, Comparison]:
        ledger = Ledger(scoring, past.table(READINGS), near=now if is_routine else None)
        refuse_to_prune(ledger.files_of(pruned, span) & arranged.rejects.keys(), arranged.rejects)
        return ledger, ledger.compare(now, source, span)

    fresh = source.fetch([piece for piece in arranged.slices if piece.file not in settled])
    ledger, found = compared(now := _read(scoring, source, fresh))
    moved = _covered(found.vacated, transform)["machine", "track", "file", "start_ns", "end_ns"]

    calibration = Calibration(scoring, past, forgotten=pruned if span == ALL_TIME else set())
    relevelled = calibration.learn(source, fresh, gone := _gone(moved, pruned, span))
    stored |= {name: [p for p in stored[name] if p.table != SAMPLE] + own for name, own in calibration.samples.items()}
    if again := settled & {piece.file for piece in arranged.slices if piece.info.machine in relevelled}:
        more = source.fetch([piece for piece in arranged.slices if piece.file in again])
        ledger, found = compared(now := pl.concat([now, _read(scoring, source, more)]))
        settled -= again
    keys = {name: scoring.key + calibration.key_of(name) for name in now["machine"].unique()}
    now = now.with_columns(scored_with=pl.col("machine").replace(keys))

    arrived = _covered(found.arrived.filter(track=""), transform)["machine", "start_ns", "end_ns", "versions"]
    redone = ledger.pending(now, found)
    parts = ledger.update(now, span, moved, redone, pruned)
    vacated = [(name, start, end) for name, own in gone.items() for track, start, end in own if not track]
    parts.append(meter_faults.updated(scoring, past.table(METER_FAULTS), fresh, vacated))

    spans = pl.concat([_covered(redone, transform)["machine", "track", "start_ns", "end_ns"], moved.drop("file")])
    due = {track: Spans.of_rows(own) for track, own in spans.partition_by("machine", "track", as_dict=True).items()}
    lost = {name: {part.period for part in own if part.table == RUNS} for name, own in damaged.items()}
    units = arranged.units if is_afresh else _narrowed(arranged.units, due, lost, transform)
    if not scoring.prune:
        runs = {(name, part.period): part for name, own in stored.items() for part in own if part.table == RUNS}
        for name, start, end in moved.filter(track="")["machine", "start_ns", "end_ns"].rows():
            for day in periods.days_between(start, end):
                runs.pop((name, day), None)  # they no longer say what the machine did
        units = [replace(unit, stored=_near(unit, runs, transform)) for unit in units]

    units = calibration.with_levels(units)

    derived_with = key(transform.unit, settings.model_dump(include=DERIVED_WITH))
    is_outdated = past.manifest.details.get("derived_with") != derived_with
    changed = {unit.group for unit in units} | renamed | pruned | set(moved["machine"])
    changed |= {settings.machine_named(name) for name in past.disturbed}
    changes: list[Change] = [
        Edit(
            name,
            stored.get(name, []),
            damaged.get(name, []),
            is_outdated,
            list(map(Moved._make, moved.filter(machine=name).drop("machine").rows())),
            list(map(Arrived._make, arrived.filter(machine=name).drop("machine").rows())),
            {file: aside for (machine, file), aside in found.set_aside.items() if machine == name},
            span if name in pruned else None,
        )
        for name in sorted(changed | (set(stored) if is_outdated else set()))
    ]
    scored = {piece.file for piece in arranged.slices} - arranged.partial
    if (len(moved) or relevelled) and (machines or span != ALL_TIME):
        settled = set()  # a file outside the selection may cover time that has been vacated, or need the new levels
    details = {"scored_with": scoring.key, "derived_with": derived_with} | calibration.details()
    news = _news(scoring, past, ledger.twins(now))
    return Plan(
        units,
        changes,
        parts,
        (settled | scored) - arranged.rejects.keys(),
        details,
        calibration.notes(),
        news,
    )


def _gone(moved: pl.DataFrame, pruned: set[str], span: tuple[int, int]) -> dict[str, list[Gone]]:
    """By machine, the spans that have been moved away or are being pruned."""
    gone = defaultdict(list, {name: [Gone("", *span)] for name in pruned})
    for machine, *rest in moved.drop("file").rows():
        gone[machine].append(Gone(*rest))
    return gone


def _news(scoring: Scoring, past: Past, twins: list[tuple[str, str]]) -> list[str]:
    """Warnings for this run only: logs that count twice, and settings that may be a slip."""
    settings = scoring.settings
    news = [
        f"{one} and {other} have the same readings, and both count. If a log was copied to the wrong folder, remove it "
        "and score that machine and time with --prune."
        for one, other in twins[:_MOST_TWINS]
    ]
    was, zone = past.manifest.settings.get("timezone") or "UTC", settings.timezone or "UTC"
    if past.parts and was != zone:
        news.append(f"The time zone was {was}, and is now {zone}. If that is a slip, run again with --timezone {was}.")
    before = ScoreSettings.of_results(past.manifest.settings)
    if dropped := [name for name in _RECOMPUTING if getattr(before, name) and not getattr(settings, name)]:
        news.append(f"The last run had {' and '.join(dropped)}, and this one has none. All history now goes without.")
    unknown = sorted(set(map(spelt, settings.working_states)) - {*scoring.classes, *WORKING_STATES})
    if unknown and scoring.model != AUTO:
        news.append(f"working_states names {listed(unknown)}, which the model does not know.")
    return news


def _by_machine(scoring: Scoring, parts: list[Part]) -> dict[str, list[Part]]:
    """The parts by their machine's present name. Those that bear that name come last, so their runs prevail."""
    machines: dict[str, list[Part]] = defaultdict(list)
    for group, own in by_group(parts).items():
        name = scoring.settings.machine_named(group)
        machines[name] = machines[name] + own if name == group else own + machines[name]
    return machines


def _read(scoring: Scoring, source: Source, slices: list[Slice[LogInfo]]) -> pl.DataFrame:
    """The rows of the readings table for these slices. Workers summarise them, about a month of a machine each."""
    batches = defaultdict(list)
    for piece in slices:
        batches[piece.info.machine, piece.info.first_ns // (32 * DAY)].append(piece)
    jobs = [
        Job(
            key("readings", machine, [each.key for each in own]),
            _ROW_COST * sum(p.info.rows for p in own),
            _Slices(own),
        )
        for (machine, _), own in batches.items()
    ]
    results = source.run(partial(_summarise, scoring.staging), jobs, Result, title="Comparing with the history")
    summaries = scoring.staging.read((part for result in results for part in result.parts), readings.SUMMARY)
    return readings.describe(summaries, source.files, zone=scoring.settings.timezone)


def _summarise(staging: Staging, item: _Slices) -> Result:
    return Result(parts=[staging.put_table("summaries", readings.summarise(item.slices))])


def _covered(rows: pl.DataFrame, transform: StateTransform) -> pl.DataFrame:
    """With ``start_ns`` and ``end_ns``: the ticks that readings from ``first_ns`` to ``last_ns`` fill."""
    period = pl.lit(transform.period_ns)
    if rates := transform.own_rates_hz:
        period = pl.col("period_ns").clip(*(round(SECOND / rate) for rate in reversed(rates)))
    edges = {"start_ns": pl.col("first_ns"), "end_ns": pl.col("last_ns") + pl.col("period_ns")}
    return rows.with_columns(**{name: -((period // 2 - time) // period) * period for name, time in edges.items()})


def _narrowed(
    units: list[WorkItem], due: dict[Track, Spans], lost: dict[str, set[str]], transform: StateTransform
) -> list[WorkItem]:
    """The units, cut down to the quarter hours in which a state may have changed and the days with damaged runs."""
    reach = blocks.margin_ns(transform.period_ns, transform)
    due = {track: spans.widened(reach, to_multiples_of=QUARTER_HOUR) for track, spans in due.items()}

    def needed(machine: str, block: blocks.Block) -> tuple[int, int] | None:
        if lost.get(machine) and (periods.day_of(block.start_ns) if block.clocked else "") in lost[machine]:
            return block.start_ns, block.end_ns
        spans = due.get((machine, "" if block.clocked else block.files[0].name))
        if not spans or block.end_ns <= spans.starts[0] or block.start_ns >= spans.ends[-1]:
            return None
        inside = spans & Spans.of([block.start_ns], [block.end_ns])
        return (int(inside.starts[0]), int(inside.ends[-1])) if inside else None

    narrowed = (blocks.narrow(unit, partial(needed, unit.group), transform) for unit in units)
    return [unit for unit in narrowed if unit]


def _near(unit: WorkItem, runs: dict[tuple[str, str], Part], transform: StateTransform) -> tuple[Part, ...]:
    """The stored runs in and around a unit's blocks."""
    block, reach = unit.about[0], transform.context_ns
    days = periods.days_between(block.start_ns - reach, block.end_ns + reach) if block.clocked else []
    return tuple(runs[unit.group, day] for day in days if (unit.group, day) in runs)
