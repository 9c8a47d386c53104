"""What a run has to do for each tool: which stored tool its cuts belong to, and which of them to score."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import count
from math import inf
from operator import itemgetter
from typing import Any, cast

import polars as pl
from natsort import natsorted

from millsight.artifacts.artifact import Part
from millsight.readers.names import listed
from millsight.tasks.history import Change, Past, Plan, Scoring, Source, by_group, refuse_to_prune
from millsight.tasks.work import WorkItem
from millsight.wear.history import dating, lineage, records, upkeep
from millsight.wear.history.evidence import Evidence, Present
from millsight.wear.history.lineage import Known, is_named_as
from millsight.wear.history.records import CUTS, RETIRED, ToolItem
from millsight.wear.signals import labels
from millsight.wear.signals.cuts import WearTransform, columns_named
from millsight.wear.signals.upkeep import Upkeep, of_tools

_AHEAD = 2
"""A measurement may come this many cuts before their files do."""


@dataclass
class Tool:
    """A tool's history, under the name that it will have after this run."""

    name: str
    parts: list[Part] = field(default_factory=list)
    damaged: list[Part] = field(default_factory=list)
    present: list[Present] = field(default_factory=list)
    upkeep: Upkeep = field(default_factory=Upkeep)
    """As the last run left it."""

    @property
    def primary(self) -> tuple[Part, ...]:
        return tuple(part for part in self.parts if part.table == CUTS)

    @property
    def last_cut(self) -> int:
        stored = (int(part.extent.last) for part in self.primary if part.extent)
        return max([*stored, *(each.cut.cut for each in self.present)], default=0)


def plan(scoring: Scoring, source: Source, past: Past) -> Plan:
    transform, arranged = WearTransform(**scoring.transform), source.arranged
    stored, damaged = by_group(past.parts), by_group(past.damaged)
    kept_up = upkeep.stored(past.manifest.details)
    tools = {
        name: Tool(name, stored.get(name, []), damaged.get(name, []), upkeep=kept_up.get(name, Upkeep()))
        for name in {**stored, **damaged}
    }
    latest = records.latest(scoring.staging, past.parts, past.parts)
    is_labelled = any(cut.stage >= 0 for unit in arranged.units for cut in unit.about)
    folders = {
        unit.group: [Present(piece, cut) for piece, cut in zip(unit.slices, unit.about, strict=True)]
        for unit in arranged.units
    }
    matcher = _Matcher(scoring, source, past, tools, latest)

    if scoring.prune and arranged.rejects:
        files = {file for tool in tools.values() for file in matcher.rows(tool.primary)["file"]}
        refuse_to_prune(files & arranged.rejects.keys(), arranged.rejects)

    unsettled = []
    for name, present in folders.items():
        is_settled = all(each.cut.file in past.settled for each in present) and name in stored
        if scoring.prune:
            tools.setdefault(name, Tool(name)).present = present
        elif is_labelled or not is_settled or past.disturbed & set(matcher.related(name, present)):
            unsettled.append(name)
    matcher.follow_renames(unsettled, folders)
    for name in unsettled:
        matcher.place(name, folders[name])

    notes: list[str] = []
    known = _upkeep(scoring, source, tools, notes)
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
        details=upkeep.to_details(known) | {dating.KEY: _dates(tools, source, past, prune=scoring.prune)},
        notes=[note] * bool(late),
        news=[*matcher.news, *notes],
        rejects=sorted(arranged.rejects),
    )


def _upkeep(scoring: Scoring, source: Source, tools: dict[str, Tool], notes: list[str]) -> dict[str, Upkeep]:
    """Each tool's after this run: what is stored, then its limit among the source's labels, then what is given."""
    known = {name: Upkeep() if scoring.prune else tool.upkeep for name, tool in tools.items()}
    earlier = defaultdict(list)
    for name, tool in natsorted(tools.items(), key=itemgetter(0)):
        if (successor := _folder_of(name)) != name and successor in tools:
            earlier[successor].append(tool)
            if not tools[successor].parts:
                known[successor] = Upkeep(limit_um=known[name].limit_um)
    for unit in source.arranged.units:
        if unit.group in known:
            known[unit.group] = known[unit.group].updated(cast("ToolItem", unit).upkeep)
    for name, given in of_tools(source.arranged.known, list(tools), notes).items():
        after, before = inf, earlier[name][-1:]
        if before and tools[name].last_cut + _AHEAD < before[0].last_cut:
            after = tools[name].last_cut + _AHEAD
        own, theirs = upkeep.divide(given, [known[tool.name] for tool in earlier[name]], after=after)
        known[name] = known[name].updated(own)
        known |= {tool.name: known[tool.name].updated(theirs) for tool in before}
        if (cut := max([*own.measured, *own.changes], default=0)) > tools[name].last_cut + _AHEAD:
            notes.append(
                f"A measurement or tool change is for cut {cut} of {name}, whose last is {tools[name].last_cut}."
            )
    return known


def _dates(tools: dict[str, Tool], source: Source, past: Past, *, prune: bool) -> dict[str, Any]:
    """A tool that was renamed or retired keeps its date."""
    stored, files = (
        {} if prune else past.manifest.details.get(dating.KEY, {}),
        {file.name: file for file in source.files},
    )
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


def _folder_of(tool: str) -> str:
    return match[1] if (match := re.fullmatch(RETIRED, tool)) else tool


class _Matcher:
    """Hands each folder's cuts to the tools that they belong to, renaming and retiring stored ones as needed."""

    def __init__(
        self, scoring: Scoring, source: Source, past: Past, tools: dict[str, Tool], latest: pl.DataFrame
    ) -> None:
        self._scoring, self._source, self._tools, self._settled = scoring, source, tools, past.settled
        self._transform = WearTransform(**scoring.transform)
        self._evidence = Evidence({file.name: file for file in source.files}, past.manifest.inputs)
        self._rows: dict[tuple[str, ...], pl.DataFrame] = {}
        held = {(unit.group, cut.digest) for unit in source.arranged.units for cut in unit.about}
        away = [row for row in latest["tool", "digest", "file", "cut"].rows() if row[:2] not in held]
        self._elsewhere = {digest: tools[name] for name, digest, *_ in away}
        """The stored tools whose last cut is not in their own folder, by its digest."""
        self._last_named: dict[str | int, list[str]] = defaultdict(list)
        """The same by that cut's number and by its file's stem, since the digest may be of no use."""
        for name, _, file, cut in away:
            for mark in (cut, lineage.stem(file)):
                self._last_named[mark].append(name)
        self.news: list[str] = []

    def rows(self, parts: tuple[Part, ...]) -> pl.DataFrame:
        if (names := tuple(part.name for part in parts)) not in self._rows:
            self._rows[names] = records.read(self._scoring.staging, parts)
        return self._rows[names]

    def related(self, name: str, present: list[Present]) -> list[str]:
        """The stored tools that may own some of a folder's cuts: its own, its last retired one, and any moved here."""
        retired = [other for other in self._tools if other != name and _folder_of(other) == name]
        newest = sorted(retired, key=lambda other: (len(other), other))[-1:]
        return [other for other in dict.fromkeys([name, *self._moved(present), *newest]) if other in self._tools]

    def follow_renames(self, names: list[str], folders: dict[str, list[Present]]) -> None:
        """Rename the stored tools whose cuts are now in one of these folders, all at once: one may succeed another."""
        moves: dict[str, str] = {}
        for name in names:
            present = folders[name]
            new_cuts = [each.cut for each in present if each.cut.file not in self._settled]
            marks = {mark for cut in new_cuts for mark in (cut.cut, lineage.stem(cut.file))}
            namesakes = [other for mark in marks for other in self._last_named.get(mark, [])]
            candidates = {*self._moved(present), *namesakes} - moves.keys()
            in_use_first = sorted(candidates, key=lambda other: (_folder_of(other) != other, other))
            if old := next((other for other in in_use_first if self._has_moved(other, name, folders)), None):
                moves[old] = name

        moved = {new: self._tools.pop(old) for old, new in moves.items()}
        for new, tool in moved.items():
            self.news.append(f"{tool.name} is now called {new}, where its last cut is. Its history has moved with it.")
            if new in self._tools:
                self._retire(new, f"{new} now holds another tool's cuts.")
            self._name(tool, new)

    def _moved(self, present: list[Present]) -> list[str]:
        return [self._elsewhere[each.cut.digest].name for each in present if each.cut.digest in self._elsewhere]

    def _has_moved(self, old: str, new: str, folders: dict[str, list[Present]]) -> bool:
        """Whether a tool's last cut is in the folder ``new``, and neither its old folder nor that one has its own cuts.

        The last cut alone and under another name may be only a repeated recording.
        """
        homes = {(old, old), (old, _folder_of(old)), (new, new)}
        if any(self._held(tool, folders.get(folder, [])) for tool, folder in homes):
            return False
        held = self._held(old, folders[new])
        if not held or held[-1].cut != self.rows(self._tools[old].primary)["cut"][-1]:
            return False
        return len({each.digest for each in held}) > 1 or any(
            each.cut.digest == held[-1].digest and (each.cut.cut == held[-1].cut or is_named_as(each.cut, held[-1]))
            for each in folders[new]
        )

    def _held(self, name: str, present: list[Present]) -> list[Known]:
        """A tool's stored cuts that are among these."""
        digests = {each.cut.digest for each in present}
        return [each for each in self._known(name, present) if each.digest in digests] if present else []

    def place(self, name: str, present: list[Present]) -> None:
        own = {each.digest for each in self._known(name, present)}
        for other in self.related(name, present):
            if other != name:
                theirs = [each for each in self._held(other, present) if each.digest not in own]
                present = self._hand_over(other, present, theirs)
        if not present:
            return

        cuts, known = [each.cut for each in present], self._known(name, present)
        placed = lineage.numbers(cuts, known)
        if lineage.is_fresh(cuts, placed, known, latest_start=self._transform.latest_start):
            why = f"The cuts of {name} start again and are not known to be the stored ones, so they are a fresh tool."
            present = self._hand_over(
                self._retire(name, why), present, [each for each in known if not each.is_replacement]
            )
            placed = [each.cut.cut for each in present]
        for each, number in zip(present, placed, strict=True):
            if number is None:
                self._source.arranged.rejects[each.cut.file] = (
                    f"falls among the stored cuts of {name}, which keep their numbers; put its number in its name, or "
                    "score into a new folder"
                )
        self._give(name, [(each, number) for each, number in zip(present, placed, strict=True) if number is not None])

    def _hand_over(self, name: str, present: list[Present], known: list[Known]) -> list[Present]:
        """Give a tool the cuts that it has stored, and return the rest."""
        numbers = {each.digest: each.cut for each in known}
        by_name = {(each.digest, each.file): each.cut for each in known}
        own = [each for each in present if each.cut.digest in numbers]
        self._give(
            name, [(each, by_name.get((each.cut.digest, each.cut.file), numbers[each.cut.digest])) for each in own]
        )
        return [each for each in present if each.cut.digest not in numbers]

    def _give(self, name: str, numbered: list[tuple[Present, int]]) -> None:
        tool = self._tools.setdefault(name, Tool(name))
        free = {number: each for each, number in reversed(numbered)}
        numbered = [(free[number], number) for number in sorted(free.keys() - {each.cut.cut for each in tool.present})]
        cuts = [replace(each.cut, tool=name, cut=number) for each, number in numbered]
        if any((each.cut.tool, each.cut.cut) != (name, number) for each, number in numbered):
            settings = self._scoring.settings
            cuts = labels.for_stored_numbers(
                cuts, settings.labels, columns_named(settings, self._transform), limit_um=self._transform.wear_limit_um
            )
        tool.present += [replace(each, cut=cut) for (each, _), cut in zip(numbered, cuts, strict=True)]

    def _retire(self, name: str, why: str) -> str:
        retired = next(free for n in count(1) if (free := records.retired(name, n)) not in self._tools)
        self._name(self._tools.pop(name), retired)
        self.news.append(f"{why} The old one is now {retired}.")
        return retired

    def _name(self, tool: Tool, name: str) -> None:
        tool.name, self._tools[name] = name, tool

    def _known(self, name: str, present: list[Present]) -> list[Known]:
        if name not in self._tools:
            return []
        digest = pl.when(records.is_readable(self._transform)).then("digest")
        rows = self.rows(self._tools[name].primary).select("cut", "file", digest, "is_replacement", "size")
        return self._evidence.recognise(name, [Known(*row) for row in rows.iter_rows()], present)
