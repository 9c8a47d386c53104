"""What a run has to do for each tool: which of its cuts to score, and with what upkeep."""

from collections import defaultdict
from math import inf
from operator import itemgetter
from typing import Any, cast

import polars as pl
from natsort import natsorted

from millsight.readers.names import listed
from millsight.tasks.history import Change, Past, Plan, Scoring, Source, by_group, refuse_to_prune
from millsight.tasks.work import WorkItem
from millsight.wear.history import dating, records, upkeep
from millsight.wear.history.evidence import Present
from millsight.wear.history.matching import Matcher, Tool
from millsight.wear.history.records import ToolItem, folder_of
from millsight.wear.signals.cuts import WearTransform
from millsight.wear.signals.upkeep import Upkeep, of_tools

_AHEAD = 2
"""A measurement may come this many cuts before their files do."""


def plan(scoring: Scoring, source: Source, past: Past) -> Plan:
    transform, arranged = WearTransform(**scoring.transform), source.arranged
    stored, damaged = by_group(past.parts), by_group(past.damaged)
    kept_up = upkeep.stored(past.manifest.details)
    tools = {
        name: Tool(name, stored.get(name, []), damaged.get(name, []), upkeep=kept_up.get(name, Upkeep()))
        for name in (*stored, *damaged)
    }
    as_stored = dict(tools)
    latest = records.latest(scoring.staging, past.parts, past.parts)
    is_labelled = any(cut.stage >= 0 for unit in arranged.units for cut in unit.about)
    folders = {
        unit.group: [Present(piece, cut) for piece, cut in zip(unit.slices, unit.about, strict=True)]
        for unit in arranged.units
    }
    matcher = Matcher(scoring, source, past, tools, latest)

    if scoring.prune and arranged.rejects:
        files = {file for tool in tools.values() for file in matcher.rows(tool.primary)["file"]}
        refuse_to_prune(files & arranged.rejects.keys(), arranged.rejects)

    unsettled = []
    for name, present in folders.items():
        is_settled = all(each.cut.file in past.settled for each in present) and name in stored
        if scoring.prune:
            matcher.place_from_scratch(name, present)
        elif is_labelled or not is_settled or past.disturbed & set(matcher.related(name, present)):
            unsettled.append(name)
    matcher.follow_renames(unsettled, folders)
    for name in unsettled:
        matcher.place(name, folders[name])

    notes: list[str] = []
    given = of_tools(arranged.known, list(tools), notes)
    moves = [(name, tool.name, tool.upkeep) for name, tool in as_stored.items() if tool.name != name]
    left = upkeep.left(past.manifest.details, moves)
    if scoring.prune:
        for tool in tools.values():
            tool.upkeep = Upkeep()
    known = _upkeep(source, tools, given, left, notes)
    has_new_limit = past.manifest.settings.get("wear_limit_um") != transform.limit_um(scoring.settings)
    units, changes, starts = list[WorkItem](), [], dict(latest["tool", "first_cut"].rows())
    for tool in list(tools.values()):
        since = 0 if has_new_limit else known[tool.name].first_difference(tool.upkeep)
        if since is not None and not tool.present and tool.name in folders and tool.name not in unsettled:
            matcher.place(tool.name, folders[tool.name])
        kept = () if scoring.prune or not (tool.present or since is not None) else tool.primary
        rows = matcher.rows(kept)
        readable = rows.filter(records.is_readable(transform))["cut"]
        due = _due(tool.present, rows, scoring, since=-inf if is_labelled else inf if since is None else since)
        is_due = bool(due) or (since is not None and scoring.recalls and (readable >= since).any())
        if is_due:
            placed = [(each.piece, each.cut) for each in due]
            units.append(records.unit_of(tool.name, placed, known[tool.name], kept, since if scoring.recalls else None))
            starts[tool.name] = min([*(each.cut.cut for each in due[:1]), *readable])
        is_renamed = any(part.group != tool.name for part in tool.parts)
        if scoring.prune or is_renamed or tool.name in past.disturbed or is_due:
            changes.append(Change(tool.name, tool.parts, [] if scoring.prune else tool.damaged))

    late = [unit.group for unit in arranged.units if (starts.get(unit.group) or 0) > transform.latest_start]
    note = (
        f"The first cuts of {listed(late)} are missing, so the training tools stand in for the new tool. "
        "Scoring a tool's whole history is more accurate."
    )
    settled = {piece.file for unit in arranged.units for piece in unit.slices} - arranged.rejects.keys()
    return Plan(
        units,
        changes,
        settled=settled,
        details=upkeep.to_details(known, left) | {dating.KEY: _dates(tools, source, past, prune=scoring.prune)},
        notes=[note] * bool(late),
        news=[*matcher.news, *notes],
        rejects=sorted(arranged.rejects),
    )


def _upkeep(
    source: Source, tools: dict[str, Tool], given: dict[str, Upkeep], left: upkeep.Left, notes: list[str]
) -> dict[str, Upkeep]:
    """Each tool's upkeep after this run: what is stored, updated by its limit among the labels, then by ``given``."""
    known = {name: tool.upkeep for name, tool in tools.items()}
    earlier = defaultdict(list)
    for name, tool in natsorted(tools.items(), key=itemgetter(0)):
        if (successor := folder_of(name)) != name and successor in tools:
            earlier[successor].append(tool)
            if not tools[successor].parts:
                known[successor] = Upkeep(limit_um=known[name].limit_um)
    for unit in source.arranged.units:
        if unit.group in known:
            known[unit.group] = known[unit.group].updated(cast("ToolItem", unit).upkeep)
    for name, rows in given.items():
        after, before = inf, earlier[name][-1:]
        if before and tools[name].last_cut + _AHEAD < before[0].last_cut:
            after = tools[name].last_cut + _AHEAD
        own, theirs = upkeep.divide(rows, left.get(name, []), after=after)
        if theirs.measured:
            left.setdefault(name, []).append(theirs)
        known[name] = known[name].updated(own)
        known |= {tool.name: known[tool.name].updated(theirs) for tool in before}
        if (cut := max([*own.measured, *own.changes], default=0)) > tools[name].last_cut + _AHEAD:
            notes.append(
                f"A measurement or tool change is for cut {cut} of {name}, whose last is {tools[name].last_cut}."
            )
    return known


def _dates(tools: dict[str, Tool], source: Source, past: Past, *, prune: bool) -> dict[str, Any]:
    """When each tool last cut. One that was renamed or retired keeps its date."""
    stored = {} if prune else past.manifest.details.get(dating.KEY, {})
    files = {file.name: file for file in source.files}
    before = {
        name: stored[old] for name, tool in tools.items() for part in tool.primary[:1] if (old := part.group) in stored
    }
    last = {
        name: max((each.cut.cut, each.cut.file) for each in tool.present)
        for name, tool in tools.items()
        if tool.present
    }
    return dating.dated({name: (cut, files[file]) for name, (cut, file) in last.items()}, before)


def _due(present: list[Present], rows: pl.DataFrame, scoring: Scoring, *, since: float) -> list[Present]:
    """The cuts from the first that is new or changed, or from ``since``: an estimate rests on the cuts before it."""
    done = set(rows.filter(scored_with=scoring.key)["cut", "file", "digest"].rows())
    present = sorted(present, key=lambda each: each.cut.cut)
    is_due = (each.cut.cut >= since or (each.cut.cut, each.cut.file, each.cut.digest) not in done for each in present)
    return next((present[position:] for position, due in enumerate(is_due) if due), [])
