"""Scoring night after night gives what one run over all the logs would."""

import logging
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from history.plant import DAY, START, assert_same_tables, assert_same_timeline, energy, kwh

KEPT_DAYS = 7


def test_thirty_nights_with_a_week_of_logs(shop):
    options = {"timezone": "America/Chicago", "tariff": {"price_per_kwh": 0.2}}
    written = []
    for day in range(30):
        written.append(shop.log("mill", day))
        if day >= KEPT_DAYS:
            written[day - KEPT_DAYS].unlink()
        nightly = shop.score(**options)
    assert energy(nightly)["mill"] == pytest.approx(kwh(shop.rows("mill", 0, 30)), rel=1e-6)
    assert nightly.table("intervals")["state"].n_unique() > 2
    for day in range(30):
        shop.log("mill", day)
    assert_same_tables(nightly, shop.from_scratch(**options))


class Logger:
    """One machine's files, as a plant might treat them. ``truth`` has the last word on every reading."""

    def __init__(self, shop, machine, rng):
        self.shop, self.machine, self.rng = shop, machine, rng
        self.truth, self.files, self.end = shop.rows(machine, 0, 0), [], 0.0

    def add(self):
        """Up to any time of day, after a gap, a repeat of the last hours, or neither."""
        start, self.end = self.end + self.rng.choice([0, 0, 0, 0.13]), self.end + self.rng.uniform(0.5, 1.1)
        rows = self.shop.rows(self.machine, start, self.end)
        repeated = self.truth.tail(self.rng.choice([0, 0, 500]))
        self.truth = pl.concat([self.truth, rows])
        if self.files and self.rng.random() < 0.3:
            return self._save(self.files[-1], pl.concat([self.files[-1]["rows"], rows]))
        self.rotate()
        self.files.append({"name": "power.csv"})
        return self._save(self.files[-1], pl.concat([repeated, rows]))

    def rotate(self):
        for age, file in zip(range(len(self.files), 0, -1), self.files, strict=True):
            if file["name"].startswith("power"):
                self._rename(file, f"power.csv.{age}" + ".gz" * (age > 1))

    def rename(self):
        self._rename(self.rng.choice(self.files), f"2026/export {self.rng.integers(10**9)}.csv")

    def change(self):
        """Some readings in the middle of a recent file."""
        file = self.files[-1]
        wrong = pl.col("time").is_between(*file["rows"]["time"].gather([len(file["rows"]) // 2, -DAY // 10]))
        corrected = pl.when(wrong).then((pl.col("power_w") * 1.5).round(1)).otherwise("power_w").alias("power_w")
        self.truth = self.truth.with_columns(corrected)
        self._save(file, file["rows"].with_columns(corrected))

    def truncate(self):
        """The oldest file loses its start or its end."""
        if len(self.files) > 3:
            rows, at = self.files[0]["rows"], self.rng.integers(2, 1000)
            if len(rows) > 2000:
                self._save(self.files[0], rows[at:] if self.rng.random() < 0.5 else rows[:-at])

    def delete(self):
        if len(self.files) > 3:
            self._path(self.files.pop(0)).unlink()

    def _path(self, file):
        return self.shop.logs / self.machine / file["name"]

    def _save(self, file, rows):
        file["rows"] = rows
        self.shop.write(f"{self.machine}/{file['name']}", rows)

    def _rename(self, file, name):
        self._path(file).unlink()
        file["name"] = name
        self._save(file, file["rows"])


@pytest.mark.parametrize("seed", range(3))
def test_whatever_happens_to_the_files(shop, seed):
    rng = np.random.default_rng(seed)
    loggers = [Logger(shop, machine, rng) for machine in ("mill", "lathe")]
    for night in range(10):
        for logger in loggers:
            logger.add()
            for action in rng.choice([logger.change, logger.rename, logger.truncate], 2) if night else ():
                action()
        since = START + timedelta(days=rng.uniform(0, loggers[0].end))
        if selection := rng.choice(
            [{}, {"machine": "mill"}, {"since": since.isoformat()}, {"until": since.isoformat()}]
        ):
            shop.score(**selection)
        nightly = shop.score()
        assert not nightly.rejects
        assert energy(nightly) == pytest.approx({each.machine: kwh(each.truth) for each in loggers}, rel=1e-6)
        for logger in loggers:
            logger.delete()
    assert_same_timeline(nightly, shop.from_scratch({f"{each.machine}/all.csv": each.truth for each in loggers}))


def test_a_rolling_export_adds_up(shop):
    for day in range(1, 7):
        shop.write("mill/export.csv", shop.rows("mill", max(day - 2.71, 0), day + 0.29))
        nightly = shop.score()
    assert_same_timeline(nightly, shop.from_scratch({"mill/all.csv": shop.rows("mill", 0, 6.29)}))


def test_a_night_reads_and_rewrites_a_night(shop, caplog):
    for day in range(40):
        shop.log("mill", day)
    before = {part.name for part in shop.score().manifest.parts}
    shop.log("mill", 40)
    caplog.set_level(logging.INFO, "millsight")
    caplog.clear()
    outcome = shop.score()
    assert sum(int(record.args[1]) for record in caplog.records if record.args[0] == "Reading files") == 2
    written = {part.period for part in outcome.manifest.parts if part.name not in before}
    assert written == {"", "2026-02", "2026-03", "2026-02-28", "2026-03-01"}
    sizes = {path: path.stat().st_size for path in shop.results.rglob("*") if path.is_file()}
    assert sum(size for path, size in sizes.items() if "_work" in path.parts) < 0.2 * sum(sizes.values())


def test_a_run_with_nothing_new_changes_nothing(shop):
    shop.log("mill", 0)
    first = shop.score()
    (shop.results / "report.html").touch()
    assert shop.score().manifest == first.manifest
    assert (shop.results / "report.html").exists()
