"""The review page, in a real browser, from the `label` stage to a file that `preprocess` reads."""

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from millsight.config.settings import LabelSettings, PreprocessSettings
from millsight.pipelines.label import label
from millsight.pipelines.preprocess import preprocess
from millsight.report import review
from millsight.simulate.fleet import simulate_machine, write_fleet
from millsight.state.drafting import sheet, stretches

TO_PIXEL = "x => plot.getBoundingClientRect().x + plot._fullLayout.xaxis._offset + plot._fullLayout.xaxis.l2p(x)"


class Reviewer:
    """Uses the page with the mouse. Times are seconds on the plot's axis."""

    def __init__(self, browser, labels):
        self.labels, self.page, self.problems = labels, browser.new_page(offline=True), []
        self.page.on("pageerror", lambda error: self.problems.append(error))
        self.page.on("request", lambda sent: sent.url.startswith(("file:", "blob:")) or self.problems.append(sent.url))
        self.page.goto(labels.with_suffix(".html").as_uri())
        self.page.wait_for_selector("#plot .js-line")
        self.data = self.page.evaluate("() => JSON.parse(document.getElementById('data').textContent)")

    def _pixel(self, seconds):
        box = self.page.locator("#plot").bounding_box()
        return self.page.evaluate(TO_PIXEL, seconds), box["y"] + box["height"] / 3

    def click(self, seconds, tip):
        self.page.mouse.move(*self._pixel(seconds), steps=2)
        expect(self.page.locator("#plot .hovertext")).to_contain_text(tip)
        self.page.mouse.click(*self._pixel(seconds))

    def drag(self, start, end):
        self.page.mouse.move(*self._pixel(start), steps=2)
        self.page.mouse.down()
        self.page.mouse.move(*self._pixel(end), steps=5)
        self.page.mouse.up()

    def press(self, name):
        self.page.locator("header, main").get_by_role("button", name=name).click()

    def save(self, button="Save labels"):
        with self.page.expect_download() as download:
            self.press(button)
        download.value.save_as(saved := self.labels.with_name("saved.csv"))
        assert not self.problems
        return saved


@pytest.fixture
def fleet(tmp_path):
    write_fleet(str(tmp_path / "fleet"), machines=2, hours=0.25, rate_hz=10)
    label(str(tmp_path / "fleet/logs"), str(tmp_path / "labels.csv"), LabelSettings(), review=True)
    return tmp_path


@pytest.fixture
def one_run(tmp_path):
    """Fifty seconds with no clock, and someone's own labels with a gap."""
    (tmp_path / "logs/mill").mkdir(parents=True)
    pl.DataFrame({"power_w": simulate_machine(0, hours=0.2, rate_hz=10)[0][-500:]}).write_csv(
        tmp_path / "logs/mill/a.csv"
    )
    rows = ["0,10,standby,model", "10,20,spindle_idle,model", "20,30,air_cutting,model", "40,50,cutting,model"]
    (tmp_path / "labels.csv").write_text(
        "file,start_s,end_s,state,labelled_by\n" + "".join(f"mill/a.csv,{row}\n" for row in rows)
    )
    label(str(tmp_path / "logs"), str(tmp_path / "labels.csv"), LabelSettings(rate=10), review=True)
    return tmp_path


def read(path):
    return sheet.read(str(path), LabelSettings())


def in_seconds(path):
    rows = read(path).select("start_ns", "end_ns", "state", "drafted").rows()
    return [(round(start / 1e9), round(end / 1e9), state, drafted) for start, end, state, drafted in rows]


def test_saving_with_no_change_gives_back_the_same_file(browser, fleet):
    assert Reviewer(browser, fleet / "labels.csv").save().read_bytes() == (fleet / "labels.csv").read_bytes()


def test_a_click_changes_a_state_and_a_drag_moves_a_boundary_or_fills_a_gap(browser, one_run):
    user = Reviewer(browser, one_run / "labels.csv")
    user.drag(20, 24)
    expect(user.page.locator("#status")).to_contain_text("not saved")
    user.click(45, "cutting (model-labelled)")
    user.press("air_cutting")
    user.drag(33, 37)
    user.press("standby")
    assert in_seconds(user.save()) == [
        (0, 10, "standby", True),
        (10, 24, "spindle_idle", False),
        (24, 30, "air_cutting", False),
        (33, 37, "standby", False),
        (40, 50, "air_cutting", False),
    ]


def test_leaving_out_and_undoing(browser, one_run):
    user = Reviewer(browser, one_run / "labels.csv")
    user.click(5, "standby")
    user.press("leave out")
    user.page.keyboard.press("c")
    expect(user.page.locator("#status")).to_contain_text("1 of 1")
    user.press("Undo")
    assert in_seconds(user.save()) == in_seconds(one_run / "labels.csv")[1:]


def test_confirmed_stretches_reach_preprocess_and_go_to_the_back_of_the_queue(browser, fleet):
    user = Reviewer(browser, fleet / "labels.csv")
    doubts = [stretch["doubt"] for stretch in user.data["stretches"]]
    assert doubts == sorted(doubts, reverse=True) and doubts[0] > doubts[-1]
    user.press("Confirm")
    user.press("Confirm")
    only_checked = read(user.save("Save checked rows only"))
    before, after = read(fleet / "labels.csv"), read(saved := user.save())

    length = (pl.col("end_ns") - pl.col("start_ns")).sum()
    assert after.group_by("state").agg(length).sort("state").equals(before.group_by("state").agg(length).sort("state"))
    assert only_checked.equals(after.filter(~pl.col("drafted"))) and 90e9 < only_checked.select(length).item() <= 120e9
    assert saved.read_bytes() == sheet.to_csv(after)
    dataset = preprocess(
        "state", str(fleet / "fleet/logs"), str(fleet / "dataset"), PreprocessSettings(labels=str(saved))
    )
    assert "model-labelled" in dataset.manifest.origin

    label(str(fleet / "fleet/logs"), str(saved), LabelSettings(), review=True)
    places = [
        [(each["machine"], each["start"]) for each in page.data["stretches"]]
        for page in (user, Reviewer(browser, saved))
    ]
    assert places[1][:5] == places[0][2:7]


def test_a_long_labels_file_is_asked_for_and_another_is_refused(browser, fleet, monkeypatch):
    monkeypatch.setattr(review, "CARRIED_BYTES", 100)
    monkeypatch.setattr(stretches, "PER_PAGE", 2)
    label(str(fleet / "fleet/logs"), str(fleet / "labels.csv"), LabelSettings(), review=True)
    user = Reviewer(browser, fleet / "labels.csv")
    assert user.data["gzipped"] is None
    assert sorted(stretch["machine"] for stretch in user.data["stretches"]) == ["m01", "m02"]
    choices = [fleet / "labels.csv", fleet / "fleet/labels.csv"]
    user.page.on("filechooser", lambda chooser: chooser.set_files(choices.pop()))
    user.press("Save labels")
    expect(user.page.locator("#status")).to_contain_text("Not saved")
    assert user.save().read_bytes() == (fleet / "labels.csv").read_bytes()


def test_names_stay_text_in_the_page_and_in_a_spreadsheet(browser, tmp_path):
    name = '=1+1 "ü", </script><img src=x onerror=alert(1)>'
    power = simulate_machine(0, hours=0.1, rate_hz=5)[0]
    (tmp_path / "logs").mkdir()
    log = {"time": 1.8e9 + np.arange(len(power)) / 5, "machine": name, "power_w": power}
    pl.DataFrame(log).write_csv(tmp_path / "logs/all.csv")
    label(str(tmp_path / "logs"), str(tmp_path / "<b>.csv"), LabelSettings(), review=True)
    user = Reviewer(browser, tmp_path / "<b>.csv")
    expect(user.page.locator("#title")).to_contain_text(name)
    expect(user.page.locator("h1")).to_have_text("Review <b>.csv")
    user.press("Confirm")
    saved = user.save()
    assert read(saved)["machine"].unique().to_list() == [name]
    assert not pl.read_csv(saved)["machine"].str.starts_with("=").any()
