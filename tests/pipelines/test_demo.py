"""The demo, on a smaller plant."""

import logging
from functools import partial

import pytest

import millsight
from millsight.pipelines import demo
from test_api import run_example


@pytest.mark.usefixtures("on_ray")
def test_the_demo_takes_both_tasks_through_ray_to_reports(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(demo, "write_cutters", partial(demo.write_cutters, rows=200))
    monkeypatch.setattr(demo, "write_fleet", partial(demo.write_fleet, machines=6, hours=1, rate_hz=2))
    monkeypatch.setattr(demo, "TRAINING", {"unet": {"examples": 200, "epochs": 3}, "forests": {"trees": 10}})
    caplog.set_level(logging.INFO, "millsight")
    monkeypatch.chdir(tmp_path)
    run_example(millsight.demo)
    outcome = millsight.demo()
    first, wear_model, cuts, state_model, intervals = outcome.outputs
    for model, held_out in ((wear_model, ["c6"]), (state_model, ["m01", "m02", "m03"])):
        details = model.manifest.details
        assert details["held_out"] == held_out and not {*held_out} & {*details["trained_on"]}
        assert details["metrics"]["balanced_accuracy"] > 0.7 and model.manifest.origin == "simulated"
    assert (len(cuts.table("cuts")), len(intervals.table("machines"))) == (945, 6)
    assert set(first.table("daily")["state"]) >= {"idle", "working"}
    assert outcome.files == [f"{each.folder}/report.html" for each in outcome.outputs]
    assert "Reading files on Ray Data" in caplog.text and "Training unet on Ray Train" in caplog.text


@pytest.mark.usefixtures("on_ray")
def test_the_example_of_tune_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_example(millsight.tune)
