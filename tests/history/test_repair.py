"""Damage is found and repaired or named, and nothing is deleted that Millsight did not write."""

import os
import shutil

import pytest
from polars.testing import assert_frame_equal

import millsight
from history.plant import assert_is_whole, assert_same_tables, energy, kwh

TABLES = ["intervals", "daily", "profile", "machines", "alerts", "history/runs", "history/totals", "history/readings"]


@pytest.fixture
def expected(shop):
    for day in range(3):
        shop.log("mill", day)
    shop.score()
    return shop.from_scratch()


def part_of(folder, table, period=""):
    return sorted((folder / table).glob(f"{period}*.parquet"))[-1]


def cut_short(path):
    path.write_bytes(path.read_bytes()[:50])


def garble(path):
    path.write_bytes(path.read_bytes()[::-1])


@pytest.mark.parametrize("has_logs", [True, False])
def test_any_one_part_is_rebuilt(shop, expected, has_logs):
    if not has_logs:
        shutil.rmtree(shop.logs / "mill")
    for number, table in enumerate(TABLES):
        part = part_of(shop.results, table, "2026-01-21" * table.endswith(("runs", "intervals")))
        (cut_short, garble, os.remove)[number % 3](part)
        outcome = shop.score()
        assert not outcome.rejects
        assert part.name in outcome.notes[0]
        assert_same_tables(outcome, expected, ("intervals", "daily", "machines"))
        assert_is_whole(outcome)


def test_damage_that_leaves_size_and_time_alone_is_found_when_read(shop, expected):
    part = part_of(shop.results, "history/runs")
    times = part.stat().st_atime_ns, part.stat().st_mtime_ns
    garble(part)
    os.utime(part, ns=times)
    shop.log("mill", 3)
    with pytest.raises(millsight.MillsightError, match=f"{part.name} is damaged"):
        shop.score()
    assert_same_tables(shop.score(), shop.from_scratch())


@pytest.mark.parametrize("back", ["log", "part"])
def test_what_cannot_be_rebuilt_is_named_until_it_is_back(shop, expected, back):
    runs = part_of(shop.results, "history/runs", "2026-01-21")
    backup = runs.read_bytes()
    cut_short(runs)
    part_of(shop.results, "intervals", "2026-01-21").unlink()
    (shop.logs / "mill/2026-01-21.csv").unlink()
    name = f"history/runs/{runs.name}"
    assert "mill on 2026-01-21" in shop.score().rejects[name]
    assert (shop.results / f"damaged/{name}.damaged").read_bytes() == backup[:50]
    outcome = shop.score()
    assert (outcome.rejects, [part.name for part in outcome.manifest.lost]) == ({}, [name])
    assert "History is lost for mill on 2026-01-21" in " ".join(outcome.manifest.notes)
    assert energy(outcome)["mill"] == pytest.approx(kwh(shop.rows("mill", 0, 3)))

    shop.log("mill", 1) if back == "log" else runs.write_bytes(backup)
    assert_same_tables(outcome := shop.score(), expected)
    assert outcome.manifest.lost == []


def lose(shop, day):
    for table in ("history/runs", "intervals"):
        part_of(shop.results, table, day).unlink()
    (shop.logs / f"mill/{day}.csv").unlink()


def test_other_hours_of_a_lost_day_do_not_make_up_for_it(shop):
    shop.log("mill", 0)
    shop.write("mill/2026-01-21.csv", shop.rows("mill", 1, 1.4))
    shop.score()
    lose(shop, "2026-01-21")
    shop.write("mill/later.csv", shop.rows("mill", 1.4, 2))
    assert [part.period for part in shop.score().manifest.lost] == ["2026-01-21"]


def test_a_lost_days_totals_follow_an_alias_and_go_with_prune(shop, expected):
    lose(shop, "2026-01-21")
    shop.score()
    assert energy(shop.score(aliases={"mill": "dmg"})) == pytest.approx({"dmg": energy(expected)["mill"]})
    outcome = shop.score(aliases={"mill": "dmg"}, prune=True)
    assert_same_tables(outcome, shop.from_scratch(aliases={"mill": "dmg"}))
    assert outcome.notes == [f"Pruned 24.00 h and {kwh(shop.rows('mill', 1, 2)):.2f} kWh of dmg, 2026-01-21."]


def test_runs_rebuilt_from_intervals_keep_each_days_energy(shop):
    options = {"timezone": "Asia/Kolkata", "min_state_s": 600}
    shop.write("mill/a.csv", shop.rows("mill", 0, 3))
    before = shop.score(**options).table("daily")
    shutil.rmtree(shop.logs / "mill")
    part_of(shop.results, "history/runs", "2026-01-21").unlink()
    assert_frame_equal(shop.score(**options).table("daily"), before, rel_tol=1e-9)


def test_when_all_is_lost_the_parts_are_named(shop):
    shop.log("mill", 0)
    shop.score()
    lose(shop, "2026-01-20")
    with pytest.raises(millsight.MillsightError, match=r"history/runs/2026-01-20.*damaged or missing"):
        shop.score()


def test_every_reader_names_a_damaged_part(shop, expected):
    cut_short(part := part_of(shop.results, "intervals"))
    for read in (
        lambda: millsight.report(shop.results),
        lambda: millsight.export(shop.results, shop.root / "csv"),
        lambda: millsight.inspect(shop.results, at="2026-01-22T12:00"),
        lambda: millsight.inspect(shop.results).table("intervals"),
    ):
        with pytest.raises(millsight.MillsightError, match=f"{part.name} is damaged"):
            read()


@pytest.mark.parametrize("damage", [cut_short, os.remove])
def test_a_lost_manifest_is_taken_from_its_copy_and_never_started_afresh(shop, expected, damage):
    shutil.rmtree(shop.logs / "mill")
    shop.log("mill", 2)
    damage(shop.results / "manifest.json")
    assert_same_tables(shop.score(), expected)
    damage(shop.results / "manifest.json")
    shutil.rmtree(shop.results / "_work")
    with pytest.raises(millsight.MillsightError, match=r"manifest\.json is (gone|damaged)"):
        shop.score()


def test_a_users_files_in_the_results_stay(shop, expected):
    part = part_of(shop.results, "machines")
    copies = [f"backup/{part.name}", f"machines/{'0' * 24}.parquet", f"_work/{part.name}", "daily/mine.csv"]
    for name in copies:
        (shop.results / name).parent.mkdir(exist_ok=True)
        shutil.copy(part, shop.results / name)
    shop.log("mill", 3)
    shop.score(prune=True)
    assert not part.exists()
    assert all((shop.results / name).exists() for name in copies)


@pytest.fixture
def dataset(cutters, tmp_path):
    shutil.copytree(cutters / "c1", tmp_path / "source")
    return lambda **options: millsight.preprocess("wear", tmp_path / "source", tmp_path / "dataset", **options)


@pytest.mark.parametrize("damaged", ["samples/*.parquet", "_work/slices/*.staged"])
def test_a_dataset_is_repaired_too(dataset, tmp_path, damaged):
    before = dataset().table("samples")
    for pattern in {damaged, "samples/*.parquet"}:
        cut_short(next((tmp_path / "dataset").glob(pattern)))
    with pytest.raises(millsight.MillsightError, match="is damaged"):
        millsight.export(tmp_path / "dataset", tmp_path / "csv")
    assert_frame_equal(dataset().table("samples"), before)


def test_a_dataset_refuses_to_lose_over_a_tenth_of_its_files(dataset, tmp_path):
    dataset()
    (tmp_path / "source/c1").rename(tmp_path / "source/moved")
    files = sorted((tmp_path / "source/moved").iterdir())
    for file in files[:4]:
        file.unlink()
    assert len(dataset().table("samples")) == 36
    files[4].write_text("")
    for file in files[5:8]:
        file.unlink()
    with pytest.raises(millsight.MillsightError, match=r"would lose 4 of its 36 files.*--prune"):
        dataset()
    assert len(millsight.inspect(tmp_path / "dataset").table("samples")) == 36
    assert len(dataset(prune=True).table("samples")) == 32
