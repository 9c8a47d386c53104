"""The logs of made-up machines and meters, varied far more widely than any one plant's, for the drafter to learn on."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.signal import lfilter

from millsight.arrays import Floats, Ints
from millsight.simulate.programmes import Dice, Programme, Step
from millsight.state.models.ratios import BEAT_HZ
from millsight.vocabulary import AIR_CUTTING, OFF, SPINDLE_IDLE, STANDBY, STARTING, UNLABELLED

_RATES_HZ = {0.2: 1, 0.5: 1, 1: 10, 2: 6, 4: 3, 5: 6, 10: 14, 20: 30, 40: 7, 60: 5, 100: 3}
"""With their weights."""


def made_up_log(seed: int, *, seconds: int) -> tuple[Floats, float, Ints]:
    """A signal with NaN gaps, its rate in hertz, and the true state at each beat."""
    dice = Dice(seed)
    rate_hz = dice.choices(list(_RATES_HZ), list(_RATES_HZ.values()))[0]
    dice.detail = dice.uniform(0, 0.6) if dice.chance(0.15) else 1
    programme = Programme(dice)
    plan = dice.choices([programme.shift, programme.single_cuts, programme.day_without_work], [89, 7, 4])[0]
    is_single_cuts = plan == programme.single_cuts
    run = _Run(dice, plan(), seconds=seconds, rate_hz=max(rate_hz, BEAT_HZ))
    spindle = run.spindle(programme.ramp_s) + run.cutting(dice.between(0.05, 8 if is_single_cuts else 1))
    if is_single_cuts and dice.chance(0.6):  # a sensor on the spindle drive alone
        power = spindle / programme.spindle
    else:
        power = spindle + run.base() + run.auxiliaries() + run.coolant() + run.feed()
    readings = run.metered(power, saturates=dice.chance(0.35 if is_single_cuts else 0.03))

    missing = (run.state == SPINDLE_IDLE) & is_single_cuts
    for _ in range(dice.choice([0, 0, 1, 3])):
        start = dice.randrange(len(missing))
        missing[start : start + round(dice.between(1, 200) * run.rate_hz)] = True
    readings[missing] = np.nan
    by_reading = readings.reshape(-1, round(run.rate_hz / rate_hz))
    signal = by_reading.mean(1) if dice.chance(0.5) else by_reading[:, by_reading.shape[1] // 2]
    if resolution := dice.maybe(0.25, 0.002, 0.08):
        signal = (signal / resolution).round() * resolution
    states = np.where(np.isnan(signal).repeat(by_reading.shape[1]), UNLABELLED, run.state)
    ticks = round(run.rate_hz / BEAT_HZ)
    return signal, rate_hz, states[ticks // 2 :: ticks].astype(np.int8)


class _Run:
    """A programme's steps on a time grid. Each load's method draws its own shape, so is called once."""

    def __init__(self, dice: Dice, plan: Iterator[Step], *, seconds: int, rate_hz: float) -> None:
        self.dice, self.rate_hz, self.rng = dice, rate_hz, np.random.default_rng(dice.getrandbits(32))
        steps, ends = [], [-dice.uniform(0, 100)]
        while ends[-1] < seconds:
            steps.append(next(plan))
            ends.append(ends[-1] + steps[-1].seconds)
        self.steps = dict(zip(Step._fields, np.array(steps, np.float32).T, strict=True))
        self.time_s = ((np.arange(round(seconds * rate_hz)) + 0.5) / rate_hz).astype(np.float32)
        self.counts = np.diff(np.searchsorted(self.time_s, ends))
        self.starts_s = np.array(ends[:-1], np.float32)
        self.state, self.length_s = self._each(self.steps["state"]), self._each(self.steps["seconds"])
        self.since_s = (self.time_s - self._each(self.starts_s)).clip(0)
        self.left_s = (self.length_s - self.since_s).clip(0)

    def base(self) -> Any:
        """Switching on is a few loads with their inrush, or a ramp, or both; perhaps with a self-test on top."""
        dice, booting = self.dice, self.state == STARTING
        since_s, length_s = self.since_s[booting], self.length_s[booting]
        moments = [0, *(dice.uniform(0.05, 0.9) for _ in range(dice.randint(0, 5)))]
        shares, height, decay_s = self.rng.dirichlet([3] * len(moments)), dice.between(0.5, 6), dice.between(0.15, 2.5)
        after_s = since_s - np.outer(moments, length_s)
        inrushes = shares @ ((after_s >= 0) * height * _decay(np.abs(after_s), decay_s))
        first = dice.uniform(0, 0.6)
        ramp = first + (1 - first) * np.minimum(since_s / length_s * dice.uniform(1, 1.6), 1) ** dice.between(0.4, 1.6)
        power = np.where(self.state == OFF, dice.maybe(0.7, 0.002, 0.1), 1.0)
        power[booting] = (shares @ (after_s >= 0) if dice.chance(0.6) else ramp) * dice.choice(
            [1, dice.uniform(0.8, 1.4)]
        )
        power[booting] += inrushes * dice.chance(0.85)
        power[booting] += dice.maybe(0.3, 0.03, 0.3) * self._wander(dice.between(0.1, 2))[booting]
        through = np.pi * self.since_s / self.length_s
        bumps = np.abs(np.sin(dice.randint(1, 4) * through)) ** dice.between(0.3, 6)
        return power + self._each(self.steps["changer"]) * bumps

    def auxiliaries(self) -> Any:
        """Chillers, pumps and compressors, which cycle whatever else the machine does."""
        dice, power = self.dice, np.zeros(len(self.time_s), np.float32)
        for _ in range(dice.choice([0, 1, 1, 1, 2, 2, 3])):
            period_s = dice.between(25, 700)
            cycles = self.time_s / period_s + dice.random()
            cycles += dice.uniform(0, 0.4) * np.sin(0.7 * cycles + dice.uniform(0, 6))
            phase, duty = cycles - np.floor(cycles), dice.between(0.08, 0.6)
            load = dice.between(0.05, 0.9 if period_s > 80 else 0.4)
            power += load * (phase < duty) * self._inrush(phase * period_s)
        return power * (self.state >= dice.choice([STARTING, STANDBY, STANDBY]))

    def spindle(self, ramp_s: float) -> Any:
        dice = self.dice
        load, change, since_s = self._switching("spindle")
        through = np.minimum(since_s / (ramp_s * self._each(self.rng.uniform(0.6, 1.1, len(self.counts)))), 12)
        ramping, rising = through < 1, change > 0
        shapes = [
            np.where(rising, through, 1 - through) * ramping,
            _decay(through, 0.4),
            np.sin(np.pi * through) * ramping,
            0.6 * ramping,
        ]
        surge = dice.choices(shapes, [3, 3, 1, 1])[0] * dice.maybe(0.93, 0.8, 9) / max(load.max(), 1) ** 0.5
        braking = dice.choices([0, dice.uniform(0.1, 0.9), -dice.uniform(0.1, 0.5)], [3, 6, 1])[0]
        lag = change * (1 - through) * ramping * dice.chance(0.6)
        rough = dice.maybe(0.7, 0.003, 0.05) * self._ripple(0.3, 40) + dice.maybe(0.3, 0.003, 0.03) * self._wander(0.02)
        return (load - lag) * (1 + rough) + change * surge * np.where(rising, 1, braking)

    def coolant(self) -> Any:
        load, _, since_s = self._switching("coolant")
        return load * self._inrush(since_s)

    def feed(self) -> Any:
        """Axes may surge as a move begins, dip as it ends, and reverse in between."""
        dice, decay_s = self.dice, self.dice.between(0.06, 0.5)
        surges = _decay(self.since_s, decay_s) - dice.maybe(0.3, 0.2, 1) * _decay(self.left_s, decay_s)
        if period_s := dice.maybe(0.3, 0.8, 5):
            surges += dice.between(0.3, 1) * _decay(self.since_s % period_s, decay_s)
        surges *= dice.maybe(0.7, 0.3, 3) * ((self.state == AIR_CUTTING) | dice.chance(0.3))
        rough = dice.maybe(0.65, 0.03, 0.4) * self._ripple(0.2, 4, square=dice.chance(0.25))
        rough += dice.maybe(0.4, 0.02, 0.25) * self._wander(dice.between(0.02, 1))
        return self._lagged(self._each(self.steps["feed"]), dice.maybe(0.3, 0.03, 0.2)) * (1 + surges + rough)

    def cutting(self, entry_s: float) -> Any:
        dice, entry = self.dice, np.minimum(entry_s, self.length_s / 3)
        engaged = np.minimum(self.since_s / entry, 1) ** dice.between(0.4, 1)
        engaged *= np.minimum(self.left_s / entry * dice.choice([1, 1, 20]), 1)
        load = self._lagged(self._each(self.steps["cutting"]) * engaged, dice.maybe(0.2, 0.03, 0.2))
        rough = dice.maybe(0.8, 0.015, 0.18) * self._wander(dice.between(0.2, 6))
        rough += dice.maybe(0.6, 0.01, 0.12) * self._wander(dice.between(0.01, 0.15))
        rough += dice.maybe(0.7, 0.01, 0.25) * self._ripple(1, 60)
        rough += dice.maybe(0.5, 0.02, 0.25) * self._ripple(0.08, 1.5, square=dice.chance(0.25))
        return load * (1 + rough).clip(0.15)

    def metered(self, power: Floats, *, saturates: bool) -> Any:
        dice = self.dice
        power = power * (1 + dice.maybe(0.6, 0.002, 0.03) * self._wander(dice.between(3, 200)))
        if dice.chance(0.15):  # a current, which has a magnetising part and no sign
            power = np.hypot(power, dice.between(0.2, 1.2) * (self.state != OFF))
        elif dice.chance(0.3):
            power = power.clip(dice.choice([0, 0.3]) * (self.state >= STANDBY))
        floor = dice.maybe(0.9, 0.002, 0.04) * np.where(self.state == OFF, dice.choice([0, 0.1, 0.3, 1]), 1)
        noise = np.hypot(floor, dice.maybe(0.7, 0.002, 0.025) * power) * self._wander(dice.maybe(0.25, 0.02, 0.3))
        noise += dice.maybe(0.15, 0.003, 0.04) * power * np.sin(dice.between(5, 300) * self.time_s)
        power = self._lagged(power + noise, dice.maybe(0.25, 0.02, 0.4))
        for _ in range(round(dice.maybe(0.15, 1, 20))):
            power[dice.randrange(len(power))] *= dice.uniform(0, 3)
        return power.clip(None, np.quantile(power, dice.uniform(0.75, 0.97))) if saturates else power

    def _each(self, by_step: Any) -> Any:
        return np.repeat(by_step.astype(np.float32), self.counts)

    def _switching(self, name: str) -> tuple[Any, Any, Any]:
        """A load, its last change and the seconds since then."""
        changes = np.diff(self.steps[name], prepend=self.steps[name][0])
        last = np.maximum.accumulate(np.where(changes != 0, np.arange(len(changes)), 0))
        since_s = (self.time_s - self._each(self.starts_s[last])).clip(0)
        return self._each(self.steps[name]), self._each(changes[last]), since_s

    def _inrush(self, since_s: Floats) -> Any:
        return 1 + self.dice.maybe(0.6, 0.3, 4) * _decay(since_s, self.dice.between(0.08, 0.8))

    def _ripple(self, low_hz: float, high_hz: float, *, square: bool = False) -> Any:
        frequency_hz = self.dice.between(low_hz, high_hz) * self.rng.lognormal(0, 0.25, len(self.counts))
        wave = np.sin(2 * np.pi * self._each(frequency_hz) * self.since_s)
        return np.sign(wave) if square else wave

    def _wander(self, memory_s: float) -> Any:
        """Noise of unit variance that forgets itself in about this time."""
        noise = self._lagged(self.rng.standard_normal(len(self.time_s), np.float32), memory_s)
        return noise / noise.std()

    def _lagged(self, values: Floats, lag_s: float) -> Any:
        if not lag_s:
            return values
        keep = np.exp(-1 / (lag_s * self.rate_hz))
        # The offset keeps a decaying tail out of the subnormal numbers, which are very slow.
        return lfilter([1 - keep], [1, -keep], values + 1e-12).astype(np.float32)


def _decay(since: Any, time_constant: float) -> Any:
    return np.exp(-np.minimum(since / time_constant, 20))
