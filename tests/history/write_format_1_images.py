"""Wrote ``format_1_images.tar.xz``: an image network of commit 5d52d63, a log, and its results.

It must run with that commit's Millsight: ``python write_format_1_images.py FOLDER``.
"""

import shutil
import sys
import tarfile
from importlib.util import find_spec
from pathlib import Path

import millsight

if __name__ == "__main__":
    assert find_spec("millsight.files"), "this is not the first release"
    root = Path(sys.argv[1])
    millsight.simulate("fleet", root / "fleet", machines=2, hours=1.5, rate_hz=1)
    millsight.preprocess("state", root / "fleet/logs", root / "dataset", labels=root / "fleet/labels.csv")
    millsight.train(
        root / "dataset", root / "model", arch="lenet5", training={"lenet5": {"examples": 300, "epochs": 3}}
    )
    shutil.copytree(root / "fleet/logs/m02", root / "logs/m02")
    millsight.score(root / "model", root / "logs", root / "results")
    with tarfile.open(Path(__file__).with_name("format_1_images.tar.xz"), "w:xz") as archive:
        for name in ("model", "logs", "results"):
            shutil.rmtree(root / name / "_work", ignore_errors=True)
            archive.add(
                root / name, name, filter=lambda info: info.replace(uid=0, gid=0, uname="", gname="", deep=False)
            )
