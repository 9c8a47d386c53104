"""A machine's working day as a table of steps, each in one state.

The lengths of cuts, moves and dwells are log-normal fits to the NC blocks of a Mori Seiki mill recorded by J. Park
and M. Ferguson (maxkferg/milling-energy-prediction).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from millsight.arrays import Floats, Ints
from millsight.simulate.machine import DAY_S, Machine
from millsight.vocabulary import AIR_CUTTING, CUTTING, OFF, SPINDLE_IDLE, STANDBY, STARTING


class Step(NamedTuple):
    state: int
    seconds: float
    rpm: float = 0
    teeth: int = 0
    coolant_w: float = 0
    feed_w: float = 0
    cutting_w: float = 0
    changer_w: float = 0


@dataclass(frozen=True)
class Schedule:
    """The fields of `Step` as arrays. ``start_s`` counts from the start of the day, in whole milliseconds."""

    start_s: Floats
    state: Ints
    seconds: Floats
    rpm: Floats
    teeth: Floats
    coolant_w: Floats
    feed_w: Floats
    cutting_w: Floats
    changer_w: Floats


def plan_day(machine: Machine, day: int) -> Schedule:
    """The 24 hours from the start of the first shift. Every day begins and ends with the machine off."""
    rng = machine.rng(0, day)
    steps = [Step(OFF, rng.uniform(60, 180)), Step(STARTING, machine.boot_s), Step(STANDBY, rng.uniform(45, 150))]
    elapsed = 0.0
    for part in _parts(rng, machine):
        elapsed += sum(step.seconds for step in part)
        if elapsed > machine.working_s:
            break
        steps += part
    steps.append(Step(OFF, DAY_S))
    state, seconds, *loads = np.array(steps).T
    start_s = (np.cumsum(seconds) - seconds).round(3)
    return Schedule(start_s, state.astype(np.int8), np.diff(start_s, append=DAY_S), *loads)


def _parts(rng: np.random.Generator, machine: Machine) -> Iterator[list[Step]]:
    """One workpiece after another, each with the wait that follows it. A batch shares its material."""
    while True:
        speed, load = rng.lognormal(0, [0.15, 0.25])
        for _ in range(rng.integers(2, 9)):
            steps = [step for _ in range(rng.integers(2, 7)) for step in _operation(rng, machine, speed, load)]
            steps.append(Step(STANDBY, _duration(rng, 100, 0.9, 15, 1500)))
            if rng.random() < 0.08:
                steps += [
                    Step(OFF, _duration(rng, 240, 0.7, 45, 1500)),
                    Step(STARTING, machine.boot_s * rng.uniform(0.9, 1.1)),
                    Step(STANDBY, rng.uniform(20, 90)),
                ]
            yield steps


def _operation(rng: np.random.Generator, machine: Machine, speed: float, load: float) -> Iterator[Step]:
    """One tool's work: change to it, run the spindle up, cut, retract and brake."""
    rpm, teeth = round(speed * rng.uniform(1200, 6000), -1), int(rng.integers(2, 7))
    finishing, wet = rng.random() < 0.3, rng.random() < 0.8
    cutting_w = load * machine.cutting_w * (rng.uniform(0.04, 0.14) if finishing else rng.lognormal(0, 0.45))
    feed_w = machine.feed_w * rng.lognormal(0, 0.3)
    ramp_s = rpm / machine.acceleration_rpm_s
    turning = Step(SPINDLE_IDLE, 0, rpm, teeth, machine.coolant_w * wet)

    def move() -> Step:
        if rng.random() < 0.25:
            return turning._replace(state=AIR_CUTTING, seconds=rng.uniform(0.3, 1.2), feed_w=6 * machine.feed_w)
        return turning._replace(state=AIR_CUTTING, seconds=_duration(rng, 2.7, 1.1, 0.3, 50), feed_w=feed_w)

    yield Step(STANDBY, rng.uniform(3, 8), changer_w=machine.changer_w)
    yield Step(SPINDLE_IDLE, ramp_s + _duration(rng, 4, 1.0, 0.9, 90), rpm)
    for _ in range(rng.integers(2, 13)):
        yield move()
        seconds, engagement = _duration(rng, 3.8, 1.4, 0.5, 60), rng.lognormal(0, 0.25)
        yield turning._replace(state=CUTTING, seconds=seconds, feed_w=feed_w, cutting_w=cutting_w * engagement)
        if rng.random() < 0.25:
            yield turning._replace(seconds=_duration(rng, 1.05, 0.35, 0.8, 4))
    yield move()
    yield Step(SPINDLE_IDLE, ramp_s)


def _duration(rng: np.random.Generator, median: float, sigma: float, shortest: float, longest: float) -> float:
    return min(max(median * rng.lognormal(0, sigma), shortest), longest)
