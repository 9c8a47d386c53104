"""A tool's history outlives its cuts, and a fresh tool starts its own."""

import gzip
import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import millsight
from history.mill import Mill, answers, dated


@pytest.fixture
def mill(tmp_path, cutters, wear_model):
    return Mill(tmp_path, cutters, wear_model)


@pytest.mark.parametrize("name", ["t/cut_{:03}.csv".format, dated], ids=["numbered", "dated"])
@pytest.mark.parametrize("kept", [0, 3])
def test_a_tool_keeps_its_numbers_and_baseline_when_cuts_are_deleted(mill, name, kept):
    for last in range(8, 41, 8):
        mill.clear()
        mill.put("c6", range(max(1, last - 7 - kept), last + 1), name)
        outcome = mill.score()
    assert_frame_equal(answers(outcome, "t"), mill.alone("c6", range(1, 41)))
    assert outcome.table("tools")["tool", "cut"].rows() == [("t", 40)]
    assert not any("first cuts" in note for note in outcome.manifest.notes)


def test_a_network_scores_new_cuts_alone(mill, wear_dataset):
    mill.model = mill.root / "network"
    millsight.train(wear_dataset, mill.model, arch="cnn", epochs=1, training={"cnn": {"examples": 16}})
    for cuts in (range(1, 5), range(5, 9)):
        mill.clear()
        mill.put("c6", cuts)
        outcome = mill.score()
    assert_frame_equal(answers(outcome, "t"), mill.alone("c6", range(1, 9)), abs_tol=1e-5)


def test_a_rolling_table_of_statistics_adds_up(mill, wear_dataset):
    millsight.export(wear_dataset, mill.root / "csv")
    table = pl.read_csv(mill.root / "csv/samples.csv").filter(group="c6").drop("file", "stage", "wear_um")
    for first in (0, 12, 24):
        table[first : first + 16].rename({"group": "tool"}).write_csv(mill.source / "statistics.csv")
        outcome = mill.score()
    assert_frame_equal(answers(outcome, "c6"), mill.alone("c6", range(1, 41)))


@pytest.mark.parametrize("old_cuts", ["deleted", "overwritten"])
@pytest.mark.parametrize("each_night", [1, 4])
def test_cuts_that_start_again_are_a_fresh_tool(mill, old_cuts, each_night):
    mill.put("c6", range(1, 41))
    old = answers(mill.score(), "t")
    if old_cuts == "deleted":
        mill.clear()
    for last in range(each_night, 9, each_night):
        mill.put("c1", range(1, last + 1))
        outcome = mill.score()
    assert_frame_equal(answers(outcome, "t"), mill.alone("c1", range(1, 9)))
    first = (old_cuts, each_night) == ("overwritten", 1)  # a lone first cut looks like a correction
    assert answers(outcome, "t (retired 1)")["cut"].to_list() == list(range(1, 41))
    if not first:
        assert_frame_equal(answers(outcome, "t (retired 1)"), old)
    assert outcome.table("tools")["tool", "action"].rows() == [("t", "keep"), ("t (retired 1)", "replaced")]
    millsight.report(mill.results)
    assert "Change t (retired" not in (mill.results / "report.html").read_text()


def test_a_corrected_cut_is_replaced(mill):
    mill.put("c6", range(1, 11))
    mill.score()
    for wrong in (1, 7):
        mill.put("c4", [wrong])
        outcome = mill.score()
        assert_frame_equal(
            outcome.table("cuts"), millsight.score(mill.model, mill.source, mill.root / f"{wrong}").table("cuts")
        )


def test_renamed_compressed_and_repeated_cuts_count_once(mill):
    mill.put("c6", range(1, 21))
    before = answers(mill.score(), "t")
    mill.clear()
    mill.put("c6", range(15, 21), "spindle 2/{:03}.csv".format)
    packed = mill.source / "spindle 2/017.csv"
    packed.with_suffix(".csv.gz").write_bytes(gzip.compress(packed.read_bytes()))
    outcome = mill.score()
    assert_frame_equal(answers(outcome, "spindle 2"), before)
    assert (outcome.table("tools")["tool"].to_list(), outcome.rejects) == (["spindle 2"], {})


def test_a_tool_that_is_put_away_leaves_its_name_to_the_next(mill):
    mill.put("c6", range(1, 21))
    old = answers(mill.score(), "t")
    (mill.source / "t").rename(mill.source / "old")
    mill.put("c1", range(1, 5))
    outcome = mill.score()
    assert outcome.table("tools")["tool", "cut"].sort("tool").rows() == [("old", 20), ("t", 4)]
    assert_frame_equal(answers(outcome, "old"), old)


def test_a_late_cut_with_no_number_free_is_rejected(mill):
    mill.put("c6", [1, 2, 4], dated)
    mill.score()
    mill.put("c6", [3, 5], dated)
    outcome = mill.score()
    assert list(outcome.rejects) == [dated(3)]
    assert outcome.table("cuts")["file", "cut"].rows() == [(dated(n), cut) for cut, n in enumerate([1, 2, 4, 5], 1)]


def test_labels_follow_the_stored_numbers_and_stay(mill):
    mill.put("c6", range(1, 11), dated)
    mill.score()
    for cut in range(1, 6):
        (mill.source / dated(cut)).unlink()
    (mill.root / "wear.csv").write_text("tool,cut,wear_um\nt,2,20\nt,7,70\n")
    mill.score(labels=mill.root / "wear.csv")
    assert mill.score(wear_limit_um=99).table("cuts").drop_nulls("measured_um")["cut", "measured_um"].rows() == [
        (7, 70)
    ]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("tool,cut,wear_um\nT,7,70\n", (7, 70, "normal")),
        ("tool,wear_um\nt,70\n", (10, 70, "normal")),
        ("tool,cut,wear_um,limit_um\nt,7,70,60\n", (7, 70, "severe")),
    ],
    ids=["another case", "at removal", "own limit"],
)
def test_labels_of_every_form_follow_the_stored_numbers(mill, labels, expected):
    mill.put("c6", range(1, 11), dated)
    mill.score()
    for cut in range(1, 3):
        (mill.source / dated(cut)).unlink()
    (mill.root / "wear.csv").write_text(labels)
    cuts = mill.score(labels=mill.root / "wear.csv").table("cuts")
    assert cuts.drop_nulls("measured_um")["cut", "measured_um", "label"].rows() == [expected]


def test_a_new_model_marks_what_it_scored_and_keeps_the_baseline(mill, wear_dataset):
    mill.put("c6", range(1, 41))
    old = mill.score().manifest.details["model"]
    for cut in range(1, 31):
        (mill.source / f"t/cut_{cut:03}.csv").unlink()
    mill.model = mill.root / "model"
    millsight.train(wear_dataset, mill.model, training={"forests": {"trees": 5}})
    cuts = answers(mill.score(), "t")
    assert cuts["model"][:30].unique().to_list() == [old]
    assert_frame_equal(cuts[30:], mill.alone("c6", range(1, 41))[30:])


def test_prune_equals_a_run_from_scratch(mill):
    mill.put("c6", range(1, 21))
    mill.put("c1", range(1, 5), "u/{}.csv".format)
    mill.score()
    mill.clear()
    mill.put("c6", range(15, 21))
    outcome = mill.score(prune=True)
    assert_frame_equal(outcome.table("cuts").drop("file", "tool"), mill.alone("c6", range(15, 21)))
    assert outcome.notes == ["Pruned 14 cuts of t, from cut 1 to cut 14.", "Pruned 4 cuts of u, from cut 1 to cut 4."]


def test_prune_refuses_to_remove_a_rejected_cut(mill):
    mill.put("c6", range(1, 5))
    mill.score()
    (mill.source / "t/cut_002.csv").write_text("")
    with pytest.raises(millsight.MillsightError, match=r"history of t/cut_002\.csv"):
        mill.score(prune=True)


def test_a_lost_tool_is_not_made_up_for_by_later_cuts(mill):
    mill.put("c6", range(1, 11))
    mill.score()
    mill.clear()
    for table in ("cuts", "history/cuts"):
        shutil.rmtree(mill.results / table)
    mill.put("c6", range(11, 31))
    assert [part.group for part in mill.score().manifest.lost] == ["t"]


def test_a_night_reads_only_the_new_cut(mill, caplog):
    mill.put("c6", range(1, 21))
    mill.score()
    mill.put("c6", [21])
    caplog.set_level("INFO", "millsight")
    caplog.clear()
    mill.score()
    assert [record.args[1] for record in caplog.records if record.args[0] == "Reading files"] == ["1"]


@pytest.mark.parametrize("table", ["cuts", "history/cuts", "history/latest", "tools"])
@pytest.mark.parametrize("has_cuts", [True, False])
def test_a_damaged_part_is_rebuilt(mill, table, has_cuts):
    mill.put("c6", range(1, 21))
    before = {name: mill.score().table(name) for name in ("cuts", "tools")}
    if not has_cuts:
        mill.clear()
    (part,) = (mill.results / table).glob("*.parquet")
    part.write_bytes(part.read_bytes()[:100])
    outcome = mill.score()
    assert not outcome.rejects
    for name, rows in before.items():
        assert_frame_equal(outcome.table(name), rows)
