"""Which stored tool and cut a file is, where names, content or both mislead."""

import os

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import millsight
from history.mill import Mill, answers, compress, dated, last_cuts
from millsight.errors import UsageError


@pytest.fixture
def mill(tmp_path, cutters, wear_model):
    return Mill(tmp_path, cutters, wear_model)


@pytest.mark.parametrize(
    "repeats",
    [{21: 20}, {22: 20}, {21: 5}, {23: 5}, {21: 20, 22: 20}, {21: 5, 24: 20}, {21: 5, 22: 6}],
    ids=str,
)
def test_a_repeated_recording_renumbers_nothing(mill, repeats):
    mill.put("c6", range(1, 21))
    before = mill.score().table("cuts")
    mill.clear()
    for cut in range(21, 25):
        mill.repeat(repeats.get(cut, cut), f"t/cut_{cut:03}.csv")
    outcome = mill.score()
    assert outcome.table("cuts")["file", "cut"].rows() == [(f"t/cut_{cut:03}.csv", cut) for cut in range(1, 25)]
    assert_frame_equal(outcome.table("cuts")[:20], before)


def test_a_repeated_recording_costs_no_dated_cut_its_place(mill):
    mill.put("c6", range(1, 9), dated)
    before = mill.score().table("cuts")
    mill.clear()
    mill.put("c6", [9, 11], dated)
    mill.repeat(5, dated(10))
    outcome = mill.score()
    assert outcome.table("cuts")["file", "cut"].rows() == [(dated(cut), cut) for cut in range(1, 12)]
    assert_frame_equal(outcome.table("cuts")[:8], before)


def test_a_fresh_tool_may_begin_with_the_old_one_s_last_recording(mill):
    mill.put("c6", range(1, 21))
    old = answers(mill.score(), "t")
    mill.clear()
    mill.repeat(20, "t/cut_001.csv")
    mill.put("c1", range(2, 5))
    outcome = mill.score()
    assert last_cuts(outcome) == {"t": 4, "t (retired 1)": 20}
    assert_frame_equal(answers(outcome, "t (retired 1)"), old)


def test_renumbered_files_keep_their_stored_numbers_and_overwrite_nothing(mill):
    def shifted(cut):
        return f"t/cut_{cut - 4:03}.csv"

    mill.put("c6", range(1, 21))
    before = answers(mill.score(), "t")
    mill.clear()
    mill.put("c6", range(16, 20), shifted)
    mill.put("c1", [20], shifted)
    outcome = mill.score()
    assert list(outcome.rejects) == [shifted(20)]
    assert_frame_equal(answers(outcome, "t"), before)
    for cuts in (range(19, 22), range(21, 23)):
        mill.clear()
        mill.put("c6", cuts, shifted)
        outcome = mill.score()
    assert_frame_equal(answers(outcome, "t"), mill.alone("c6", range(1, 23)))


@pytest.fixture(params=["format 1", "repair", "other channels"])
def unchecked(request, mill):
    """Twelve cuts of c6 in ``c6/``, stored with no digest that compares with what is read next."""
    if request.param == "format 1":
        root = request.getfixturevalue("released") / "wear"
        mill = Mill(mill.root / "mill", root / "cuts", root / "forests")
        mill.results = root / "forests-results"
    mill.put("c6", range(1, 13), phm)
    if request.param != "format 1":
        mill.score()
    if request.param == "repair":
        next((mill.results / "history/cuts").glob("*.parquet")).unlink()
    if request.param == "other channels":
        mill.model = request.getfixturevalue("model_of_two_channels")
    return mill


@pytest.fixture(scope="session")
def model_of_two_channels(work, cutters):
    folder = work / "two-channels"
    millsight.preprocess("wear", cutters, folder / "dataset", labels=work / "wear.csv", columns=["force_x", "force_y"])
    millsight.train(folder / "dataset", folder / "model", holdout="c6", training={"forests": {"trees": 3}})
    return folder / "model"


def phm(cut):
    return f"c6/c_6_{cut:03}.csv"


@pytest.mark.parametrize(("cuts", "change"), [(4, "deleted"), (4, "overwritten"), (1, "overwritten"), (12, "packed")])
def test_a_fresh_tool_retires_one_that_has_no_digests(unchecked, cuts, change):
    mill = unchecked
    old = answers(millsight.inspect(mill.results), "c6").drop("model", strict=False)
    if change == "deleted":
        mill.clear()
    mill.put("c1", range(1, cuts + 1), phm)
    if change == "packed":
        compress(mill.source / "c6")
    for _ in range(2):
        outcome = mill.score()
        assert (last_cuts(outcome)["c6"], last_cuts(outcome)["c6 (retired 1)"]) == (cuts, 12)
        assert_frame_equal(answers(outcome, "c6 (retired 1)")[old.columns][:cuts], old[:cuts])


@pytest.mark.parametrize("change", ["none", "compressed", "renamed", "moved"])
def test_a_tool_that_has_no_digests_is_recognised(unchecked, change):
    mill, before = unchecked, last_cuts(millsight.inspect(unchecked.results))
    if change == "compressed":
        compress(mill.source / "c6")
    elif change != "none":
        mill.clear()
        mill.put("c6", range(1, 13), {"renamed": "c6/{}.csv", "moved": "old/cut_{}.csv"}[change].format)
    if change == "moved":
        before["old"] = before.pop("c6")
    assert last_cuts(mill.score()) == before


@pytest.mark.parametrize(("tool", "expected"), [("c6", {"t": 4}), ("c1", {"t": 4, "t (retired 1)": 4})])
def test_files_of_one_size_are_known_only_by_their_times(mill, tool, expected):
    def put(tool):
        mill.put(tool, range(1, 5))
        for path in mill.source.glob("t/*"):
            path.write_bytes(path.read_bytes().ljust(50_000, b"\n"))
            assert path.stat().st_size == 50_000
            os.utime(path, (1e9 + int(tool[1]),) * 2)

    put("c6")
    mill.score()
    next((mill.results / "history/cuts").glob("*.parquet")).unlink()
    put(tool)
    assert last_cuts(mill.score()) == expected


@pytest.mark.parametrize(
    ("tool", "cuts", "expected"), [("c6", 24, {"t": 24}), ("c1", 4, {"t": 4, "t (retired 1)": 20})]
)
def test_a_table_with_no_digests_may_grow_or_start_again(mill, wear_dataset, tool, cuts, expected):
    millsight.export(wear_dataset, mill.root / "csv")
    table = pl.read_csv(mill.root / "csv/samples.csv").drop("file", "stage", "wear_um").with_columns(tool=pl.lit("t"))
    table.filter(group="c6")[:20].write_csv(mill.source / "statistics.csv")
    mill.score()
    next((mill.results / "history/cuts").glob("*.parquet")).unlink()
    table.filter(group=tool)[:cuts].write_csv(mill.source / "statistics.csv")
    assert last_cuts(mill.score()) == expected


def dated_in(folder, days=0):
    return lambda cut: dated(cut + days).replace("t/", f"{folder}/")


@pytest.mark.parametrize("shelf", ["a", "t_old"])
@pytest.mark.parametrize("shelved", ["renamed", "deleted"])
def test_dated_tools_that_are_put_away_stay_apart(mill, shelf, shelved):
    mill.put("c6", range(1, 9), dated)
    first = answers(mill.score(), "t")
    (mill.source / "t").rename(mill.source / shelf)
    mill.put("c1", range(1, 5), dated_in("t", 10))
    outcome = mill.score()
    assert last_cuts(outcome) == {shelf: 8, "t": 4}
    assert_frame_equal(second := answers(outcome, "t"), mill.alone("c1", range(1, 5)))
    assert outcome.notes == [f"t is now called {shelf}, where its last cut is. Its history has moved with it."]

    (mill.source / shelf).rename((mill.source if shelved == "renamed" else mill.root) / "z")
    (mill.source / "t").rename(mill.source / shelf)
    mill.put("c4", range(1, 3), dated_in("t", 20))
    outcome, oldest = mill.score(), "z" if shelved == "renamed" else f"{shelf} (retired 1)"
    assert last_cuts(outcome) == {oldest: 8, shelf: 4, "t": 2}
    assert_frame_equal(answers(outcome, oldest), first)
    assert_frame_equal(answers(outcome, shelf), second)
    assert (len(outcome.notes), mill.score().notes) == (2, [])


def test_a_new_tool_does_not_take_over_a_retired_one(mill):
    for tool, cuts in (("c6", 8), ("c1", 4)):
        mill.clear()
        mill.put(tool, range(1, cuts + 1))
        mill.score()
    (mill.source / "t").rename(mill.source / "old")
    mill.put("c4", range(1, 3), dated)
    assert last_cuts(mill.score()) == {"old": 4, "t": 2, "t (retired 1)": 8}


def test_one_cut_that_is_set_aside_renames_nothing(mill):
    mill.put("c6", range(1, 9))
    mill.score()
    (mill.source / "aside").mkdir()
    (mill.source / "t/cut_008.csv").rename(mill.source / "aside/cut_008.csv")
    assert last_cuts(mill.score()) == {"t": 8}


@pytest.mark.parametrize(
    ("changed", "expected"),
    [([8, 9], {"t": 20}), ([4, 5, 6], {"t": 20}), ([2, 3], {"t": 3, "t (retired 1)": 20})],
    ids=str,
)
def test_changed_cuts_in_mid_life_are_corrections(mill, changed, expected):
    mill.put("c6", range(1, 21))
    before = answers(mill.score(), "t")
    for cut in range(1, changed[0]):
        (mill.source / f"t/cut_{cut:03}.csv").unlink()
    mill.put("c4", changed)
    outcome = mill.score()
    assert last_cuts(outcome) == expected
    assert_frame_equal(answers(outcome, max(expected))[: changed[0] - 1], before[: changed[0] - 1])


def test_a_retirement_is_told_once(mill):
    for tool in ("c6", "c1"):
        mill.put(tool, range(1, 5))
        outcome = mill.score()
    assert outcome.notes == [
        "The cuts of t start again and are not known to be the stored ones, so they are a fresh tool. "
        "The old one is now t (retired 1)."
    ]
    again = mill.score()
    assert (again.notes, again.manifest.notes) == ([], outcome.manifest.notes)


@pytest.mark.parametrize("name", ["t/latest.csv", "t/mill1_latest.csv"])
def test_a_file_that_each_cut_overwrites_carries_on(mill, name):
    for cut in (1, 2, 2, 3, 4):
        mill.repeat(cut, name)
        outcome = mill.score()
    assert last_cuts(outcome) == {"t": 4}
    assert_frame_equal(answers(outcome, "t"), mill.alone("c6", range(1, 5)))


def test_the_hint_for_a_selection_leaves_other_tools_alone(mill):
    mill.put("c6", [1])
    with pytest.raises(UsageError, match="give its folder as SOURCE and a new folder for the output"):
        mill.score(machine="t", prune=True)
