"""A shop whose logs a test writes, moves and deletes, and comparisons of results."""

import gzip
import itertools
import zlib
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import millsight

START = datetime(2026, 1, 20, tzinfo=UTC)
DAY = 8640
"""In readings."""


class Shop:
    def __init__(self, root, model, power):
        self.root, self.logs, self.results, self.model, self._power = (
            root,
            root / "logs",
            root / "results",
            model,
            power,
        )
        self.logs.mkdir()
        self._scratches = itertools.count()

    def rows(self, machine, first, last):
        """Its readings from one day to another, counted from ``START``. No two machines or days read the same."""
        at, own = np.arange(round(first * DAY), round(last * DAY)), zlib.crc32(machine.encode())
        power = self._power[(at + own) % len(self._power)] * (1 + (at * 7919 + own) % 101 / 5000)
        time = pl.Series(at * 10_000_000 + int(START.timestamp() * 1e6)).cast(pl.Datetime("us", "UTC"))
        return pl.DataFrame({"time": time, "power_w": power.round(1)})

    def write(self, name, rows, folder=None):
        path = (folder or self.logs) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = rows.write_csv().encode()
        path.write_bytes(gzip.compress(content, 1) if name.endswith(".gz") else content)
        return path

    def log(self, machine, day, folder=None):
        name = f"{machine}/{START + timedelta(days=day):%F}.csv"
        return self.write(name, self.rows(machine, day, day + 1), folder)

    def score(self, model=None, **options):
        return millsight.score(model or self.model, self.logs, self.results, **options)

    def from_scratch(self, files=None, **options):
        """The results of one run over these files, or else over the logs as they are."""
        folder = self.root / f"scratch-{next(self._scratches)}"
        for name, rows in (files or {}).items():
            self.write(name, rows, folder / "logs")
        return millsight.score(self.model, folder / "logs" if files else self.logs, folder / "results", **options)


def kwh(rows):
    return rows["power_w"].sum() * 10 / 3.6e6


def energy(outcome):
    return dict(outcome.table("machines")["machine", "energy_kwh"].rows())


def spells(outcome):
    """The timeline without the cuts at files' ends."""
    rows = outcome.table("intervals").group_by(spell=pl.struct("machine", "state").rle_id(), maintain_order=True)
    return rows.agg(pl.first("machine", "state", "start"), pl.last("end"), pl.sum("energy_kwh"))


def assert_same_tables(
    outcome, other, tables=("intervals", "daily", "machines", "profile", "alerts", "shifts", "stops")
):
    for name in tables:
        assert_frame_equal(outcome.table(name), other.table(name), rel_tol=1e-4, abs_tol=1e-6)


def assert_same_timeline(outcome, other):
    assert_frame_equal(spells(outcome), spells(other), rel_tol=1e-4, abs_tol=1e-6)
    assert_same_tables(outcome, other, ("daily", "machines", "shifts", "stops"))
    assert_is_whole(outcome)


def assert_is_whole(outcome):
    """Each machine has one state at each instant, the tables agree, and a plain reader sees what the manifest names."""
    intervals = outcome.table("intervals")
    assert intervals.select((pl.col("start") == pl.col("end").shift()).over("machine").all()).item()
    assert outcome.table("daily")["energy_kwh"].sum() == pytest.approx(intervals["energy_kwh"].sum())
    idle_hours = outcome.table("daily").filter(~pl.col("state").is_in(["cutting", "working", "no_data"]))["hours"].sum()
    assert outcome.table("stops")["duration_s"].sum() / 3600 == pytest.approx(idle_hours, rel=0.01)
    logged_hours = outcome.table("machines")["logged_hours"].sum()
    assert outcome.table("trace")["seconds"].cast(float).sum() / 3600 == pytest.approx(logged_hours, rel=1e-4)
    assert len(pl.read_parquet(f"{outcome.output.folder}/intervals")) == len(intervals)
