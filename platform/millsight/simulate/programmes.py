"""What a made-up machine does, step by step. Only the order of the states is fixed; every habit is drawn afresh.

Loads are shares of the machine's base load.
"""

import math
from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from millsight.vocabulary import AIR_CUTTING, CUTTING, OFF, SPINDLE_IDLE, STANDBY, STARTING


class Dice(Random):
    """The random draws from which a machine and its meter are made up."""

    detail = 1.0
    """Scales the odds of everything that a machine or meter may or may not have."""

    def between(self, low: float, high: float) -> float:
        """Uniform on a log scale."""
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def maybe(self, probability: float, low: float, high: float) -> float:
        """``between`` with this probability, and otherwise 0."""
        return self.between(low, high) * self.chance(probability * self.detail)

    def around(self, median: float, sigma: float) -> float:
        """Log-normal."""
        return median * self.lognormvariate(0, sigma)


class Step(NamedTuple):
    state: int
    seconds: float
    spindle: float = 0
    coolant: float = 0
    feed: float = 0
    cutting: float = 0
    changer: float = 0


class Programme:
    """One machine's habits, and three kinds of endless plan that follow from them."""

    def __init__(self, dice: Dice) -> None:
        self.dice, between, maybe = dice, dice.between, dice.maybe
        self.spindle, self.feed, self.cutting = between(0.15, 3), between(0.04, 0.7), between(0.25, 4)
        self.cutting = max(self.cutting, 1.5 * self.feed)
        self.coolant, self.wet = maybe(0.75, 0.08, 0.9), dice.choice([1, dice.uniform(0.5, 1)])
        self.coolant_from = dice.choices(["spindle", "first move", "each move", "each cut"], [2, 4, 3, 0.5])[0]
        self.changer = maybe(0.5, 0.08, 0.8)
        self.rapids, self.rapid = maybe(0.55, 0.1, 0.6), between(1.5, 7)
        self.finishing, self.finish = maybe(0.6, 0.1, 0.45), between(0.04, 0.4)
        self.tool_spread, self.pass_spread = dice.uniform(0.05, 0.5), dice.uniform(0, 0.35)
        self.move_spread, self.cut_feed = maybe(0.6, 0.05, 0.4), dice.choice([1, 1, between(0.4, 1.2)])

        self.boot_s, self.wait_s, self.change_s = between(4, 80), between(12, 120), between(3, 20)
        self.idle_s, self.dwell_s, self.tail_s = between(2, 25), between(0.8, 8), maybe(0.6, 1, 12)
        self.air_s, self.cut_s, self.time_spread = between(1.3, 14), between(3, 45), dice.uniform(0.25, 1.2)
        self.ramp_s, self.brakes_in_standby = between(0.4, 3.5), dice.chance(0.5)
        self.passes, self.tools = dice.randint(1, 10), dice.randint(1, 5)
        self.dwells, self.skipped_moves = maybe(0.6, 0.05, 0.5), maybe(0.25, 0.05, 0.6)
        self.keeps_turning, self.switches_off = maybe(0.3, 0.1, 0.6), between(0.15, 0.7) * dice.chance(0.85)

    def shift(self) -> Iterator[Step]:
        """Work without end."""
        dice = self.dice
        while True:
            if dice.chance(self.switches_off):
                yield Step(OFF, dice.between(15, 250))
                yield Step(STARTING, dice.around(self.boot_s, 0.15))
                yield Step(STANDBY, self._lasting(self.wait_s / 2))
            for tool in range(dice.randint(1, self.tools)):
                if not (tool and dice.chance(self.keeps_turning)):
                    yield Step(STANDBY, 2 + dice.around(self.change_s, 0.3) / 2, changer=self.changer)
                yield from self._operation()
            yield Step(STANDBY, dice.between(200, 700) if dice.chance(0.1) else self._lasting(self.wait_s))

    def day_without_work(self) -> Iterator[Step]:
        dice = self.dice
        while True:
            yield Step(STANDBY, dice.between(300, 5000))
            yield Step(OFF, dice.between(30, 600))
            yield Step(STARTING, self.boot_s)

    def single_cuts(self) -> Iterator[Step]:
        """A logger that records one pass at a time. `SPINDLE_IDLE` is the time between its files."""
        dice, move = self.dice, Step(AIR_CUTTING, 0, self.spindle, self.coolant, self.feed)
        while True:
            yield move._replace(seconds=dice.between(1.5, 12))
            load = dice.around(self.cutting, self.tool_spread)
            yield move._replace(state=CUTTING, seconds=dice.between(8, 70), cutting=load)
            if dice.chance(0.7):
                yield move._replace(seconds=dice.between(1, 10))
            yield move._replace(state=SPINDLE_IDLE, seconds=dice.between(20, 200))

    def _operation(self) -> Iterator[Step]:
        dice, when = self.dice, self.coolant_from
        spindle, feed = dice.around(self.spindle, self.tool_spread), dice.around(self.feed, self.tool_spread * 0.7)
        load = dice.around(self.cutting, self.tool_spread) * (self.finish if dice.chance(self.finishing) else 1)
        coolant = self.coolant * dice.chance(self.wet)
        dwell = Step(SPINDLE_IDLE, 0, spindle, coolant * (when in ("spindle", "first move")))

        def moves() -> Iterator[Step]:
            move = Step(AIR_CUTTING, 0, spindle, coolant * (when != "each cut"))
            is_rapid = dice.chance(self.rapids)
            if is_rapid:
                yield move._replace(seconds=dice.between(0.3, 1.8), feed=self.feed * self.rapid)
            if not is_rapid or dice.chance(0.5):
                yield move._replace(seconds=self._lasting(self.air_s), feed=dice.around(feed, self.move_spread))

        yield Step(SPINDLE_IDLE, self.ramp_s + self._lasting(self.idle_s), spindle, coolant * (when == "spindle"))
        if dice.chance(0.96):  # or else a warm-up
            yield from moves()
            for _ in range(dice.randint(1, self.passes) * dice.chance(0.97)):  # or else a dry run
                cutting = dice.around(load, self.pass_spread)
                yield Step(CUTTING, self._lasting(self.cut_s), spindle, coolant, feed * self.cut_feed, cutting)
                after = [] if dice.chance(self.skipped_moves) else list(moves())
                if dice.chance(self.dwells):
                    pause = dwell._replace(seconds=0.5 + dice.around(self.dwell_s, 0.5))
                    after = [pause, *after] if dice.chance(0.6) else [*after, pause, *moves()]
                yield from after
        if self.tail_s:
            yield dwell._replace(seconds=self._lasting(self.tail_s))
        if not self.brakes_in_standby:
            yield Step(SPINDLE_IDLE, self.ramp_s)

    def _lasting(self, median_s: float) -> float:
        return min(max(self.dice.around(median_s, self.time_spread), 0.4), 12 * median_s)
