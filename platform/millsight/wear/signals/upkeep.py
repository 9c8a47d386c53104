"""What a shop knows of a tool besides its signals: measured wear, when it was changed, and its own limit."""

from bisect import bisect_right
from dataclasses import dataclass, field, replace
from math import inf, isnan, nan

from millsight.config.settings import SourceSettings
from millsight.errors import MillsightError
from millsight.readers.names import listed
from millsight.readers.sources import source_file
from millsight.readers.wear import WearColumns, read_tool_changes, read_wear_labels


@dataclass(frozen=True)
class Upkeep:
    measured: dict[int, float] = field(default_factory=dict)
    """The wear in µm after each cut that was measured."""
    changes: list[int] = field(default_factory=list)
    """The first cut of each fresh tool that carries on the numbers of the one before. They rise."""
    limit_um: float | None = None

    def shift_at(self, cut: int) -> int:
        """How many of the cuts up to this one were made by earlier tools."""
        return self.changes[before - 1] - 1 if (before := bisect_right(self.changes, cut)) else 0

    def of_life(self, shift: int) -> Upkeep:
        """The upkeep of the one tool that began after ``shift`` cuts, with its own cuts counted from 1."""
        measured = {cut - shift: wear for cut, wear in self.measured.items() if self.shift_at(cut) == shift}
        return Upkeep(measured, [], self.limit_um)

    def updated(self, given: Upkeep) -> Upkeep:
        """What is given prevails, and a measurement of NaN withdraws that cut's.

        Changes that are given replace those from the first of them on.
        """
        measured = {cut: wear for cut, wear in sorted((self.measured | given.measured).items()) if not isnan(wear)}
        earlier = [cut for cut in self.changes if cut < min(given.changes, default=inf)]
        return Upkeep(measured, [*earlier, *given.changes], given.limit_um or self.limit_um)

    def first_difference(self, other: Upkeep) -> int | None:
        """The first cut whose answers the two would make different, or None if they are equal."""
        if self.limit_um != other.limit_um:
            return 0
        cuts = {cut for cut, _ in self.measured.items() ^ other.measured.items()}
        return min(cuts | (set(self.changes) ^ set(other.changes)), default=None)


def read(settings: SourceSettings, columns: WearColumns) -> dict[str, Upkeep]:
    """What ``measurements`` and ``tool_changes`` say of each tool that they name."""
    known: dict[str, Upkeep] = {}
    if url := getattr(settings, "measurements", None):
        rows = read_wear_labels(file := source_file(url), columns, kind="measurements")
        is_unplaced = rows["wear_um"].is_not_null() & rows["cut"].is_null()
        if rows["tool"].has_nulls() or is_unplaced.any() or rows["worn"].count() or rows["life"].count():
            raise MillsightError(f"The measurements in {file.name} need the columns tool,cut,wear_um, filled in.")
        for tool, cut, wear_um, limit_um in rows["tool", "cut", "wear_um", "limit_um"].rows():
            own = known.setdefault(tool, Upkeep())
            if cut is not None:
                own.measured[cut] = nan if wear_um is None else wear_um
            known[tool] = replace(own, limit_um=limit_um or own.limit_um)
    if settings.tool_changes:
        for tool, cut in read_tool_changes(source_file(settings.tool_changes), columns).rows():
            known.setdefault(tool, Upkeep()).changes.append(cut)
    return known


def of_tools(known: dict[str, Upkeep], tools: list[str], notes: list[str] | None = None) -> dict[str, Upkeep]:
    """``known`` under the tools' own names, whatever its letter case.

    A name of no tool is added to ``notes``. Without those it is an error, unless some other name is a tool's.
    """
    spelling = {tool.casefold(): tool for tool in tools} | {tool: tool for tool in tools}
    found, unknown = dict[str, Upkeep](), []
    for name, given in known.items():
        if not (tool := spelling.get(name) or spelling.get(name.casefold())):
            unknown.append(name)
        else:
            own = found.get(tool, Upkeep())
            found[tool] = replace(own.updated(given), measured=own.measured | given.measured)
    strangers = f"The measurements or tool changes name {listed(unknown, most=5)}"
    if unknown and notes is not None:
        notes.append(f"{strangers}, which changed nothing: the tools are {listed(tools, most=10)}.")
    elif unknown and not found:
        raise MillsightError(f"{strangers}, and the tools are {listed(tools, most=10)}.")
    return found
