"""From cuts to stages and wear, through the Python calls."""

import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import millsight
from millsight.artifacts.artifact import Artifact
from millsight.training.model import Model
from training.jobs import plan


def test_the_dataset_is_plain_parquet_with_numpys_features(wear_dataset, cutters):
    samples = pl.from_arrow(pq.read_table(wear_dataset / "samples"))
    (row,) = samples.filter(group="c4", cut=9).to_dicts()
    windows = np.loadtxt(cutters / row["file"], delimiter=",").T.reshape(7, -1, 2)
    expected = np.stack([windows.max(2), windows.mean(2), windows.var(2)], axis=1)
    np.testing.assert_allclose(row["windows"], expected.ravel(), rtol=1e-3, atol=1e-4)
    assert len(samples) == 120


def test_phm2010_needs_no_options_in_any_layout(tmp_path):
    millsight.simulate("cutters", tmp_path / "nested", tools=1, cuts=180, rows=20)
    shutil.copytree(tmp_path / "nested/c1/c1", tmp_path / "flat/c1")
    shutil.copy(tmp_path / "nested/c1/c1_wear.csv", tmp_path / "flat")
    shutil.make_archive(tmp_path / "c1", "zip", tmp_path / "nested")
    for number, source in enumerate(("nested", "flat", "flat/c1", "c1.zip")):
        samples = millsight.preprocess("wear", tmp_path / source, tmp_path / f"dataset{number}").table("samples")
        assert samples["stage"].to_list() == ["initial"] * 50 + ["normal"] * 125 + ["severe"] * 5


def test_scoring_raw_files_repeats_the_held_out_score(wear_model, cutters, work, tmp_path):
    scored = millsight.score(wear_model, cutters / "c6", tmp_path / "results", labels=work / "wear.csv")
    assert scored.metrics == millsight.inspect(wear_model).metrics
    assert scored.metrics["balanced_accuracy"] > 0.75
    assert {"file", "tool", "cut", "stage", "confidence", "wear_um"} <= set(scored.table("cuts").columns)
    assert scored.table("tools")["action"].to_list() == ["change now"]


def test_a_score_on_training_tools_says_so(wear_model, cutters, work, tmp_path):
    scored = millsight.score(wear_model, cutters, tmp_path / "results", labels=work / "wear.csv")
    assert "no held-out score: c1, c4" in scored.manifest.notes[-1]


def test_later_cuts_change_no_answer_and_the_stage_is_that_of_the_wear(wear_model, cutters, tmp_path):
    def score(name, numbers):
        (tmp_path / name / "tool").mkdir(parents=True)
        for cut, number in numbers.items():
            shutil.copy(cutters / f"c6/c6/c_6_{cut:03}.csv", tmp_path / name / f"tool/{number}.csv")
        return millsight.score(wear_model, tmp_path / name, tmp_path / f"{name}-results").table("cuts")

    whole = score("whole", {cut: cut for cut in range(1, 41)})
    assert_frame_equal(score("early", {cut: cut for cut in range(1, 21)}), whole[:20])
    edges = np.digitize(whole["wear_um"], [50, 150])
    assert whole["stage"].to_list() == [("initial", "normal", "severe")[edge] for edge in edges]


@pytest.mark.parametrize(("is_relative", "agreement"), [(True, 1), (False, 0.9)])
def test_cca_cnn_withstands_another_sensor_gain(wear_dataset, is_relative, agreement):
    dataset = Artifact.open(str(wear_dataset))
    job = plan(wear_dataset, "cca-cnn", ["c1", "c4"], examples=200, epochs=4, relative_inputs=is_relative)
    model = Model(job.info, job.fit()[0], {})
    (history,) = job.task.restore(dataset.table("samples").filter(group="c6"), dataset.manifest.settings)
    plain = model.info.view.classify(history, model.info, model.classify).argmax(1)
    gains = np.array([1, 1, 1] * 3 + [2, 2, 4] * 3 + [1, 1, 1], np.float32)[:, None]  # vibration doubled
    history.windows[:] = [cut * gains for cut in history.windows]
    history = replace(history, statistics=history.statistics * (gains[::3] ** [1, 1, 1, 2, 1, 0, 0]).ravel())
    louder = model.info.view.classify(history, model.info, model.classify).argmax(1)
    assert (plain == history.stages).mean() > 0.7
    assert (louder == plain).mean() >= agreement


def test_a_network_on_relative_inputs_keeps_its_baseline_from_night_to_night(wear_dataset, cutters, work, tmp_path):
    quick = {"cca-cnn": {"examples": 64, "epochs": 1, "relative_inputs": True}}
    millsight.train(wear_dataset, model := tmp_path / "model", arch="cca-cnn", training=quick)
    files, source = sorted((cutters / "c6/c6").iterdir()), tmp_path / "cuts/c6"
    for night in (files[:20], files[20:]):
        shutil.rmtree(source, ignore_errors=True)
        source.mkdir(parents=True)
        for file in night:
            shutil.copy(file, source)
        nightly = millsight.score(model, source.parent, tmp_path / "nightly").table("cuts")
    at_once = millsight.score(model, cutters / "c6", tmp_path / "at-once").table("cuts")
    assert_frame_equal(nightly["cut", "stage", "confidence"], at_once["cut", "stage", "confidence"], rel_tol=1e-4)
    millsight.preprocess(
        "wear", cutters, tmp_path / "late", labels=work / "wear.csv", wear_limit_um=150, skip=files[:20]
    )
    with pytest.raises(millsight.MillsightError, match="c6 starts at cut 21"):
        millsight.train(tmp_path / "late", model, arch="cca-cnn", training=quick)


def test_other_channels_are_refused_by_name(wear_model, tmp_path):
    (tmp_path / "source/t1").mkdir(parents=True)
    np.savetxt(
        tmp_path / "source/t1/1.csv",
        np.random.default_rng(0).random((300, 2)),
        header="torque\tae",
        delimiter="\t",
        comments="",
    )
    with pytest.raises(millsight.MillsightError, match=r"needs the channels force_x.*has torque, ae"):
        millsight.score(wear_model, tmp_path / "source", tmp_path / "results")


def test_real_phm2010_statistics_are_a_source(real_data, tmp_path):
    dataset = millsight.preprocess("wear", real_data / "phm2010/cut_statistics.csv", tmp_path / "dataset")
    assert (dataset.manifest.counts["cuts"], dataset.manifest.counts["cuts_labelled"]) == (1890, 945)
    model = millsight.train(tmp_path / "dataset", tmp_path / "model", holdout="c6")
    assert model.manifest.origin == "real"
    assert model.metrics["balanced_accuracy"] > 0.93
    with pytest.raises(millsight.MillsightError, match="needs raw cuts"):
        millsight.train(tmp_path / "dataset", tmp_path / "network", arch="cca-cnn")


def test_only_nasas_two_corrupt_runs_are_rejected(real_data, tmp_path):
    nasa = real_data / "nasa-milling"
    dataset = millsight.preprocess("wear", nasa / "signals", tmp_path / "dataset", labels=nasa / "wear.csv")
    assert list(dataset.rejects) == ["case02/run01.csv.gz", "case12/run01.csv.gz"]
    assert len(dataset.table("samples")) == len(list(nasa.glob("signals/*/*"))) - 2
