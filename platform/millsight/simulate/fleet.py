"""A fleet of mills as power logs, with their true states and faults."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from datetime import UTC, datetime, timedelta
from io import BytesIO

import numpy as np
import polars as pl

from millsight.arrays import Floats, Ints
from millsight.errors import UsageError
from millsight.filesystems import storage
from millsight.simulate.faults import Fault, draw_faults
from millsight.simulate.folder import claim_folder
from millsight.simulate.machine import DAY_S, HOUR_S, Machine, draw_machine
from millsight.simulate.power import draw_power, meter
from millsight.simulate.schedule import plan_day
from millsight.vocabulary import STATES

START = datetime(2026, 1, 5, 6, tzinfo=UTC)
"""When every simulation begins: the start of a Monday's first shift."""

MILLISECONDS = "%Y-%m-%dT%H:%M:%S%.3fZ"
MICROSECONDS = "%Y-%m-%dT%H:%M:%S%.6fZ"


def write_fleet(
    out: str, *, machines: int = 20, hours: float = 2.0, rate_hz: float = 20.0, faults: int = 0, seed: int = 0
) -> None:
    """Write ``OUT/logs/m01/<date>.csv`` and so on, ``OUT/labels.csv`` and, with faults, ``OUT/faults.csv``."""
    if machines < 1 or faults < 0 or seed < 0:
        raise UsageError("machines must be at least 1, and faults and seed at least 0.")
    if not (0 < hours < math.inf and 1 / 60 <= rate_hz <= 1000):
        raise UsageError("hours must be above 0, and the rate from one sample a minute to 1,000 Hz.")
    fleet = [draw_machine(index, seed=seed) for index in range(machines)]
    injected = draw_faults(fleet, faults, hours=hours, seed=seed)
    dates = [(START + timedelta(hours=hour)).date() for hour in range(math.ceil(hours))]
    hours_by_date = {date: len(list(same)) for date, same in itertools.groupby(dates)}
    logs = {(machine, date): f"logs/{machine.name}/{date}.csv" for machine in fleet for date in hours_by_date}
    out = claim_folder(out, [*logs.values(), "labels.csv", *(["faults.csv"] if injected else [])])

    time_format = MILLISECONDS if (1000 / rate_hz).is_integer() else MICROSECONDS
    for machine in fleet:
        recording = record_hours(machine, hours=hours, rate_hz=rate_hz, faults=injected)
        for date, count in hours_by_date.items():
            text = BytesIO()
            for time_s, power, _ in itertools.islice(recording, count):
                rows = pl.DataFrame({"time": _clock(time_s), "power_w": power}).drop_nans("power_w")
                rows.write_csv(text, include_header=not text.tell(), datetime_format=time_format, float_precision=1)
            storage.write_bytes(f"{out}/{logs[machine, date]}", text.getvalue())

    filesystem, path = storage.locate(f"{out}/labels.csv")
    with filesystem.open(path, "wb") as file:  # Streamed, since a year of labels outgrows a day of samples.
        for machine in fleet:
            labels = true_intervals(machine, hours=hours)
            file.write(labels.write_csv(include_header=not file.tell(), datetime_format=MILLISECONDS).encode())
    if injected:
        storage.write_bytes(f"{out}/faults.csv", fault_table(injected).write_csv(datetime_format=MILLISECONDS).encode())


def simulate_machine(
    index: int, *, hours: float = 2.0, rate_hz: float = 20.0, faults: Sequence[Fault] = (), seed: int = 0
) -> tuple[Floats, Ints]:
    """The power in watts (NaN in gaps) and the true state of each sample of machine ``index``, counted from 0.

    These are the values that `write_fleet` writes. Sample ``i`` is taken ``i / rate_hz`` seconds after `START`.
    """
    recording = record_hours(draw_machine(index, seed=seed), hours=hours, rate_hz=rate_hz, faults=faults)
    _, power, states = zip(*recording, strict=True)
    return np.concatenate(power), np.concatenate(states)


def record_hours(
    machine: Machine, *, hours: float, rate_hz: float, faults: Sequence[Fault] = ()
) -> Iterator[tuple[Floats, Floats, Ints]]:
    """Seconds since `START`, power and states, an hour at a time. A longer run begins as a shorter one does."""
    own_faults = [fault for fault in faults if fault.machine == machine.name]
    for hour in range(math.ceil(hours)):
        day = hour // 24
        if hour % 24 == 0:
            plan = plan_day(machine, day)
        first, last, end = (math.ceil(round(h * HOUR_S * rate_hz, 6)) for h in (hour, hour + 1, hours))
        time_s = np.arange(first, last) / rate_hz
        power, states = draw_power(machine, plan, (time_s - day * DAY_S).round(6), day=day, rate_hz=rate_hz)
        for fault in own_faults:
            power = power + fault.extra_power(time_s, states)
        readings = meter(machine.rng(2, hour), machine, power, rate_hz=rate_hz)
        yield time_s[: end - first], readings[: end - first], states[: end - first]


def true_intervals(machine: Machine, *, hours: float) -> pl.DataFrame:
    """``machine, start, end, state``, covering every moment once, gaps in the log included."""
    plans = [plan_day(machine, day) for day in range(math.ceil(hours / 24))]
    start_s = np.concatenate([plan.start_s + day * DAY_S for day, plan in enumerate(plans)])
    states = np.concatenate([plan.state for plan in plans])
    kept = (np.diff(states, prepend=-1) != 0) & (start_s < hours * HOUR_S)
    edges = _clock(np.append(start_s[kept], hours * HOUR_S))
    names = pl.Series(STATES).gather(states[kept])
    return pl.DataFrame({"machine": machine.name, "start": edges[:-1], "end": edges[1:], "state": names})


def fault_table(faults: Sequence[Fault]) -> pl.DataFrame:
    """``machine, start, end, unit, excess``."""
    schema = {"machine": str, "start_s": float, "end_s": float, "unit": str, "excess": float, "watts": float}
    table = pl.DataFrame([astuple(fault) for fault in faults], schema=schema, orient="row")
    start, end = (_clock(table[column].to_numpy()) for column in ("start_s", "end_s"))
    return table.select("machine", start.alias("start"), end.alias("end"), "unit", "excess")


def _clock(time_s: Floats) -> pl.Series:
    microseconds = np.rint(time_s * 1e6).astype(np.int64) + int(START.timestamp()) * 1_000_000
    return pl.Series(microseconds).cast(pl.Datetime("us", "UTC"))
