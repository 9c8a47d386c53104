"""One tool's cuts, in order: what every wear model reads."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from millsight.arrays import Floats, Ints
from millsight.wear.signals.upkeep import Upkeep

STATISTICS = ("max", "min", "mean", "var", "rms", "skew", "kurtosis")
"""The whole-cut statistics of a raw channel, named ``<channel>_<statistic>``."""


@dataclass(frozen=True)
class History:
    tool: str
    files: list[str]
    cuts: Ints
    """Rising cut numbers, shape (cuts,). There may be holes."""
    names: list[str]
    statistics: Floats
    """Shape (cuts, names). NaN where a table has a blank."""
    windows: list[Floats]
    """Per cut, shape (3 × channels, windows). Empty when the source was a table of statistics."""
    wear_um: Floats
    """The labels, which no estimate reads. NaN where unmeasured."""
    stages: Ints
    """Positions in ``STAGES``, or ``UNLABELLED``."""
    baseline: Floats | None = None
    """The new tool's statistics, shape (names,), where its first cuts here are not those."""
    conditions: int = 0
    """So many of the last ``names`` are cutting conditions, such as the feed, and not signals."""
    upkeep: Upkeep = field(default_factory=Upkeep)

    @property
    def signals(self) -> int:
        return len(self.names) - self.conditions

    @property
    def plain_columns(self) -> list[int]:
        """The positions of each channel's max, mean and variance, or of every statistic when none is named so."""
        plain = [position for position, name in enumerate(self.names) if name.endswith(("_max", "_mean", "_var"))]
        return plain or list(range(len(self.names)))

    def take(self, rows: Ints) -> History:
        return replace(
            self,
            files=[self.files[row] for row in rows],
            cuts=self.cuts[rows],
            statistics=self.statistics[rows],
            windows=[self.windows[row] for row in rows] if self.windows else [],
            wear_um=self.wear_um[rows],
            stages=self.stages[rows],
        )

    def lives(self) -> Iterator[History]:
        """The history between each tool change and the next, with the cuts after a change counted from 1."""
        shifts = np.array([self.upkeep.shift_at(cut) for cut in self.cuts.tolist()])
        for shift in dict.fromkeys(shifts.tolist()):
            life = self.take(np.flatnonzero(shifts == shift))
            yield replace(life, cuts=life.cuts - shift, upkeep=self.upkeep.of_life(shift))
