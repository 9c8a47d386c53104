"""Learning curves, and the wear paper's score on single samples."""

import logging
import struct

import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

import millsight
from millsight.cluster.progress import progress

SHORT = {"arch": "cca-cnn", "training": {"cca-cnn": {"examples": 128, "epochs": 3, "batch_size": 32}}}


@pytest.fixture(scope="module")
def model(wear_dataset, tmp_path_factory):
    return millsight.train(wear_dataset, tmp_path_factory.mktemp("curves") / "model", holdout="c6", **SHORT).output


def test_the_held_out_curve_ends_at_the_models_score_on_samples(model):
    curve = model.manifest.details["training"]["curve"]
    assert curve[-1]["accuracy"] > curve[0]["accuracy"]
    scored = model.manifest.details["metrics"]["sample_accuracy"]
    assert curve[-1]["held_out_accuracy"] == pytest.approx(scored, abs=0.07)
    assert len({each["held_out_loss"] for each in curve}) == 3


def test_held_out_examples_change_nothing_in_the_model(model, wear_dataset):
    from millsight.pipelines.catalog import info_of
    from millsight.training.model import Model
    from training.jobs import plan

    weights, log = plan(wear_dataset, "cca-cnn", ["c1", "c4"], **SHORT["training"]["cca-cnn"]).fit()
    assert log.curve[-1].held_out_loss is None
    for name, array in Model.load(model, info_of(model)).weights.items():
        np.testing.assert_array_equal(array, weights[name])


def test_tensorboard_has_every_point(model):
    (part,) = model.parts("tensorboard")
    assert "tfevents" in part.name  # by which TensorBoard knows its files
    with open(model.url(part), "rb") as file:  # noqa: PTH123
        events = []
        while header := file.read(12):
            events.append(Event.FromString(file.read(struct.unpack("<Q", header[:8])[0] + 4)[:-4]))
    points = {(value.tag, each.step): value.simple_value for each in events for value in each.summary.value}
    assert len(points) == 12
    for epoch in model.manifest.details["training"]["curve"]:
        assert points["loss/training", epoch["epoch"]] == pytest.approx(epoch["loss"])
        assert points["accuracy/held_out", epoch["epoch"]] == pytest.approx(epoch["held_out_accuracy"])


def test_a_log_tells_the_time_left(caplog, monkeypatch):
    now = [0.0]
    monkeypatch.setattr("rich.console.monotonic", lambda: now[0])
    with caplog.at_level(logging.INFO, "millsight"), progress("Epochs", 10, logs=True) as show:
        for done in (1, 2, 3):
            now[0] += 90
            show(done)
    assert caplog.messages[-1] == "Epochs: 3 of 10, 0:10:30 left"
