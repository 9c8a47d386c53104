"""Two Ray workers against one, leaving out start-up."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks.speed.harness import Bench, seconds, warm_ray

import millsight


def on_workers(count: int, call: Callable[[Path], object], bench: Bench) -> float:
    with patch.dict(os.environ, RAY_OVERRIDE_RESOURCES=f'{{"CPU": {count}}}'), warm_ray():
        call(bench.fresh("out"))
        return seconds(partial(call, bench.fresh(f"out-{count}")))


def run(bench: Bench) -> None:
    calls = {
        "preprocess wear": partial(millsight.preprocess, "wear", bench.cuts()),
        "score": partial(millsight.score, bench.state_model(), bench.fleet(hours=24) / "logs"),
    }
    for name, call in calls.items():
        two, one = (partial(on_workers, count, call, bench) for count in (2, 1))
        bench.compare(f"{name} on two workers", two, {"one worker": one})
        assert len({millsight.inspect(bench.work / f"out-{count}").output.version for count in (1, 2)}) == 1
