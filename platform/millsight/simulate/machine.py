"""What makes one simulated mill differ from the next."""

from dataclasses import dataclass

import numpy as np

HOUR_S = 3600
DAY_S = 24 * HOUR_S


@dataclass(frozen=True)
class Machine:
    """A three-axis mill. Powers are in watts, as drawn from the mains."""

    name: str
    key: tuple[int, int]
    """The fleet's seed and the machine's place in it, from which all of its randomness follows."""
    working_s: float
    """How long it is switched on each day."""
    off_w: float
    base_w: float
    """Control, fans, hydraulics and axes holding still."""
    boot_s: float
    boot_steps: tuple[float, ...]
    """When each share of the base load comes on, as a fraction of the power-up."""
    chiller_w: float
    chiller_period_s: float
    chiller_duty: float
    changer_w: float
    spindle_w: float
    """The spindle drive's loss at 6,000 rpm with no load."""
    inertia_kg_m2: float
    acceleration_rpm_s: float
    regeneration: float
    """The share of braking energy that returns to the mains: none with a braking resistor."""
    coolant_w: float
    feed_w: float
    cutting_w: float
    """What a typical roughing cut adds."""
    noise_w: float

    def rng(self, *stream: int) -> np.random.Generator:
        """A generator that depends on this machine and ``stream`` alone."""
        return np.random.default_rng(np.random.SeedSequence(self.key, spawn_key=stream))


def draw_machine(index: int, *, seed: int = 0) -> Machine:
    """Machine ``index`` (from 0) of the fleet ``seed``."""
    rng = np.random.default_rng([seed, index])
    size = 2 ** rng.uniform(-0.7, 0.7)
    return Machine(
        name=f"m{index + 1:02}",
        key=(seed, index),
        working_s=float(rng.choice([8, 16, 16, 23])) * HOUR_S,
        off_w=rng.uniform(0, 40),
        base_w=size * rng.uniform(550, 1300),
        boot_s=rng.uniform(25, 70),
        boot_steps=(0.0, *np.sort(rng.uniform(0.1, 0.85, 3)).tolist()),
        chiller_w=size * rng.uniform(250, 800),
        chiller_period_s=rng.uniform(120, 480),
        chiller_duty=rng.uniform(0.25, 0.55),
        changer_w=size * rng.uniform(200, 500),
        spindle_w=size * rng.uniform(500, 1100),
        inertia_kg_m2=size * rng.uniform(0.015, 0.035),
        acceleration_rpm_s=rng.uniform(2000, 4500),
        regeneration=rng.uniform(0.6, 0.85) if rng.random() < 0.75 else 0.0,
        coolant_w=size * rng.uniform(180, 550),
        feed_w=size * rng.uniform(70, 180),
        cutting_w=size * rng.uniform(600, 1400),
        noise_w=rng.uniform(4, 14),
    )
