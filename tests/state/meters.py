"""Logs of machines that keep a timetable, for tests whose right answers can be worked out by hand."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

MONDAY = datetime(2026, 1, 26, tzinfo=UTC)
OFF_W, IDLE_W, WORKING_W = 0, 1000, 5000


def office_hours(hours):
    """Idle from 06:00 to 18:00 UTC, but working from 08:00 to 16:00; otherwise off."""
    hour = hours % 24
    return np.select([(hour >= 8) & (hour < 16), (hour >= 6) & (hour < 18)], [WORKING_W, IDLE_W], OFF_W)


def readings(power=office_hours, days=(0, 1), *, every_s=60, start=MONDAY, column="power_w", noise=0.0):
    """``power`` takes the hours since ``start``. NaN leaves a row out."""
    seconds = np.arange(days[0] * 86_400, days[1] * 86_400, every_s)
    time = pl.Series(((start.timestamp() + seconds) * 1e6).astype(np.int64)).cast(pl.Datetime("us", "UTC"))
    values = power(seconds / 3600) * (1 + noise * np.sin(seconds**2 % 1009))
    return pl.DataFrame({"time": time, column: values}).drop_nans(column)


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows.write_csv(path)
    return path


def at(hours):
    return MONDAY + timedelta(hours=hours)


def hours_by_state(outcome, machine=None):
    days = outcome.table("daily")
    days = days.filter(machine=machine) if machine else days
    return dict(days.group_by("state").agg(pl.sum("hours").round(2)).rows())
