"""Each command as a user waits for it: from the CLI, from Python, as a Ray job and on S3.

The last two use the tests' cluster, which needs root, and SeaweedFS's ``weed`` on PATH.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import polars as pl
from benchmarks.speed.harness import Bench, python, seconds
from tests.cluster.rig import CHECKOUT, Cluster, SeaweedFS, cli, succeed

import millsight
from millsight.filesystems.s3 import S3


@dataclass(frozen=True)
class Call:
    command: str
    inputs: list[Path | str]
    options: dict[str, object] = field(default_factory=dict)
    out: str | None = "out"

    def paths(self, folder: Path | str) -> list[Path | str]:
        return [*self.inputs, *([f"{folder}/{self.out}"] if self.out else [])]

    def words(self, folder: Path | str) -> list[Path | str]:
        options = (f"--{name}" + f"={value}" * (value is not True) for name, value in self.options.items())
        return [*self.paths(folder), *options]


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


def reshaped(logs: Path, out: Path) -> None:
    """A fleet's logs as a historian exports them: a column for each machine, or a row for each tag."""
    files = sorted(logs.rglob("*.csv"))
    rows = pl.concat(pl.read_csv(file).with_columns(machine=pl.lit(file.parent.name)) for file in files)
    out.mkdir()
    rows.pivot("machine", index="time", values="power_w").sort("time").write_csv(out / "wide.csv")
    long = rows.sort("time").select("time", "machine", tag=pl.lit("power_w"), value="power_w")
    long.write_csv(out / "long.csv")


def calls(bench: Bench) -> dict[str, Call]:
    tiny = bench.made("tiny", lambda out: millsight.simulate("cutters", out, cuts=60, rows=200))
    dataset = bench.made("tiny-dataset", partial(millsight.preprocess, "wear", tiny))
    model = bench.made("tiny-model", partial(millsight.train, dataset))
    many = bench.made("many", partial(many_files, tiny / "c1/c1/c_1_001.csv"))
    huge = bench.made("huge", partial(one_file, bench.fleet(hours=24) / "logs"))
    results = bench.made("huge-results", partial(millsight.score, bench.state_model(), huge))
    hour = bench.fleet(machines=1, hours=1) / "logs"
    week = bench.made("week", lambda out: millsight.simulate("fleet", out, hours=168, rate_hz=1, seed=11)) / "logs"
    forms, history = (
        bench.made("forms", partial(reshaped, week)),
        bench.made("history", partial(millsight.score, "auto", week)),
    )
    measured = bench.work / "measured.csv"
    measured.write_text("tool,cut,wear_um\n" + "".join(f"c{n},20,95\nc{n},40,120\n" for n in (1, 4, 6)))
    every = {
        "preprocess, 180 tiny cuts": Call("preprocess", ["wear", tiny]),
        "train on them": Call("train", [dataset]),
        "train cca-cnn, one epoch": Call("train", [dataset], {"arch": "cca-cnn", "epochs": 1}),
        "evaluate": Call("evaluate", [dataset]),
        "tune, four trials": Call("tune", [dataset], {"trials": 4}),
        "score them": Call("score", [model, tiny]),
        "score them, with measurements": Call("score", [model, tiny], {"measurements": measured, "report": True}),
        "label an hour of one machine": Call("label", [hour], out="labels.csv"),
        "score that hour": Call("score", [bench.state_model(), hour]),
        "score auto, that hour": Call("score", ["auto", hour], {"report": True}),
        "score auto, a fleet's week at 1 Hz": Call("score", ["auto", week], {"report": True}),
        "score auto, that week as a wide table": Call(
            "score", ["auto", forms / "wide.csv"], {"wide": True, "unit": "W"}
        ),
        "score auto, that week as a long table": Call("score", ["auto", forms / "long.csv"]),
        "report a day of that week": Call("report", [history], {"since": "2026-01-07", "until": "2026-01-08"}, None),
        "label that week, for review": Call("label", [week], {"review": True}, "labels.csv"),
        "preprocess, 50,000 tiny cuts": Call("preprocess", ["wear", many]),
        "score 50,000 tiny cuts": Call("score", [model, many]),
        "inspect 50,000 tiny cuts": Call("inspect", [many], out=None),
        "preprocess, a fleet-day in one file": Call("preprocess", ["state", huge]),
        "score that file": Call("score", [bench.state_model(), huge]),
        "label that file": Call("label", [huge], out="labels.csv"),
        "inspect that file": Call("inspect", [huge / "fleet.csv"], out=None),
        "report its results": Call("report", [results], out=None),
        "export them": Call("export", [results]),
    }
    return {title: call for title, call in every.items() if re.search(bench.match, title)}


def from_cli(call: Call, folder: Path | str) -> float:
    return seconds(partial(python, "-m", "millsight", call.command, *call.words(folder)))


def from_python(call: Call, folder: Path) -> float:
    """A private Ray that the call starts is not left to serve the next."""
    import ray

    taken = seconds(partial(getattr(millsight, call.command), *call.paths(folder), **call.options))
    ray.shutdown()
    return taken


@contextmanager
def as_jobs(bench: Bench) -> Iterator[Callable[[Call, Path], float | None]]:
    """On a head that is already up, from `ray job submit` to the job's end."""

    def submit(call: Call, folder: Path) -> float | None:
        script = f"jobs/{call.command}.py"
        return job("python", script, *call.words(folder)) if (CHECKOUT / script).exists() else None

    def job(*command: Path | str) -> float:
        return seconds(lambda: succeed(cluster.submit("--working-dir", ".", "--", *command, cwd=CHECKOUT)))

    with Cluster(bench.work) as cluster:
        cluster.start_head()
        print(f"a job that does nothing: {job('true'):.1f} s")
        yield submit


@contextmanager
def on_s3(bench: Bench) -> Iterator[Callable[[Call, Path], float]]:
    """The CLI with every path in a bucket. The server shares this machine's cores."""

    def url(path: Path) -> str:
        return f"s3://plant/{path.relative_to(bench.work)}"

    def uploaded(path: Path) -> str:
        if not S3().exists(url(path)):
            S3().put(str(path), url(path), recursive=True, batch_size=8)
        return url(path)

    def remote(call: Call, folder: Path) -> float:
        inputs = [uploaded(each) if isinstance(each, Path) else each for each in call.inputs]
        return from_cli(replace(call, inputs=inputs), url(folder))

    (store := bench.fresh("s3")).mkdir()
    server = SeaweedFS(store)
    with patch.dict(os.environ, server.env):
        S3.clear_instance_cache()
        try:
            server.start()
            yield remote
        finally:
            server.stop()


def run(bench: Bench) -> None:
    for arguments in (["--help"], ["score", "--mistyped"]):
        taken = seconds(partial(subprocess.run, cli(*arguments), capture_output=True))
        print(f"{' '.join(arguments)}: {taken:.2f} s")

    def rerun(call: Call, folder: Path) -> float | None:
        return from_cli(call, folder) if call.out == "out" else None

    def time_all(name: str, timed: Callable[[Call, Path], float | None], outputs: Path) -> None:
        for number, (title, call) in enumerate(every.items()):
            if taken := timed(call, outputs / str(number)):
                print(f"{name:8}{title:40}{taken:7.1f} s", flush=True)

    every = calls(bench)
    time_all("CLI", from_cli, outputs := bench.fresh("outputs"))
    time_all("rerun", rerun, outputs)
    time_all("Python", from_python, bench.fresh("outputs"))
    for name, way in {"job": as_jobs, "S3": on_s3}.items():
        with way(bench) as timed:
            time_all(name, timed, bench.fresh("outputs"))
