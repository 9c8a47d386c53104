"""A machine's states and signal over time, thinned to its share of a page and packed for ``tracks.js``."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from millsight.report.embedding import compressed

RECENT_ROWS, OLDER_ROWS, LEAST_INTERVALS = 250_000, 750_000, 300_000
"""For all tracks together. A row of the signal takes about 5 bytes of the page, and an interval about 4."""
MINUTE_MS = 60_000
_RECENT_MS = 8 * 24 * 60 * MINUTE_MS
_STEPS_MS = [MINUTE_MS * minutes for minutes in (1, 5, 15, 60, 360, 1440)]
_BITS = {"mean": 9, "min": 6, "max": 6}
"""Of each level's mantissa: enough for three figures, and for two."""


@dataclass(frozen=True)
class Detail:
    """How finely a track's signal is kept: its last eight days or more by the fine step, and the rest by the coarse."""

    fine_ms: int
    coarse_ms: int
    fine_from_ms: int

    @classmethod
    def of(cls, start_ms: int, end_ms: int, *, tracks: int) -> Detail:
        def step(span_ms: int, rows: int) -> int:
            return next((each for each in _STEPS_MS if span_ms * tracks <= each * rows), _STEPS_MS[-1])

        fine = step(min(_RECENT_MS, end_ms - start_ms), RECENT_ROWS)
        coarse = max(step(end_ms - start_ms, OLDER_ROWS), fine)
        return cls(fine, coarse, (end_ms - fine * RECENT_ROWS // tracks) // coarse * coarse)

    def thinned(self, rows: pl.DataFrame) -> pl.DataFrame:
        """From rows for each state in each minute or quarter of an hour, to one for each step with its main state."""
        start = pl.col("start")
        step = pl.when(start >= self.fine_from_ms).then(self.fine_ms).otherwise(self.coarse_ms)
        extents = pl.min("start", "min"), pl.max("end", "max"), pl.sum("seconds", "total")
        return (
            rows.lazy()
            .with_columns(total=pl.col("mean") * pl.col("seconds"))
            .group_by("state", step=start // step * step)
            .agg(*extents)
            .group_by("step")
            .agg(*extents, pl.col("state").max_by(pl.col("seconds") + pl.col("state") * 1e-4))
            .select("start", "end", "state", "min", "max", mean=pl.col("total") / pl.col("seconds"))
            .sort("start")
            .collect()
        )


def most_intervals(*, minutes: float) -> int:
    """How many intervals a page may hold. They get any room that a signal of so many minutes in all leaves spare."""
    return LEAST_INTERVALS + max(RECENT_ROWS + OLDER_ROWS - round(minutes), 0)


def packed(spans: pl.DataFrame) -> dict[str, Any]:
    """What ``Spans.of`` in ``tracks.js`` unpacks.

    The rows are in order, with ``start`` and ``end`` in milliseconds, the code of a ``state``, and any levels.
    """
    edges = spans["start", "end"].to_numpy().ravel()
    origin = int(edges[0]) if len(edges) else 0
    steps = np.diff(edges, prepend=origin)
    tick = max(int(np.gcd.reduce(steps, initial=0)), int(steps.max(initial=0)) // 2**30 + 1)
    counts = np.diff((edges - origin) // tick, prepend=0).reshape(-1, 2).T
    levels = [_rounded(spans[name], bits) for name, bits in _BITS.items() if name in spans]
    columns = [*counts, spans["state"].to_numpy(), *levels]
    planes = np.concatenate(columns).astype("<u4").view(np.uint8).reshape(-1, 4).T
    content = compressed(planes.tobytes(), level=4)
    return {"origin": origin, "tick": tick, "columns": len(columns), "packed": content}


def _rounded(levels: pl.Series, bits: int) -> NDArray[np.uint32]:
    """Single-precision numbers as integers whose last bits are zero, and so cost nothing once compressed."""
    dropped = 23 - bits
    return np.asarray((levels.to_numpy().astype("<f4").view("<u4") + (1 << dropped - 1)) >> dropped << dropped)
