"""``preprocess wear`` on PHM2010's format."""

import multiprocessing
import os
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
from benchmarks.speed.harness import Bench, python, warm_ray

import millsight


def parse(file: Path) -> int:
    return len(pl.read_csv(file, has_header=False, schema=dict.fromkeys("abcdefg", pl.Float32), quote_char=None))


def run(bench: Bench) -> None:
    source = bench.cuts()
    files = sorted(source.rglob("c_*.csv"))
    script = partial(python, Path(__file__).with_name("plain_cuts.py"))

    def command() -> None:
        python("-m", "millsight", "preprocess", "wear", source, bench.fresh("out"))

    def call() -> None:
        millsight.preprocess("wear", source, bench.fresh("out"))

    bench.compare(
        f"preprocess wear, {sum(file.stat().st_size for file in files) / 1e9:.1f} GB, whole command",
        command,
        {
            "a pipeline on ray.data.read_csv": partial(script, "ray", source, bench.work / "ray.parquet"),
            "a pandas script": partial(script, "pandas", source, bench.work / "pandas.parquet"),
            "Millsight made to start a private Ray": patch.dict(os.environ, RAY_ADDRESS="local")(command),
        },
    )
    ours = millsight.inspect(bench.work / "out").table("samples").sort("file")["windows"].explode()
    for way in ("ray", "pandas"):
        theirs = pl.read_parquet(bench.work / f"{way}.parquet").sort("file")["windows"].explode()
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)

    with patch.dict(os.environ, POLARS_MAX_THREADS="1"):
        pool = multiprocessing.get_context("spawn").Pool()
    parsing = {"Polars merely parsing, in a process for each core": partial(pool.map, parse, files, chunksize=4)}
    with pool:
        pool.map(parse, files[:16], chunksize=1)
        for where, context in (("with no Ray", nullcontext), ("on a warm Ray", warm_ray)):
            with context():
                millsight.preprocess("wear", files[0].parent, bench.fresh("out"))
                bench.compare(f"the same, leaving out start-up, {where}", call, parsing)
