"""Windows with their scalograms: the dataset's ``scalograms`` table, and the features of the flat models."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from millsight.arrays import Floats, Ints
from millsight.state.signals.filtering import filtered_windows
from millsight.state.signals.trace import Trace
from millsight.state.signals.transform import StateTransform, kept_times

STORED_PER_STATE = 400
"""The most scalograms of one state that are stored for a block."""


@dataclass(frozen=True)
class Windows:
    level: Floats
    """The filtered signal, shape (n, window)."""
    log_magnitude: Floats
    """Shape (n, scales, columns)."""

    @classmethod
    def around(cls, signal: Floats, centres: Ints, transform: StateTransform) -> Windows:
        import torch

        from millsight.state.signals.scalogram import log_scalograms
        from millsight.training.network import device

        level = filtered_windows(signal, centres, transform)
        magnitudes = log_scalograms(torch.from_numpy(level).to(device()), transform, dtype=torch.float16)
        return cls(level, magnitudes.cpu().numpy())

    @classmethod
    def from_table(cls, rows: pl.DataFrame, transform: StateTransform) -> Windows:
        magnitudes = rows["log_magnitude"].to_numpy()
        return cls(rows["level"].to_numpy(), magnitudes.reshape(len(rows), transform.scales, -1))


def to_table(traces: list[Trace], transform: StateTransform) -> pl.DataFrame | None:
    """Scalograms of labelled moments, a quarter of a window apart or, for a common state, further."""
    hop, tables = transform.window // 4, []
    for trace in traces:
        candidates = np.arange(-trace.start_tick % hop, len(trace.signal), hop)
        of_state = (candidates[trace.labels[candidates] == code] for code in range(len(transform.states)))
        centres = np.sort(np.concatenate([each[:: max(1, -(-len(each) // STORED_PER_STATE))] for each in of_state]))
        if len(centres):
            windows = Windows.around(trace.signal, centres, transform)
            spans = np.searchsorted([span.start for span in trace.spans], centres, side="right") - 1
            columns = {
                "group": trace.machine,
                "file": [trace.spans[index].file for index in spans],
                "centre_ns": (trace.start_tick + centres) * transform.period_ns,
                "state": np.array(transform.states)[trace.labels[centres]],
                "level": windows.level,
                "log_magnitude": windows.log_magnitude.reshape(len(centres), -1),
            }
            tables.append(pl.DataFrame(columns))
    return pl.concat(tables) if tables else None


def state_codes(rows: pl.DataFrame, states: tuple[str, ...]) -> Ints:
    return rows["state"].cast(pl.Enum(states)).to_physical().to_numpy().astype(np.int64)


def pictures(windows: Windows) -> Floats:
    """The scalogram with the level as one more row, shape (n, scales + 1, columns)."""
    level = windows.level[:, None, kept_times(windows.level.shape[-1])]
    return np.concatenate([windows.log_magnitude, level], axis=1, dtype=np.float32)


def levels(windows: Windows) -> Floats:
    """The mean of the window's middle eighth, shape (n, 1)."""
    size = windows.level.shape[-1]
    return windows.level[:, size * 7 // 16 : size * 9 // 16].mean(-1, keepdims=True)


def statistical(windows: Windows) -> Floats:
    """Moments and quantiles of the window, shape (n, 9)."""
    x = windows.level
    mean, spread = x.mean(-1), x.std(-1)
    z = (x - mean[:, None]) / spread.clip(1e-12)[:, None]
    quantiles = np.quantile(x, [0, 0.25, 0.5, 0.75, 1], axis=-1)
    return np.stack([mean, spread, (z * z * z).mean(-1), np.square(z * z).mean(-1), *quantiles], -1, dtype=np.float32)


def engineered(windows: Windows) -> Floats:
    """Those statistics, the level at the centre and how each eighth differs from it, and each scale's magnitude."""
    centre = levels(windows)
    eighths = [part.mean(-1, keepdims=True) - centre for part in np.array_split(windows.level, 8, axis=-1)]
    columns = windows.log_magnitude.shape[-1]
    bands = windows.log_magnitude[:, :, columns * 3 // 8 : columns * 5 // 8].mean(-1, dtype=np.float32)
    return np.concatenate([statistical(windows), centre, *eighths, bands], axis=-1, dtype=np.float32)


def flattened(windows: Windows) -> Floats:
    return pictures(windows).reshape(len(windows.level), -1)
