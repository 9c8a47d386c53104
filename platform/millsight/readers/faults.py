"""Faults of a meter, which would otherwise pass for something that the machine did."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from millsight.arrays import Bools, Floats, Ints
from millsight.readers.durations import MINUTE
from millsight.readers.layout import Layout
from millsight.readers.numbers import to_numbers
from millsight.readers.sensors import LEAST_ON

_GLITCH = 30
"""A glitch is this many times the highest level that a machine keeps up. A motor's inrush is about ten."""
_LEAST_GLITCH = {"W": 20_000.0, "A": 500.0}
_SUSTAINED_ROWS = 5
_FULL_REGISTERS = (6.5535, 3.2767, 4.294967295, 2.147483647)
"""The digits of 16 or 32 bits that are all set."""
_STUCK_NS, _STUCK_ROWS = 30 * MINUTE, 60
_VOLTS = re.compile(r"(?:^|_)(?:voltage|volts?|spannung|[uv](?:rms)?l?[123]?n?)(?:_|$)")
_AMPERES = re.compile(r"(?:^|_)(?:current|amps?|strom|i(?:rms)?l?[123]?)(?:_|$)")


@dataclass(frozen=True)
class Fault:
    kind: str
    start_ns: int
    end_ns: int
    detail: str


def glitches(time_ns: Ints, values: Floats, unit: str) -> Bools:
    """Rare, brief readings far beyond anything that the machine keeps up."""
    size, none = np.abs(values), np.zeros(len(values), bool)
    top, least = float(size.max(initial=0)), _LEAST_GLITCH.get(unit, 0)
    if len(size) < 4 * _SUSTAINED_ROWS or top <= max(least, _GLITCH * float(size[::97].min())):
        return none
    is_full = size == top if np.isclose(top / 10 ** np.floor(np.log10(top)), _FULL_REGISTERS, rtol=1e-5).any() else none
    step_s = np.median(np.diff(time_ns[:1000])) / 1e9
    rows = _SUSTAINED_ROWS if step_s < 30 else 2
    sustained = pl.Series(size * ~is_full).rolling_min(rows).to_numpy()[rows:].max()
    if not (sustained or least):
        return none
    is_doubtful = step_s > 60 or not least  # one slow row may be a spell of work, and an unknown unit has no scale
    is_beyond = size > max(_GLITCH * sustained, least) * np.where(is_full, 1, _GLITCH if is_doubtful else 1)
    return is_beyond & (is_full | (np.sum(is_beyond & ~is_full) <= max(2, len(size) / 100)))


def is_reversed(values: Floats, unit: str) -> bool:
    """Whether the readings are nearly all negative, as from a reversed clamp. Braking gives back a few per cent."""
    some = values[:: 1 + len(values) // 4096]
    return bool(unit in LEAST_ON and some.min() < -LEAST_ON[unit] and -some.sum() > 0.9 * np.abs(some).sum())


def stuck(time_ns: Ints, values: Floats, unit: str) -> list[slice]:
    """Long runs of one reading, well above off, at a level where the meter's readings otherwise keep changing."""
    some = values[:: _STUCK_ROWS // 4]
    if not ((some[3:] == some[2:-1]) & (some[2:-1] == some[1:-2]) & (some[1:-2] == some[:-3]) & (some[3:] != 0)).any():
        return []
    starts = np.flatnonzero(np.diff(values, prepend=np.nan) != 0)
    stops, levels = np.append(starts[1:], len(values)), values[starts]
    is_long = (stops - starts >= _STUCK_ROWS) & (time_ns[stops - 1] - time_ns[starts] >= _STUCK_NS)
    found = []
    for run in np.flatnonzero(is_long & (levels > max(LEAST_ON.get(unit, 0), float(np.quantile(levels, 0.9)) / 10))):
        near = (stops - starts)[~is_long & (np.abs(levels - levels[run]) < levels[run] / 5)]
        if len(near) >= 20 and near.mean() < 1.25:
            found.append(slice(int(starts[run]), int(stops[run])))
    return found


def of_phases(phases: Mapping[str, Floats], unit: str) -> dict[str, str]:
    """What is wrong with one of three phases while the other two are sound, by the kind of fault."""
    means = {name: float(np.nan_to_num(values[:: 1 + len(values) // 4096]).mean()) for name, values in phases.items()}
    (name, least), (_, middle), (other, most) = sorted(means.items(), key=lambda phase: phase[1])
    if min(-middle, most) > LEAST_ON.get(unit, np.inf) / 3:
        return {"reversed_phase": f"{other} has the other sign than the rest: some clamps are probably reversed"}
    if middle < LEAST_ON.get(unit, np.inf) / 3 or least > middle / 100:
        return {}
    if least > -middle / 100:
        return {"dead_phase": f"{name} reads zero while the other phases do not, so the total may be a third too low"}
    return {"reversed_phase": f"{name} is negative while the other phases are not: its clamp is probably reversed"}


def is_kilowatts(layout: Layout, watts: dict[int, float]) -> bool:
    """Whether the volts and amperes in the first rows show that what is given as watts is a thousand times that."""

    def columns(positions: list[int]) -> Floats:
        texts = (pl.Series([row[at] if at < len(row) else "" for row in layout.rows]) for at in positions)
        return np.array([to_numbers(each, decimal=layout.decimal, separator=layout.separator) for each in texts], float)

    volts, amperes = (
        [at for at, name in enumerate(layout.names) if kind.search(name) and not re.search(r"_m[av]$|thd", name)]
        for kind in (_VOLTS, _AMPERES)
    )
    if not volts or not amperes or set(watts.values()) != {1}:
        return False
    voltage, current = columns(volts).mean(0), columns(amperes).mean(0)
    is_on = (current > LEAST_ON["A"]) & (current < 2000) & (voltage > 90)
    ratios = columns(list(watts)).sum(0)[is_on] / (voltage * current)[is_on]
    return bool(len(ratios) >= 5 and np.mean((ratios > 2e-4) & (ratios < 4e-3)) > 0.9)
