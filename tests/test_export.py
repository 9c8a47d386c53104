import csv
import io
import json

import fsspec
import numpy as np
import polars as pl
import pytest
from PIL import Image

import millsight
from millsight.artifacts.artifact import Artifact, Manifest
from millsight.artifacts.output import claim
from millsight.readers.sources import list_source
from millsight.report import export


def store(folder, kind="results", settings=None, **tables):
    """Each table is its parts by group."""
    with claim(str(folder), kind) as output:
        parts = [
            output.staging.put_table(name, rows, group=group)
            for name, groups in tables.items()
            for group, rows in groups.items()
        ]
        output.commit(Manifest(kind=kind, task="state", origin="simulated", settings=settings or {}, parts=parts))
    return folder


def dataset(folder, states_by_machine):
    """Each scalogram is strongest in its top left corner."""
    corner = np.pad(np.full((4, 4), 5, np.float16), (0, 4)).ravel()
    scalograms = {
        machine: pl.DataFrame({"group": machine, "state": states, "log_magnitude": np.tile(corner, (len(states), 1))})
        for machine, states in states_by_machine.items()
    }
    return store(folder, "dataset", {"scales": 8}, scalograms=scalograms)


def cells(path):
    return list(csv.reader(io.StringIO(path.read_bytes().decode("utf-8-sig"), newline="")))


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()} - {".exported.json"}


@pytest.fixture
def results(tmp_path):
    return store(tmp_path / "results", daily={"m1": pl.DataFrame({"hours": [1.5]})})


def test_every_table_of_results_reads_back_the_same(tmp_path, fleet, state_model):
    scored = millsight.score(state_model, fleet / "logs", tmp_path / "results", machine="m01,m02")
    written = millsight.export(tmp_path / "results", tmp_path / "out").files
    tables = ("alerts", "daily", "intervals", "machines", "meter_faults", "profile", "rejects", "shifts", "stops")
    tables += ("trace",)
    assert written == [f"{tmp_path}/out/{table}.csv" for table in tables]
    for table, file in zip(tables, written, strict=True):
        rows = scored.table(table)
        assert pl.read_csv(file, schema=rows.schema).equals(rows), table


def test_a_wear_dataset_has_a_column_for_each_statistic(tmp_path, wear_dataset):
    millsight.export(wear_dataset, tmp_path)
    stored, rows = Artifact.open(str(wear_dataset)), pl.read_csv(tmp_path / "samples.csv")
    statistics = rows.select(stored.manifest.settings["names"]).to_numpy()
    np.testing.assert_array_equal(statistics, stored.table("samples")["statistics"].to_list())


def test_formulas_become_text_and_negative_numbers_stay(tmp_path):
    hostile = ["=1+1", "+1", "-1+2", "@SUM(A1)", " =1", "\t=1", "\r\n=1", "a;=1", "\uff1d1"]
    harmless = ["Fräse-1", 'a,"b"', "a=b"]
    rows = pl.DataFrame({"=machine": hostile + harmless, "kwh": -1.5, "count": -2})
    millsight.export(store(tmp_path / "results", daily={"m": rows}), tmp_path / "out")
    header, *lines = cells(tmp_path / "out" / "daily.csv")
    names = [line[0] for line in lines]
    assert header == ["'=machine", "kwh", "count"]
    assert names == [*("a;'=1" if name == "a;=1" else f"'{name}" for name in hostile), *harmless]
    assert {tuple(line[1:]) for line in lines} == {("-1.5", "-2")}


@pytest.mark.parametrize(("rows", "lengths"), [(0, [0]), (5, [10]), (12, [10, 10, 4])])
def test_a_long_table_goes_on_in_more_sheets(tmp_path, monkeypatch, rows, lengths):
    monkeypatch.setattr(export, "SHEET_ROWS", 10)
    parts = {str(part): pl.DataFrame({"n": np.arange(rows) + part * rows}) for part in range(2)}
    sheets = [
        pl.read_csv(file) for file in millsight.export(store(tmp_path / "r", daily=parts), tmp_path / "out").files
    ]
    assert [len(sheet) for sheet in sheets] == lengths
    assert [n for sheet in sheets for n in sheet["n"]] == list(range(2 * rows))


def test_scalograms_are_the_papers_images_in_a_folder_a_state(tmp_path):
    machines = {"../../up": ["off", "cutting"], "/abs\\x": ["cutting"], "a b": ["cutting"], "a/b": ["cutting"]}
    out = tmp_path / "deep" / "out"
    written = millsight.export(dataset(tmp_path / "dataset", machines), out).files
    assert written == [f"{out}/scalograms.csv", f"{out}/scalograms"]
    listed = pl.read_csv(out / "scalograms.csv")
    assert len(listed) == 5
    assert set(tmp_path.rglob("*.jpg")) == {out / name for name in listed["image"]}
    for state, name in listed.select("state", "image").rows():
        assert (out / name).parent == out / "scalograms" / state
        with Image.open(out / name) as image:
            assert (image.format, image.size, image.mode) == ("JPEG", (227, 227), "RGB")
            assert (np.argmax(image.getpixel((10, 10))), np.argmax(image.getpixel((10, 216)))) == (0, 2)


@pytest.mark.parametrize("is_local", [True, False])
def test_a_second_export_leaves_no_stale_image_and_keeps_the_users_files(tmp_path, is_local):
    filesystem = fsspec.filesystem("file" if is_local else "memory")
    root = f"{tmp_path}/out"
    out = root if is_local else f"memory://{root}"
    millsight.export(dataset(tmp_path / "first", {"m1": ["off", "standby", "cutting"]}), out)
    for name in ("notes.txt", "scalograms/standby/mine.jpg"):
        filesystem.pipe_file(f"{root}/{name}", b"mine")
    millsight.export(dataset(tmp_path / "second", {"m2": ["cutting"]}), out)
    assert {name.removeprefix(f"{root}/") for name in filesystem.find(root)} == {
        ".exported.json",
        "notes.txt",
        "scalograms.csv",
        "scalograms/cutting/0000001_m2.jpg",
        "scalograms/standby/mine.jpg",
    }
    assert not filesystem.exists(f"{root}/scalograms/off")


@pytest.mark.parametrize("was_ours", [False, True])
def test_a_users_file_or_edit_is_never_overwritten(tmp_path, results, was_ours):
    if was_ours:
        millsight.export(results, tmp_path)
    (tmp_path / "daily.csv").write_text("mine")
    with pytest.raises(millsight.UsageError, match=r"daily\.csv was not written by export, or was changed"):
        millsight.export(results, tmp_path)
    assert (tmp_path / "daily.csv").read_text() == "mine"


def test_an_interrupted_export_is_replaced(tmp_path, results):
    (part,) = (results / "daily").iterdir()
    content = part.read_bytes()
    millsight.export(dataset(tmp_path / "dataset", {"m1": ["off"]}), tmp_path / "out")
    part.unlink()
    with pytest.raises(millsight.MillsightError):
        millsight.export(results, tmp_path / "out")
    (tmp_path / "out" / "daily.csv").write_text("hou")
    part.write_bytes(content)
    millsight.export(results, tmp_path / "out")
    assert files_under(tmp_path / "out") == {"daily.csv"}
    assert cells(tmp_path / "out" / "daily.csv") == [["hours"], ["1.5"]]


@pytest.mark.parametrize("place", [".", "sheets"])
def test_an_export_inside_a_source_is_no_input(tmp_path, results, place):
    (logs := tmp_path / "logs").mkdir()
    (logs / "mill.csv").write_text("time,power_w")
    assert millsight.export(results, logs / place).files
    assert [file.name for file in list_source(str(logs))] == ["mill.csv"]
    (logs / place / "daily.csv").write_text("the user's now")
    assert len(list_source(str(logs))) == 2
    (logs / place / ".exported.json").write_text("")
    assert len(list_source(str(logs))) == 2


def test_an_inventory_cannot_reach_outside(tmp_path, results):
    (tmp_path / "out").mkdir()
    (tmp_path / "precious.csv").touch()
    (tmp_path / "out" / ".exported.json").write_text(json.dumps({"../precious.csv": None}))
    millsight.export(results, tmp_path / "out")
    assert (tmp_path / "precious.csv").exists()


@pytest.mark.parametrize(("out", "cause"), [("", "outputs"), ("daily", "outputs"), ("manifest.json", "is a file")])
def test_an_output_is_no_destination(results, out, cause):
    with pytest.raises(millsight.UsageError, match=cause):
        millsight.export(results, results / out)


def test_a_model_with_no_tables_says_so(tmp_path, wear_model):
    with pytest.raises(millsight.UsageError, match="no tables"):
        millsight.export(wear_model, tmp_path / "out")
