"""What a column's title or a tag says: its kind of quantity, its unit and its machine."""

import re
from collections.abc import Sequence

from millsight.readers.layout import Layout
from millsight.readers.units import UNITS, WITH_UNIT, unit_named

KINDS = {"W": "power", "J": "energy", "A": "current", "%": "load"}
"""The kinds of quantity by their unit, in the order in which they are preferred."""
_SPLIT_HOURS = re.compile(r"(?<=[wW])[ ·⋅*._-](?=[hH](?![^\W_]))")
_ALTERED_UNIT = re.compile(
    r"(?<![a-z])[km]?[WA]h?\s*/\s*\w|(?<![a-z])[x×*]\s*10+\b|(?:0[.,]0*1|[(\[]10+)\s*[km]?[WA]h?\b", re.I
)
"""``W/m2``, ``W x1000`` and ``0.1 kW`` are not watts."""
_KIND_WORDS = {
    "W": re.compile(r"\w*power\w*|pwr|p[123abc]?|pl[123]|ptot(?:al)?|psum|\w*leistung|puissance|potencia|potenza"),
    "J": re.compile(r"energy|\w*energie|wp"),
    "A": re.compile(r"current\d?|i(?:rms|ac|dc|l?[123]|[abc]|tot|sum)?|strom|courant|corriente"),
}
_OTHER_QUANTITY = re.compile(
    r"(?:^|_)(?:reactive|apparent|aprt|blind|schein|cos|pf|k?va(?:r|rh|h)?|thd|pct|percent|angle|status|"
    r"limit|rated|setpoint|cost|price|ret|returned|export)(?:_|$)|factor|faktor|^(?:blind|schein)"
)
_LOAD = re.compile(r"(?:spindle|s)?load|\w+last|\w*auslastung")
_NOT_ELECTRIC_POWER = re.compile(
    r"volts?|voltage|spannung|temp|temperature|humidity|pressure|frequency|hz|rssi|wifi|speed|rpm"
)
_QUANTITY_WORDS = re.compile(
    r"power|pwr|energy|current|consumption|active|real|total|today|leistung|energie|strom|value", re.I
)
_PLAIN_WORDS = frozenset(("active", "act", "real", "true", "phase", "avg", "average", "mean", "rms", "total", "in"))


def words_of(title: str) -> list[str]:
    """A title's words in their own letter case. ``ActivePowerkW`` has three."""
    boundary = r"(?<=[a-z]{2})(?=[kmM]Wh?$)|(?<=[a-z]{2})(?<!k)(?=[A-Z])(?!(?<=[a-z]{3}m)W)"
    return re.findall(r"[^\W_]+", re.sub(boundary, " ", _SPLIT_HOURS.sub("", title)))


def kind_of_words(words: Sequence[str], unit: str | None) -> str | None:
    """One of ``KINDS``, "other" for another quantity, or None if nothing tells."""
    lower = [word.lower() for word in words]
    if _OTHER_QUANTITY.search("_".join(lower)):
        return "other"
    if unit:
        return UNITS[unit][0]
    if any(map(_NOT_ELECTRIC_POWER.fullmatch, lower)):
        return "other"
    named = next((kind for kind, pattern in _KIND_WORDS.items() if any(map(pattern.fullmatch, lower))), None)
    return named or ("%" if len(lower) > 1 and any(map(_LOAD.fullmatch, lower)) else None)


def unit_in_words(words: Sequence[str]) -> str | None:
    """The unit that ends a tag. A lone A there is more likely a phase or a machine, and does not count."""
    return unit_named(words[-1]) if words and words[-1].lower() != "a" else None


def machine_in(title: str) -> str:
    """A tag or a column's title without its quantity and unit: ``sensor.mill_1_power`` is ``mill_1``."""
    name = re.sub(r"^sensor\.|^\[\w+\]|\s*[(\[][^)\]]*[)\]]\s*$", "", title)
    while (words := words_of(name)) and name.endswith(words[-1]) and words[-1].lower() != "a":
        if not (_QUANTITY_WORDS.fullmatch(words[-1]) or unit_named(words[-1])):
            break
        name = name.removesuffix(words[-1]).rstrip(" _-./:")
    while (words := words_of(name)) and name.startswith(words[0]) and _QUANTITY_WORDS.fullmatch(words[0]):
        name = name.removeprefix(words[0]).lstrip(" _-./:")
    return name


def is_plain(words: Sequence[str]) -> bool:
    """Whether words say only which quantity this is, and nothing of which part or machine."""
    return all(
        word.lower() in _PLAIN_WORDS
        or unit_named(word)
        or any(kind.fullmatch(word.lower()) for kind in _KIND_WORDS.values())
        for word in words
    )


def column_words(layout: Layout, position: int) -> list[str]:
    return words_of((layout.titles or layout.names)[position])


def kind_of_column(layout: Layout, position: int) -> str | None:
    words = column_words(layout, position)
    if is_percentage(layout, position):
        return "%" if any(_LOAD.fullmatch(word.lower()) for word in words) else None
    unit = stated_unit(layout, position)
    return kind_of_words([*words, *words_of("" if unit else layout.units[position])], unit)


def is_percentage(layout: Layout, position: int) -> bool:
    has_sign = "%" in (layout.titles or layout.names)[position] + layout.units[position]
    return has_sign or not {"pct", "percent"}.isdisjoint(layout.names[position].split("_"))


def stated_unit(layout: Layout, position: int) -> str | None:
    if layout.mostly(position, WITH_UNIT):
        return next(unit_named(cell[2]) for cell in map(WITH_UNIT.match, layout.sample(position)) if cell)
    if written := layout.units[position].strip("-?"):
        return unit_named(_SPLIT_HOURS.sub("", written))
    name, words = layout.names[position], column_words(layout, position)
    if _ALTERED_UNIT.search((layout.titles or layout.names)[position]):
        return None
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
