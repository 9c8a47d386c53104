"""What each thing that can happen to a plant's logs does to its results."""

import gzip
import shutil
from datetime import timedelta

import polars as pl
import pytest

import millsight
from history.plant import START, assert_is_whole, assert_same_tables, assert_same_timeline, energy, kwh


@pytest.fixture
def first(shop):
    """Three days of two machines, scored."""
    for machine in ("mill", "lathe"):
        for day in range(3):
            shop.log(machine, day)
    return shop.score()


def remembered(outcome):
    """The tables as they are now: the next run may replace their parts."""
    tables = {name: outcome.table(name) for name in outcome.output.tables}
    return type("Remembered", (), {"table": staticmethod(tables.__getitem__)})


def test_history_outlives_its_logs_and_its_work_folder(shop, first):
    before = remembered(first)
    shutil.rmtree(shop.logs / "lathe")
    assert_same_tables(shop.score(), before)
    shutil.rmtree(shop.results / "_work")
    assert_same_tables(shop.score(), before)
    shutil.rmtree(shop.logs / "mill")
    assert_same_tables(outcome := shop.score(), before)
    assert "history is kept" in outcome.notes[0]


@pytest.mark.parametrize(
    "selection", [{"since": "2026-01-21T10:07"}, {"until": "2026-01-21"}, {"machine": "mill"}, {"since": "2030-01-01"}]
)
def test_a_selection_leaves_the_rest(shop, first, selection):
    before = remembered(first)
    assert_same_tables(shop.score(**selection), before)


def test_a_selection_chooses_what_is_scored(shop, first):
    for machine in ("mill", "lathe"):
        shop.log(machine, 3)
    chosen = energy(shop.score(machine="mill", until="2026-01-23T12:00"))
    assert chosen == pytest.approx({"mill": kwh(shop.rows("mill", 0, 3.5)), "lathe": kwh(shop.rows("lathe", 0, 3))})
    assert_same_tables(shop.score(), shop.from_scratch())


def test_a_log_that_is_renamed_compressed_or_exported_twice_counts_once(shop, first):
    before = remembered(first)
    (shop.logs / "mill/2026-01-20.csv").rename(shop.logs / "mill/monday.csv")
    (shop.logs / "mill/b.csv.gz").write_bytes(gzip.compress((shop.logs / "mill/2026-01-21.csv").read_bytes()))
    (shop.logs / "mill/2026-01-21.csv").unlink()
    shutil.copy(shop.logs / "lathe/2026-01-21.csv", shop.logs / "lathe/copy.csv")
    assert_same_timeline(outcome := shop.score(), before)
    assert_same_tables(outcome, shop.from_scratch())


@pytest.mark.parametrize("then", ["nothing", "compressed", "grown"])
def test_a_log_in_the_wrong_folder_takes_its_rows_with_it(shop, first, then):
    wrong = shop.write("mill/x.csv", shop.rows("lathe", 3, 3.5))
    shop.score()
    right = wrong.rename(shop.logs / "lathe/x.csv")
    if then == "compressed":
        right.with_name("y.csv.gz").write_bytes(gzip.compress(right.read_bytes()))
        right.unlink()
    elif then == "grown":
        shop.write("lathe/x.csv", shop.rows("lathe", 3, 4))
    assert_same_tables(shop.score(), shop.from_scratch())


def test_a_renamed_folder_moves_only_the_logs_in_it(shop, first):
    (shop.logs / "mill/2026-01-20.csv").unlink()
    (shop.logs / "mill").rename(shop.logs / "dmg")
    days = {"mill": (0, 1), "dmg": (1, 3)}
    found = energy(shop.score(machine="dmg"))
    assert {name: found[name] for name in days} == pytest.approx(
        {n: kwh(shop.rows("mill", *d)) for n, d in days.items()}
    )


def test_an_alias_joins_a_machines_names(shop, first):
    (shop.logs / "mill/2026-01-20.csv").unlink()
    shop.write("dmg/a.csv", shop.rows("mill", 3, 4))
    joined = shop.score(aliases={"mill": "dmg"})
    whole = {"dmg/a.csv": shop.rows("mill", 0, 4), "lathe/a.csv": shop.rows("lathe", 0, 3)}
    assert_same_timeline(joined, shop.from_scratch(whole))
    assert shop.score(aliases={"mill": "dmg"}).manifest == joined.manifest
    with pytest.raises(millsight.UsageError, match="circle"):
        shop.score(aliases={"a": "b", "b": "a"})


def test_the_same_readings_in_two_folders_are_two_machines(shop, first):
    shutil.copytree(shop.logs / "mill", shop.logs / "twin")
    assert (both := energy(shop.score()))["twin"] == both["mill"] == pytest.approx(kwh(shop.rows("mill", 0, 3)))
    shutil.rmtree(shop.logs / "mill")
    assert energy(shop.score()) == both


def test_two_machines_that_were_off_are_not_taken_for_one(shop, first):
    off = shop.rows("mill", 3, 4).with_columns(power_w=0.0)
    gone = shop.write("mill/off.csv", off)
    shop.score()
    gone.unlink()
    shop.write("lathe/off.csv", off)
    assert shop.score().table("machines")["logged_hours"].to_list() == pytest.approx([96, 96])


@pytest.mark.parametrize("has_grown", [False, True])
def test_a_log_read_in_the_wrong_zone_takes_its_rows_with_it(shop, has_grown):
    def write(name, first, last):
        shop.write(name, shop.rows("mill", first, last).with_columns(pl.col("time").dt.replace_time_zone(None)))

    write("mill/a.csv", 0, 1)
    write("mill/b.csv", 1, 1.5)
    shop.score()
    if has_grown:
        write("mill/b.csv", 1, 2)
    for zone in ("Asia/Kolkata", "America/Denver"):
        assert_same_tables(shop.score(timezone=zone), shop.from_scratch(timezone=zone))


def test_a_new_model_scores_what_it_can_and_the_rows_say_so(shop, first, slow_fleet):
    before, old = energy(first), first.manifest.details["model"]
    shop.write("mill/2026-01-21.csv", shop.rows("mill", 1.4321, 2))
    (shop.logs / "mill/2026-01-20.csv").unlink()
    outcome = shop.score(slow_fleet / "threshold")
    starts = outcome.table("intervals").group_by("machine", "model").agg(pl.min("start")).sort("machine", "start")
    new, cut = outcome.manifest.details["model"], shop.rows("mill", 1.4321, 2)["time"][0]
    assert starts.rows() == [("lathe", new, START), ("mill", old, START), ("mill", new, cut)]
    assert (old.partition("-")[0], new.partition("-")[0]) == ("unet", "threshold")
    assert energy(outcome) == pytest.approx(before, rel=1e-7)


def test_scoring_part_of_a_run_again_keeps_its_energy(shop, first, slow_fleet):
    before = energy(first)
    outcome = shop.score(slow_fleet / "threshold", since="2026-01-21T10:07:10", until="2026-01-21T13:51:20")
    assert energy(outcome) == pytest.approx(before, rel=1e-8)
    assert_is_whole(outcome)


def test_a_new_tariff_or_zone_recomputes_all_history(shop, first):
    options = {"tariff": {"price_per_kwh": 0.3, "co2_kg_per_kwh": 0.4}}
    expected = [shop.from_scratch(**options), shop.from_scratch(**options, timezone="Asia/Kathmandu")]
    shutil.rmtree(shop.logs)
    shop.logs.mkdir()
    assert_same_tables(shop.score(**options), expected[0])
    assert_same_tables(shop.score(**options, timezone="Asia/Kathmandu"), expected[1])


def test_prune_leaves_what_the_source_holds_and_says_what_went(shop, first):
    (shop.logs / "mill/2026-01-20.csv").unlink()
    shutil.rmtree(shop.logs / "lathe")
    outcome = shop.score(prune=True)
    assert_same_tables(outcome, shop.from_scratch())
    assert outcome.notes == [
        f"Pruned 72.00 h and {kwh(shop.rows('lathe', 0, 3)):.2f} kWh of lathe, 2026-01-20 to 2026-01-22.",
        f"Pruned 24.00 h and {kwh(shop.rows('mill', 0, 1)):.2f} kWh of mill, 2026-01-20.",
    ]
    shop.log("lathe", 1)
    assert energy(shop.score())["lathe"] == pytest.approx(kwh(shop.rows("lathe", 1, 2)))


def test_prune_stays_within_the_selection(shop, first):
    shutil.rmtree(shop.logs)
    shop.logs.mkdir()
    with pytest.raises(millsight.UsageError, match="would leave nothing"):
        shop.score(prune=True)
    outcome = shop.score(prune=True, machine="mill", since="2026-01-21", until="2026-01-21T12:00")
    left = kwh(shop.rows("mill", 0, 1)) + kwh(shop.rows("mill", 1.5, 3))
    assert energy(outcome) == pytest.approx({"mill": left, "lathe": kwh(shop.rows("lathe", 0, 3))})
    assert outcome.table("machines").filter(machine="mill")["no_data_hours"].item() == 12
    assert_is_whole(outcome)


def test_prune_is_never_read_from_the_plants_file(shop, first):
    (shop.root / "plant.yaml").write_text("prune: true")
    with pytest.raises(millsight.UsageError, match="prune: no such setting"):
        shop.score(config=shop.root / "plant.yaml")


def test_one_machines_trouble_stays_with_it(shop, first):
    shop.write("mill/other.csv", shop.rows("saw", 2, 4))
    (shop.logs / "mill/link.csv").symlink_to("nowhere")
    shop.log("lathe", 3)
    for _ in range(2):
        outcome = shop.score()
        assert list(outcome.rejects) == ["mill/2026-01-22.csv", "mill/link.csv", "mill/other.csv"]
        assert energy(outcome) == pytest.approx(
            {name: kwh(shop.rows(name, 0, n)) for name, n in [("mill", 3), ("lathe", 4)]}
        )
    (shop.logs / "mill/link.csv").unlink()
    (shop.logs / "mill/2026-01-22.csv").unlink()
    assert energy(shop.score())["mill"] == pytest.approx(kwh(shop.rows("mill", 0, 2)) + kwh(shop.rows("saw", 2, 4)))


def test_logs_with_no_clock_keep_their_rows_and_count_once(shop):
    for number in range(3):
        shop.write(f"mill/{number}.csv", shop.rows("mill", number, number + 0.2).drop("time"))
    before = energy(shop.score(rate=0.1))
    (shop.logs / "mill/0.csv").unlink()
    (shop.logs / "mill/1.csv").rename(shop.logs / "mill/one.csv")
    shutil.copy(shop.logs / "mill/2.csv", shop.logs / "mill/2 (copy).csv")
    outcome = shop.score(rate=0.1)
    assert energy(outcome) == pytest.approx(before)
    files = outcome.table("intervals")["file"].unique(maintain_order=True)
    assert files.to_list() == ["mill/0.csv", "mill/2.csv", "mill/one.csv"]
    assert_same_tables(shop.score(rate=0.1, prune=True), shop.from_scratch(rate=0.1))


def test_only_a_long_interval_is_cut_at_midnight(shop, slow_fleet):
    shop.write("mill/a.csv", shop.rows("mill", 0.9, 1.1).with_columns(power_w=0.0))
    shop.write("lathe/a.csv", shop.rows("mill", 0.9, 3.1).with_columns(power_w=0.0))
    intervals = shop.score(slow_fleet / "threshold").table("intervals")
    hours = intervals.select("machine", (pl.col("end") - pl.col("start")) / timedelta(hours=1))
    assert hours.rows() == [("lathe", 2.4), ("lathe", 24), ("lathe", 24), ("lathe", 2.4), ("mill", 4.8)]


def test_inspect_report_and_export_read_all_the_parts(shop, first):
    shop.log("mill", 20)
    outcome = shop.score()
    for at in ("2026-01-20T00:00:05", "2026-01-22T00:00:05", "2026-02-01T12:00:00", "2026-02-09T23:59:00"):
        (facts,) = millsight.inspect(shop.results, machine="mill", at=at).facts
        moment = pl.lit(at).str.to_datetime(time_zone="UTC")
        row = outcome.table("intervals").filter(pl.col("start") <= moment, pl.col("end") > moment, machine="mill")
        assert facts["state"].startswith(row["state"].item().replace("_", " "))
    millsight.report(shop.results)
    assert "20 January 2026 to 9 February 2026" in (shop.results / "report.html").read_text()
    millsight.export(shop.results, shop.root / "csv")
    assert len(pl.read_csv(shop.root / "csv/intervals.csv")) == len(outcome.table("intervals"))
    assert {path.stem for path in (shop.root / "csv").glob("*.csv")} == {*outcome.output.tables}


def test_another_tasks_model_cannot_replace_the_history(shop, first, wear_model, cutters):
    with pytest.raises(millsight.MillsightError, match="holds state results"):
        millsight.score(wear_model, cutters, shop.results)
