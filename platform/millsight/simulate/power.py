"""The power that each unit of a machine draws as it follows a schedule, and what a meter makes of their sum."""

import numpy as np

from millsight.arrays import Floats, Ints
from millsight.simulate.machine import DAY_S, HOUR_S, Machine
from millsight.simulate.schedule import Schedule
from millsight.vocabulary import AIR_CUTTING, OFF, SPINDLE_IDLE, STANDBY, STARTING

RAD_S_PER_RPM = 2 * np.pi / 60


def draw_power(machine: Machine, plan: Schedule, time_s: Floats, *, day: int, rate_hz: float) -> tuple[Floats, Ints]:
    """A healthy machine's power in watts, and its state, at the times ``time_s`` of its day ``day``."""
    step = np.searchsorted(plan.start_s, time_s, side="right") - 1
    since = time_s - plan.start_s[step]
    switched_on_s = np.maximum.accumulate(np.where(plan.state == STARTING, plan.start_s, 0))
    clock_s = day * DAY_S + time_s
    power = (
        machine.off_w
        + _auxiliaries(machine, plan, step, since, clock_s)
        + _spindle(machine, plan, step, since, time_s - switched_on_s[step], rate_hz)
        + _feed_and_coolant(plan, step, since)
        + _cutting(plan, step, since, rate_hz)
    )
    return power, plan.state[step]


def meter(rng: np.random.Generator, machine: Machine, power: Floats, *, rate_hz: float) -> Floats:
    """An hour's readings: noise that grows with the load, a resolution of 0.1 W, and NaN for each lost row."""
    noise_w = np.hypot(machine.noise_w * np.minimum(np.abs(power) / 300 + 0.05, 1), 0.006 * power)
    readings = (power + noise_w * rng.standard_normal(len(power))).round(1)
    dropouts, outages = rng.uniform(0.1, 5, rng.poisson(1.5)), rng.uniform(30, 300, rng.poisson(0.1))
    for seconds in (*dropouts, *outages):
        first = round(rng.uniform(300, HOUR_S - 301) * rate_hz)  # Clear of the morning's power-up.
        readings[first : first + round(seconds * rate_hz)] = np.nan
    return np.asarray(readings)


def _auxiliaries(machine: Machine, plan: Schedule, step: Ints, since: Floats, clock_s: Floats) -> Floats:
    """The base load and the chiller, which both follow the shop's temperature, and the tool changer."""
    state = plan.state[step]
    phases = machine.rng(1).uniform(0, 2 * np.pi, 3)
    warmth = 0.6 * np.sin(2 * np.pi * clock_s / DAY_S - 0.8) + 0.4 * np.sin(clock_s / (0.9 * DAY_S) + phases[0])
    base = machine.base_w * (1 + 0.025 * warmth) * (state != OFF)

    booting = state == STARTING
    after = since[booting] - np.outer(machine.boot_steps, plan.seconds[step[booting]])
    base[booting] *= ((after >= 0) * _inrush(np.abs(after), 3, 0.35)).mean(axis=0)

    cycles = clock_s / machine.chiller_period_s
    cycle = (cycles + 0.4 * np.sin(0.7 * cycles + phases[1]) + phases[2]) % 1
    cooling = (cycle < machine.chiller_duty * (1 + 0.2 * warmth)) & (state >= STANDBY)
    chiller = machine.chiller_w * cooling * _inrush(cycle * machine.chiller_period_s, 2.5, 0.25)

    changer = plan.changer_w[step] * np.sin(2 * np.pi * since / plan.seconds[step]) ** 2
    return np.asarray(base + chiller + changer)


def _spindle(machine: Machine, plan: Schedule, step: Ints, since: Floats, on_s: Floats, rate_hz: float) -> Floats:
    """Friction and windage, higher while the bearings are cold, and the power that changes the spindle's speed."""
    before = np.roll(plan.rpm, 1)[step]
    change, reach = plan.rpm[step] - before, machine.acceleration_rpm_s * since
    rpm = before + np.clip(change, -reach, reach)
    acceleration = np.sign(change) * (reach < np.abs(change)) * machine.acceleration_rpm_s
    inertial = machine.inertia_kg_m2 * rpm * acceleration * RAD_S_PER_RPM**2
    inertial *= np.where(inertial > 0, 1 / 0.85, machine.regeneration)

    speed = rpm / 6000
    loss = machine.spindle_w * (0.2 + 0.5 * speed + 0.3 * speed**2) * (1 + 0.15 * np.exp(-on_s / 1200))
    unbalance = 0.04 * _ripple(rpm / 60, since, rate_hz)
    return np.asarray((loss * (1 + unbalance) + inertial) * (plan.state[step] >= SPINDLE_IDLE))


def _feed_and_coolant(plan: Schedule, step: Ints, since: Floats) -> Floats:
    """Axes that surge as a move begins and ripple with each turn of their screws, and the coolant pump."""
    surge = np.where(plan.state[step] == AIR_CUTTING, _inrush(since, 1.5, 0.08), 1)
    screw_hz = 0.4 + plan.feed_w[step] / 150
    feed = plan.feed_w[step] * surge * (1 + 0.1 * np.sin(2 * np.pi * screw_hz * since))
    pump_starts = (plan.coolant_w > np.roll(plan.coolant_w, 1))[step]
    return np.asarray(feed + plan.coolant_w[step] * _inrush(since, 2.0 * pump_starts, 0.12))


def _cutting(plan: Schedule, step: Ints, since: Floats, rate_hz: float) -> Floats:
    """Removing metal: the tool enters and leaves gradually, its engagement wanders, and each turn and tooth shows."""
    power = np.zeros(len(step))
    cutting = plan.cutting_w[step] > 0
    step, since = step[cutting], since[cutting]
    engaged = np.minimum(np.minimum(since, plan.seconds[step] - since) / 0.2, 1)
    phase = plan.start_s[step]  # As good as random, and the same for the whole cut.
    wander = 0.08 * np.sin((1.5 + np.sin(phase)) * since + phase) + 0.04 * np.sin((6 + 3 * np.cos(phase)) * since)
    turn_hz = plan.rpm[step] / 60
    ripple = 0.15 * _ripple(turn_hz, since, rate_hz) + 0.4 * _ripple(turn_hz * plan.teeth[step], since, rate_hz)
    power[cutting] = plan.cutting_w[step] * engaged * (1 + wander + ripple)
    return power


def _ripple(frequency_hz: Floats, since: Floats, rate_hz: float) -> Floats:
    """A unit sinusoid as a meter reports it: averaged over each reading, and so weakened, and aliased."""
    return np.asarray(np.sinc(frequency_hz / rate_hz) * np.sin(2 * np.pi * frequency_hz * since))


def _inrush(since: Floats, height: Floats | float, decay_s: float) -> Floats:
    """A motor's draw ``since`` seconds after it starts, relative to its steady draw."""
    return np.asarray(1 + height * np.exp(-np.minimum(since / decay_s, 30)))
