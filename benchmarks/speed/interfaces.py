"""Each command as a user waits for it: from the CLI, as a job's script, and from Python that has run it before."""

import shutil
from functools import partial
from pathlib import Path

from benchmarks.speed.harness import Bench, python, seconds

import millsight

JOBS = Path(__file__).parents[2] / "jobs"


def many_files(cut: Path, out: Path) -> None:
    for tool in range(100):
        (out / f"t{tool}").mkdir(parents=True)
        for number in range(500):
            shutil.copyfile(cut, out / f"t{tool}/{number}.csv")


def one_file(logs: Path, out: Path) -> None:
    out.mkdir()
    with (out / "fleet.csv").open("wb") as whole:
        whole.write(b"machine,time,power_w\n")
        for file in sorted(logs.rglob("*.csv")):
            name, rows = f"{file.parent.name},".encode(), file.read_bytes().partition(b"\n")[2].rstrip()
            whole.write(name + rows.replace(b"\n", b"\n" + name) + b"\n")


def run(bench: Bench) -> None:
    tiny = bench.made("tiny", lambda out: millsight.simulate("cutters", out, cuts=60, rows=200))
    dataset = bench.made("tiny-dataset", partial(millsight.preprocess, "wear", tiny))
    model = bench.made("tiny-model", partial(millsight.train, dataset))
    many = bench.made("many", partial(many_files, tiny / "c1/c1/c_1_001.csv"))
    huge = bench.made("huge", partial(one_file, bench.fleet(hours=24) / "logs"))
    hour = bench.fleet(machines=1, hours=1) / "logs"
    calls = {
        "preprocess, 180 tiny cuts": ("preprocess", "wear", tiny),
        "train on them": ("train", dataset),
        "evaluate on them": ("evaluate", dataset),
        "score them": ("score", model, tiny),
        "score an hour of one machine": ("score", bench.state_model(), hour),
        "preprocess, 50,000 tiny cuts": ("preprocess", "wear", many),
        "score them all": ("score", model, many),
        "preprocess, a fleet-day in one file": ("preprocess", "state", huge),
        "score that file": ("score", bench.state_model(), huge),
    }
    print(f"{'seconds':40}{'CLI':>8}{'job':>8}{'Python':>8}{'rerun':>8}")
    for title, (command, *arguments) in calls.items():
        ways = (
            partial(python, "-m", "millsight", command),
            partial(python, JOBS / f"{command}.py"),
            getattr(millsight, command),
        )
        is_large = arguments[-1] in (many, huge)  # the interfaces differ only in start-up
        times = [
            f"{seconds(partial(way, *arguments, bench.fresh('out'))):8.2f}" for way in ways[: 1 if is_large else 3]
        ]
        print(
            f"{title:40}{''.join(times):24}{seconds(partial(ways[0], *arguments, bench.work / 'out')):8.2f}", flush=True
        )
    results = bench.work / "out"
    for arguments in (
        ["--help"],
        ["inspect", huge / "fleet.csv"],
        ["report", results],
        ["export", results, bench.fresh("csv")],
    ):
        print(f"{arguments[0]:40}{seconds(partial(python, '-m', 'millsight', *arguments)):8.2f}", flush=True)
