"""The measurements, tool changes and limits that results keep, so that each need be given only once."""

from typing import Any

from pydantic_core import to_jsonable_python

from millsight.artifacts.journal import adapter
from millsight.wear.signals.upkeep import Upkeep

_KEY, _LEFT = "upkeep", "upkeep_left"

type Left = dict[str, list[Upkeep]]
"""Under each name, the rows of the tools that once had it. A shop's file goes on naming those tools as it did."""


def stored(details: dict[str, Any]) -> dict[str, Upkeep]:
    """Each tool's upkeep, from a manifest's ``details``."""
    known: dict[str, Upkeep] = adapter(dict[str, Upkeep]).validate_python(details.get(_KEY, {}))
    return known


def left(details: dict[str, Any], moves: list[tuple[str, str, Upkeep]]) -> Left:
    """What a manifest's ``details`` hold, after these tools have gone from one name to another."""
    by_name: Left = adapter(Left).validate_python(details.get(_LEFT, {}))
    for old, new, rows in moves:
        by_name[new] = [each for each in by_name.get(new, []) if each != rows]  # it may have come back
        by_name.setdefault(old, []).append(rows)
    return by_name


def to_details(known: dict[str, Upkeep], left: Left) -> dict[str, Any]:
    kept = {tool: own for tool, own in sorted(known.items()) if own != Upkeep()}
    rows = {name: [each for each in own if each.measured or each.changes] for name, own in sorted(left.items())}
    details = {_KEY: kept, _LEFT: {name: own for name, own in rows.items() if own}}
    return {key: to_jsonable_python(value) for key, value in details.items() if value}


def divide(given: Upkeep, earlier: list[Upkeep], *, after: float) -> tuple[Upkeep, Upkeep]:
    """The rows under a tool's name that are its own, and those of the tool that it replaced.

    What is stored for ``earlier`` tools of that name is passed over, and what lies ``after`` the fresh tool's last cut
    is the old one's.
    """
    held = {item for each in earlier for item in each.measured.items()}
    changes = [cut for cut in given.changes if not any(cut in each.changes for each in earlier)]
    measured = {cut: wear for cut, wear in given.measured.items() if (cut, wear) not in held}
    own = Upkeep({cut: wear for cut, wear in measured.items() if cut <= after}, changes, given.limit_um)
    return own, Upkeep({cut: wear for cut, wear in measured.items() if cut > after})
