"""Print the median ratio of each case: python -m benchmarks.speed [CASE ...] [--repeats N] [--phm2010 FOLDER]."""

import argparse
from importlib import import_module
from pathlib import Path

from benchmarks.speed.harness import Bench

CASES = ("cuts", "scalograms", "alexnet", "cca_cnn", "sweep", "scoring", "interfaces", "growth", "nights")
ON_REQUEST = ("gpu", "cores")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("cases", nargs="*", default=CASES, metavar="CASE", help=", ".join(CASES + ON_REQUEST))
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--phm2010", type=Path, help="PHM2010's raw cuts; by default 1 GB of them is simulated")
parser.add_argument("--work", type=Path, default=Path("build/bench"), help="where inputs are made and kept")
parser.add_argument("--match", default="", help="of `interfaces`, only the rows whose title has this pattern")
options = parser.parse_args()
bench = Bench(options.work.resolve(), options.repeats, options.phm2010, options.match)
for case in options.cases:
    import_module(f"benchmarks.speed.{case}").run(bench)
