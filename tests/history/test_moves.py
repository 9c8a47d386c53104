"""A log that moves takes its own rows with it, and no others."""

import shutil

import polars as pl
import pytest

import millsight
from history.plant import assert_is_whole, assert_same_tables, assert_same_timeline, energy, kwh


@pytest.fixture(autouse=True)
def _quick(shop, slow_fleet):
    shop.model = slow_fleet / "threshold"


def local(rows):
    return rows.with_columns(pl.col("time").dt.replace_time_zone(None))


def off_at_night(rows):
    return rows.with_columns(power_w=pl.when(pl.col("time").dt.hour().is_between(3, 20)).then("power_w").otherwise(0))


def hours(outcome):
    return dict(outcome.table("machines")["machine", "logged_hours"].rows())


def test_an_export_that_holds_machines_in_turn_moves_nothing(shop):
    days = {name: off_at_night(shop.rows(name, 0, 1)) for name in ("mill", "lathe")}
    for name, rows in days.items():
        shop.write("export.csv", rows.with_columns(machine=pl.lit(name)))
        outcome = shop.score()
    assert energy(outcome) == pytest.approx({name: kwh(rows) for name, rows in days.items()})
    assert hours(outcome) == pytest.approx({"mill": 24, "lathe": 24})


def test_a_new_zone_does_not_move_an_earlier_export_with_utc_times(shop):
    for day, zone in enumerate(["Europe/Berlin", "UTC"]):
        shop.write("mill/export.csv", off_at_night(shop.rows("mill", day, day + 1)))
        outcome = shop.score(timezone=zone)
    assert hours(outcome) == pytest.approx({"mill": 48})


def test_only_the_readings_that_were_found_again_move(shop):
    shop.write("mill/a.csv", shop.rows("mill", 0, 1))
    shop.score()
    (shop.logs / "mill/a.csv").unlink()
    shop.write("lathe/a.csv", pl.concat([shop.rows("mill", 0, 0.25), shop.rows("lathe", 0.25, 1)]))
    assert hours(shop.score()) == pytest.approx({"mill": 18, "lathe": 24}, abs=0.26)


@pytest.mark.parametrize("is_rolling", [False, True])
@pytest.mark.parametrize("slip", [None, "Asia/Tokyo"])
def test_a_night_in_the_wrong_zone_loses_nothing(shop, is_rolling, slip):
    for day, zone in enumerate(["America/Chicago"] * 2 + [slip, "America/Chicago"]):
        shutil.rmtree(shop.logs)
        oldest = day // 2
        logs = {"export": (oldest, day + 1)} if is_rolling else {d: (d, d + 1) for d in range(oldest, day + 1)}
        for name, days in logs.items():
            shop.write(f"mill/{name}.csv", local(off_at_night(shop.rows("mill", *days))))
        outcome = shop.score(timezone=zone)
        assert any("time zone was" in note for note in outcome.notes) == (day >= 2)
    whole = {"mill/all.csv": local(off_at_night(shop.rows("mill", 0, 4)))}
    assert_same_timeline(outcome, shop.from_scratch(whole, timezone="America/Chicago"))
    assert not outcome.output.parts("history/displaced")


@pytest.mark.parametrize("name", ["2026-01-21.csv", "other.csv"])
def test_a_misfiled_log_gives_back_the_time_that_it_covered(shop, name):
    mill = {f"mill/2026-01-2{day}.csv": off_at_night(shop.rows("mill", day, day + 1)) for day in range(3)}
    for file, rows in mill.items():
        shop.write(file, rows)
    shop.score()
    shutil.rmtree(shop.logs / "mill")
    lathe = off_at_night(shop.rows("lathe", 1, 2))
    shop.write(f"mill/{name}", lathe)
    assert_is_whole(shop.score())
    (shop.logs / "mill").rename(shop.logs / "lathe")
    assert_same_timeline(shop.score(), shop.from_scratch(mill | {f"lathe/{name}": lathe}))


def test_a_corrected_log_leaves_no_earlier_version_behind_when_it_moves(shop):
    rows = shop.rows("mill", 0, 1)
    for version in (rows, rows.with_columns(pl.col("power_w") * (1 + (pl.col("time").dt.hour() == 9)))):
        shop.write("mill/a.csv", version)
        shop.score()
    (shop.logs / "mill").rename(shop.logs / "lathe")
    assert_same_tables(shop.score(), shop.from_scratch())


def test_a_grown_log_follows_a_corrected_date_order(shop):
    for end, order in [(13.5, "month-first"), (14, "day-first")]:
        shop.write("mill/a.csv", shop.rows("mill", 13, end).with_columns(pl.col("time").dt.strftime("%d/03/%Y %T")))
        outcome = shop.score(date_order=order)
    assert_same_tables(outcome, shop.from_scratch(date_order="day-first"))


def test_a_copy_in_another_folder_is_pointed_out(shop):
    log = shop.log("mill", 0)
    shop.log("lathe", 1)
    assert not shop.score().notes
    shutil.copy(log, shop.logs / "lathe")
    assert shop.score().notes[0].startswith("lathe and mill have the same readings")


def test_an_alias_does_not_join_histories_that_differ(shop):
    shop.log("mill", 0)
    shop.log("lathe", 0)
    before = energy(shop.score())
    for _ in ("with logs", "without"):
        with pytest.raises(millsight.UsageError, match="joins mill and lathe as lathe, but their histories differ"):
            shop.score(aliases={"mill": "lathe"})
        shutil.rmtree(shop.logs)
        shop.logs.mkdir()
    assert energy(shop.score()) == before


def test_an_alias_joins_histories_that_agree(shop):
    shop.write("mill/a.csv", shop.rows("mill", 0, 1))
    shop.write("dmg/a.csv", shop.rows("mill", 0.5, 2))
    shop.score()
    assert energy(shop.score(aliases={"mill": "dmg"})) == pytest.approx({"dmg": kwh(shop.rows("mill", 0, 2))})


@pytest.mark.parametrize(("kept", "length"), [(1, 0.1), (2, 0.1), (2, 0.005)])
def test_rotated_logs_with_no_clock_add_up(shop, kept, length):
    logs = [shop.rows("mill", day, day + length).drop("time") for day in range(4)]
    for night in range(4):
        for age in range(min(night + 1, kept)):
            shop.write("mill/power.csv" + f".{age}" * bool(age), logs[night - age])
        outcome = shop.score(rate=0.1)
    assert energy(outcome)["mill"] == pytest.approx(sum(map(kwh, logs)))
    assert energy(shop.score(rate=0.1)) == energy(outcome)


def test_a_log_with_no_clock_that_grows_counts_once(shop):
    for end in (0.005, 0.008, 0.05, 0.1):
        shop.write("mill/power.csv", rows := shop.rows("mill", 0, end).drop("time"))
        assert energy(shop.score(rate=0.1))["mill"] == pytest.approx(kwh(rows))


def test_prune_refuses_to_remove_the_history_of_a_rejected_log(shop):
    log = shop.log("mill", 0)
    shop.log("lathe", 0)
    (shop.logs / "lathe/junk.csv").touch()
    before = energy(shop.score())
    log.write_text("")
    with pytest.raises(millsight.MillsightError, match=r"history of mill/2026-01-20\.csv, which the source still"):
        shop.score(prune=True)
    assert energy(shop.score(prune=True, machine="lathe")) == pytest.approx(before)
