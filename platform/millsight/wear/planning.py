"""What a run has to do for each tool: which stored tool its cuts belong to, and which of them to score."""

import re
from dataclasses import dataclass, field, replace
from itertools import count

import polars as pl

from millsight.files.reading.names import listed
from millsight.files.slices import Slice
from millsight.files.stored import Part
from millsight.history import Change, Past, Plan, Scoring, Source, by_group
from millsight.wear import labels, lineage, records
from millsight.wear.cuts import WearTransform
from millsight.wear.labels import Cut
from millsight.wear.lineage import Known
from millsight.wear.records import CUTS, RETIRED


@dataclass(frozen=True)
class Present:
    """A cut in the source, and the row of a slice that holds it."""

    piece: Slice
    row: int
    cut: Cut


@dataclass
class Tool:
    """A tool's history, under the name that it will have after this run."""

    name: str
    parts: list[Part] = field(default_factory=list)
    damaged: list[Part] = field(default_factory=list)
    present: list[Present] = field(default_factory=list)

    @property
    def primary(self) -> tuple[Part, ...]:
        return tuple(part for part in self.parts if part.table == CUTS)


def plan(scoring: Scoring, source: Source, past: Past) -> Plan:
    transform, arranged = WearTransform(**scoring.transform), source.arranged
    stored, damaged = by_group(past.parts), by_group(past.damaged)
    tools = {name: Tool(name, stored.get(name, []), damaged.get(name, [])) for name in {**stored, **damaged}}
    latest = records.latest(scoring.staging, past.parts, past.parts)
    is_labelled = any(cut.wear_um is not None for unit in arranged.units for _, cut in unit.about)
    matcher = _Matcher(scoring, source, tools, latest)

    for unit in arranged.units:
        present = [Present(piece, *place) for piece, place in zip(unit.slices, unit.about, strict=True)]
        is_settled = all(each.cut.file in past.settled for each in present) and unit.group in stored
        if scoring.prune:
            tools.setdefault(unit.group, Tool(unit.group)).present = present
        elif is_labelled or not is_settled or past.disturbed & set(matcher.related(unit.group, present)):
            matcher.place(unit.group, present)

    units, changes, starts = [], [], dict(latest["tool", "first_cut"].rows())
    for tool in tools.values():
        kept = () if scoring.prune or not tool.present else tool.primary
        rows = matcher.rows(kept)
        if due := _due(tool.present, rows, scoring, is_labelled=is_labelled):
            units.append(records.unit_of(tool.name, [(each.piece, each.row, each.cut) for each in due], kept))
            starts[tool.name] = min([due[0].cut.cut, *rows.filter(records.is_readable(transform))["cut"]])
        is_renamed = any(part.group != tool.name for part in tool.parts)
        if scoring.prune or is_renamed or tool.name in past.disturbed or due:
            changes.append(Change(tool.name, tool.parts, [] if scoring.prune else tool.damaged))

    late = [unit.group for unit in arranged.units if (starts.get(unit.group) or 0) > transform.latest_start]
    note = (
        f"The first cuts of {listed(late)} are missing, so the training tools stand in for the new tool. "
        "Scoring a tool's whole history is more accurate."
    )
    settled = {piece.file for unit in arranged.units for piece in unit.slices} - arranged.rejects.keys()
    return Plan(units, changes, settled=settled, notes=[note] * bool(late))


def _due(present: list[Present], rows: pl.DataFrame, scoring: Scoring, *, is_labelled: bool) -> list[Present]:
    """The cuts from the first that is new or changed, since an estimate rests on the cuts before it."""
    done = set(rows.filter(scored_with=scoring.key)["cut", "file", "digest"].rows())
    present = sorted(present, key=lambda each: each.cut.cut)
    is_due = (is_labelled or (each.cut.cut, each.cut.file, each.cut.digest) not in done for each in present)
    return next((present[position:] for position, due in enumerate(is_due) if due), [])


class _Matcher:
    """Hands each folder's cuts to the tools that they belong to, renaming and retiring stored ones as needed."""

    def __init__(self, scoring: Scoring, source: Source, tools: dict[str, Tool], latest: pl.DataFrame) -> None:
        self._scoring, self._source, self._tools = scoring, source, tools
        self._transform = WearTransform(**scoring.transform)
        self._rows: dict[tuple[str, ...], pl.DataFrame] = {}
        held = {(unit.group, cut.digest) for unit in source.arranged.units for _, cut in unit.about}
        self._elsewhere = {
            digest: tool for tool, digest in latest["tool", "digest"].rows() if (tool, digest) not in held
        }
        """The stored tools whose last cut is not in their own folder, by its digest."""

    def rows(self, parts: tuple[Part, ...]) -> pl.DataFrame:
        if (names := tuple(part.name for part in parts)) not in self._rows:
            self._rows[names] = records.read(self._scoring.staging, parts)
        return self._rows[names]

    def related(self, name: str, present: list[Present]) -> list[str]:
        """The stored tools that may own some of a folder's cuts: its own, its last retired one, and any moved here."""
        retired = [other for other in self._tools if (match := re.fullmatch(RETIRED, other)) and match[1] == name]
        moved = [self._elsewhere[each.cut.digest] for each in present if each.cut.digest in self._elsewhere]
        newest = sorted(retired, key=lambda other: (len(other), other))[-1:]
        return [other for other in dict.fromkeys([name, *moved, *newest]) if other in self._tools]

    def place(self, name: str, present: list[Present]) -> None:
        others = [other for other in self.related(name, present) if other != name]
        if name not in self._tools and others:
            self._rename(others.pop(0), name)
        own = {each.digest for each in self._known(self._tools.get(name), present)}
        for other in others:
            numbers = {each.digest: each.cut for each in self._known(self._tools[other], present)}
            present = self._hand_over(other, present, {d: n for d, n in numbers.items() if d not in own})
        if not present:
            return

        cuts, known = [each.cut for each in present], self._known(self._tools.get(name), present)
        placed = lineage.numbers(cuts, known)
        if lineage.is_fresh(cuts, placed, known, latest_start=self._transform.latest_start):
            retired = next(free for n in count(1) if (free := f"{name} (retired {n})") not in self._tools)
            self._rename(name, retired)
            numbers = {each.digest: each.cut for each in known if not each.is_replacement}
            present = self._hand_over(retired, present, numbers)
            placed = [each.cut.cut for each in present]
        for each, number in zip(present, placed, strict=True):
            if number is None:
                self._source.arranged.rejects[each.cut.file] = (
                    f"falls among the stored cuts of {name}, which keep their numbers; put its number in its name, or "
                    "score into a new folder"
                )
        self._give(name, [(each, number) for each, number in zip(present, placed, strict=True) if number is not None])

    def _hand_over(self, name: str, present: list[Present], numbers: dict[str | None, int]) -> list[Present]:
        """Give a tool the cuts that it has stored, and return the rest."""
        self._give(name, [(each, numbers[each.cut.digest]) for each in present if each.cut.digest in numbers])
        return [each for each in present if each.cut.digest not in numbers]

    def _give(self, name: str, numbered: list[tuple[Present, int]]) -> None:
        tool = self._tools.setdefault(name, Tool(name))
        free = {number: each for each, number in reversed(numbered)}
        numbered = [(free[number], number) for number in sorted(free.keys() - {each.cut.cut for each in tool.present})]
        cuts = [replace(each.cut, tool=name, cut=number) for each, number in numbered]
        if any((each.cut.tool, each.cut.cut) != (name, number) for each, number in numbered):
            cuts = labels.for_stored_numbers(
                cuts, self._scoring.settings.labels, limit_um=self._transform.wear_limit_um
            )
        tool.present += [replace(each, cut=cut) for (each, _), cut in zip(numbered, cuts, strict=True)]

    def _rename(self, old: str, new: str) -> None:
        self._tools[new] = self._tools.pop(old)
        self._tools[new].name = new
        self._elsewhere = {digest: new if tool == old else tool for digest, tool in self._elsewhere.items()}

    def _known(self, tool: Tool | None, present: list[Present]) -> list[Known]:
        """A cut stored with no digest, or read through other channels, is known by its file's name and size."""
        if tool is None:
            return []
        read_as = records.read_as(self._transform)
        by_name = {(each.cut.file, each.cut.cut if "cuts" in each.piece.facts else None): each for each in present}
        known = []
        for row in self.rows(tool.primary)["cut", "file", "size", "digest", "read_as", "is_replacement"].iter_rows(
            named=True
        ):
            digest = row["digest"] if row["read_as"] == read_as else None
            if digest is None and (each := by_name.get((row["file"], row["cut"])) or by_name.get((row["file"], None))):
                size = each.piece.facts.get("size")
                digest = "another" if size and row["size"] and size != row["size"] else each.cut.digest
            known.append(Known(row["cut"], row["file"], digest, row["is_replacement"]))
        return known
