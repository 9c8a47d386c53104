"""Wrote ``format_1.tar.xz``. It must run with the Millsight of commit 5d52d63: ``python write_format_1.py FOLDER``.

The archive holds small simulated sources, and every kind of output that that release made of them.
"""

import shutil
import sys
import tarfile
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from pathlib import Path

import polars as pl

import millsight

TARIFF = {"price_per_kwh": 0.25, "currency": "EUR"}
TRAINING = {
    "forest": {"trees": 3, "examples": 60},
    "forests": {"trees": 3},
    "unet": {"width": 4, "examples": 8, "epochs": 1},
}
SEARCH = {"forest": {"min_leaf": [4, 8]}}


def write_state(out: Path, scratch: Path) -> None:
    """One log runs over midnight in Berlin and in UTC, one has a gap of days, and one has no clock."""
    millsight.simulate("fleet", scratch, machines=2, hours=1.5, rate_hz=1)
    small = {"window": 16, "scales": 2, "labels": scratch / "labels.csv"}
    millsight.preprocess("state", scratch / "logs", out / "dataset", **small)
    power = pl.read_csv(scratch / "logs/m01/2026-01-05.csv")["power_w"].round()

    def log(name: str, start: datetime, rows: slice) -> None:
        times = [start + timedelta(seconds=second) for second in range(len(power[rows]))]
        (out / "logs" / name).parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame({"time": times, "power_w": power[rows]}).write_csv(out / "logs" / name, datetime_format="%FT%TZ")

    log("mill/a.csv", datetime(2026, 1, 31, 22, 52, tzinfo=UTC), slice(5000))
    log("lathe/a.csv", datetime(2026, 1, 30, 9, tzinfo=UTC), slice(1000, 2000))
    log("lathe/b.csv", datetime(2026, 2, 2, 9, tzinfo=UTC), slice(2000, 3000))
    (out / "logs/saw").mkdir()
    power[3000:3600].to_frame().write_csv(out / "logs/saw/a.csv")
    for arch in ("forest", "unet"):
        millsight.train(out / "dataset", out / arch, arch=arch, holdout="m02", training=TRAINING)
        options = {"timezone": "Europe/Berlin", "tariff": TARIFF, "rate": 1}
        millsight.score(out / arch, out / "logs", out / f"{arch}-results", **options)


def write_wear(out: Path) -> None:
    millsight.simulate("cutters", out / "cuts", cuts=12, rows=30)
    rows = [f"{tool},{cut},{15 * cut}" for tool in ("c1", "c4", "c6") for cut in range(1, 13)]
    (out / "wear.csv").write_text("\n".join(["tool,cut,wear_um", *rows]))
    millsight.preprocess("wear", out / "cuts", out / "dataset", labels=out / "wear.csv", wear_limit_um=150, window=10)
    for arch in ("forests", "counting"):
        millsight.train(out / "dataset", out / arch, arch=arch, holdout="c6", training=TRAINING)
        millsight.score(out / arch, out / "cuts", out / f"{arch}-results")
    for tool in ("c1", "c4", "c6"):
        (out / f"cuts/{tool}/{tool}_wear.csv").unlink()


if __name__ == "__main__":
    assert find_spec("millsight.files"), "this is not the first release"
    root = Path(sys.argv[1])
    write_state(root / "state", root / "fleet")
    write_wear(root / "wear")
    for task in ("state", "wear"):
        dataset, quick = root / task / "dataset", {"arch": "forest", "training": TRAINING, "folds": 2}
        millsight.evaluate(dataset, root / task / "evaluation", **quick)
        millsight.tune(dataset, root / task / "sweep", trials=2, search=SEARCH, **quick)
    for work in list(root.rglob("_work")):
        shutil.rmtree(work / "leases" if work.parent.name == "forests-results" else work)

    def anonymous(info: tarfile.TarInfo) -> tarfile.TarInfo:
        return info.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(Path(__file__).with_name("format_1.tar.xz"), "w:xz") as archive:
        for task in ("state", "wear"):
            archive.add(root / task, task, filter=anonymous)
