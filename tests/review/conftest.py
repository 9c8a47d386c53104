import shutil

import numpy as np
import polars as pl
import pytest

from millsight.simulate.fleet import simulate_machine, write_fleet
from review.reviewer import AUTUMN, LONG_NAME, Reviewer, make_page


@pytest.fixture
def reviewer(browser):
    """Opens pages in one browser profile, and at the end finds that none had an error."""
    context, users = browser.new_context(offline=True, timezone_id="Asia/Tokyo"), []
    yield lambda *args: users.append(Reviewer(context, *args)) or users[-1]
    context.close()
    assert not [problem for user in users for problem in user.problems]


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    """Three folders, each with `logs`, `labels.csv` and its page."""
    root = tmp_path_factory.mktemp("review")
    write_fleet(str(root / "fleet"), machines=2, hours=0.25, rate_hz=10)
    (root / "fleet/labels.csv").rename(root / "fleet/truth.csv")

    (root / "one_run/logs/mill").mkdir(parents=True)
    power = simulate_machine(0, hours=0.2, rate_hz=10)[0][-500:]
    pl.DataFrame({"power_w": power}).write_csv(root / "one_run/logs/mill/a.csv")
    rows = ["0,10,standby", "10,20,spindle_idle", "20,30,air_cutting", "40,45,cutting", "45,45.02,Set up"]
    lines = "".join(f"mill/a.csv,{row},model\n" for row in (*rows, "45.02,50,cutting"))
    (root / "one_run/labels.csv").write_text(f"file,start_s,end_s,state,labelled_by\n{lines}")

    (root / "autumn/logs").mkdir(parents=True)
    power = simulate_machine(0, hours=3, rate_hz=1)[0]
    log = {"time": AUTUMN.timestamp() + np.arange(len(power)), "machine": LONG_NAME, "power_w": power}
    pl.DataFrame(log).write_csv(root / "autumn/logs/all.csv")

    make_page(root / "fleet/labels.csv")
    make_page(root / "one_run/labels.csv", rate=10, state_map="7=Tool change", working_states="probing")
    make_page(root / "autumn/<b>.csv", timezone="Europe/Berlin")
    return root


@pytest.fixture
def fleet(made, tmp_path):
    return shutil.copytree(made / "fleet", tmp_path / "fleet") / "labels.csv"


@pytest.fixture
def one_run(made, tmp_path):
    """Fifty seconds with no clock, and someone's own labels with a gap and a very short band."""
    return shutil.copytree(made / "one_run", tmp_path / "one_run") / "labels.csv"


@pytest.fixture
def autumn(made, tmp_path):
    return shutil.copytree(made / "autumn", tmp_path / "autumn") / "<b>.csv"
