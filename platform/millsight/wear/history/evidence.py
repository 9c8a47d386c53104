"""Recognising stored cuts whose digests cannot be compared: those of format 1, repaired, or read in another way."""

from dataclasses import dataclass, replace
from itertools import groupby

from millsight.artifacts.slices import Slice
from millsight.readers.sources import SourceFile
from millsight.wear.history.lineage import Known, stem
from millsight.wear.signals.cuts import CutInfo
from millsight.wear.signals.labels import Cut


@dataclass(frozen=True)
class Present:
    """A cut in the source, and the slice that holds it."""

    piece: Slice[CutInfo]
    cut: Cut


@dataclass(frozen=True)
class Evidence:
    """What files' names, sizes and times tell of their content."""

    files: dict[str, SourceFile]
    fingerprints: dict[str, str]
    """The fingerprint of each file that the last run read."""

    def recognise(self, tool: str, known: list[Known], present: list[Present]) -> list[Known]:
        """Lend a stored cut that has no digest the digest of the present cut which is shown to be the same.

        One size can match by chance, and some loggers write files of one size. So sizes count only where those of
        neighbouring cuts match too, and are not all alike.
        """
        present = [each for each in present if not each.cut.in_table or each.cut.tool == tool]
        by_name = {stem(each.cut.file): each for each in present if not each.cut.in_table}
        by_number = {each.cut.cut: each for each in present}
        candidates = ((old, by_name.get(stem(old.file)) or by_number.get(old.cut)) for old in known if not old.digest)
        pairs = [(old, each) for old, each in candidates if each]

        digests = {}
        for has_same_size, neighbours in groupby(pairs, lambda pair: self._has_same_size(*pair)):
            run = list(neighbours)
            is_telling = len({old.size for old, _ in run}) > 1
            for old, each in run:
                if each.cut.in_table:
                    is_same = (has_same_size or _has_grown(old, each)) and known[-1].cut in by_number
                else:
                    is_same = has_same_size and (is_telling or self._is_untouched(old, each))
                if is_same:
                    digests[old.cut] = each.cut.digest
        return [replace(old, digest=digests[old.cut]) if old.cut in digests else old for old in known]

    def _has_same_size(self, old: Known, each: Present) -> bool:
        """Whether the file has the stored cut's size, either as it lies or unpacked."""
        return old.size is not None and old.size in (self.files[each.cut.file].size, each.piece.info.size)

    def _is_untouched(self, old: Known, each: Present) -> bool:
        return self.fingerprints.get(old.file) == self.files[each.cut.file].fingerprint


def _has_grown(old: Known, each: Present) -> bool:
    return stem(old.file) == stem(each.cut.file) and 0 < (old.size or 0) < each.piece.info.size
