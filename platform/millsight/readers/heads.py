"""Find the table in the first lines of a text file: its separator, header row and units row."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from millsight.errors import UnusableFileError
from millsight.readers import limits, names
from millsight.readers.numbers import MISSING

_SEPARATORS = "\t;|,"  # The comma is last: beside any of the others it is a decimal mark.
_SAMPLE_ROWS = 12
_END_OF_HEADER = "***End_of_Header***"
"""LabVIEW's."""
_VALUE = re.compile(
    r"[-+−]?[.,]?\d[\d\s.,:/'’+\-TZE]*(?:[AP]\.?M\.?|UTC|GMT)?$"  # noqa: RUF001
    r"|.*\d:\d\d|\d{1,2}[ -][a-z]{3,9}[ -]\d{2,4}$|[a-z]{3,9} \d{1,2}, \d{4}$",
    re.I,
)
_UNIT = re.compile(
    r"[\[(].*[\])]|[mkµμun]?(?:w|w[ ·]?h|v|a|va|var|hz|n|nm|g|s|m|pa)|%|°?[cf]|deg|rpm|min|h|sec|m/s.{0,2}|mm/min|"
    r"-+|utc|ts|rn|(?:kilo)?watts?|amps?|volts?|seconds|iso ?8601|[dmyhs]{2,4}[-./:][-dmyhs./: ]+",
    re.I,
)
FIGURE = re.compile(r"^\W*\d[\W\d]*$")
"""Digits and no letters: meant as a number, whether or not it can be read as one."""
_SPACED_NUMBERS = re.compile(r"\s*(?:[-+]?[\d.]+(?:e[-+]?\d+)?|nan)(?: +(?:[-+]?[\d.]+(?:e[-+]?\d+)?|nan))+\s*", re.I)
_KEY_NAMES = frozenset((*names.MACHINE, "tool", "cut", "file", "state", "start", "end", "power", "power_w"))

Row = list[str]


@dataclass(frozen=True)
class Head:
    separator: str
    header_line: int | None
    """Counted from 1."""
    skip_lines: int
    """Lines above the data."""
    titles: Row
    """The header's cells as written; empty without a header."""
    units: Row
    rows: list[Row]
    """The first data rows, stripped and without trailing blanks."""
    width: int
    """Cells in a typical line, trailing blanks included."""
    header_width: int = 0


def is_value(cell: str) -> bool:
    """Whether a cell is a number, a time or a stand-in for one."""
    return bool(_VALUE.match(cell) or MISSING.match(cell))


def _is_figure(cell: str) -> bool:
    return bool(_VALUE.match(cell) or FIGURE.match(cell))


def find_table(lines: list[str]) -> Head:
    try:
        separator = _separator(lines)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        records = [(reader.line_num, len(cells), row) for cells in reader if (row := _trimmed(cells))]
    except csv.Error as error:
        raise UnusableFileError(f"it is not a table of delimited text ({error})") from None
    if not records:
        raise UnusableFileError("it is empty")
    preamble = [at for at, (_, _, row) in enumerate(records) if row[0] == _END_OF_HEADER]
    records = records[preamble[-1] + 1 :] or records if preamble else records
    ends, widths, rows = map(list, zip(*records, strict=True))
    if max(map(len, rows)) > limits.COLUMNS:
        raise UnusableFileError(f"it has more than {limits.COLUMNS:,} columns, the limit")

    body = _body(rows)
    first = _first_data_row(rows, body)
    header = _header_row(rows[:first], body)
    if header is None:
        first = 0 if first == len(rows) else first
        first += len(rows[first]) > 2 and rows[first] == [str(i) for i in range(len(rows[first]))]  # As pandas writes.
        skip = ends[first - 1] if first else 0
        return Head(separator, None, skip, [], [], rows[first:], max(widths[first : first + 1], default=0))
    if separator == " " and len(rows[header]) != max(map(len, body)):
        raise UnusableFileError("spaces separate its cells and also lie inside their names; separate them with commas")
    has_units = header + 1 < len(rows) and _is_units(rows[header + 1])
    start = header + 1 + has_units
    units = rows[header + 1] if has_units else []
    width = max(widths[header], *widths[start : start + 1], 0)
    return Head(separator, ends[header], ends[start - 1], rows[header], units, rows[start:], width, widths[header])


def _trimmed(cells: Row) -> Row:
    row = [cell.strip() for cell in cells]
    while row and not row[-1]:
        row.pop()
    return [] if row and row[0].startswith("# ") and len(row) == 1 else row


def _separator(lines: list[str]) -> str:
    """The separator that splits the most of the last lines."""
    sample = [line for line in lines if line.strip()][-_SAMPLE_ROWS:]

    if 2 * sum(bool(_SPACED_NUMBERS.fullmatch(line)) for line in sample) > len(sample):
        return " "

    def split_lines(separator: str) -> int:
        return sum(len(cells) > 1 for cells in csv.reader(sample, delimiter=separator, skipinitialspace=True))

    text = "".join(sample)
    scores = {separator: split_lines(separator) if separator in text else 0 for separator in _SEPARATORS}
    best = max(scores.values())
    if not best:
        return ","
    chosen = next(separator for separator, score in scores.items() if score >= 0.6 * best)
    if chosen == ",":
        return chosen
    return next((s for s in _SEPARATORS if scores[s] >= 0.6 * best and any(s in x for x in _wordy(lines))), chosen)


def _wordy(lines: list[str]) -> list[str]:
    """Lines with no digits, as most headers are. They tell a separator from a mark inside the cells."""
    return [line for line in lines if not re.search(r"\d", line)][-1:]


def _body(rows: list[Row]) -> list[Row]:
    """Rows that are surely data: the last ones, without any that are much shorter than the rest."""
    sample = rows[-_SAMPLE_ROWS:]
    width = max(Counter(map(len, sample)).items(), key=lambda seen: seen[0] * seen[1])[0]
    return [row for row in sample if 2 * len(row) > width]


def _first_data_row(rows: list[Row], body: list[Row]) -> int:
    """The start of the first run of rows with values where the body has them."""
    votes: Counter[int] = Counter()
    for row in body[-5:]:
        for position, cell in enumerate(row):
            if cell:
                votes[position] += 3 if is_value(cell) else -2
    columns = [position for position, vote in votes.items() if vote > 0]
    run = 0
    for index, row in enumerate(rows):
        cells = [row[position] for position in columns if position < len(row) and row[position]]
        run = run + 1 if 2 * len(cells) > len(columns) and all(map(is_value, cells)) else 0
        if run == 3:
            return _widened(rows, index - 2, len(columns))
    return _widened(rows, len(rows) - run, len(columns))


def _widened(rows: list[Row], first: int, values: int) -> int:
    """Take in the damaged rows just above the first sound one, so that they are counted."""
    while first and values and 2 * sum(map(_is_figure, rows[first - 1])) > max(values, len(rows[first - 1])):
        first -= 1
    return first


def _header_row(rows: list[Row], body: list[Row]) -> int | None:
    """Of the rows above the data, the one that names most of its columns."""
    filled = min(sum(map(bool, row)) for row in body)
    width = max(map(len, body))

    def merit(index: int) -> tuple[bool, int, bool, int]:
        words = [names.normalise(cell) for cell in rows[index] if cell and not _is_figure(cell)]
        known = sum(word in _KEY_NAMES or bool(names.TIME.fullmatch(word)) for word in words)
        is_plausible = 2 * len(words) >= filled and (len(rows[index]) > 1 or width == 1)
        return is_plausible, min(len(words), width) + known, not _is_units(rows[index]), index

    plausible = [index for index in range(len(rows)) if merit(index)[0]]
    named = [index for index in plausible if index - 1 not in plausible or not _is_units(rows[index])]
    return rows.index(rows[max(named, key=merit)]) if named else None


def _is_units(row: Row) -> bool:
    cells = [cell for cell in row if cell]
    return not any(map(_VALUE.match, cells)) and 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) >= len(cells)
