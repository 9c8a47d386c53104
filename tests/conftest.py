"""Small simulated sources, and the datasets and models made of them, built once. Tests must not change them."""

import os
import shutil
from pathlib import Path

import pytest

import millsight
from cluster.rig import require
from millsight.cluster import connection

SHARED = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def no_plant_file(tmp_path_factory):
    """Keep the checkout's own millsight.yaml, and any cluster of the user's, out of the tests."""
    empty = tmp_path_factory.mktemp("plant") / "millsight.yaml"
    empty.touch()
    os.environ["MILLSIGHT_CONFIG"] = str(empty)
    os.environ.pop("RAY_ADDRESS", None)


@pytest.fixture(scope="module")
def on_ray():
    """An embedded Ray. While it is up, even the smallest work goes through it."""
    connection.connect()
    yield
    import ray

    ray.shutdown()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    require(path := shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="session")
def real_data():
    if not SHARED.exists():
        pytest.skip("the real data is absent")
    return SHARED


@pytest.fixture(scope="session")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("work")


@pytest.fixture(scope="session")
def cutters(work):
    """c1, c4 and c6, each of 40 cuts, with labels that put them through all three stages."""
    millsight.simulate("cutters", work / "cutters", cuts=40, rows=600)
    rows = ["tool,cut,wear_um"]
    for tool in ("c1", "c4", "c6"):
        for line in (work / "cutters" / tool / f"{tool}_wear.csv").read_text().splitlines()[1:]:
            cut, *flutes = line.split(",")
            rows.append(f"{tool},{cut},{sum(map(float, flutes)) / 3}")
    (work / "wear.csv").write_text("\n".join(rows))
    return work / "cutters"


@pytest.fixture(scope="session")
def wear_dataset(work, cutters):
    millsight.preprocess("wear", cutters, work / "wear-dataset", labels=work / "wear.csv", wear_limit_um=150)
    return work / "wear-dataset"


@pytest.fixture(scope="session")
def wear_model(work, wear_dataset):
    millsight.train(wear_dataset, work / "wear-model", holdout="c6", training={"forests": {"trees": 30}})
    return work / "wear-model"


@pytest.fixture(scope="session")
def fleet(work):
    """m01 to m04, for an hour at 10 Hz: `logs/` and `labels.csv`."""
    millsight.simulate("fleet", work / "fleet", machines=4, hours=1, rate_hz=10)
    return work / "fleet"


@pytest.fixture(scope="session")
def state_dataset(work, fleet):
    millsight.preprocess("state", fleet / "logs", work / "state-dataset", labels=fleet / "labels.csv")
    return work / "state-dataset"


@pytest.fixture(scope="session")
def state_model(work, state_dataset):
    """A forest, which is quick and needs no Ray."""
    quick = {"forest": {"trees": 10, "examples": 500}}
    millsight.train(state_dataset, work / "state-model", arch="forest", holdout="m04", training=quick)
    return work / "state-model"
