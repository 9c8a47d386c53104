"""CPU time and peak memory of ``score`` adding one day to 30 days of history, and to 300."""

import shutil
import statistics
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import polars as pl
from benchmarks.speed.harness import Bench, python

import millsight

MACHINES, LENGTHS = 8, (30, 300)
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def write_logs(out: Path, week: Path) -> None:
    """A simulated week at 1 Hz, over and over with another gain."""
    for folder in sorted(week.iterdir()):
        rows = pl.concat(pl.read_csv(log, try_parse_dates=True) for log in sorted(folder.iterdir()))
        (out / folder.name).mkdir(parents=True)
        days = rows.with_columns(day=pl.col("time").dt.date()).partition_by("day", include_key=False)[1:8]
        for day in range(max(LENGTHS) + 1):
            weeks, gain = timedelta(weeks=day // 7), 1 + day / 10_000
            own = days[day % 7].with_columns(pl.col("time") + weeks, (pl.col("power_w") * gain).round(1))
            own.write_parquet(out / folder.name / f"{own['time'][0]:%F}.parquet")


def link(logs: Path, source: Path, days: slice) -> None:
    shutil.rmtree(source, ignore_errors=True)
    for folder in logs.iterdir():
        (source / folder.name).mkdir(parents=True)
        for log in sorted(folder.iterdir())[days]:
            (source / folder.name / log.name).hardlink_to(log)


def usage(*arguments: object) -> tuple[float, float]:
    """The command's CPU seconds and peak MB. A small process starts it, as a child inherits its parent's peak."""
    command = [sys.executable, "-c", _MEASURE, sys.executable, *map(str, arguments)]
    cpu, kilobytes = map(float, subprocess.run(command, capture_output=True, check=True).stdout.split())
    return cpu, kilobytes / 1000


def megabytes(folder: Path, *, is_work: bool) -> float:
    files = (path for path in folder.rglob("*") if path.is_file() and ("_work" in path.parts) == is_work)
    return sum(path.stat().st_size for path in files) / 1e6


def run(bench: Bench) -> None:
    def simulated(name: str, **sizes: int) -> Path:
        return bench.made(name, lambda out: millsight.simulate("fleet", out, rate_hz=1, **sizes))

    taught, week = simulated("slow-fleet", hours=4), simulated("slow-week", machines=MACHINES, hours=216, seed=7)
    dataset = bench.made(
        "slow-dataset", lambda out: millsight.preprocess("state", taught / "logs", out, labels=taught / "labels.csv")
    )
    model = bench.made("slow-model", lambda out: python("-m", "millsight", "train", dataset, out))
    logs, source = bench.made("slow-year", lambda out: write_logs(out, week / "logs")), bench.work / "source"
    score = "-m", "millsight", "score", model, source

    for days in LENGTHS:
        link(logs, source, slice(days))
        python(*score, history := bench.work / f"history-{days}")  # kept from run to run, and brought up to date
        work, tables = (megabytes(history, is_work=each) for each in (True, False))
        print(f"{MACHINES} machines × {days} days: tables {tables:.1f} MB, _work/ {work:.1f} MB", flush=True)
    for case, are_present in (("old logs present", True), ("old logs gone", False)):
        turns: dict[int, list[tuple[float, float]]] = {days: [] for days in LENGTHS}
        for days in LENGTHS * bench.repeats:
            link(logs, source, slice(0 if are_present else days, days + 1))
            turns[days].append(usage(*score, shutil.copytree(bench.work / f"history-{days}", bench.fresh("out"))))
        (cpu, peak), (more_cpu, more_peak) = (
            map(statistics.median, zip(*each, strict=True)) for each in turns.values()
        )
        print(
            f"A night, {case}: CPU {cpu:.1f} s to {more_cpu:.1f} s ({more_cpu / cpu:.2f}×), "
            f"peak memory {peak:.0f} MB to {more_peak:.0f} MB ({more_peak / peak:.2f}×)",
            flush=True,
        )
