"""Choose a log's column of power, energy or current, and work out its unit."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from millsight.errors import UnusableFileError
from millsight.readers import names
from millsight.readers.layout import Layout

UNITS = {
    "W": ("W", 1.0),
    "kW": ("W", 1e3),
    "MW": ("W", 1e6),
    "mW": ("W", 1e-3),
    "A": ("A", 1.0),
    "kA": ("A", 1e3),
    "mA": ("A", 1e-3),
    "%": ("%", 1.0),
    "Wh": ("J", 3.6e3),
    "kWh": ("J", 3.6e6),
    "MWh": ("J", 3.6e9),
}
"""Each unit's SI unit, and how many of those it is."""

CELL_UNITS = {unit: each for unit, each in UNITS.items() if unit != "%"} | {
    "w": UNITS["W"],
    "kw": UNITS["kW"],
    "KW": UNITS["kW"],
    "kwh": UNITS["kWh"],
}
WITH_UNIT = re.compile(rf"^\s*([-+−]?[\d.,]+)\s*({'|'.join(CELL_UNITS)})\s*$")

_SPLIT_HOURS = re.compile(r"(?<=[wW])[ ·⋅*._-](?=[hH](?![^\W_]))")
_ALTERED_UNIT = re.compile(
    r"(?<![a-z])[km]?[WA]h?\s*/\s*\w|(?<![a-z])[x×*]\s*10+\b|(?:0[.,]0*1|[(\[]10+)\s*[km]?[WA]h?\b", re.I
)
"""``W/m2``, ``W x1000`` and ``0.1 kW`` are not watts."""
_SPELLINGS = {unit.lower(): unit for unit in UNITS if unit not in ("MW", "mW")} | {
    **dict.fromkeys(("watt", "watts"), "W"),
    **dict.fromkeys(("kilowatt", "kilowatts"), "kW"),
    "kwhs": "kWh",
    **dict.fromkeys(("amp", "amps", "ampere", "amperes"), "A"),
}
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
KINDS = {"W": "power", "J": "energy", "A": "current", "%": "load"}
"""In the order in which they are preferred."""
_EXTREME = re.compile(r"(?:^|_)(?:min|max|peak|minimum|maximum)(?:_|$)")
_SIGMA = re.compile(r"(?:^|_)sigma?[abc]?(?:_|$)")
_SUM = re.compile(r"[pi]?(?:tot|total|sum)|summe|gesamt\w*", re.I)
_WHOLE = re.compile(rf"{_SUM.pattern}|totalpower|3p|3ph|sys|system", re.I)
_NEUTRAL = re.compile(r"(?:^|_)(?:n|neutral)(?:_|$)")
_PHASE = re.compile(r"(?:[pi]?l|ph|phase|p|i|irms|power|current|kw)?([123abcrstuvw])n?")
_PHASE_SETS = (set("123"), set("abc"), set("rst"), set("uvw"))
_PLAIN_WORDS = frozenset(("active", "act", "real", "true", "phase", "avg", "average", "mean", "rms", "total", "in"))
_UNNAMED = re.compile(r"values?|signal|reading|load|channel_\d+")


@dataclass(frozen=True)
class Quantity:
    """What is read from a log: the sum of some columns, each times its scale."""

    scales: dict[int, float]
    unit: str
    """W, A, %, J for a cumulative counter, or "" when unknown."""
    column: str
    notes: tuple[str, ...] = ()
    has_units_in_cells: bool = False
    """As in ``1.25 kW``, which dashboards export. Each cell is then scaled by its own unit first."""


def unit_named(text: str) -> str | None:
    """The key in ``UNITS`` for a spelling. Only its case tells MW from mW."""
    return text if text in UNITS else _SPELLINGS.get(text.lower())


def find_quantity(layout: Layout, *, taken: Sequence[int], columns: Sequence[str] | None, unit: str | None) -> Quantity:
    """The named ``columns``, or else power, failing that an energy counter, failing that current, or a load.

    Powers add up. Currents are averaged, since a reading in amperes stands for the current in one line.
    """
    chosen = names.positions(columns, layout.names) if columns else _choose(layout, taken)
    column = " + ".join(layout.names[at] for at in chosen)
    stated = [_stated_unit(layout, at) for at in chosen]
    given = unit_named(unit) if unit else None
    implied = "%" * all(_is_percentage(layout, at) for at in chosen)
    units = [UNITS.get(own or given or implied, ("", 1.0)) for own in stated]
    if len({base for base, _ in units}) > 1:
        raise UnusableFileError(f"{column} cannot be summed, as their units differ or are not all known; see --unit")
    if len({kind_of_column(layout, at) for at in chosen} - {None}) > 1:
        raise UnusableFileError(f"{column} cannot be summed, as they are different quantities; see --columns")
    if not units[0][0] and kind_of_column(layout, chosen[0]) == "J":
        raise UnusableFileError(f"{column} has no unit; give it with --unit, such as --unit kWh, or see --columns")
    notes = [
        f"the header's unit, {own}, was used instead of --unit" for own in stated if given and own not in (None, given)
    ]
    is_current = units[0][0] == "A" or all(kind_of_column(layout, at) == "A" for at in chosen)
    shares = len(chosen) if is_current else 1
    if shares > 1:
        column = f"mean of {column.replace(' + ', ', ')}"
        notes.append(f"the line current is the {column}")
    elif is_current and any(map(_SUM.fullmatch, column.split("_"))):
        notes.append(f"{column} was taken as one line's current; if it is a sum of phases, name those with --columns")
    if _EXTREME.search(column):
        notes.append(f"{column} is an extreme, not a mean, so energy from it will be off")
    scales = {at: scale / shares for at, (_, scale) in zip(chosen, units, strict=True)}
    in_cells = [layout.mostly(at, WITH_UNIT) for at in chosen]
    if any(in_cells) and not all(in_cells):
        raise UnusableFileError(f"only some of {column} have units in their cells; export plain numbers")
    scales = dict.fromkeys(scales, 1 / shares) if any(in_cells) else scales
    return Quantity(scales, units[0][0], column, tuple(dict.fromkeys(notes)), any(in_cells))


def machines_side_by_side(
    layout: Layout, *, taken: Sequence[int], columns: Sequence[str] | None, unit: str | None
) -> dict[str, Quantity]:
    """For ``--wide``: the named ``columns``, or else all of the best kind."""
    kinds = {at: kind_of_column(layout, at) for at in _numeric(layout, taken)}
    best = next((kind for kind in (*KINDS, None) if kind in kinds.values()), None)
    chosen = (
        names.positions(columns, layout.names)
        if columns
        else [at for at in kinds if kinds[at] == best and not _SUM.fullmatch(_words(layout, at)[0])]
    )
    found: dict[str, Quantity] = {}
    for at in chosen:
        title = (layout.titles or layout.names)[at]
        if (machine := machine_in(title) or title) in found:
            raise UnusableFileError(f"it has several columns for {machine}; choose with --columns or --exclude")
        found[machine] = find_quantity(layout, taken=taken, columns=[layout.names[at]], unit=unit)
    if len({quantity.unit for quantity in found.values()}) != 1:
        raise UnusableFileError("--wide needs columns of power, energy or current, all with a unit or none; see --unit")
    return found


def _numeric(layout: Layout, taken: Sequence[int]) -> list[int]:
    return [
        at
        for at, name in enumerate(layout.names)
        if name and at not in taken and not names.INDEX.fullmatch(name)
        if not layout.holds_text(at) or layout.mostly(at, WITH_UNIT)
    ]


def _choose(layout: Layout, taken: Sequence[int]) -> list[int]:
    numeric = _numeric(layout, taken)
    kinds = {at: kind_of_column(layout, at) for at in numeric}
    for kind, word in KINDS.items():
        if found := [at for at in numeric if kinds[at] == kind]:
            choices, is_obvious = _best(layout, found, kind)
            if is_obvious:
                return choices
            titles = [(layout.titles or layout.names)[at] for at in choices]
            raise UnusableFileError(
                f"it has several {word} columns ({names.listed(titles)}); name one with --columns, "
                f"such as --columns {shlex.quote(titles[0])}, or the phases of one machine; "
                "if each is a machine, add --wide"
            )
    if len(numeric) == 1 and _UNNAMED.fullmatch(layout.names[numeric[0]]):
        return numeric
    raise UnusableFileError(
        f"it has no column of power, energy, current or load; --columns can name one of {names.listed(layout.names)}"
    )


def _best(layout: Layout, found: list[int], kind: str) -> tuple[list[int], bool]:
    """Of the columns of one kind, those to read and True, or those to choose from and False."""
    found = [at for at in found if not _EXTREME.search(layout.names[at])] or found
    if len(found) == 1:
        return found, True
    phases = _phases(layout, found)
    others = [at for at in found if at not in phases and not _NEUTRAL.search(layout.names[at])]
    plain = [at for at in others if _is_plain([word for word in _words(layout, at) if not _WHOLE.fullmatch(word)])]
    totals = (
        [at for at in others if _SIGMA.search(layout.names[at])]
        or [at for at in plain if any(map(_WHOLE.fullmatch, _words(layout, at)))]
        or (plain if phases else [])
    )
    live = [at for at in totals if layout.is_live(at)]
    # Makers differ on whether a total current is the phases' sum or their mean.
    if phases and set(others) <= set(totals) and (not live or (kind == "A" and len(live) == 1)):
        return phases, True
    choices = live or totals or found
    return choices, len(choices) == 1


def words_of(title: str) -> list[str]:
    """In their own case, ``ActivePowerkW`` included."""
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
    """At the end of a tag, where a lone A is more likely a phase or a machine."""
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


def _words(layout: Layout, position: int) -> list[str]:
    return words_of((layout.titles or layout.names)[position])


def kind_of_column(layout: Layout, position: int) -> str | None:
    words = _words(layout, position)
    if _is_percentage(layout, position):
        return "%" if any(_LOAD.fullmatch(word.lower()) for word in words) else None
    unit = _stated_unit(layout, position)
    return kind_of_words([*words, *words_of("" if unit else layout.units[position])], unit)


def _is_percentage(layout: Layout, position: int) -> bool:
    has_sign = "%" in (layout.titles or layout.names)[position] + layout.units[position]
    return has_sign or not {"pct", "percent"}.isdisjoint(layout.names[position].split("_"))


def _stated_unit(layout: Layout, position: int) -> str | None:
    if layout.mostly(position, WITH_UNIT):
        return next(unit_named(cell[2]) for cell in map(WITH_UNIT.match, layout.sample(position)) if cell)
    if written := layout.units[position].strip("-?"):
        return unit_named(_SPLIT_HOURS.sub("", written))
    name, words = layout.names[position], _words(layout, position)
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
                families.setdefault(tuple(x for x in rest if not unit_named(x)), {})[phase[1]] = position
    sets = [
        sorted(family[x] for x in three)
        for family in families.values()
        for three in _PHASE_SETS
        if three <= set(family)
    ]
    return sets[0] if len(sets) == 1 else []
