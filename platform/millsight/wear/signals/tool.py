"""One tool's cuts, in order: what every wear model reads."""

from dataclasses import dataclass

from millsight.arrays import Floats, Ints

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
    """Shape (cuts, names)."""
    windows: list[Floats]
    """Per cut, shape (3 × channels, windows). Empty when the source was a table of statistics."""
    wear_um: Floats
    """NaN where unmeasured."""
    stages: Ints
    """Positions in ``STAGES``, or ``UNLABELLED``."""
    baseline: Floats | None = None
    """The new tool's statistics, shape (names,), where its first cuts here are not those."""

    @property
    def plain_columns(self) -> list[int]:
        """The positions of each channel's max, mean and variance, or of every statistic when none is named so."""
        plain = [position for position, name in enumerate(self.names) if name.endswith(("_max", "_mean", "_var"))]
        return plain or list(range(len(self.names)))
