"""Time and memory of ``score`` on Ray, at one size and at ten times it."""

import threading
from functools import partial

import psutil
from benchmarks.speed.harness import Bench, seconds, warm_ray

import millsight


def measure(title: str, call: partial) -> None:
    peaks, stop, driver = {"worker": 0, "driver": 0}, threading.Event(), psutil.Process()

    def watch() -> None:
        while not stop.wait(0.1):
            workers = [each for each in driver.children(recursive=True) if each.is_running() and "ray::" in each.name()]
            for name, processes in (("worker", workers), ("driver", [driver])):
                peaks[name] = max([peaks[name], *(each.memory_info().rss for each in processes)])

    watcher = threading.Thread(target=watch)
    with warm_ray():
        watcher.start()
        taken = seconds(call)
        stop.set()
        watcher.join()
    print(
        f"{title}: {taken:.1f} s, " + ", ".join(f"{name} {peak / 1e6:.0f} MB" for name, peak in peaks.items()),
        flush=True,
    )


def run(bench: Bench) -> None:
    measure("preprocess wear", partial(millsight.preprocess, "wear", bench.cuts(), bench.fresh("out")))
    for hours in (24, 240):
        call = partial(millsight.score, bench.state_model(), bench.fleet(hours=hours) / "logs", bench.fresh("out"))
        measure(f"score, 20 machines × {hours} hours", call)
