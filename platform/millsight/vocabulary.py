"""The classes of the two tasks. A class's position among its dataset's is its code in every array."""

from collections.abc import Iterable
from typing import Any

STAGES = ("initial", "normal", "severe")
INITIAL, NORMAL, SEVERE = range(len(STAGES))
STATES = ("off", "starting", "standby", "spindle_idle", "air_cutting", "cutting")
"""Positions 1 to 5 are the state paper's S1 to S5. A plant's own states follow these six."""
OFF, STARTING, STANDBY, SPINDLE_IDLE, AIR_CUTTING, CUTTING = range(len(STATES))
AUTO = "auto"
"""The built-in model, which needs no labels."""
AUTO_STATES = ("off", "idle", "working")
WORKING_STATES = ("cutting", "working")
"""The states that count as working in every plant."""

UNLABELLED = -1
UNSEEN = -2
"""In place of a label, where the energy is known and the state cannot be."""
NO_DATA = "no_data"


def classes_of(task: str, transform: dict[str, Any]) -> tuple[str, ...]:
    """The classes that have a code in the datasets and models of this transform."""
    return STAGES if task == "wear" else tuple(transform.get("states", STATES))


def in_order(states: Iterable[str]) -> list[str]:
    """The distinct states, from off to cutting, then the plant's own."""
    known = [NO_DATA, *STATES[:STANDBY], "idle", *STATES[STANDBY:], "working"]
    return sorted(set(states), key=lambda state: (known.index(state) if state in known else len(known), state))
