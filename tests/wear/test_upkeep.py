"""Measurements, tool changes and limits: given once, kept with the results, and heeded by every answer."""

import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import millsight

ESTIMATES = ["cut", "stage", "wear_um", "wear_low_um", "wear_high_um", "cuts_left"]


def measured(*rows):
    return pl.DataFrame(rows, {"tool": pl.String, "cut": pl.Int64, "wear_um": pl.Float64}, orient="row")


def tool(outcome, name="A"):
    return outcome.table("tools").row(by_predicate=pl.col("tool") == name, named=True)


@pytest.fixture
def cuts(table_of):
    return table_of("A").drop("wear_um")


@pytest.fixture
def score(shop_model, tmp_path):
    return lambda source, into="results", **options: millsight.score(shop_model, source, tmp_path / into, **options)


@pytest.mark.parametrize("order", ["with the cuts", "afterwards", "when the cuts are gone", "before the later cuts"])
def test_a_measurement_gives_the_same_answers_whenever_it_comes(score, shop_model, cuts, tmp_path, order):
    (source := tmp_path / "cuts").mkdir()
    given = measured(("a", 10, 150))
    cuts[: 12 if order == "before the later cuts" else 20].write_csv(source / "1.csv")
    score(source, measurements=given if order in ("with the cuts", "before the later cuts") else None)
    cuts[12:20].write_csv(source / "2.csv")
    if order == "when the cuts are gone":
        shutil.rmtree(source)
        source.mkdir()
    found = score(source, measurements=None if order == "before the later cuts" else given).table("cuts")
    expected = millsight.load(shop_model).predict(cuts[:20], measurements=given)
    assert_frame_equal(found[ESTIMATES], expected[ESTIMATES])
    assert found["wear_um"][9] == 150 < found["wear_um"][10]


def test_a_blank_withdraws_a_measurement_and_labels_correct_nothing(score, cuts):
    plain = score(cuts).table("cuts")[ESTIMATES]
    assert tool(score(cuts, measurements=measured(("A", 10, 150))))["last_measured_um"] == 150
    assert_frame_equal(score(cuts, measurements=measured(("A", 10, None))).table("cuts")[ESTIMATES], plain)
    assert_frame_equal(score(cuts, labels=measured(("A", 10, 150))).table("cuts")[ESTIMATES], plain)


def test_a_cut_whose_wear_was_given_is_no_test(score, cuts):
    labels = measured(("A", 10, 150), ("A", 11, 400))
    outcome = score(cuts, labels=labels, measurements=labels[:1])
    assert outcome.metrics["wear_mae_um"] == pytest.approx(400 - outcome.table("cuts")["wear_um"][10])


@pytest.mark.parametrize("option", ["measurements", "labels"])
@pytest.mark.parametrize("cut", [5, 10, 11])
def test_a_tool_measured_over_its_limit_is_changed(score, cuts, option, cut):
    assert tool(score(cuts[:10]))["action"] == "keep"
    cut = min(cut, 10) if option == "labels" else cut
    assert tool(score(cuts[:10], **{option: measured(("A", cut, 320))}))["action"] == "change now"


def test_a_tool_whose_latest_cuts_cannot_be_read_is_not_kept(wear_model, cutters, tmp_path):
    (source := tmp_path / "cuts/t").mkdir(parents=True)
    for cut in range(1, 7):
        shutil.copy(cutters / f"c6/c6/c_6_{cut:03}.csv", source / f"{cut}.csv")
    actions = []
    for broken in (2, 7):
        (source / f"{broken}.csv").write_text("")
        actions.append(tool(millsight.score(wear_model, source.parent, tmp_path / "results"), "t")["action"])
    assert actions == ["keep", "check the signals"]


def test_a_blank_row_has_no_estimate(score, cuts):
    found = tool(score(pl.concat([cuts[:5], cuts[5:6]["tool", "cut"]], how="diagonal")))
    assert (found["cut"], found["wear_um"], found["action"]) == (6, None, "check the signals")


@pytest.mark.parametrize("is_late", [False, True])
def test_a_tool_change_starts_a_fresh_history(score, cuts, table_of, is_late):
    fresh = table_of("B").drop("wear_um")[:8]
    both = pl.concat([cuts, fresh.with_columns(tool=pl.lit("A"), cut=pl.col("cut") + 40)])
    if is_late:
        assert tool(score(both))["wear_um"] > 120  # it has worn 66 µm
    outcome = score(both, tool_changes=pl.DataFrame({"tool": "A", "cut": [41]}), measurements=measured(("A", 40, 330)))
    alone = score(fresh, "alone").table("cuts")
    assert_frame_equal(outcome.table("cuts")[40:, ESTIMATES[1:]], alone[ESTIMATES[1:]])
    assert (tool(score(both))["action"], tool(outcome)["last_measured_um"]) == ("keep", None)


def test_in_a_dataset_each_life_is_a_tool(shop, tmp_path):
    one_holder = shop.with_columns(tool=pl.lit("T"), cut=pl.int_range(1, pl.len() + 1))[:65]
    changes = pl.DataFrame({"tool": "T", "cut": [31]})
    samples = millsight.preprocess("wear", one_holder, tmp_path / "dataset", tool_changes=changes).table("samples")
    spans = samples.group_by("group").agg(pl.min("cut").alias("first"), pl.max("cut")).sort("group")
    assert spans.rows() == [("T", 1, 35), ("T (retired 1)", 1, 30)]


def test_a_retired_tools_measurements_stay_with_it(score, cuts, table_of):
    given = measured(("A", 5, 320), ("A", 30, 340))
    score(cuts, measurements=given[:1])
    fresh = table_of("B").drop("wear_um").with_columns(tool=pl.lit("A"))
    for count in (8, 30):
        outcome = score(fresh[:count], measurements=given)
        assert [tool(outcome, name)["last_measured_um"] for name in ("A", "A (retired 1)")] == [None, 340]


def test_each_tool_has_its_limit_and_the_most_doubtful_is_measured_next(score, table_of, tmp_path):
    source = pl.concat(table_of(name)[:20] for name in "ABC").drop("wear_um")
    score(source, measurements=pl.DataFrame({"tool": ["A", "B"], "limit_mm": [0.1, 0.17]}))
    tools = score(source, report=True).table("tools").sort("tool")
    assert tools["limit_um", "measure_next"].rows() == [(100, False), (170, True), (300, False)]
    assert tools[[0, 2]]["stage", "action"].rows() == [("severe", "change now"), ("normal", "keep")]
    assert "B is most worth measuring next" in (tmp_path / "results/report.html").read_text()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (measured(("A", 3, 120), ("A", 30, 0.32)), "row 2 has a wear of under 1 µm"),
        (measured(("A", 3, 0.21)), "must be millimetres"),
        (pl.DataFrame({"tool": ["A"], "wear_um": [100]}), "need the columns tool,cut,wear_um"),
    ],
)
def test_wrong_measurements_are_refused(score, cuts, given, message):
    with pytest.raises(millsight.MillsightError, match=message):
        score(cuts, measurements=given)


def test_a_running_log_of_measurements_never_stops_the_night(score, cuts):
    assert tool(score(cuts, measurements=measured()))["last_measured_um"] is None
    assert "name Z, which changed nothing" in score(cuts, measurements=measured(("Z", 3, 100))).notes[0]
    assert tool(score(cuts, measurements=measured(("A", 9, 100), ("A", 9, 110))))["last_measured_um"] == 110


def test_one_flute_over_the_limit_is_enough(score, cuts):
    flutes = pl.DataFrame({"tool": "A", "cut": [5, 9], "flute_1_um": [80, 450], "flute_2_um": [70, None]})
    assert tool(score(cuts[:10], measurements=flutes))["action"] == "change now"


def test_a_low_measurement_gives_no_endless_life(score, cuts):
    found = tool(score(cuts[:30], measurements=measured(("A", 30, 12))))
    assert found["extrapolated"]
    assert 20 < found["cuts_left"] <= found["cuts_left_high"] < 100


def test_a_removal_reading_that_comes_late_is_the_old_tools(score, cuts, table_of):
    score(cuts)
    score(fresh := table_of("B").drop("wear_um").with_columns(tool=pl.lit("A"))[:5])
    outcome = score(fresh, measurements=measured(("A", 40, 335)))
    assert (tool(outcome)["action"], tool(outcome, "A (retired 1)")["last_measured_um"]) == ("keep", 335)


def test_a_mistyped_tool_change_can_be_put_right(score, cuts):
    wrong = score(cuts, tool_changes=pl.DataFrame({"tool": "A", "cut": [160]}))
    assert (tool(wrong)["action"], "cut 160 of A" in wrong.notes[0]) == ("change now", True)
    right = score(cuts, tool_changes=pl.DataFrame({"tool": "A", "cut": [16]}))
    assert right.manifest.details["upkeep"]["A"]["changes"] == [16]


@pytest.mark.parametrize("is_retired_before", [True, False])
def test_prune_gives_no_rows_of_a_retired_tool_to_its_successor(score, cuts, table_of, is_retired_before):
    old_rows = {"measurements": measured(("A", 5, 320)), "tool_changes": pl.DataFrame({"tool": "A", "cut": [7]})}
    fresh = table_of("B").drop("wear_um").with_columns(tool=pl.lit("A"))[:8]
    alone = score(fresh, "alone")
    score(cuts, **old_rows)
    if is_retired_before:
        score(fresh, **old_rows)
    for prune in (True, False, True):
        outcome = score(fresh, prune=prune, **old_rows)
        for table in ("cuts", "tools"):
            assert_frame_equal(outcome.table(table), alone.table(table))
    assert tool(score(fresh, prune=True, measurements=measured(("A", 5, 320), ("A", 4, 50))))["last_measured_um"] == 50
    assert "upkeep" not in score(fresh, prune=True).manifest.details
    assert_frame_equal(score(fresh, **old_rows).table("tools"), alone.table("tools"))


@pytest.mark.parametrize("is_renamed_before", [True, False])
def test_a_renamed_tool_keeps_its_rows_from_the_next_of_its_name(score, cuts, table_of, is_renamed_before):
    old_rows = {"measurements": measured(("A", 5, 250), ("A", 18, 290))}
    fresh = table_of("B").drop("wear_um").with_columns(tool=pl.lit("A"))[:8]
    renamed, alone = cuts.with_columns(tool=pl.lit("old")), score(fresh, "alone").table("cuts")
    worn = tool(score(cuts, **old_rows))["wear_um"]
    if is_renamed_before:
        score(renamed, **old_rows)
    for prune in (False, False, True):
        outcome = score(pl.concat([fresh, renamed]), prune=prune, **old_rows)
        assert_frame_equal(outcome.table("cuts").filter(tool="A"), alone)
        assert prune or outcome.table("tools").filter(tool="old")["wear_um"].item() == worn


def test_a_tool_that_gets_its_name_back_gets_its_rows_too(score, cuts):
    given = measured(("A", 5, 150))
    for name in ("A", "other", "A"):
        score(cuts.with_columns(tool=pl.lit(name)), measurements=given)
    assert tool(score(cuts, prune=True, measurements=given))["last_measured_um"] == 150


def test_prune_leaves_a_tool_in_use_the_rows_that_it_is_given(score, cuts):
    given = measured(("A", 5, 150))
    score(cuts[:10], measurements=given)
    assert tool(score(cuts[10:20], prune=True, measurements=given))["last_measured_um"] == 150
