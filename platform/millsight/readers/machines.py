"""Name the machine of a log that has no machine column, from its path."""

import re
import unicodedata
from urllib.parse import unquote

from millsight.readers.sources import BINARY_ENDING, TEXT_ENDING, SourceFile

_PARTITION = re.compile(r"(?:^|/)machine(?:_id|_name)?=([^/]+)/", re.I)
_DATE = r"(?:19|20)\d\d(?:[-_.]?[01]\d(?:[-_.]?[0-3]\d(?:[T_ -]?\d\d(?:[-_:.]?\d\d){0,2}Z?)?)?|[-_]?[WQ]\d\d?)"
_MONTH = (
    r"jan(?:uary?)?|feb(?:ruary?)?|m(?:ar|är)(?:ch|z)?|apr(?:il)?|ma[yi]|jun[ei]?|jul[yi]?|aug(?:ust)?|"
    r"sep(?:t(?:ember)?)?|o[ck]t(?:ober)?|nov(?:ember)?|de[cz](?:ember)?|(?:mon|tues|wednes|thurs|fri|satur|sun)day"
)
_COPIES = r"backups?|bak|old|copy|copies|archived?|processed|incoming|uploads?|downloads?"
_PERIOD = re.compile(
    rf"[-_ \d]*(?:{_MONTH}|{_COPIES})(?:[-_ ][-_ \d]*|\d{{4,}})?|kw[-_ ]?\d\d|"
    rf"{_DATE}|\d\d?[-_.]\d\d?[-_.]\d{{4}}|(?:day|week|month|part|chunk)[-_ ]?\d.*|\w+=.*",
    re.I,
)
_GENERIC = re.compile(r"(?:raw|data|logs?|exports?|csv|parquet|signals|power|energy|meters|machines|archive)", re.I)
_EXTENSIONS = re.compile(rf"(?:{TEXT_ENDING}|{BINARY_ENDING}|\.(?:zstd|bz2|xz))+$", re.I)


def machine_of(file: SourceFile, *, or_by_name: bool = True) -> str:
    """A ``machine=`` folder; else the folders under SOURCE; else the file's name without its date.

    Folders for dates and wrappers such as ``logs`` do not count. Several that do are joined, as in ``hall_a/mill_1``,
    so that two machines are never taken for one. The name depends on no other file, so adding one cannot change it.
    """
    stored = unicodedata.normalize("NFC", f"{file.url}/{file.member}" if file.member else file.url)
    if partitions := _PARTITION.findall(stored):
        return unquote(partitions[-1])
    *folders, name = file.name.split("/")
    if file.member and (inside := _naming(file.member.replace("\\", "/").split("/")[:-1])):
        archive = _EXTENSIONS.sub("", file.url.rpartition("/")[2])
        outside = folders[: max(0, len(folders) - file.member.count("/") - 1)]
        folders = outside + (inside[1:] if len(inside) > 1 and inside[0] == archive else inside)
    if naming := _naming(folders):
        return "/".join(naming)
    if not or_by_name:
        return ""
    stem = re.sub(rf"(?<!\d){_DATE}(?!\d)", "", _EXTENSIONS.sub("", name)).strip("-_. ")
    if not stem.isdigit() and _naming([stem]):
        return stem
    return (_naming(stored.split("/")[:-1]) or ["machine"])[-1]


def _naming(folders: list[str]) -> list[str]:
    """The folders that could name a machine."""
    kept: list[str] = []
    after_year = False
    for folder in (_EXTENSIONS.sub("", folder) for folder in folders):
        is_year = bool(re.fullmatch(r"20[0-4]\d", folder)) and (bool(kept) or len(folders) > 1)
        is_date = is_year or _PERIOD.fullmatch(folder) or (after_year and re.fullmatch(r"\d\d?", folder))
        after_year = is_year or (after_year and bool(is_date))
        if folder not in ("", ".", *kept[-1:]) and not is_date and not _GENERIC.fullmatch(folder):
            kept.append(folder)
    return kept
