"""Whole commands on 1, 2, 4, … of this machine's cores, on threads and on a warm Ray."""

import multiprocessing
import os
import statistics
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from subprocess import run as run_process

from benchmarks.speed.cuts import parse
from benchmarks.speed.harness import Bench, seconds, warm_ray

import millsight
from millsight.cluster.connection import environment


def measure(bench: Bench, cores: int) -> None:
    """In a process that can use only so many cores, and has sized its thread pools by them."""
    files, model, logs = sorted(bench.cuts().rglob("c_*.csv")), bench.state_model(), bench.fleet(hours=24) / "logs"
    with environment({"POLARS_MAX_THREADS": "1"}), multiprocessing.get_context("spawn").Pool(cores) as pool:
        pool.map(parse, files[: 2 * cores], chunksize=1)
        times = {"Polars merely parsing": seconds(partial(pool.map, parse, files, chunksize=4))}
    calls = {
        "preprocess wear": partial(millsight.preprocess, "wear", bench.cuts()),
        "score": partial(millsight.score, model, logs),
    }
    for where, context in (("threads", nullcontext), ("Ray", warm_ray)):
        with environment({"RAY_OVERRIDE_RESOURCES": f'{{"CPU": {cores}, "GPU": 0}}'}), context():
            millsight.score(model, bench.fleet(hours=2) / "logs", bench.fresh("out"))  # the first imports
            for name, call in calls.items():
                turns = [seconds(partial(call, bench.fresh("out"))) for _ in range(bench.repeats)]
                times[f"{name} on {where}"] = statistics.median(turns)
    print(f"{cores} cores:", "; ".join(f"{name} {each:.3g} s" for name, each in times.items()), flush=True)


def run(bench: Bench) -> None:
    bench.cuts(), bench.state_model(), bench.fleet(hours=24)
    usable = sorted(os.sched_getaffinity(0))
    for cores in (2**power for power in reversed(range(len(usable).bit_length()))):
        pinned = ["taskset", "--cpu-list", ",".join(map(str, usable[:cores]))]
        arguments = [str(each) for each in (cores, bench.work, bench.repeats, bench.cuts())]
        with environment({"CUDA_VISIBLE_DEVICES": ""}):
            run_process([*pinned, sys.executable, "-m", __name__, *arguments], check=True)


if __name__ == "__main__":
    measure(Bench(Path(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4])), int(sys.argv[1]))
