"""Spells in which one unit of a machine draws more than it should."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from millsight.arrays import Floats, Ints
from millsight.errors import UsageError
from millsight.simulate.machine import DAY_S, HOUR_S, Machine
from millsight.simulate.power import draw_power
from millsight.simulate.schedule import plan_day
from millsight.state.answers.units import FIRST_STATE, RUNNING_UNITS
from millsight.vocabulary import STATES


@dataclass(frozen=True)
class Fault:
    """A steady extra load of ``watts`` whenever ``unit`` runs. Times count from the start of the simulation."""

    machine: str
    start_s: float
    end_s: float
    unit: str
    excess: float
    """``watts`` as a fraction of the machine's healthy mean power, over the spell, in the unit's `FIRST_STATE`."""
    watts: float

    def extra_power(self, time_s: Floats, states: Ints) -> Floats:
        running = np.array([self.unit in RUNNING_UNITS[state] for state in STATES])
        return np.asarray(self.watts * (running[states] & (self.start_s <= time_s) & (time_s < self.end_s)))


def draw_faults(fleet: Sequence[Machine], count: int, *, hours: float, seed: int = 0) -> list[Fault]:
    """Faults of 15% to 40% that last 2 to 6 working hours, or half of a shorter day: one a machine-day at most."""
    days = max(math.floor(hours / 24), 1)
    if count > len(fleet) * days:
        raise UsageError(f"There is room for {len(fleet) * days} faults, one per machine and day, not {count}.")
    if count and hours < 1:
        raise UsageError("Faults need a simulation of at least one hour.")
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0, 0, 0)))
    slots = np.sort(rng.choice(len(fleet) * days, count, replace=False)).tolist()
    return [_draw_fault(rng, fleet[slot // days], slot % days, hours * HOUR_S) for slot in slots]


def _draw_fault(rng: np.random.Generator, machine: Machine, day: int, span_s: float) -> Fault:
    plan = plan_day(machine, day)
    working_s = min(plan.start_s[-1], span_s)
    unit, excess = str(rng.choice(list(FIRST_STATE))), round(rng.uniform(0.15, 0.4), 3)
    seconds = int(min(rng.uniform(2, 6) * HOUR_S, working_s / 2))
    healthy: Floats = np.empty(0)
    while not len(healthy):  # A short spell may miss the state altogether.
        start = int(rng.uniform(0, working_s - seconds))
        power, states = draw_power(machine, plan, np.arange(start, start + seconds, 0.5), day=day, rate_hz=2)
        healthy = power[states == STATES.index(FIRST_STATE[unit])]
    start += day * DAY_S
    return Fault(machine.name, start, start + seconds, unit, excess, excess * float(healthy.mean()))
