"""Whole commands on 1, 2, 4, … of this machine's cores, beside a process pool that only parses the cuts."""

import multiprocessing
import os
import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from benchmarks.speed.cuts import parse
from benchmarks.speed.harness import Bench, python, seconds

from millsight.cluster.connection import environment


@contextmanager
def only(cores: list[int]) -> Iterator[None]:
    """For the processes that start within the block."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        with environment({"CUDA_VISIBLE_DEVICES": ""}):
            yield
    finally:
        os.sched_setaffinity(0, before)


def run(bench: Bench) -> None:
    cuts, model, logs = bench.cuts(), bench.state_model(), bench.fleet(hours=72) / "logs"
    files = sorted(cuts.rglob("c_*.csv"))

    def parsing() -> float:
        """Leaving out the pool's start."""
        with environment({"POLARS_MAX_THREADS": "1"}), multiprocessing.get_context("spawn").Pool(cores) as pool:
            pool.map(parse, files[: 4 * cores], chunksize=1)
            return seconds(partial(pool.map, parse, files, chunksize=4))

    def command(*words: object) -> Callable[[], float]:
        return lambda: seconds(partial(python, "-m", "millsight", *words, bench.fresh("out")))

    calls = {
        "Polars merely parsing": parsing,
        "preprocess wear": command("preprocess", "wear", cuts),
        "preprocess state": command("preprocess", "state", logs),
        "score": command("score", model, logs),
    }
    usable = sorted(os.sched_getaffinity(0))
    for cores in (2**power for power in reversed(range(len(usable).bit_length()))):
        with only(usable[:cores]):
            times = {name: statistics.median(call() for _ in range(bench.repeats)) for name, call in calls.items()}
        print(f"{cores} cores:", "; ".join(f"{name} {each:.3g} s" for name, each in times.items()), flush=True)
