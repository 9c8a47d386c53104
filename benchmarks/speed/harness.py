"""Timing in turns, and the inputs that cases share."""

import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import millsight
from millsight.cluster import connection


def seconds(call: Callable[[], object]) -> float:
    """A call's wall time or, if it returns a float, the time that it measured itself."""
    began = time.perf_counter()
    result = call()
    return result if isinstance(result, float) else time.perf_counter() - began


def python(*arguments: object) -> None:
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)


@contextmanager
def warm_ray() -> Iterator[None]:
    connection.connect()
    import ray

    try:
        yield
    finally:
        ray.shutdown()


@dataclass(frozen=True)
class Bench:
    work: Path
    repeats: int
    phm2010: Path | None
    match: str = ""
    """A pattern for the titles of the rows of ``interfaces`` to time."""

    def compare(self, title: str, ours: Callable[[], object], others: dict[str, Callable[[], object]]) -> None:
        """Run the sides in turns, and print how many times faster Millsight is than each of the others."""
        rounds = [[seconds(call) for call in (ours, *others.values())] for _ in range(self.repeats)]
        medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
        print(f"{title}: Millsight {medians[0]:.3g} s", flush=True)
        for side, name in enumerate(others, 1):
            ratio = statistics.median(times[side] / times[0] for times in rounds)
            print(f"  {ratio:7.2f}× {name} ({medians[side]:.3g} s)", flush=True)

    def fresh(self, name: str) -> Path:
        shutil.rmtree(self.work / name, ignore_errors=True)
        return self.work / name

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        """An input that is made on first use, and kept."""
        if not (ready := self.work / f"{name}.ready").exists():
            make(self.fresh(name))
            ready.touch()
        return self.work / name

    def cuts(self) -> Path:
        return self.phm2010 or self.made("cuts", lambda out: millsight.simulate("cutters", out, cuts=35, rows=220_000))

    def fleet(self, *, machines: int = 20, hours: int) -> Path:
        """Those of a day or more have faults, and are other machines than the ones that the model is trained on."""
        sizes = {"machines": machines, "hours": hours} | ({"seed": 7, "faults": hours // 8} if hours >= 24 else {})
        return self.made(f"fleet-{machines}x{hours}", lambda out: millsight.simulate("fleet", out, **sizes))

    def wear_dataset(self) -> Path:
        cutters = self.made("cutters", lambda out: millsight.simulate("cutters", out))
        return self.made("wear-dataset", lambda out: millsight.preprocess("wear", cutters, out))

    def state_dataset(self) -> Path:
        logs, labels = (self.fleet(hours=2) / name for name in ("logs", "labels.csv"))
        return self.made("state-dataset", lambda out: millsight.preprocess("state", logs, out, labels=labels))

    def state_model(self) -> Path:
        return self.made("state-model", lambda out: python("-m", "millsight", "train", self.state_dataset(), out))
