"""Finding, selecting and labelling time on the review page, in a real browser."""

import numpy as np
import polars as pl
from playwright.sync_api import expect

from millsight.report.blocks import colour
from millsight.state.drafting import outline, stretches
from review.reviewer import AUTUMN, LONG_NAME, checked, make_page, read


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


def test_typing_in_a_list_and_zooming_in_label_nothing_unseen(reviewer, fleet):
    user = reviewer(fleet)
    user.go("06:01", "06:05")
    expect(user.page.locator("#to")).to_have_value("")
    user.page.focus("#track")
    user.keys("0", "c")
    user.sees("#saving", "No changes")
    user.keys("Escape", "+", "+", "x")
    user.sees("#status", "90 s in all")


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
