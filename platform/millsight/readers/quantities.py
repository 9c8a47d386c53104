"""Choose a log's columns of power, energy or current, and the scale of each."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from millsight.errors import UnusableFileError
from millsight.readers import names
from millsight.readers.layout import Layout
from millsight.readers.titles import (
    KINDS,
    column_words,
    is_percentage,
    is_plain,
    kind_of_column,
    machine_in,
    stated_unit,
)
from millsight.readers.units import UNITS, WITH_UNIT, unit_named

_EXTREME = re.compile(r"(?:^|_)(?:min|max|peak|minimum|maximum)(?:_|$)")
_SIGMA = re.compile(r"(?:^|_)sigma?[abc]?(?:_|$)")
_SUM = re.compile(r"[pi]?(?:tot|total|sum)|summe|gesamt\w*", re.I)
_WHOLE = re.compile(rf"{_SUM.pattern}|totalpower|3p|3ph|sys|system", re.I)
_NEUTRAL = re.compile(r"(?:^|_)(?:n|neutral)(?:_|$)")
_PHASE = re.compile(r"(?:[pi]?l|ph|phase|p|i|irms|power|current|kw)?([123abcrstuvw])n?")
_PHASE_SETS = (set("123"), set("abc"), set("rst"), set("uvw"))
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


def find_quantity(layout: Layout, *, taken: Sequence[int], columns: Sequence[str] | None, unit: str | None) -> Quantity:
    """The named ``columns``, or else power, failing that an energy counter, failing that current, or a load.

    Powers add up. Currents are averaged, since a reading in amperes stands for the current in one line.
    """
    chosen = names.positions(columns, layout.names) if columns else _choose(layout, taken)
    column = " + ".join(layout.names[at] for at in chosen)
    stated = [stated_unit(layout, at) for at in chosen]
    given = unit_named(unit) if unit else None
    implied = "%" * all(is_percentage(layout, at) for at in chosen)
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
        else [at for at in kinds if kinds[at] == best and not _SUM.fullmatch(column_words(layout, at)[0])]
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
    plain = [at for at in others if is_plain([word for word in column_words(layout, at) if not _WHOLE.fullmatch(word)])]
    totals = (
        [at for at in others if _SIGMA.search(layout.names[at])]
        or [at for at in plain if any(map(_WHOLE.fullmatch, column_words(layout, at)))]
        or (plain if phases else [])
    )
    live = [at for at in totals if layout.is_live(at)]
    # Makers differ on whether a total current is the phases' sum or their mean.
    if phases and set(others) <= set(totals) and (not live or (kind == "A" and len(live) == 1)):
        return phases, True
    choices = live or totals or found
    return choices, len(choices) == 1


def _phases(layout: Layout, found: list[int]) -> list[int]:
    """The three columns whose names differ only in their phase, if there is exactly one such set."""
    families: dict[tuple[str, ...], dict[str, int]] = {}
    for position in found:
        words = [word.lower() for word in column_words(layout, position)]
        for index, word in enumerate(words):
            rest = (*words[:index], *words[index + 1 :])
            if (phase := _PHASE.fullmatch(word)) and is_plain(rest):
                families.setdefault(tuple(x for x in rest if not unit_named(x)), {})[phase[1]] = position
    sets = [
        sorted(family[x] for x in three)
        for family in families.values()
        for three in _PHASE_SETS
        if three <= set(family)
    ]
    return sets[0] if len(sets) == 1 else []
