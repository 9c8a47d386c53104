"""A fleet unlike Millsight's simulator and unlike the machines that the drafting network practises on.

Those two follow a programme of operations and add up pulses. Here states follow a Markov chain with gamma-distributed
stays, and each load is a lagged response to a demand. A compressor fills a leaking tank, a pump unloads, facing cuts
fade, the supply sags, and the meter takes instantaneous readings.
"""

import numpy as np
from scipy.signal import butter, lfilter, sawtooth

OFF, STARTING, STANDBY, IDLE, AIR, CUT = range(6)
NEXT = {
    OFF: {STARTING: 1},
    STARTING: {STANDBY: 1},
    STANDBY: {IDLE: 0.88, OFF: 0.12},
    IDLE: {AIR: 0.75, STANDBY: 0.25},
    AIR: {CUT: 0.7, IDLE: 0.3},
    CUT: {AIR: 1},
}


def simulate_lathe(index, *, hours=2.0, rate_hz=20.0, seed=0):
    """Power in watts, to the nearest ten, and the true state of each sample."""
    rng = np.random.default_rng([77, seed, index])
    base = rng.uniform(0.3, 6)
    spindle, feed, cutting, pump, compressor = base * rng.uniform([0.3, 0.1, 0.4, 0.05, 0.1], [1.4, 0.4, 2.5, 0.3, 0.5])
    stays_s = np.array([150, 18, 50, 9, 6, 20]) * rng.uniform(0.6, 1.6, 6)

    visits, seconds = [OFF], [60.0]
    while sum(seconds) < hours * 3600:
        visits.append(rng.choice(list(NEXT[visits[-1]]), p=list(NEXT[visits[-1]].values())))
        shape = 30 if visits[-1] == STARTING else 2.5
        seconds.append(1 + rng.gamma(shape, stays_s[visits[-1]] / shape))
    visits, seconds = np.array(visits), np.array(seconds)
    time_s = np.arange(round(hours * 3600 * rate_hz)) / rate_hz
    visit = np.searchsorted(np.cumsum(seconds), time_s, side="right")
    state, through = visits[visit], 1 - (np.cumsum(seconds)[visit] - time_s) / seconds[visit]

    def lagged(demand, lag_s):
        keep = np.exp(-1 / (lag_s * rate_hz))
        return lfilter([1 - keep], [1, -keep], demand.astype(float))

    def each_visit(low, high):
        return rng.uniform(low, high, len(visits))[visit]

    def rumble(top_hz):
        noise = lfilter(*butter(2, min(2 * top_hz / rate_hz, 0.9)), rng.standard_normal(len(time_s)))
        return noise / noise.std()

    booting = (state == STARTING) * (0.3 + 0.7 * through**2 + 1.2 * np.exp(-(((through - 0.4) / 0.06) ** 2)))
    power = base * (0.01 + (state >= STANDBY) + booting)
    tank = (1 + sawtooth(2 * np.pi * time_s / rng.uniform(70, 300))) / 2
    power += (state >= STANDBY) * compressor * (tank < 0.3) * (0.8 + tank)
    power += (state >= STANDBY) * pump * lagged(time_s % rng.uniform(15, 45) < 3, 0.4)

    setting = rng.uniform(0.6, 1.3, len(visits))[np.cumsum(visits == STANDBY)][visit] * (state >= IDLE)
    speed = lagged(setting, rng.uniform(0.4, 1.2))
    power += spindle * (speed**1.5 + rng.uniform(3, 9) * speed * (setting - speed) * np.where(setting > 0, 1, 0.15))
    moving = lagged((state >= AIR) * each_visit(0.7, 1.3), 0.15)
    power += feed * (moving * (1 + 0.08 * rumble(1.5)) + 2 * np.abs(moving - lagged(moving, 0.3)))
    load = lagged((state == CUT) * each_visit(0.25, 1.5) * (1 - each_visit(-0.2, 0.6) * through), 0.25)
    power += cutting * load * (1 + 0.06 * rumble(4) + 0.05 * np.sin(2 * np.pi * 9.3 * setting * time_s))

    power *= 1 + 0.01 * rumble(0.05)
    power += base * rng.uniform(0.002, 0.015) * rng.standard_t(4, len(time_s)) * np.where(state == OFF, 0.1, 1)
    return (1000 * power).round(-1), state.astype(np.int8)
