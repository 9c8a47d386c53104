"""Choose a log's column of power, energy or current, and work out its unit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from millsight.errors import UnusableFileError
from millsight.files.reading import names
from millsight.files.reading.layout import Layout

UNITS = {
    "W": ("W", 1.0),
    "kW": ("W", 1e3),
    "MW": ("W", 1e6),
    "mW": ("W", 1e-3),
    "A": ("A", 1.0),
    "kA": ("A", 1e3),
    "mA": ("A", 1e-3),
    "Wh": ("J", 3.6e3),
    "kWh": ("J", 3.6e6),
    "MWh": ("J", 3.6e9),
}
"""Each unit's SI unit, and how many of those it is."""

_SPELLINGS = {unit.lower(): unit for unit in UNITS if unit not in ("MW", "mW")} | {
    **dict.fromkeys(("watt", "watts"), "W"),
    **dict.fromkeys(("kilowatt", "kilowatts"), "kW"),
    **dict.fromkeys(("amp", "amps", "ampere", "amperes"), "A"),
}
_KIND_WORDS = {
    "W": re.compile(r"\w*power\w*|pwr|p[123abc]?|ptot(?:al)?|psum|\w*leistung|puissance|potencia|potenza"),
    "J": re.compile(r"energy|\w*energie|wp"),
    "A": re.compile(r"current\d?|i(?:rms|ac|dc|[123abc])?|strom|courant|corriente"),
}
_OTHER_QUANTITY = re.compile(
    r"(?:^|_)(?:reactive|apparent|aprt|blind|schein|cos|pf|k?va(?:r|rh|h)?|thd|pct|percent|angle|status|"
    r"limit|rated|setpoint|cost|price|ret|returned|export)(?:_|$)|factor|faktor|^(?:blind|schein)"
)
_EXTREME = re.compile(r"(?:^|_)(?:min|max|peak|minimum|maximum)(?:_|$)")
_TOTAL = re.compile(r"(?:^|_)(?:p?tot|p?total\w*|p?sum|summe|gesamt\w*|sigma?[abc]?|3p|3ph|sys|system)(?:_|$)")
_PHASE = re.compile(r"(?:l|ph|phase|p|i|irms|power|current|kw)?([123abcrstuvw])n?")
_PHASE_SETS = (set("123"), set("abc"), set("rst"), set("uvw"))
_PLAIN_WORDS = frozenset(("active", "act", "real", "true", "phase", "avg", "average", "mean", "rms", "total"))
_UNNAMED = re.compile(r"values?|signal|reading|load|channel_\d+")


@dataclass(frozen=True)
class Quantity:
    """What is read from a log: the sum of some columns, each times its scale."""

    scales: dict[int, float]
    unit: str
    """W, A, J for a cumulative counter, or "" when unknown."""
    column: str
    notes: tuple[str, ...] = ()


def unit_named(text: str) -> str | None:
    """The key in ``UNITS`` for a spelling. Only its case tells MW from mW."""
    return text if text in UNITS else _SPELLINGS.get(text.lower())


def find_quantity(layout: Layout, *, taken: Sequence[int], columns: Sequence[str] | None, unit: str | None) -> Quantity:
    """The named ``columns``, or else power, failing that an energy counter, failing that current."""
    chosen = names.positions(columns, layout.names) if columns else _choose(layout, taken)
    column = " + ".join(layout.names[at] for at in chosen)
    stated = [_stated_unit(layout, at) for at in chosen]
    given = unit_named(unit) if unit else None
    units = [UNITS.get(own or given or "", ("", 1.0)) for own in stated]
    if len({base for base, _ in units}) > 1:
        raise UnusableFileError(f"{column} cannot be summed, as their units differ or are not all known; see --unit")
    if not units[0][0] and _kind(layout, chosen[0]) == "J":
        raise UnusableFileError(f"{column} has no unit; give it with --unit, such as --unit kWh")
    notes = tuple(
        {f"the header's unit, {own}, was used instead of --unit" for own in stated if own and given and own != given}
    )
    return Quantity({at: scale for at, (_, scale) in zip(chosen, units, strict=True)}, units[0][0], column, notes)


def _choose(layout: Layout, taken: Sequence[int]) -> list[int]:
    numeric = [
        at
        for at, name in enumerate(layout.names)
        if name and at not in taken and not layout.holds_text(at) and not names.INDEX.fullmatch(name)
    ]
    for kind, word in (("W", "power"), ("J", "energy"), ("A", "current")):
        found = [at for at in numeric if _kind(layout, at) == kind]
        found = [at for at in found if not _EXTREME.search(layout.names[at])] or found
        if not found:
            continue
        totals = [at for at in found if _TOTAL.search(layout.names[at])]
        phases = _phases(layout, [at for at in found if at not in totals])
        others = [at for at in found if at not in phases]
        totals = totals or [at for at in others if phases and _is_plain(_words(layout, at))]
        live = [at for at in totals if layout.is_live(at)]
        if len(found) == 1 or len(live or totals) == 1:
            return live or totals or found
        if not others:
            return phases
        choices = [(layout.titles or layout.names)[at] for at in live or totals or found]
        raise UnusableFileError(
            f"it has several {word} columns ({names.listed(choices)}); "
            f"name one with --columns, such as --columns {choices[0]!r}, or several to sum them"
        )
    if len(numeric) == 1 and _UNNAMED.fullmatch(layout.names[numeric[0]]):
        return numeric
    raise UnusableFileError(
        f"it has no column of power, energy or current; --columns can name one of {names.listed(layout.names)}"
    )


def _words(layout: Layout, position: int) -> list[str]:
    """A column's name as words in their own case, ``ActivePowerkW`` included."""
    title = (layout.titles or layout.names)[position]
    spaced = re.sub(r"(?<=[a-z]{2})(?=[kmM]Wh?$)|(?<=[a-z]{2})(?<!k)(?=[A-Z])(?!(?<=[a-z]{3}m)W)", " ", title)
    return re.findall(r"[^\W_]+", spaced)


def _kind(layout: Layout, position: int) -> str | None:
    words = [word.lower() for word in _words(layout, position)]
    if _OTHER_QUANTITY.search("_".join([*words, layout.units[position].lower()])) or "%" in layout.units[position]:
        return None
    named = next((kind for kind, pattern in _KIND_WORDS.items() if any(map(pattern.fullmatch, words))), None)
    unit = _stated_unit(layout, position)
    return UNITS[unit][0] if unit else named


def _stated_unit(layout: Layout, position: int) -> str | None:
    if written := layout.units[position]:
        return unit_named(written)
    name, words = layout.names[position], _words(layout, position)
    if {"storeno", "store_no"} & set(layout.names) and (yokogawa := re.match(r"(p|i[a-z]*|wp)_(?:\d|sigm)", name)):
        return {"p": "W", "w": "Wh", "i": "A"}[yokogawa[1][0]]
    for index, word in reversed(list(enumerate(words))):
        unit = unit_named(word)
        if word == "MW" and all(title.isupper() for title in layout.titles if title):
            return None
        if unit and not (len(word) == 1 and _is_phase_letter(layout, position, words, index)):
            return unit
    return None


def _is_phase_letter(layout: Layout, position: int, words: list[str], index: int) -> bool:
    """Whether an A or a W names a phase or a machine rather than a unit."""
    lower = [word.lower() for word in words]
    sibling = [*lower[:index], {"a": "b", "w": "v"}[lower[index]], *lower[index + 1 :]]
    if "_".join(sibling) in layout.names:
        return True
    is_current = any(map(_KIND_WORDS["A"].fullmatch, lower))
    return lower[index] == "a" and not is_current and not layout.titles[position].endswith(("(A)", "[A]"))


def _is_plain(words: Sequence[str]) -> bool:
    """Whether words say only which quantity this is, and nothing of which part or machine."""
    return all(
        word.lower() in _PLAIN_WORDS
        or unit_named(word)
        or any(kind.fullmatch(word.lower()) for kind in _KIND_WORDS.values())
        for word in words
    )


def _phases(layout: Layout, found: list[int]) -> list[int]:
    """The three columns whose names differ only in their phase, if there is exactly one such set."""
    families: dict[tuple[str, ...], dict[str, int]] = {}
    for position in found:
        words = [word.lower() for word in _words(layout, position)]
        for index, word in enumerate(words):
            rest = (*words[:index], *words[index + 1 :])
            if (phase := _PHASE.fullmatch(word)) and _is_plain(rest):
                families.setdefault(rest, {})[phase[1]] = position
    sets = [list(family.values()) for family in families.values() if set(family) in _PHASE_SETS]
    return sets[0] if len(sets) == 1 else []
