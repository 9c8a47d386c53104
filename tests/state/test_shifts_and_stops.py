"""Planned time, stops and coverage, against answers worked out by hand."""

import re
import shutil
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import millsight
from state.meters import IDLE_W, WORKING_W, at, office_hours, readings, write

THREE_SHIFTS = {"early": "06:00-14:00", "late": {"start": "14:00", "end": "22:00"}, "night": "22:00-6:00"}
LEVELS = {"m": {"off_below": 100, "working_above": 3000}}


@pytest.fixture
def score(tmp_path):
    def run(logs=None, **options):
        for name, rows in (logs or {}).items():
            write(tmp_path / "logs" / f"{name}.csv", rows)
        return millsight.score("auto", tmp_path / "logs", tmp_path / "results", **options)

    return run


def test_availability_and_the_energy_outside_planned_time(score):
    calendar = {"shifts": {"day": "07:10-15:10"}, "working_days": "mon-fri", "holidays": ["2026-01-27"]}
    outcome = score({"m": readings(days=(0, 7))}, **calendar)
    planned = outcome.table("shifts").drop_nulls("shift")
    assert [day.day for day in planned["date"]] == [26, 28, 29, 30]
    for row in planned["planned_hours", "logged_hours", "working_hours", "availability", "energy_kwh"].rows():
        assert row == pytest.approx((8, 8, 43 / 6, 43 / 48, 5 * 43 / 6 + 5 / 6))
    (machine,) = outcome.table("machines").to_dicts()
    assert (machine["utilisation"], machine["availability"]) == pytest.approx((1 / 3, 43 / 48))
    assert machine["unplanned_energy_kwh"] == pytest.approx(7 * 44 - planned["energy_kwh"].sum())
    assert outcome.table("shifts")["energy_kwh"].sum() == pytest.approx(7 * 44)


@pytest.mark.parametrize(("saturday", "hours"), [(date(2026, 3, 28), 7), (date(2026, 10, 24), 9)])
def test_a_night_shift_belongs_to_its_first_day_and_follows_the_clocks(score, saturday, hours):
    start = datetime(saturday.year, saturday.month, saturday.day, tzinfo=UTC)
    log = readings(lambda hours: 0 * hours + WORKING_W, (0, 2), start=start)
    rows = score({"m": log}, shifts=THREE_SHIFTS, timezone="Europe/Berlin", levels=LEVELS).table("shifts")
    night = rows.filter(date=saturday, shift="night")["planned_hours", "working_hours", "energy_kwh"]
    assert night.row(0) == pytest.approx((hours, hours, 5 * hours))
    assert rows["shift"].null_count() == 0 and rows["planned_hours"].sum() == pytest.approx(48)


def test_a_changed_calendar_or_tariff_applies_to_history_whose_logs_are_gone(score, tmp_path):
    score({"m": readings(days=(0, 2))})
    (tmp_path / "logs/m.csv").unlink()
    outcome = score(shifts={"day": "08:00-12:00"}, tariff={"price_per_kwh": 2}, short_stop_s=9 * 3600)
    assert outcome.table("shifts").drop_nulls("shift")["availability"].to_list() == pytest.approx([1, 1])
    assert outcome.table("stops")["cost"].to_list() == pytest.approx([4, 8, 4])
    assert outcome.table("stops")["short"].to_list() == [True, False, True]


@pytest.mark.parametrize(
    ("calendar", "cause"),
    [
        ({"shifts": {"a": "06:00-14:00", "b": "22:00-06:30"}}, "b and a overlap"),
        ({"shifts": {"a": "6 till 2"}}, "shifts.a"),
        ({"working_days": "mon,t"}, "'t' is not a day"),
        ({"holidays": "25/12/2026"}, "holidays"),
        ({"levels": {"m": {"off_below": 9, "working_above": 5}}}, "must not exceed"),
    ],
)
def test_a_wrong_calendar_is_refused(score, calendar, cause):
    with pytest.raises(millsight.MillsightError, match=cause):
        score({"m": readings()}, **calendar)


def test_a_stop_is_one_row_across_nights_months_and_runs(score, tmp_path):
    def power(hours):
        """Two minutes' pause on Friday the 30th, and no work from that afternoon until Tuesday the 3rd."""
        is_working = (hours < 4 * 24 + 15) | (hours >= 8 * 24 + 6)
        return np.where(is_working & ~((hours >= 106) & (hours < 106.03)), WORKING_W, IDLE_W)

    for day in range(4, 9):
        outcome = score({f"m/{day}": readings(power, (day, day + 1))}, levels=LEVELS, shifts={"day": "06:00-14:00"})
        shutil.rmtree(tmp_path / "logs/m")
    assert outcome.table("stops")["start", "end", "short"].rows() == [
        (at(106), at(106 + 2 / 60), True),
        (at(111), at(198), False),
    ]
    figures = outcome.table("stops")["duration_s", "planned_s", "energy_kwh"].row(1)
    assert figures == pytest.approx((87 * 3600, 24 * 3600, 87))


def test_a_dropout_does_not_end_a_stop_and_an_outage_does(score):
    def power(hours):
        return np.where(((hours > 1) & (hours < 1.02)) | ((hours >= 3) & (hours < 5)), np.nan, office_hours(hours))

    stops = score({"m": readings(power, every_s=10)}).table("stops")
    assert stops["start", "end"].rows() == [(at(0), at(3)), (at(5), at(8)), (at(16), at(24))]


def test_silence_shows_as_coverage_and_a_dead_logger_is_named(score):
    logs = {
        "steady": readings(days=(0, 4)),
        "sleepy": readings(lambda hours: np.where(office_hours(hours), office_hours(hours), np.nan), (0, 4)),
        "dead": readings(days=(0, 1)),
    }
    outcome = score(logs)
    rows = {row["machine"]: row for row in outcome.table("machines").to_dicts()}
    assert {name: row["coverage"] for name, row in rows.items()} == pytest.approx(
        {"steady": 1, "sleepy": 48 / 90, "dead": 0.25}
    )
    assert (rows["sleepy"]["utilisation"], rows["sleepy"]["availability"]) == pytest.approx((2 / 3, 32 / 90))
    assert {name: row["silent_since"] for name, row in rows.items()} == {"steady": None, "sleepy": None, "dead": at(24)}
    said = " ".join(outcome.manifest.notes)
    assert "dead since 2026-01-27 00:00" in said and "it worked 36% of the time, not 67%" in said
    ahead = readings(days=(0, 0.01), start=datetime(2090, 1, 1, tzinfo=UTC))
    machines = score({"ahead": ahead}, retired="Dead").table("machines").filter(pl.col("machine") != "sleepy")
    assert machines["coverage", "silent_since"].rows() == [(pytest.approx(1), None)] * 3


def test_what_is_fed_back_stands_beside_the_net_energy_and_is_no_negative_waste(score):
    outcome = score({"m": readings(lambda hours: np.where(hours < 4, -2000, office_hours(hours)))})
    figures = outcome.table("machines")["energy_kwh", "fed_back_kwh", "non_cutting_energy_kwh"].row(0)
    assert figures == pytest.approx((36, 8, 4))
    assert outcome.table("stops")["energy_kwh"].min() >= 0


def text_of(page):
    return re.sub(r"<[^>]+>", " ", re.sub(r"<(script|style).*?</\1>", "", Path(page).read_text(), flags=re.S))


@pytest.mark.parametrize(
    ("since", "until", "before", "kwh"),
    [
        ("2026-02-02", "2026-02-09", "26 January 2026 to 1 February 2026", ("616", "308")),
        ("2026-02-01", "2026-03-01", "26 January 2026 to 31 January 2026", ("660", "264")),
        ("2026-02-02T12:00", "2026-02-03T00:00", "2 February 2026, 00:00 to 12:00", ("44", "44")),
        ("2026-02-08", None, "7 February 2026", ("88", "88")),
    ],
)
def test_a_report_of_a_period_has_the_one_before_beside_it(score, since, until, before, kwh):
    log = readings(lambda hours: office_hours(hours) * np.where(hours < 7 * 24, 1, 2), (0, 14), every_s=300)
    folder = score({"m": log}, levels=LEVELS).output.folder
    text = text_of(millsight.report(folder, since=since, until=until).files[0])
    assert f"Before: {before} " in text
    assert re.search(r"Energy\s+(\d+) kWh\s+(\d+) kWh\s+[+-]", text).groups() == kwh


def test_a_period_with_no_logs_is_refused(score, state_model):
    folder = score({"m": readings()}).output.folder
    with pytest.raises(millsight.MillsightError, match="runs from 2026-01-26"):
        millsight.report(folder, since="2027-01-01")
    with pytest.raises(millsight.MillsightError, match="need the results"):
        millsight.report(state_model, since="2026-01-01")


def test_the_plants_file_takes_all_of_it(tmp_path):
    write(tmp_path / "logs/m.csv", readings().with_columns(pl.col("power_w") + 0.5))
    (tmp_path / "plant.yaml").write_text(
        "shifts: {early: {start: 06:00, end: 14:00, days: [Mon]}, late: 14:00-24:00}\nholidays: [2026-12-25]\n"
        "levels: {m: {working_above: 900}}\nreport: true\nsources: {hall: {task: state, path: logs}}\n"
    )
    outcome = millsight.score("auto", config=tmp_path / "plant.yaml")
    assert outcome.table("shifts")["shift", "working_hours"].rows() == [("early", 8), ("late", 4), (None, 0)]
    assert "Availability" in text_of(outcome.files[0])
