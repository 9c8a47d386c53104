"""Telling by their content which of a folder's cuts are stored, which carry on, and which are a fresh tool's."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

from millsight.wear.labels import Cut


@dataclass(frozen=True)
class Known:
    """A stored cut."""

    cut: int
    file: str
    digest: str | None
    """None where it cannot be compared with what is read now."""
    is_replacement: bool = False
    """Its content has changed since it was first stored."""


def numbers(cuts: list[Cut], known: list[Known]) -> list[int | None]:
    """The number of each cut in the tool's history, or None where none is free. Both lists are in the order of cuts.

    The numbers in the files' names hold, unless the same content is stored under others. Then, and where the names
    only give an order, stored cuts keep their numbers and the rest fall in around them.
    """
    digests = {each.cut: each.digest for each in known}
    if not known or (not cuts[0].by_order and any(digests.get(cut.cut) == cut.digest for cut in cuts)):
        return [cut.cut for cut in cuts]
    found = _found(cuts, known)
    if not found and not cuts[0].by_order:
        return [cut.cut for cut in cuts]

    result: list[int | None] = [found.get(position) for position in range(len(cuts))]
    for before, after in pairwise([-1, *found, len(cuts)]):
        low, high = found.get(before), found.get(after)
        for position in range(before + 1, after):
            if high is None:
                steps = cuts[position].cut - (cuts[before].cut if found else cuts[0].cut - 1)
                result[position] = (known[-1].cut if low is None or cuts[0].by_order else low) + steps
                continue
            anchor = after if low is None else before
            number = found[anchor] + cuts[position].cut - cuts[anchor].cut
            result[position] = number if (low or 0) < number < high and number not in digests else None
    return result


def _found(cuts: list[Cut], known: list[Known]) -> dict[int, int]:
    """By position, the rising numbers of the cuts that are stored: under their content or, failing that, their name."""
    of_digest, by_name = defaultdict(list), {each.file: each.cut for each in known}
    for each in known:
        of_digest[each.digest].append(each.cut)
    present = {number for cut in cuts for number in of_digest[cut.digest]}
    found, last = {}, known[0].cut - 1
    for position, cut in enumerate(cuts):
        changed = by_name.get(cut.file) if cut.by_order and by_name.get(cut.file) not in present else None
        candidates = [number for number in (*of_digest[cut.digest], changed) if number is not None and number > last]
        if candidates:
            found[position] = last = candidates[0]
    return found


def is_fresh(cuts: list[Cut], placed: list[int | None], known: list[Known], *, latest_start: int) -> bool:
    """Whether the cuts start again from the first, with other content.

    One changed cut before an unchanged one is only a correction, until the one after it changes too.
    """
    stored = {each.cut: each for each in known}
    if not known or placed[0] is None or placed[0] > max(known[0].cut, latest_start):
        return False
    pairs = [(cut, stored[number]) for cut, number in zip(cuts, placed, strict=True) if number in stored]
    if not pairs:
        return max(filter(None, placed), default=0) + 1 < known[0].cut
    differs = [old.digest not in (None, cut.digest) for cut, old in pairs]
    if differs[0]:
        return differs[1:2] != [False]
    return pairs[0][1].is_replacement and differs[1:2] == [True]
