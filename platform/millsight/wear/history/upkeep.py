"""The measurements, tool changes and limits that results keep, so that each need be given only once."""

from typing import Any

from millsight.artifacts.journal import adapter
from millsight.wear.signals.upkeep import Upkeep

_KEY = "upkeep"


def stored(details: dict[str, Any]) -> dict[str, Upkeep]:
    """Each tool's upkeep, from a manifest's ``details``."""
    known: dict[str, Upkeep] = adapter(dict[str, Upkeep]).validate_python(details.get(_KEY, {}))
    return known


def to_details(known: dict[str, Upkeep]) -> dict[str, Any]:
    kept = {tool: own for tool, own in sorted(known.items()) if own != Upkeep()}
    return {_KEY: adapter(dict[str, Upkeep]).dump_python(kept, mode="json")} if kept else {}


def in_both(stored: Upkeep, given: Upkeep) -> Upkeep:
    """The stored measurements and tool changes that are given again."""
    measured = {cut: wear for cut, wear in stored.measured.items() if given.measured.get(cut) == wear}
    return Upkeep(measured, [cut for cut in stored.changes if cut in given.changes])


def divide(given: Upkeep, retired: list[Upkeep], *, after: float) -> tuple[Upkeep, Upkeep]:
    """The rows under a tool's name that are its own, and those of the tool that it replaced.

    A shop's file goes on naming a retired tool as it did. So what is stored for those is passed over, and what lies
    ``after`` the fresh tool's last cut is the old one's.
    """
    held = {item for each in retired for item in each.measured.items()}
    changes = [cut for cut in given.changes if not any(cut in each.changes for each in retired)]
    measured = {cut: wear for cut, wear in given.measured.items() if (cut, wear) not in held}
    own = Upkeep({cut: wear for cut, wear in measured.items() if cut <= after}, changes, given.limit_um)
    return own, Upkeep({cut: wear for cut, wear in measured.items() if cut > after})
