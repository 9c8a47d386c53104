"""Long tables, whose rows are a tag, a time and a value: which tags to read, and whose they are."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

import polars as pl

from millsight.errors import UnusableFileError
from millsight.readers import names
from millsight.readers.layout import Layout
from millsight.readers.titles import KINDS, kind_of_column, kind_of_words, machine_in, unit_in_words, words_of
from millsight.readers.units import UNITS, unit_named

_TAG = re.compile(
    r"_?(?:entity_id|tag(?:_?(?:name|path|id))?|(?:item|tag)?_?path|var(?:iable)?_?name|variable|field|metric|series|"
    r"signal|sensor|topic|item|name)"
)
_VALUE = re.compile(r"(?:var|float|real|num(?:eric)?)?_?val(?:ue)?|state|wert")
_UNIT = re.compile(r"units?|unit_of_measure(?:ment)?|uom|eng_?units?|einheit")
_PHASE = re.compile(r"[\W_]*(?:phase[\W_]*[abc123]|l[123])$", re.I)


@dataclass(frozen=True)
class TagColumns:
    tag: int
    value: int
    unit: int | None


@dataclass(frozen=True)
class Tags:
    column: int
    unit: str
    machines: dict[str, str]
    """The machine of each tag that is read; empty where the tag names none."""
    scales: dict[str, float]
    passed_over: list[str]


def tag_columns(layout: Layout) -> TagColumns | None:
    tag, value, unit = (
        next((at for at, name in enumerate(layout.names) if kind.fullmatch(name)), None)
        for kind in (_TAG, _VALUE, _UNIT)
    )
    if tag is None or value is None or not layout.holds_text(tag):
        return None
    others = (at for at, name in enumerate(layout.names) if name and at != value and not layout.holds_text(at))
    if any(kind_of_column(layout, at) in KINDS for at in others):
        return None
    has_numbers = any(cell[:1].isdigit() for cell in layout.sample(value))
    return TagColumns(tag, value, unit) if has_numbers or layout.names[value] != "state" else None


def choose_tags(found: pl.DataFrame, columns: TagColumns, title: str, *, given_unit: str | None) -> Tags:
    """Of the distinct ``tag`` and ``unit`` rows, choose those of power; else of energy, current, load or no kind."""
    kinds, units = {}, {}
    if len(twice := found.drop_nulls().filter(pl.col("tag").is_duplicated()).sort(pl.all())):
        raise UnusableFileError(f"its tag {twice['tag'][0]} has several units; read one at a time with --where")
    for tag, written in found.sort("unit", nulls_last=False).rows():
        units[tag] = unit_named(written) if written else unit_in_words(words_of(tag))
        is_other = (written and not units[tag]) or words_of(tag)[-1:] in (["V"], ["v"])
        kinds[tag] = "other" if is_other else kind_of_words(words_of(tag), units[tag]) or ""
    kind = next((each for each in (*KINDS, "") if each in kinds.values()), None)
    if kind is None:
        raise UnusableFileError(f"none of its tags is a power, an energy or a current: {names.listed(sorted(kinds))}")
    chosen = sorted(tag for tag in kinds if kinds[tag] == kind)
    scales = {tag: UNITS.get(units[tag] or unit_named(given_unit or "") or "", ("", 1.0)) for tag in chosen}
    if len(bases := Counter(base for base, _ in scales.values())) > 1 or (kind == "J" and "J" not in bases):
        raise UnusableFileError(f"not all of {names.listed(chosen)} have a unit; give it with --unit")
    machines, of_machine = {tag: machine_in(tag) for tag in chosen}, defaultdict(list)
    for tag, machine in machines.items():
        of_machine[_PHASE.sub("", machine).casefold()].append(tag)
    if rivals := next((tags for tags in of_machine.values() if len(tags) > 1), None):
        raise UnusableFileError(
            f"it has several tags for one machine ({names.listed(rivals)}); choose with --where '{title}={rivals[0]}', "
            "or leave some out with --exclude"
        )
    factors = {tag: scale for tag, (_, scale) in scales.items()}
    return Tags(columns.tag, next(iter(bases)), machines, factors, sorted(kinds.keys() - set(chosen)))
