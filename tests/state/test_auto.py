"""`score auto`: a first answer with no labels, and levels that last."""

import shutil

import numpy as np
import polars as pl
import pytest

import millsight
from history.plant import assert_is_whole, assert_same_tables
from state.meters import IDLE_W, WORKING_W, at, hours_by_state, office_hours, readings, write

A_DAY = {"off": 12, "idle": 4, "working": 8}


@pytest.fixture
def logs(tmp_path):
    return tmp_path / "logs"


@pytest.fixture
def score(tmp_path, logs):
    return lambda out="results", **options: millsight.score("auto", logs, tmp_path / out, **options)


def notes(outcome):
    return " ".join([*outcome.manifest.notes, *outcome.notes])


def test_a_mixed_fleet_is_scored_at_its_own_rates_and_units(logs, score):
    write(logs / "fast.csv", readings(every_s=0.5, noise=0.02))
    write(logs / "slow.csv", readings(lambda hours: office_hours(hours) / 1000, every_s=900, column="power_kw"))
    write(logs / "clamp.csv", readings(lambda hours: office_hours(hours) / 300, every_s=10, column="current_a"))
    write(logs / "spindle.csv", readings(lambda hours: 40 * (office_hours(hours) > IDLE_W), column="Load [%]"))
    outcome = score(report=True)
    assert not outcome.rejects
    assert [hours_by_state(outcome, name) for name in ("fast", "slow", "clamp")] == [A_DAY] * 3
    assert hours_by_state(outcome, "spindle") == {"idle": 16, "working": 8}
    assert dict(outcome.table("levels")["machine", "unit"].rows()) == {
        "fast": "W",
        "slow": "W",
        "clamp": "A",
        "spindle": "%",
    }
    kwh = dict(outcome.table("machines")["machine", "energy_kwh"].rows())
    assert kwh == {"fast": pytest.approx(44, rel=0.002), "slow": pytest.approx(44), "clamp": None, "spindle": None}
    assert "for clamp: the logs are in amperes" in notes(outcome)
    assert outcome.files == [f"{outcome.output.folder}/report.html"]


def test_one_file_may_hold_several_machines(logs, score):
    both = (readings(every_s=300).with_columns(asset=name, power_w=pl.col("power_w") * name) for name in (1, 3))
    write(logs / "plant.csv", pl.concat(both).sort("time"))
    with pytest.raises(millsight.MillsightError, match="--machine-column asset"):
        score()
    outcome = score(machine_column="Asset")
    assert [hours_by_state(outcome, name) for name in "13"] == [A_DAY] * 2


def test_a_machine_with_one_level_is_named_and_never_works(logs, score):
    write(logs / "flat.csv", readings(lambda hours: 0 * hours + 900, noise=0.05))
    write(logs / "dark.csv", readings(lambda hours: 0 * hours + 3, noise=0.5))
    outcome = score()
    assert (hours_by_state(outcome, "flat"), hours_by_state(outcome, "dark")) == ({"idle": 24}, {"off": 24})
    assert "Only one level has been seen on dark, flat" in notes(outcome)


def test_levels_are_provisional_for_a_week_and_nights_add_up_to_one_run(logs, score):
    def power(hours):
        """Nothing runs on the first day, so the week begins on the second."""
        return np.where(hours < 24, IDLE_W, office_hours(hours) * (1 + hours // 24 / 50))

    provisional = []
    for day in range(10):
        write(logs / f"m/{day}.csv", readings(power, (day, day + 1), every_s=300, noise=0.02))
        provisional.append((outcome := score()).table("levels")["provisional"].to_list())
    assert provisional == [[True]] * 7 + [[False]] * 3
    assert "provisional" not in notes(outcome) and "Drift" not in notes(outcome)
    assert_same_tables(outcome, score("at-once"), ("intervals", "daily", "machines", "levels", "stops", "shifts"))
    assert_is_whole(outcome)


def test_fixed_levels_outlive_their_logs_and_drift_is_reported_not_followed(logs, score, state_model):
    write(logs / "m/a.csv", readings(days=(0, 8), every_s=300))
    before = score().table("levels")
    shutil.rmtree(logs / "m")
    millsight.score(state_model, logs, logs.parent / "results")
    write(logs / "m/b.csv", readings(lambda hours: 4 * office_hours(hours), (8, 16), every_s=300))
    outcome = score()
    assert outcome.table("levels").equals(before)
    assert "for m from 3000 to 12000 W" in notes(outcome)
    assert hours_by_state(outcome)["working"] == 8 * 8 + 8 * 12

    outcome = score(levels={"M": {"working_above": 12_000, "valid_from": "2026-02-03"}})
    assert hours_by_state(outcome)["working"] == 16 * 8 and "Drift" not in notes(outcome)
    assert outcome.table("levels")["valid_from", "working_above", "source"].rows() == [
        (at(0), 3000, "auto"),
        (at(8 * 24), 12_000, "user"),
    ]
    assert score(prune=True).table("levels")["working_above"].to_list() == [12_000]


def test_an_override_rescores_what_can_be_read_and_the_table_says_which_time_has_which(logs, score):
    for day in (0, 1):
        write(logs / f"m/{day}.csv", readings(days=(day, day + 1)))
    score()
    (logs / "m/0.csv").unlink()
    outcome = score(levels={"m": {"working_above": 600}, "other": {"off_below": 1}})
    assert hours_by_state(outcome)["working"] == 8 + 12
    assert outcome.table("levels")["source"].to_list() == ["auto", "user"]
    assert "names other, and there is no such machine" in notes(outcome)


@pytest.mark.parametrize("slip", [{"unit": "kW"}, {"columns": "feeder", "unit": "W"}])
def test_fixed_levels_are_found_anew_when_a_reading_option_is_put_right(logs, score, slip):
    rows = readings(days=(0, 8), every_s=300, column="power", noise=0.02)
    write(logs / "m.csv", rows.with_columns(feeder=pl.col("power") * 9 + 5000))
    score(**slip)
    assert hours_by_state(score(unit="W"))["working"] == 64


def test_a_misfiled_log_stops_shaping_the_levels_when_it_is_moved(logs, score):
    write(logs / "a/own.csv", readings(days=(0, 4), noise=0.02))
    misfiled = write(logs / "a/other.csv", readings(lambda hours: 10 * office_hours(hours), (4, 5), noise=0.02))
    score()
    (logs / "b").mkdir()
    misfiled.rename(logs / "b/other.csv")
    outcome = score()
    assert [hours_by_state(outcome, name)["working"] for name in "ab"] == [32, 8]


def test_a_second_run_scores_nothing_and_a_lost_sample_is_taken_again(logs, score, caplog):
    for day in range(3):
        write(logs / f"m/{day}.csv", readings(days=(day, day + 1), noise=0.02))
    assert hours_by_state(score())["working"] == 24
    caplog.clear()
    with caplog.at_level("INFO", "millsight"):
        score()
    assert "Predicting" not in caplog.text
    shutil.rmtree(logs.parent / "results/history/sample")
    write(logs / "m/3.csv", readings(lambda hours: office_hours(hours).clip(0, IDLE_W), (3, 4), noise=0.02))
    assert hours_by_state(score())["working"] == 24


def test_a_spindles_run_up_and_braking_change_no_state_for_long(logs, score):
    def power(hours):
        second, level = (hours * 3600).round() % 60, office_hours(hours)
        return np.where(level < WORKING_W, level, np.select([second < 2, second == 30], [20_000, -3000], 2500))

    write(logs / "m.csv", readings(power, every_s=1, noise=0.02))
    assert hours_by_state(score()) == pytest.approx(A_DAY, abs=0.14)
    assert hours_by_state(score())["off"] == 12


def test_labels_with_no_working_state_measure_nothing(logs, score):
    write(
        logs / "m.csv",
        readings().with_columns(mode=pl.when(pl.col("power_w") > IDLE_W).then(pl.lit("run")).otherwise(pl.lit("stop"))),
    )
    with pytest.raises(millsight.MillsightError, match=r"\(run, stop\).*--working-states"):
        score(status_column="mode")
    assert score(status_column="mode", working_states="run").metrics["balanced_accuracy"] == 1
    assert "The last run had working_states" in notes(score())


def test_the_real_export_of_two_machines_is_not_taken_for_one(real_data, tmp_path):
    with pytest.raises(millsight.MillsightError, match="--machine-column asset"):
        millsight.score("auto", real_data / "sme-meters", tmp_path)


def test_a_model_folder_named_auto_is_reached_by_its_path(state_model, fleet, tmp_path, monkeypatch):
    shutil.copytree(state_model, tmp_path / "auto")
    monkeypatch.chdir(tmp_path)
    archs = [millsight.score(model, fleet / "logs/m01", "out").manifest.details["arch"] for model in ("./auto", "auto")]
    assert archs == ["forest", "auto"]


def test_six_state_labels_measure_working_against_not(fleet, tmp_path):
    scores = millsight.score("auto", fleet / "logs", tmp_path, labels=fleet / "labels.csv").metrics
    assert scores["classes"] == ["not_working", "working"] and scores["balanced_accuracy"] > 0.75


def test_slow_coarse_meters_that_often_read_alike_are_not_taken_for_one(logs, score):
    def coarse(seed):
        return readings(
            lambda hours: WORKING_W * np.random.default_rng(seed).integers(2, size=len(hours)), (0, 3), every_s=300
        )

    write(logs / "a/log.csv", coarse(1))
    score()
    shutil.rmtree(logs / "a")
    write(logs / "b/log.csv", coarse(2))
    outcome = score()
    assert outcome.table("machines")["logged_hours"].to_list() == pytest.approx([72, 72])
    assert "same readings" not in notes(outcome)


def test_the_energy_of_real_plug_meters(real_data, tmp_path):
    outcome = millsight.score("auto", real_data / "tracebase/logs", tmp_path, columns="channel_2", unit="W")
    kwh = dict(outcome.table("machines")["machine", "energy_kwh"].rows())
    assert kwh == pytest.approx({"freezer": 0.4416, "washer": 0.7053}, rel=0.002)


def test_a_real_spindles_load(real_data, tmp_path):
    outcome = millsight.score(
        "auto", real_data / "nist-mazak/logs", tmp_path, labels=real_data / "nist-mazak/labels.csv"
    )
    assert outcome.metrics["balanced_accuracy"] > 0.8


def test_drafts_fall_back_on_levels_and_say_so(logs, tmp_path, fleet):
    shutil.copytree(fleet / "logs/m01", logs / "m01")
    alone = pl.read_csv(millsight.label(logs, tmp_path / "alone.csv").files[0])
    write(logs / "slow.csv", readings(every_s=300))
    write(logs / "dark.csv", readings(lambda hours: 0 * hours + 3, (0, 0.02), every_s=1, noise=0.5))
    outcome = millsight.label(logs, tmp_path / "labels.csv", review=True)
    rows = pl.read_csv(tmp_path / "labels.csv")
    assert rows.filter(machine="m01").equals(alone)
    assert set(rows.filter(machine="dark")["state"]) == {"off"}
    slow = rows.filter(machine="slow")
    assert slow["state"].rle().struct.field("value").to_list() == ["off", "standby", "cutting", "standby", "off"]
    assert set(slow["confidence"]) == {0.5}
    assert [note.partition(":")[0] for note in outcome.notes if "unlike the drafter's" in note] == ["dark", "slow"]


@pytest.mark.parametrize("far_off", [{"since": "0001-01-01"}, {"until": "9999-12-31"}])
def test_a_far_off_date_selects_all_clocked_time_and_no_other(logs, score, far_off):
    rows = readings(every_s=300)
    write(logs / "m.csv", rows)
    assert hours_by_state(score(**far_off)) == A_DAY
    unclocked = write(logs / "bench.csv", rows.select(time_s=pl.int_range(pl.len()) * 300, power_w="power_w"))
    assert hours_by_state(score(), "bench") == A_DAY
    unclocked.unlink()
    outcome = score(prune=True, **far_off)
    assert [hours_by_state(outcome, name) for name in ("m", "bench")] == [A_DAY] * 2
