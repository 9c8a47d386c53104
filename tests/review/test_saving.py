"""No work on the review page is lost, and what it saves reaches `preprocess`."""

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from millsight.config.settings import PreprocessSettings
from millsight.pipelines.preprocess import preprocess
from millsight.report import review
from millsight.state.drafting import sheet, stretches
from review.reviewer import PICKER, checked, make_page, read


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
