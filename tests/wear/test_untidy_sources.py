"""Sources and labels as plants have them: stray files, dated names, part histories and wrong units."""

import shutil

import numpy as np
import polars as pl
import pytest

import millsight
from millsight.wear.signals import labels


def write_cut(path, number, *, gain=1):
    rng, wear = np.random.default_rng(number), 20 + 17 * number
    path.parent.mkdir(parents=True, exist_ok=True)
    signals = {"fx": rng.normal(wear / 10, 1 + wear / 100, 400), "fy": rng.normal(5, 1 + wear / 50, 400)}
    (pl.DataFrame(signals) * gain).write_csv(path)


def numbers(names, rejected=()):
    cuts, _, notes = labels.identify("/plant/A", names, {name: name for name in names if name not in rejected})
    return [cuts[name].cut for name in names if name not in rejected], bool(notes)


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    rows = [(tool, cut, 20 + 17 * cut) for tool in "AB" for cut in range(1, 21)]
    for tool, cut, _ in rows:
        write_cut(folder / f"cuts/{tool}/cut{cut}.csv", cut, gain=1 + (tool == "B") / 50)
    pl.DataFrame(rows, ["tool", "cut", "wear_um"], orient="row").write_csv(folder / "wear.csv")
    millsight.preprocess("wear", folder / "cuts", folder / "dataset", labels=folder / "wear.csv")
    millsight.train(folder / "dataset", folder / "model")
    return folder


def test_a_stray_file_shifts_no_cut_and_a_rejected_cut_keeps_its_place():
    assert numbers(["aaa_setup.txt", "cut1.csv", "cut5.csv"], ["aaa_setup.txt"]) == ([1, 5], False)
    assert numbers(["a.txt", "b.csv", "c.csv", "d.csv"], ["a.txt", "c.csv"]) == ([1, 3], True)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["20260105_082500.csv", "20260105_083000.csv"], ([1, 2], True)),
        (["2026-01-25.csv", "2026-01-26.csv"], ([1, 2], True)),
        (["082500.csv", "083000.csv"], ([1, 2], True)),
        (["04-02-2026.csv", "16-01-2026.csv"], ([2, 1], True)),
        (["04.02.2026 08.15.csv", "16.01.2026 09.30.csv"], ([2, 1], True)),
        (["cut7_20260105_082500.csv", "cut9_20260105_083000.csv"], ([7, 9], False)),
        (["000007.csv", "000009.csv"], ([7, 9], False)),
    ],
)
def test_a_date_orders_cuts_and_never_numbers_them(names, expected):
    assert numbers(names) == expected


def test_dates_that_could_run_either_way_are_refused_for_that_tool():
    names = ["a/01-02-2026.csv", "a/02-01-2026.csv", "b/1.csv"]
    cuts, rejects, _ = labels.identify("/plant", names, {name: name for name in names})
    assert (list(cuts), sorted(rejects)) == (names[2:], names[:2])
    assert "order of a/01-02-2026" in rejects[names[0]]


def test_a_copy_with_no_number_of_its_own_is_no_cut():
    digests = {"cut 1 (1).csv": "a", "cut 1.csv": "a", "cut 2.csv": "b", "cut 4.csv": "c"}
    cuts, _, _ = labels.identify("/plant/A", list(digests), digests)
    assert {name: cut.cut for name, cut in cuts.items()} == {"cut 1.csv": 1, "cut 2.csv": 2, "cut 4.csv": 4}


def test_labels_rename_a_folder_whole_and_renumber_it_only_whole(plant, tmp_path):
    def preprocess(text):
        (tmp_path / "wear.csv").write_text("file,tool,cut,wear_um\n" + text)
        return millsight.preprocess("wear", plant / "cuts", tmp_path / "dataset", labels=tmp_path / "wear.csv")

    assert set(preprocess("A/cut2.csv,drill,,50\n").table("samples")["group"]) == {"drill", "B"}
    for text in ("A/cut2.csv,drill,,50\nA/cut3.csv,mill,,60\n", "A/cut2.csv,A,200,50\n"):
        with pytest.raises(millsight.MillsightError, match=r"gives none for A/cut1\.csv"):
            preprocess(text)
    renumbered = preprocess("".join(f"A/cut{cut}.csv,A,{10 * cut},{cut}\n" for cut in range(1, 21)))
    assert "cut 10, where its name makes it cut 1" in renumbered.manifest.notes[0]


def test_a_worn_tools_last_cut_alone_is_not_taken_as_new(plant, tmp_path):
    whole = millsight.score(plant / "model", plant / "cuts/B", tmp_path / "whole")
    alone = millsight.score(plant / "model", plant / "cuts/B/cut20.csv", tmp_path / "alone")
    (expected,), (found,) = whole.table("tools").to_dicts(), alone.table("tools").to_dicts()
    assert (found["tool"], found["stage"]) == ("B", "severe")
    assert found["wear_um"] == pytest.approx(expected["wear_um"], rel=0.05)
    assert "first cuts of B are missing" in alone.manifest.notes[0]
    assert not whole.manifest.notes


@pytest.mark.parametrize("gain", [1e-3, 1e3])
def test_signals_in_another_unit_get_no_estimate(plant, tmp_path, gain):
    for cut in range(1, 6):
        write_cut(tmp_path / f"T/cut{cut}.csv", cut, gain=gain)
    tools = millsight.score(plant / "model", tmp_path / "T", tmp_path / "results").table("tools")
    row = tools.select("wear_um", "wear_high_um", "cuts_left", "confidence", "action").row(0)
    assert row == (None, None, None, 0, "check the signals")
    millsight.report(tmp_path / "results")
    assert "Check the signals of T." in next((tmp_path / "results").glob("*.html")).read_text()


def test_a_tables_own_wear_is_read_as_labels_are_and_a_blank_column_is_left_out(tmp_path):
    def preprocess(wear):
        rows = f"1,1,5,20,0.1\n1,2,6,,{wear}\n1,3,7,,0.3\n"
        (tmp_path / "table.csv").write_text("tool,cut,force_max,heat,wear_mm\n" + rows)
        return millsight.preprocess("wear", tmp_path / "table.csv", tmp_path / f"dataset{wear}")

    dataset = preprocess("")
    assert dataset.table("samples")["wear_um"].to_list() == [100, None, 300]
    assert "left out: heat" in dataset.manifest.notes[0]
    with pytest.raises(millsight.MillsightError, match="row 2 has negative wear"):
        preprocess("-1")
    with pytest.raises(millsight.MillsightError, match="which no tool has"):
        preprocess("9.9E+37")


def test_one_training_tool_has_no_coverage(plant, tmp_path):
    scores = millsight.train(plant / "dataset", tmp_path / "model", holdout="B").metrics
    assert scores["wear_mae_um"] < 30
    assert scores["wear_coverage"] is None


def test_one_sheet_among_raw_cuts_is_rejected(plant, tmp_path):
    shutil.copytree(plant / "cuts", tmp_path / "cuts")
    (tmp_path / "cuts/A/0_plan.csv").write_text("tool,cut,feed\nA,1,0.1\nA,2,0.2\n")
    dataset = millsight.preprocess("wear", tmp_path / "cuts", tmp_path / "dataset")
    assert (dataset.manifest.counts["cuts"], list(dataset.rejects)) == (40, ["A/0_plan.csv"])
