"""All that the first release stored opens whole."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import millsight
from history.plant import energy

OPTIONS = {
    "state": {"timezone": "Europe/Berlin", "tariff": {"price_per_kwh": 0.25, "currency": "EUR"}, "rate": 1},
    "wear": {},
}
SOURCES = {"state": "logs", "wear": "cuts"}
MODELS = [("state", "forest"), ("state", "unet"), ("wear", "forests"), ("wear", "counting")]


def tables_of(folder):
    stored = millsight.inspect(folder).output
    return {name: stored.table(name) for name in stored.tables}


def assert_holds(outcome, old):
    """Rows may come in another order, and with a ``model``. A profile's seconds now count every tick."""
    for name, rows in old.items():
        order = [column for column in ("machine", "tool", "cut", "start", "start_s", "date", "state") if column in rows]
        if name != "profile":
            assert_frame_equal(
                outcome.table(name)[rows.columns].sort(order or rows.columns), rows.sort(order or rows.columns)
            )
    if "profile" in old:
        assert_frame_equal(outcome.table("profile"), old["profile"], abs_tol=1e-6)


def test_every_output_opens_reports_and_exports(released, tmp_path):
    manifests = [path for path in released.rglob("manifest.json") if "_work" not in path.parts]
    assert {json.loads(path.read_text())["format_version"] for path in manifests} == {1}
    for number, folder in enumerate(path.parent for path in manifests):
        stored = millsight.inspect(folder).output
        assert all(len(rows) == sum(p.rows for p in stored.parts(name)) for name, rows in tables_of(folder).items())
        assert millsight.report(folder).files
        assert (
            stored.manifest.kind == "model"
            or not stored.tables
            or millsight.export(folder, tmp_path / str(number)).files
        )
    assert len(manifests) == 16
    (facts,) = millsight.inspect(released / "state/unet-results", machine="mill", at="2026-02-01T00:30").facts
    assert facts["file"] == "mill/a.csv"


@pytest.mark.parametrize(("task", "arch"), MODELS)
def test_a_model_predicts_the_same(released, tmp_path, task, arch):
    root = released / task
    outcome = millsight.score(root / arch, root / SOURCES[task], tmp_path / "results", **OPTIONS[task])
    assert_holds(outcome, tables_of(root / f"{arch}-results"))


def test_an_image_network_predicts_the_same(tmp_path):
    """But for a few close calls, on a CPU that computes in bfloat16."""
    shutil.unpack_archive(Path(__file__).with_name("format_1_images.tar.xz"), tmp_path)
    millsight.score(tmp_path / "model", tmp_path / "logs", tmp_path / "again")
    old, new = (tables_of(tmp_path / name)["intervals"].sort("start_s") for name in ("results", "again"))
    before, now = (np.repeat(rows["state"], (rows["end_s"] - rows["start_s"]).round().cast(int)) for rows in (old, new))
    assert len(set(before)) > 3
    assert np.mean(np.asarray(before) == np.asarray(now)) > 0.97
    assert millsight.report(tmp_path / "model").files


@pytest.mark.parametrize("task", ["state", "wear"])
def test_a_dataset_trains_the_same_model(released, tmp_path, task):
    """As a dataset that is made of the same files today."""
    root, arch = released / task, "forest" if task == "state" else "forests"
    old = millsight.inspect(root / arch).manifest
    if task == "state":
        millsight.simulate("fleet", fleet := tmp_path / "fleet", machines=2, hours=1.5, rate_hz=1)
        millsight.preprocess(
            task, fleet / "logs", tmp_path / "dataset", labels=fleet / "labels.csv", window=16, scales=2
        )
    else:
        millsight.preprocess(
            task, root / "cuts", tmp_path / "dataset", labels=root / "wear.csv", wear_limit_um=150, window=10
        )
    options = {"arch": arch, "holdout": old.details["held_out"], "training": {arch: {"trees": 5}}}
    if task == "state":  # format 1 sampled its wavelets more coarsely, so its scalograms are only close to today's
        options["training"][arch]["features"] = "statistical"
        tables = (millsight.inspect(each / "dataset").table("scalograms") for each in (root, tmp_path))
        before, now = (np.exp(rows["log_magnitude"].to_numpy().astype(float)) for rows in tables)
        np.testing.assert_allclose(before, now, atol=0.01 * now.max())
    one, other = (millsight.train(each / "dataset", each / "model", **options) for each in (root, tmp_path))
    assert one.metrics["confusion"] == other.metrics["confusion"]


@pytest.mark.parametrize(("task", "arch"), MODELS[:3])
@pytest.mark.parametrize("has_source", [False, True])
def test_results_are_carried_over(released, task, arch, has_source):
    root, source = released / task, released / task / SOURCES[task]
    old = tables_of(results := root / f"{arch}-results")
    if not has_source:
        shutil.rmtree(source)
        source.mkdir()
    for _ in range(2):
        assert_holds(outcome := millsight.score(root / arch, source, results, **OPTIONS[task]), old)
    models = outcome.table("intervals" if task == "state" else "cuts")["model"].drop_nulls().unique().to_list()
    assert models == [outcome.manifest.details["model"] if has_source else arch]
    assert outcome.manifest.format_version == 2
    stored = {
        str(path.relative_to(results)) for ending in ("parquet", "staged") for path in results.rglob(f"*.{ending}")
    }
    assert stored == {part.name for part in outcome.manifest.parts}


def test_carried_results_are_repriced_and_follow_their_logs(released, tmp_path):
    root = released / "state"
    call, options = (
        (root / "forest", root / "logs", root / "forest-results"),
        OPTIONS["state"] | {"tariff": {"price_per_kwh": 2}},
    )
    before = energy(millsight.inspect(call[2]))
    _, modified_ns = map(int, millsight.inspect(call[2]).manifest.inputs["mill/a.csv"].split("-"))
    os.utime(root / "logs/mill/a.csv", ns=(modified_ns, modified_ns))  # an archive rounds it
    away = (root / "logs").rename(root / "away")
    (root / "logs").mkdir()
    machines = millsight.score(*call, **options).table("machines")
    assert machines["cost"].to_list() == pytest.approx((2 * machines["energy_kwh"]).to_list())
    (away / "mill").rename(root / "logs/dmg")
    before["dmg"] = before.pop("mill")
    assert energy(millsight.score(*call, **options)) == pytest.approx(before)


def test_a_carried_tool_whose_early_cuts_are_gone_keeps_its_estimates(released):
    root = released / "wear"
    old = tables_of(root / "forests-results")
    for cut in range(1, 9):
        (root / f"cuts/c6/c6/c_6_{cut:03}.csv").unlink()
    assert_holds(millsight.score(root / "forests", root / "cuts", root / "forests-results"), old)


def test_a_damaged_part_with_no_logs_is_named_and_its_totals_stay(released):
    root = released / "state"
    before = energy(stored := millsight.inspect(root / "forest-results"))
    (part,) = (part for part in stored.output.parts("intervals") if part.group == "mill")
    (root / "forest-results" / part.name).write_bytes(b"PAR1")
    shutil.rmtree(root / "logs/mill")
    for rejects in ([part.name], []):
        outcome = millsight.score(root / "forest", root / "logs", root / "forest-results", **OPTIONS["state"])
        assert (list(outcome.rejects), energy(outcome)) == (rejects, pytest.approx(before))
    assert outcome.table("intervals").filter(pl.col("machine") == "mill").is_empty()
    assert millsight.report(root / "forest-results").files
