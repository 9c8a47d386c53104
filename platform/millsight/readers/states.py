"""The names of states, from a label's or a controller's text."""

import difflib
import re
from collections.abc import Mapping

from millsight.errors import UnusableFileError
from millsight.readers import names
from millsight.vocabulary import AUTO_STATES, NO_DATA, STATES

_SPELLINGS = (
    {state.replace("_", ""): state for state in (*STATES, *AUTO_STATES, NO_DATA)}
    | {f"s{code}": STATES[code] for code in range(1, 6)}
    | {"unavailable": NO_DATA}
)
_LONGEST_NAME = 40
_MISSPELT = 0.9
"""A name this much like a known one is taken for a slip."""


def spelt(name: str) -> str:
    """``Warm up`` is ``warm_up``, and ``2.0`` is ``2``."""
    if whole := re.fullmatch(r"\s*(-?\d+)(?:[.,]0*)?\s*", name):
        return whole[1]
    key = names.normalise(name)
    return _SPELLINGS.get(key.replace("_", ""), key)


def state_named(text: str, state_map: Mapping[str, str]) -> str:
    """What ``state_map`` makes of the text; or else the text itself, unless it is a code or a misspelt state."""
    mapped = {spelt(given): spelt(state) for given, state in state_map.items()}
    state = mapped.get(spelt(text), spelt(text))
    if not re.search(r"[^\W\d_]", state) or re.fullmatch(r"s\d", state) or len(state) > _LONGEST_NAME:
        raise UnusableFileError(f"the state {text!r} is no name; give it one with --state-map, as in {text}=working")
    like = difflib.get_close_matches(state, (*STATES, *AUTO_STATES), 1, _MISSPELT)
    if like not in ([], [state]) and state not in mapped.values():
        raise UnusableFileError(
            f"the state {text!r} looks like {like[0]}; mend it or, if it is meant, add --state-map {state}={state}"
        )
    return state
