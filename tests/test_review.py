"""The review page, in a real browser, from the `label` stage to a file that `preprocess` reads."""

import shutil
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from millsight.config.settings import LabelSettings, PreprocessSettings
from millsight.pipelines.label import label
from millsight.pipelines.preprocess import preprocess
from millsight.report import review
from millsight.report.blocks import colour
from millsight.simulate.fleet import simulate_machine, write_fleet
from millsight.state.drafting import outline, sheet, stretches

LONG_NAME = '=1+1 "ü", </script><img src=x onerror=alert(1)>' + "_horizontal_machining_centre" * 3
AUTUMN = datetime(2026, 10, 24, 23, 30, tzinfo=UTC)
"""01:30 in Berlin, where 02:00 to 03:00 then comes twice."""
PICKER = """
globalThis.showOpenFilePicker = async () => {
  const path = await choose();
  if (!path) throw new DOMException("", "AbortError");
  return [{
    requestPermission: async () => "granted",
    getFile: async () => new File([await readFile(path)], path.split("/").at(-1)),
    createWritable: async () => ({ write: async (blob) => writeFile(path, await blob.text()), close() {} }),
  }];
};
"""
"""No test can work the system's own dialog, so this stands in for it, on real files."""


class Reviewer:
    """Uses a page. `chosen` is the file that they pick when asked."""

    def __init__(self, context, labels, script=PICKER):
        self.labels = self.chosen = labels
        self.page, self.problems, self.write = context.new_page(), [], lambda text: self.chosen.write_text(text)
        self.page.on("pageerror", lambda error: self.problems.append(error))
        self.page.on("request", lambda sent: sent.url.startswith(("file:", "blob:")) or self.problems.append(sent.url))
        self.page.on("filechooser", lambda chooser: chooser.set_files(self.chosen))
        self.page.expose_function("choose", lambda: self.chosen and str(self.chosen))
        self.page.expose_function("readFile", lambda _: self.chosen.read_text())
        self.page.expose_function("writeFile", lambda _, text: self.write(text))
        self.page.add_init_script(script)
        self.page.goto(labels.with_suffix(".html").as_uri())
        self.sees("#status", "checked")
        self.data = self.page.evaluate("() => JSON.parse(document.getElementById('data').textContent)")

    def sees(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text)

    def pixel(self, seconds):
        """Of `one_run`, all of which is in view."""
        box, left = self.page.locator("#plot").bounding_box(), 52
        return box["x"] + left + (box["width"] - left) * seconds / 50, box["y"] + box["height"] / 3

    def drag(self, start, end):
        self.page.mouse.move(*self.pixel(start))
        self.page.mouse.down()
        self.page.mouse.move(*self.pixel(end), steps=3)
        self.page.mouse.up()

    def press(self, name):
        self.page.locator("header, main").get_by_role("button", name=name).click()

    def keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def go(self, start, end=""):
        self.keys("Escape", "g")
        self.page.keyboard.insert_text(start)
        self.page.locator("#to").fill(end)
        self.keys("Enter")

    def save(self, answer="Saved in"):
        self.keys("s")
        self.sees("#message", answer)
        return self.chosen

    def download(self, button="Download a copy"):
        with self.page.expect_download() as download:
            self.press(button)
        assert download.value.suggested_filename != self.labels.name
        download.value.save_as(saved := self.labels.with_name(download.value.suggested_filename))
        return saved


@pytest.fixture
def reviewer(browser):
    """Opens pages in one browser profile, and at the end finds that none had an error."""
    context, users = browser.new_context(offline=True, timezone_id="Asia/Tokyo"), []
    yield lambda *args: users.append(Reviewer(context, *args)) or users[-1]
    context.close()
    assert not [problem for user in users for problem in user.problems]


@pytest.fixture(scope="module")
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


def make_page(labels, **settings):
    label(str(labels.with_name("logs")), str(labels), LabelSettings(**settings), review=True)


def read(path):
    return sheet.read(str(path), LabelSettings())


def checked(path, since=0):
    """In seconds."""
    rows = read(path).filter(~pl.col("drafted")).select("start_ns", "end_ns", "state").rows()
    return [(round(start / 1e9 - since, 1), round(end / 1e9 - since, 1), state) for start, end, state in rows]


def test_saving_with_no_change_gives_back_the_same_file(reviewer, fleet):
    assert reviewer(fleet).download().read_bytes() == fleet.read_bytes()


def test_a_click_changes_a_state_and_a_drag_moves_a_boundary_or_fills_a_gap(reviewer, one_run):
    user = reviewer(one_run)
    user.drag(20, 24)
    user.sees("#saving", "Not saved")
    user.page.mouse.click(*user.pixel(42))
    user.sees("#pointed", "cutting (model-labelled)")
    user.press("air_cutting")
    user.drag(33, 37)
    user.press("standby")
    assert checked(user.download()) == [
        (10, 24, "spindle_idle"),
        (24, 30, "air_cutting"),
        (33, 37, "standby"),
        (40, 45, "air_cutting"),
    ]


def test_a_band_narrower_than_a_pixel_can_be_clicked(reviewer, one_run):
    user = reviewer(one_run)
    x, y = user.pixel(45)
    user.page.mouse.click(x - 3, y)
    user.sees("#selection", "45 to 45.02 s (0.02 s): set_up")


def test_the_plants_own_states_are_offered_in_the_colours_of_the_reports(reviewer, one_run):
    user = reviewer(one_run)
    user.go("31", "32")
    user.press("tool_change")
    user.go("32", "33")
    user.press("set_up")
    user.go("33", "34")
    user.press("probing")
    assert checked(user.download()) == [(31, 32, "tool_change"), (32, 33, "set_up"), (33, 34, "probing")]
    user.keys("w")
    fills = user.page.locator("#plot .ribbon").evaluate_all("all => all.map((each) => each.getAttribute('fill'))")
    assert {colour("tool_change"), colour("set_up"), colour("air_cutting")} <= set(fills)


def test_the_keyboard_alone_selects_labels_moves_a_boundary_and_undoes(reviewer, one_run):
    user = reviewer(one_run)
    user.keys("ArrowRight", "x", "ArrowRight", "ArrowRight", ".", ".", ",")
    user.keys("ArrowRight", "ArrowRight", "Shift+ArrowRight", "Shift+ArrowRight", "0", "5", "u")
    user.keys("Escape", "+", "+", "e")
    user.sees("#period", "12.5 to 25 s")
    assert checked(user.download()) == [
        (0, 10, "no_data"),
        (10, 20.1, "spindle_idle"),
        (20.1, 30, "air_cutting"),
        (40, 50, "off"),
    ]


def test_a_period_is_typed_on_the_plants_clock_even_in_the_hour_that_repeats(reviewer, autumn):
    user = reviewer(autumn)
    user.go("03:10", "3:30")
    user.sees("#selection", "Sun 25 Oct 2026, 03:10 to 03:30 (20 min)")
    user.keys("5")
    for start, end, fault in [
        ("02:10", "", "occurred twice"),
        ("14:00", "14:20", "The log runs from"),
        ("03:30", "03:10", "ends before it starts"),
        ("2026-02-30 03:00", "", "not a time"),
        ("soon", "", "not a time"),
    ]:
        user.go(start, end)
        user.sees("#fault", fault)
    user.go("02:50 1st", "02:10 2nd")
    user.keys("2", "w")
    assert checked(user.save(), AUTUMN.timestamp()) == [(4800, 6000, "standby"), (9600, 10800, "cutting")]
    ticks = user.page.locator("#plot .time").all_text_contents()
    assert [tick for tick in ticks if tick.startswith("02:30")] == ["02:30 (1st)", "02:30 (2nd)"]


def test_the_whole_span_is_reduced_and_any_time_of_it_can_be_reached(reviewer, fleet, monkeypatch):
    monkeypatch.setattr(outline, "STEPS", 200)
    monkeypatch.setattr(stretches, "PER_PAGE", 1)
    make_page(fleet)
    user = reviewer(fleet)
    assert 180 <= sum(np.diff(track["steps"]).item() for track in user.data["tracks"]) / 16 <= 210
    user.page.select_option("#track", label="m02")
    user.sees("#period", "06:00 to 06:15 (UTC)")
    user.go("06:14:30")
    user.sees("#selection", "Selected")
    assert user.page.locator("#plot .signal").bounding_box()["width"] > 500


def test_a_double_or_held_press_confirms_one_stretch_and_none_that_is_out_of_view(reviewer, fleet):
    user = reviewer(fleet)
    user.page.locator("#confirm").dblclick()
    user.sees("#status", "1 of 30")
    user.page.wait_for_timeout(850)
    user.page.keyboard.down("c")
    user.page.wait_for_timeout(850)
    user.page.keyboard.down("c")
    user.page.keyboard.up("c")
    user.keys("l", "l", "e", "e", "+", "+", "c")
    user.sees("#status", "2 of 30")


def test_checks_reach_preprocess_and_are_shown_as_done_the_next_day(reviewer, fleet):
    user, before = reviewer(fleet), read(fleet)
    doubts = [stretch["doubt"] for stretch in user.data["stretches"]]
    assert doubts == sorted(doubts, reverse=True) and doubts[0] > doubts[-1]
    user.keys("c")
    only_checked, after = read(user.download("Save checked rows only")), read(user.save())

    length = (pl.col("end_ns") - pl.col("start_ns")).sum()
    lengths = [dict(rows.group_by("state").agg(length).rows()) for rows in (before, after)]
    assert lengths[1].pop("no_data") > 0 and lengths[0] == lengths[1]
    assert only_checked.equals(after.filter(~pl.col("drafted"))) and only_checked.select(length).item() == 60e9
    assert fleet.read_bytes() == sheet.to_csv(after)
    settings = PreprocessSettings(labels=str(fleet))
    dataset = preprocess("state", str(fleet.with_name("logs")), str(fleet.with_name("dataset")), settings)
    assert "model-labelled" in dataset.manifest.origin and "no_data" not in dataset.manifest.settings["states"]

    make_page(fleet)
    tomorrow = reviewer(fleet)
    tomorrow.sees("#status", "1 of 30 stretches checked, 60 s in all")
    tomorrow.sees("#stretches li:last-child", "✓ checked")
    first, second = ([(each["machine"], each["start"]) for each in day.data["stretches"]] for day in (user, tomorrow))
    assert second == [*first[1:], first[0]]


def test_work_outlasts_a_reload_and_reaches_another_tab_but_no_other_content(reviewer, fleet):
    user, other_tab = reviewer(fleet), reviewer(fleet)
    user.keys("c")
    other_tab.sees("#status", "1 of 30")
    user.page.reload()
    user.sees("#status", "1 of 30")
    user.sees("#saving", "Not saved")
    fleet.write_bytes(sheet.to_csv(read(fleet)[1:]))
    make_page(fleet)
    user.page.reload()
    user.sees("#status", "0 of 30")


def test_work_done_after_a_save_passes_to_the_page_of_the_saved_file(reviewer, fleet):
    user = reviewer(fleet)
    user.keys("c")
    user.save()
    user.go("06:01", "06:01:10")
    user.keys("x")
    make_page(fleet)
    user.page.reload()
    user.sees("#saving", "Not saved")
    assert sum(end - start for start, end, _ in checked(user.save())) == pytest.approx(70, abs=0.5)


@pytest.mark.parametrize(("choice", "seconds"), [("Apply here", 20), ("Discard", 10)])
def test_changes_that_reached_no_file_are_offered_by_the_next_page(reviewer, fleet, choice, seconds):
    user = reviewer(fleet)
    user.go("06:01", "06:01:10")
    user.keys("x")
    user.save()
    user.keys("u")
    user.go("06:02", "06:02:10")
    user.keys("x")
    make_page(fleet)
    user.page.reload()
    user.sees("#stranded", "1 change that")
    user.press(choice)
    user.page.reload()
    user.sees("#status", f"{seconds} s in all")
    expect(user.page.locator("#stranded")).to_be_hidden()


def test_typing_in_a_list_and_zooming_in_label_nothing_unseen(reviewer, fleet):
    user = reviewer(fleet)
    user.go("06:01", "06:05")
    expect(user.page.locator("#to")).to_have_value("")
    user.page.focus("#track")
    user.keys("0", "c")
    user.sees("#saving", "No changes")
    user.keys("Escape", "+", "+", "x")
    user.sees("#status", "90 s in all")


def test_a_spreadsheets_file_is_saved_in_place_and_a_label_prevails_over_time_left_out(reviewer, fleet):
    fleet.write_bytes(fleet.read_bytes().replace(b"\n", b"\r\n"))
    make_page(fleet)
    assert reviewer(fleet).data["isReplaceable"]
    before = read(fleet)
    with fleet.open("a") as file:
        file.write("m01,2026-01-05T06:00:00Z,2026-01-05T06:10:00Z,no_data,,user\n")
    assert read(fleet).drop("confidence").equals(before.drop("confidence"))


def test_a_browser_that_stores_nothing_says_so_and_still_saves(reviewer, fleet):
    user = reviewer(fleet, PICKER + "Storage.prototype.setItem = () => { throw new Error('full'); };")
    user.keys("c")
    user.sees("#saving", "cannot keep it")
    assert checked(user.save())


def test_a_save_that_is_cancelled_fails_or_does_not_arrive_is_not_counted(reviewer, fleet):
    user, write = reviewer(fleet), fleet.write_text
    user.keys("c")
    user.chosen = None
    user.save("Not saved: it was cancelled")
    user.chosen, user.write = fleet, lambda _: None
    user.save("Not saved: the file does not hold")
    user.page.evaluate("() => { globalThis.working = writeFile; writeFile = () => { throw Error('Disk full'); }; }")
    user.save("Not saved: Disk full")
    user.download()
    user.sees("#saving", "Not saved")
    user.page.evaluate("() => { writeFile = working; }")
    user.write = write
    assert checked(user.save())
    expect(user.page.locator("#saving")).to_have_text("Saved")


@pytest.mark.parametrize("script", [PICKER, "delete globalThis.showOpenFilePicker"], ids=["writes", "downloads"])
def test_an_old_page_does_not_replace_newer_work(reviewer, fleet, script):
    user = reviewer(fleet, script)
    user.keys("c")
    fleet.write_bytes(newer := sheet.to_csv(read(fleet).with_columns(drafted=False)))
    user.save("may hold newer work")
    user.sees("#saving", "Not saved")
    assert fleet.read_bytes() == newer


def test_a_file_with_columns_of_its_own_is_kept_and_a_download_counts_once_it_is_shown(reviewer, one_run):
    user, before = reviewer(one_run), one_run.read_bytes()
    user.keys("c")
    user.chosen = user.download("Save labels")
    user.sees("#saving", "Not saved")
    user.save()
    assert one_run.read_bytes() == before and (30, 40, "no_data") in checked(user.chosen)


def test_changes_to_a_machine_that_the_page_lacks_are_not_dropped(reviewer, fleet):
    user = reviewer(fleet)
    user.page.select_option("#machine", "m02")
    user.keys("c")
    make_page(fleet, machine="m01")
    reviewer(fleet).save("logs that this page lacks")


def test_a_long_labels_file_is_asked_for_and_another_is_refused(reviewer, fleet, monkeypatch):
    monkeypatch.setattr(review, "CARRIED_BYTES", 100)
    monkeypatch.setattr(stretches, "PER_PAGE", 2)
    make_page(fleet)
    user, before = reviewer(fleet), read(fleet)
    assert np.diff(user.data["csv"]).item() < fleet.stat().st_size / 2
    assert sorted(stretch["machine"] for stretch in user.data["stretches"]) == ["m01", "m02"]
    user.go("06:01", "06:01:10")
    user.keys("5")
    user.chosen = fleet.with_name("truth.csv")
    user.save("Not saved")
    user.chosen = fleet
    assert [(end - start, state) for start, end, state in checked(user.save())] == [(10, "cutting")]
    assert len(before.join(read(fleet), ["machine", "start_ns", "end_ns", "state"], "anti")) <= 3


def test_names_stay_text_in_the_page_and_in_a_spreadsheet(reviewer, autumn):
    user = reviewer(autumn)
    expect(user.page.locator("#title")).to_have_text(LONG_NAME)
    expect(user.page.locator("h1")).to_have_text("Review <b>.csv")
    user.press("Confirm")
    assert read(user.save())["machine"].unique().to_list() == [LONG_NAME]
    assert not pl.read_csv(autumn)["machine"].str.starts_with("=").any()


def test_a_phone_needs_no_sideways_scrolling_and_paper_is_light(reviewer, autumn):
    page = reviewer(autumn).page
    page.set_viewport_size({"width": 390, "height": 800})
    widest = "() => Math.max(...[...document.querySelectorAll('html, main, ol')].map((each) => each.scrollWidth))"
    assert page.evaluate(widest) == 390
    page.emulate_media(color_scheme="dark")
    expect(page.locator("#plot .signal")).to_have_css("stroke", "rgb(228, 233, 239)")
    page.emulate_media(media="print")
    expect(page.locator("#plot .signal")).to_have_css("stroke", "rgb(31, 41, 51)")
    assert page.locator("#stretches").evaluate("list => list.scrollHeight <= list.clientHeight")
