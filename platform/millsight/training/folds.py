"""Splitting whole tools or machines into folds."""

from collections.abc import Sequence

from natsort import natsorted

from millsight.errors import MillsightError, UsageError

DEFAULT_FOLDS = 5
_PAPER_FOLDS = {"T1": ["c6"], "T2": ["c1"], "T3": ["c4"]}


def make_folds(groups: Sequence[str], count: int | None) -> dict[str, list[str]]:
    """The test groups of each fold. PHM2010's three cutters get the wear paper's fold names."""
    if len(groups) < 2:
        raise MillsightError(f"Cross-validation needs at least two labelled groups, and has only {', '.join(groups)}.")
    count = count or min(DEFAULT_FOLDS, len(groups))
    if count > len(groups):
        raise UsageError(f"{count} folds need as many labelled groups, and there are {len(groups)}.")
    ordered = natsorted(groups)
    if ordered == ["c1", "c4", "c6"] and count == 3:
        return dict(_PAPER_FOLDS)
    return {f"F{fold + 1}": ordered[fold::count] for fold in range(count)}


def without(groups: Sequence[str], held_out: Sequence[str]) -> list[str]:
    """The groups left to train on."""
    if unknown := [group for group in held_out if group not in groups]:
        raise UsageError(f"Cannot hold out {', '.join(unknown)}: the labelled groups are {', '.join(groups)}.")
    if not (left := [group for group in groups if group not in held_out]):
        raise UsageError("Every labelled group is held out, which leaves nothing to train on.")
    return left
