"""A supervisor's questions, put to the page of a plant whose logs are gone, over the night on which clocks go back."""

import re
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import millsight
from millsight.report import timelines, tracks
from millsight.report.blocks import colour
from millsight.report.wording import date_and_time
from millsight.timezones import offsets_between
from pages.reading import texts

LONG = "a_machine_with_a_name_that_goes_on_and_on_" * 3 + "x"
START = datetime(2026, 10, 24, tzinfo=UTC)
SETTINGS = {
    "timezone": "Europe/Berlin",
    "tariff": {"price_per_kwh": 0.5, "currency": "EUR"},
    "shifts": {"day": "06:00-18:00"},
    "levels": {name: {"off_below": 100, "working_above": 2000} for name in ("m07", LONG)},
}
PIXEL = """(canvas, x) => {
    const copy = new OffscreenCanvas(1, 1).getContext("2d");
    copy.drawImage(canvas, -x, -8);
    return [...copy.getImageData(0, 0, 1, 1).data];
}"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Each machine works at 5 kW in the even hours of UTC, with a spike at half past, and idles at 1 kW in the odd."""
    folder = tmp_path_factory.mktemp("plant")
    time = pl.datetime_range(START, START + timedelta(days=2), "10s", closed="left", eager=True).alias("time")
    is_spike = (pl.col("time").dt.minute() == 30) & (pl.col("time").dt.second() == 20)
    power = pl.when(pl.col("time").dt.hour() % 2 == 0).then(5000 + 600 * is_spike).otherwise(1000)
    for machine in ("m07", LONG):
        (folder / "logs" / machine).mkdir(parents=True)
        time.to_frame().with_columns(power_w=power).write_csv(folder / "logs" / machine / "log.csv")
    millsight.score("auto", folder / "logs", folder / "results", **SETTINGS)
    shutil.rmtree(folder / "logs")
    (folder / "logs").mkdir()
    millsight.score("auto", folder / "logs", folder / "results", **SETTINGS | {"short_stop_s": 60})
    return folder / "results"


def ask(tab, moment):
    tab.select_option("[data-part=track]", "m07")
    tab.fill("[data-part=moment]", moment)
    tab.press("[data-part=moment]", "Enter")
    return tab.inner_text("[data-part=answer]")


def test_the_trace_outlives_the_logs(results):
    rows = millsight.inspect(results).table("trace").filter(machine="m07")
    assert rows["seconds"].sum() == pytest.approx(2 * 86400, abs=10)
    row = rows.row(by_predicate=pl.col("start") == START + timedelta(minutes=30), named=True)
    assert (row["state"], row["min"], row["mean"], row["max"]) == ("working", 5000, pytest.approx(5100), 5600)


def test_the_state_and_power_at_a_time(show, results):
    tab = show(results)
    assert ask(tab, "2026-10-24T10:30") == (
        "m07 at Sat 24 Oct 2026, 10:30: working from 10:00 to 11:00, drawing 5 kW on average. "
        "From 10:30 to 10:31 the mean was 5.1 kW, and the range 5 kW to 5.6 kW."
    )
    assert ask(tab, "2026-10-25T02:30").startswith(
        "m07 at Sun 25 Oct 2026, 02:30 (1st): working from 02:00 (1st) to 02:00 (2nd)"
    )
    assert "02:30 (2nd): idle from 02:00 (2nd) to 03:00" in ask(tab, "2026-10-25T02:30")
    assert ask(tab, "2026-11-30T09:30").endswith("outside this page's period.")


@pytest.mark.parametrize("utc", ["2026-09-07T06:05", "2026-10-25T00:30", "2026-10-25T01:30", "2026-10-25T02:00"])
def test_tables_write_a_time_as_the_timeline_does(browser, utc):
    moment, zone = datetime.fromisoformat(f"{utc}Z"), SETTINGS["timezone"]
    ms = round(moment.timestamp() * 1000)
    with browser.new_page() as tab:
        tab.add_script_tag(path=Path(tracks.__file__).parent / "templates/clock.js")
        shown = tab.evaluate(
            "([offsets, ms]) => new Clock(offsets).full(ms)", [offsets_between(ms * 10**6, ms * 10**6, zone), ms]
        )
    assert date_and_time(moment, zone) == shown


def test_a_period_has_its_own_timeline(show, results):
    tab = show(results, since="2026-10-25T06:00", until="2026-10-25T12:00")
    assert tab.inner_text("[data-part=span]").endswith("Sun 25 Oct 2026, 06:00 to 12:00")
    assert "idle from 08:00 to 09:00" in ask(tab, "2026-10-25T08:30")
    assert "25 October 2026, 06:00 to 12:00" in tab.inner_text("header")
    assert "nan" not in tab.inner_text("main table >> nth=0")


def test_beyond_its_exact_intervals_a_page_says_so(show, results, monkeypatch):
    monkeypatch.setattr(timelines, "most_intervals", lambda minutes: 20)
    answer = ask(show(results), "2026-10-24T10:30")
    assert "mostly working from 10:30 to 10:31" in answer
    assert "has each interval only from Sun 25 Oct 2026, 15:00" in answer


@pytest.mark.parametrize("zooms", [0, 2])
def test_the_tooltip_names_the_band_under_the_pointer(show, results, zooms):
    tab = show(results)
    for _ in range(zooms):
        tab.click("[aria-label='Zoom in']")
    lane, named = tab.locator(".lane canvas").last, set()
    for x in range(3, 270, 11):
        lane.hover(position={"x": x + 0.5, "y": 8})
        state = re.search(r": (?:mostly )?(\w+) from", tab.inner_text("[data-part=tip]"))[1]
        pixel = lane.evaluate(PIXEL, x)
        assert "#" + bytes(pixel[:3]).hex() == colour(state)
        named.add(state)
    assert named == {"idle", "working"}


def test_the_page_leads_with_the_largest_saving_and_writes_money_one_way(show, results):
    tab = show(results)
    advice = dict(zip(texts(tab, ".advice li span"), texts(tab, ".advice li strong"), strict=True))
    assert list(advice.items())[-1] == ("Look into the 5 longest stops", "2.50 EUR (5 kWh)")
    assert advice["Switch machines off outside shifts"] == advice["Cut idling during shifts"] == "12.00 EUR (24 kWh)"
    assert {
        len(cents) for cents in re.findall(r"(\.?\d*) EUR", re.sub(r"[\d,]+(?=\.)", "", tab.inner_text("body")))
    } == {3}


def test_dark_mode_is_for_the_screen_only(show, results):
    tab, ground = show(results), "getComputedStyle(document.querySelector('main section')).backgroundColor"
    tab.emulate_media(color_scheme="dark")
    assert tab.evaluate(ground) == "rgb(27, 34, 43)"
    tab.emulate_media(media="print")
    assert tab.evaluate(ground) == "rgb(255, 255, 255)"


def test_a_noisy_year_of_twenty_machines_leaves_room_for_the_rest_of_a_page():
    """Plotly, the intervals and the other sections take 6.2 of the 12 MB."""
    rng, starts = np.random.default_rng(0), np.arange(365 * 1440) * tracks.MINUTE_MS
    mean = rng.lognormal(8, 1, len(starts))
    levels = {"min": mean * rng.random(len(starts)), "mean": mean, "max": mean * rng.lognormal(1, 0.5, len(starts))}
    rows = pl.DataFrame({"start": starts, "state": rng.integers(0, 6, len(starts)), **levels})
    detail = tracks.Detail.of(0, int(starts[-1]), tracks=20)
    thinned = detail.thinned(rows.with_columns(end=pl.col("start") + tracks.MINUTE_MS, seconds=60))
    assert (thinned["end"] - thinned["start"])[-8 * 1440 :].unique().to_list() == [tracks.MINUTE_MS]
    assert (thinned["min"].min(), thinned["max"].max()) == (rows["min"].min(), rows["max"].max())
    assert 20 * len(tracks.packed(thinned)["packed"]) < 5_800_000
