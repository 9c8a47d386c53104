"""Cut numbers from the names of one tool's files. A date or a time gives their order, and is never a number."""

import re
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from pathlib import PurePosixPath
from posixpath import basename

from natsort import natsorted

from millsight.errors import UnusableFileError

_HIGHEST_COUNTER = 100_000
_TIME = r"(?P<time>[-_ T]*\d\d(?:[-_.:h]?\d\d){0,2}(?:(?<=\d{6})\d{3}|\.\d+)?)?"
_STAMPS = {
    r"(?P<day>(?:19|20)\d\d(?:[-_.]\d\d?[-_.]\d\d?|[01]\d[0-3]\d))": ("%Y %m %d", "%Y%m%d"),
    r"(?P<day>\d\d?[-_.]\d\d?[-_.](?:19|20)\d\d)": ("%d %m %Y", "%m %d %Y"),
    r"(?P<day>[0-3]\d[0-3]\d(?:19|20)\d\d)": ("%d%m%Y", "%m%d%Y"),
    r"(?P<day>\d\d?[-.:]\d\d[-.:]\d\d)": ("%H %M %S", "%y %m %d", "%d %m %y", "%m %d %y"),
    r"(?P<day>(?!00)[0-2]\d[0-5]\d[0-5]\d)": ("%H%M%S",),
}
"""Each pattern, with the ways in which it might be meant."""


def _counters(names: list[str], stamp: re.Pattern[str] | None) -> list[int] | None:
    """The number that ends each name, if they all have one and it rises."""
    plain = (stamp.sub("", name) if stamp else name for name in map(basename, names))
    endings = [re.search(r"(\d+)\D*$", name.partition(".")[0]) for name in plain]
    numbers = [int(ending[1]) for ending in endings if ending]
    rising = all(a < b for a, b in pairwise([*numbers, _HIGHEST_COUNTER]))
    return numbers if rising and len(numbers) == len(names) else None


def number(names: list[str], usable: set[str]) -> tuple[dict[str, int], bool]:
    """Each cut's number, and whether it is only its place in order. ``names`` are in natural order.

    A rejected file keeps a place only if it is named as the cuts are.
    """
    cuts = [name for name in names if name in usable]
    stamp, formats = _stamp_in(cuts)
    if numbers := _counters(cuts, stamp):
        return dict(zip(cuts, numbers, strict=True)), False

    def style(name: str) -> tuple[str, bool]:
        return PurePosixPath(name).suffix.lower(), bool(re.search(stamp or r"\d", basename(name)))

    styles = set(map(style, cuts))
    ordered = [name for name in names if style(name) in styles]
    if stamp:
        ordered = _by_date(ordered, stamp, formats)
        cuts = [name for name in ordered if name in usable]
        if numbers := _counters(cuts, stamp):
            return dict(zip(cuts, numbers, strict=True)), False
    return {name: place for place, name in enumerate(ordered, 1)}, True


def without_ending(name: str) -> str:
    """A file's name or path without the ending of its format, and that of any compression."""
    return re.sub(r"(?i)\.[a-z][a-z0-9]*(?:\.(?:gz|zstd?|bz2|xz|zip))?$", "", name)


def kind_of(name: str) -> str:
    """What the files of one tool's cuts have in common: their folder, and all of the name but digits and endings."""
    return str(PurePosixPath(name).with_name(re.sub(r"\d+", "0", basename(name)).partition(".")[0] or "0"))


def is_later(name: str, *, than: str) -> bool:
    """Of two files of one kind. Where their dates leave a doubt, it may be."""
    with suppress(UnusableFileError):
        numbers, _ = number(natsorted({name, than}), {name, than})
        return numbers.get(name, 0) >= numbers.get(than, 0)
    return True


def _stamp_in(names: list[str]) -> tuple[re.Pattern[str] | None, tuple[str, ...]]:
    """The form of date or time that most of the names hold, if any."""
    for day, formats in _STAMPS.items():
        stamp = re.compile(rf"(?<!\d){day}{_TIME}(?!\d)")
        if 2 * sum(bool(stamp.search(basename(name))) for name in names) > len(names):
            return stamp, formats
    return None, ()


def _by_date(names: list[str], stamp: re.Pattern[str], formats: tuple[str, ...]) -> list[str]:
    """The one order that every possible reading of the dates agrees on."""
    found = {name: match for name in names if (match := stamp.search(basename(name)))}
    orders = set()
    for form in formats:
        with suppress(ValueError):
            when = {
                name: (
                    datetime.strptime(re.sub(r"\D", " ", match["day"]), form),
                    re.sub(r"\D", "", match["time"] or ""),
                )
                for name, match in found.items()
            }
            orders.add(tuple(sorted(when, key=when.__getitem__)))
    if len(orders) != 1 or len(found) < len(names):
        doubtful = next((name for name in names if name not in found), names[0])
        raise UnusableFileError(
            f"the dates in the names do not tell the order of {doubtful} and the cuts beside it; "
            "name them year first, like 2026-01-31, or number them"
        )
    return list(orders.pop())
