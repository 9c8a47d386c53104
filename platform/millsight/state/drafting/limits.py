"""When a signal is too unlike the drafter's training, so that its machine is drafted by its levels instead."""

from dataclasses import dataclass

import numpy as np

from millsight.arrays import Bools
from millsight.readers.durations import SECOND
from millsight.state.models.ratios import SLOWEST_HZ
from millsight.state.signals.levels import LOAD, Levels

LEAST_AGREEMENT = 0.65
"""Balanced accuracy of the drafter's ``cutting`` against the levels' ``working``; about 0.85 on familiar signals."""
_LEAST_COMPARED_S = 600


@dataclass(frozen=True)
class Agreement:
    """Seconds, by whether the levels (rows) and the drafter (columns) took them for work."""

    seconds: list[list[float]]

    @classmethod
    def of(cls, by_levels: Bools, by_drafter: Bools, *, rate_hz: float) -> Agreement:
        return cls((np.bincount(2 * by_levels + by_drafter, minlength=4).reshape(2, 2) / rate_hz).tolist())


def doubt_before(levels: Levels, period_ns: int) -> str:
    """Why the drafter need not be tried on a machine, if there is a reason."""
    if period_ns > SECOND / SLOWEST_HZ:
        return f"readings are over {1 / SLOWEST_HZ:g} s apart"
    if levels.unit == LOAD:
        return "the signal is a drive's load"
    return "the signal has only one level" if levels.working_above is None else ""


def doubt_after(agreements: list[Agreement]) -> str:
    """Why a machine's draft cannot be trusted, if there is a reason."""
    seconds = np.sum([each.seconds for each in agreements], axis=0)
    if seconds.sum(1).min() < _LEAST_COMPARED_S or np.mean(seconds.diagonal() / seconds.sum(1)) >= LEAST_AGREEMENT:
        return ""
    return "what the drafter took for cutting does not follow the signal's level"
