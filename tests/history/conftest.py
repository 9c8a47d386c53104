"""A slow fleet, so that a month of it is small: a reading every ten seconds."""

import shutil
import tarfile
from pathlib import Path

import polars as pl
import pytest

import millsight
from history.plant import Shop


@pytest.fixture(scope="session")
def slow_fleet(work):
    millsight.simulate("fleet", work / "slow", machines=3, hours=12, rate_hz=1)
    millsight.preprocess(
        "state", work / "slow/logs", work / "slow/dataset", labels=work / "slow/labels.csv", grid_hz=0.1
    )
    quick = {"unet": {"width": 8, "examples": 40, "epochs": 4}}
    millsight.train(work / "slow/dataset", work / "slow/unet", training=quick)
    millsight.train(work / "slow/dataset", work / "slow/threshold", arch="threshold")
    return work / "slow"


@pytest.fixture(scope="session")
def power(slow_fleet):
    return pl.concat(map(pl.read_csv, sorted(slow_fleet.glob("logs/*/*.csv"))))["power_w"].to_numpy()[::10]


@pytest.fixture
def shop(slow_fleet, power, tmp_path):
    return Shop(tmp_path, slow_fleet / "unet", power)


@pytest.fixture(scope="session")
def _released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def released(_released, tmp_path):
    """What commit 5d52d63 wrote; see ``write_format_1.py``."""
    return shutil.copytree(_released, tmp_path / "released")
