"""Which stored tool each of a source's cuts belongs to."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from millsight.artifacts.artifact import Part
from millsight.tasks.history import Past, Scoring, Source
from millsight.wear.history import lineage, records
from millsight.wear.history.evidence import Evidence, Present
from millsight.wear.history.lineage import Known, is_named_as
from millsight.wear.history.records import CUTS, folder_of, is_retired
from millsight.wear.signals import labels
from millsight.wear.signals.cuts import WearTransform, columns_named
from millsight.wear.signals.upkeep import Upkeep

_FRESH = "The cuts of {} start again and are not known to be the stored ones, so they are a fresh tool."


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


class Matcher:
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
        retired = [other for other in self._tools if other != name and folder_of(other) == name]
        newest = sorted(retired, key=records.retirement)[-1:]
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
            in_use_first = sorted(candidates, key=lambda other: (is_retired(other), other))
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
        homes = {(old, old), (old, folder_of(old)), (new, new)}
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
        """Share a folder's cuts among its tools, under the numbers that they have in the history."""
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
            retired = self._retire(name, _FRESH.format(name))
            present = self._hand_over(retired, present, [each for each in known if not each.is_replacement])
            placed = [each.cut.cut for each in present]
        for each, number in zip(present, placed, strict=True):
            if number is None:
                self._source.arranged.rejects[each.cut.file] = (
                    f"falls among the stored cuts of {name}, which keep their numbers; put its number in its name, or "
                    "score into a new folder"
                )
        self._give(name, [(each, number) for each, number in zip(present, placed, strict=True) if number is not None])

    def place_from_scratch(self, name: str, present: list[Present]) -> None:
        """For ``--prune``: a folder's cuts are all one tool's, under the numbers that the source gives them."""
        cuts, known = [each.cut for each in present], self._known(name, present)
        if self.is_gone(name, present) and lineage.is_fresh(
            cuts, lineage.numbers(cuts, known), known, latest_start=self._transform.latest_start
        ):
            self._retire(name, _FRESH.format(name))
        self._tools.setdefault(name, Tool(name)).present = present

    def is_gone(self, name: str, present: list[Present]) -> bool:
        """Whether their digests show that none of a tool's stored cuts is among these."""
        digests = {each.cut.digest for each in present}
        return all(each.digest and each.digest not in digests for each in self._known(name, present))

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
        if any((each.cut.tool, each.cut.cut) != (name, number) for each, number in numbered) and self._labels:
            cuts = labels.for_stored_numbers(cuts, self._labels, limit_um=self._transform.wear_limit_um)
        tool.present += [replace(each, cut=cut) for (each, _), cut in zip(numbered, cuts, strict=True)]

    @cached_property
    def _labels(self) -> list[labels.Row] | None:
        settings = self._scoring.settings
        return labels.read_rows(settings.labels, columns_named(settings, self._transform))

    def _retire(self, name: str, why: str) -> str:
        last = max(records.retirement(other) for other in self._tools if folder_of(other) == name)
        retired = records.retired(name, last + 1)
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
