"""Telling by their content which of a folder's cuts are stored, which carry on, and which are a fresh tool's."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise, takewhile

from millsight.wear.signals.labels import Cut
from millsight.wear.signals.numbering import without_ending


@dataclass(frozen=True)
class Known:
    """A stored cut."""

    cut: int
    file: str
    digest: str | None
    """None where it cannot be compared with what is read now, and nothing else shows that it is the same."""
    is_replacement: bool = False
    """Its content has changed since it was first stored."""
    size: int | None = None
    """Its file's size in bytes."""


def stem(file: str) -> str:
    """A file's name without its folder and endings, which moving or compressing it leaves alone."""
    return without_ending(file.rpartition("/")[2])


def is_named_as(cut: Cut, old: Known) -> bool:
    return not cut.in_table and stem(cut.file) == stem(old.file)


def numbers(cuts: list[Cut], known: list[Known]) -> list[int | None]:
    """The number of each cut in the tool's history, or None where none is free. Both lists are in the order of cuts.

    The numbers in the files' names hold, unless the files are shown to be stored under others. Then, and where the
    names only give an order, stored cuts keep their numbers and the rest fall in around them.
    """
    named: list[int | None] = [cut.cut for cut in cuts]
    if not known or not cuts:
        return named
    if _is_overwritten(cuts, known):
        earlier = numbers(cuts[:-1], known)
        return [*earlier, max([known[-1].cut, *filter(None, earlier)]) + 1]

    found = _found(cuts, known)
    placed, is_consistent = _around(found, cuts, known), _is_consistent(found, cuts, known)
    if cuts[0].by_order:
        return placed if is_consistent or None not in placed else _around({}, cuts, known)
    digests = {each.cut: each.digest for each in known}
    in_place = sum(digests.get(cut.cut) == cut.digest for cut in cuts)
    only_names_fit = None in placed and set(named).isdisjoint(digests)
    return placed if is_consistent and len(found) > 2 * in_place and not only_names_fit else named


def _is_overwritten(cuts: list[Cut], known: list[Known]) -> bool:
    """Whether the last file is one like ``latest.csv``, and holds the next cut in place of the last stored one.

    Its name has no digit or, like ``mill2_latest.csv``, does not end in one and is the only name that the tool has had.
    """
    last, name = cuts[-1], stem(cuts[-1].file)
    if last.digest == known[-1].digest or not is_named_as(last, known[-1]) or name[-1:].isdigit():
        return False
    return not re.search(r"\d", name) or (len(cuts) == 1 and all(is_named_as(last, each) for each in known))


def _found(cuts: list[Cut], known: list[Known]) -> dict[int, int]:
    """By position, the rising numbers of the cuts that are stored: under their content or, failing that, their name."""
    of_digest, by_name = defaultdict(list), {stem(each.file): each.cut for each in known}
    for each in known:
        of_digest[each.digest].append(each.cut)
    present = {number for cut in cuts for number in of_digest[cut.digest]}
    found, last = {}, known[0].cut - 1
    for position, cut in enumerate(cuts):
        same, namesake = of_digest[cut.digest], None if cut.in_table else by_name.get(stem(cut.file))
        changed = namesake if cut.by_order and namesake not in present else None
        candidates = [namesake] if namesake in same else [*same, changed]
        if rising := [number for number in candidates if number is not None and number > last]:
            found[position] = last = rising[0]
    return found


def _is_consistent(found: dict[int, int], cuts: list[Cut], known: list[Known]) -> bool:
    """Whether the matches are more than repeated recordings: one has its stored name, or two are still neighbours."""
    stored, following = {each.cut: each for each in known}, dict(pairwise(each.cut for each in known))
    return any(is_named_as(cuts[position], stored[number]) for position, number in found.items()) or any(
        second == first + 1 and following[found[first]] == found[second] and cuts[first].digest != cuts[second].digest
        for first, second in pairwise(found)
    )


def _around(found: dict[int, int], cuts: list[Cut], known: list[Known]) -> list[int | None]:
    """Number the cuts that were not found by those that were. None of them gets the number of a stored cut."""
    taken = {each.cut for each in known}
    result: list[int | None] = [found.get(position) for position in range(len(cuts))]
    for before, after in pairwise([-1, *found, len(cuts)]):
        low, high = found.get(before), found.get(after)
        for position in range(before + 1, after):
            if high is None:
                steps = cuts[position].cut - (cuts[before].cut if found else cuts[0].cut - 1)
                number = (known[-1].cut if low is None or cuts[0].by_order else low) + steps
            else:
                anchor = after if low is None else before
                number = found[anchor] + cuts[position].cut - cuts[anchor].cut
            is_between = (low or 0) < number and (high is None or number < high)
            result[position] = number if is_between and number not in taken else None
    return result


def is_fresh(cuts: list[Cut], placed: list[int | None], known: list[Known], *, latest_start: int) -> bool:
    """Whether the cuts start again from the first, with other content or with content that is in doubt.

    Changed cuts before an unchanged one are corrections until there are two in a row, and more than the stored cuts
    that are missing before them. One is enough if it was stored with no digest, since its change would leave no trace.
    """
    stored = {each.cut: each for each in known}
    if not known or placed[0] is None or placed[0] > max(known[0].cut, latest_start):
        return False
    pairs = [(cut, stored[number]) for cut, number in zip(cuts, placed, strict=True) if number in stored]
    if not pairs:
        return max(filter(None, placed), default=0) + 1 < known[0].cut
    leading = takewhile(lambda pair: pair[0].digest != pair[1].digest or pair[1].is_replacement, pairs)
    changed = max((count for count, (cut, old) in enumerate(leading, 1) if cut.digest != old.digest), default=0)
    missing = placed[0] - known[0].cut
    return changed == len(pairs) or changed > max(missing, 1 if pairs[0][1].digest else 0)
