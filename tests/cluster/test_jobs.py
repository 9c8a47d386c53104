"""`ray job submit`, and what a cluster of several nodes refuses."""

import os
import sys

import pytest
from polars.testing import assert_frame_equal

import millsight
from cluster.rig import BIN, cli, error_line, succeed
from millsight.artifacts.artifact import Artifact

slow = pytest.mark.faults
DATASET = "s3://plant/out/wear/dataset"


@pytest.mark.parametrize("activated", [False, pytest.param(True, marks=slow)])
def test_a_bare_job_runs_on_a_head_started_in_the_checkout(no_nodes, checkout, activated):
    millsight.simulate("cutters", checkout / "demo/cutters", cuts=10, rows=600)
    millsight.simulate("fleet", checkout / "demo/fleet", machines=2, hours=0.25, rate_hz=10)
    (checkout / ".venv").symlink_to(sys.prefix)
    path = f"{BIN}:{os.defpath}" if activated else os.defpath
    no_nodes.start_head("--num-cpus=1", cwd=checkout, env={"PATH": path, "MILLSIGHT_CONFIG": None})
    succeed(no_nodes.submit("jobs/preprocess.py", cwd=checkout))
    for task, files in (("wear", 30), ("state", 2)):
        assert Artifact.open(str(checkout / "demo" / task / "dataset")).manifest.counts["files"] == files


@pytest.mark.parametrize(
    ("job", "arguments", "table"),
    [
        ("preprocess", ["wear", "s3://plant/cutters"], "samples"),
        pytest.param("train", ["--arch=cca-cnn", "--workers=2", DATASET], "weights", marks=slow),
        pytest.param("evaluate", ["--arch=cca-cnn", DATASET], "predictions", marks=slow),
        pytest.param("tune", ["--arch=cca-cnn", "--trials=2", DATASET], "trials", marks=slow),
        pytest.param("score", ["s3://plant/out/wear/model", "s3://plant/cutters"], "cuts", marks=slow),
    ],
)
def test_a_submitted_job_runs_on_nodes_that_share_only_s3(three_nodes, s3, plant, checkout, job, arguments, table):
    out = f"s3://plant/jobs/{job}"
    command = ["python", f"jobs/{job}.py", *arguments, out, "--config", plant]
    printed = succeed(three_nodes.submit("--working-dir", ".", "--", *command, cwd=checkout))
    assert Artifact.open(out).parts(table)
    if job == "preprocess":
        assert_frame_equal(Artifact.open(out).table(table), Artifact.open(DATASET).table(table))
    logs = [path.read_bytes() for path in three_nodes.root.rglob("*") if "logs" in path.parts and path.is_file()]
    assert logs
    assert not s3.keys_in([printed.encode(), *logs, *s3.contents(out)])


@pytest.mark.parametrize("side", ["source", pytest.param("output", marks=slow)])
def test_a_path_that_only_the_driver_sees_is_refused(three_nodes, plant, cutters, tmp_path, side):
    source, out = (cutters, "s3://plant/refused") if side == "source" else ("s3://plant/cutters", tmp_path / "out")
    line = error_line(three_nodes.drive(cli("preprocess", "wear", source, out)))
    assert f"cannot see {source if side == 'source' else out}. Use an s3:// URL" in line


@slow
def test_a_worker_with_a_wrong_key_ends_the_job(three_nodes, plant):
    node = three_nodes.add_worker("--num-cpus=1", env={"AWS_SECRET_ACCESS_KEY": "wrong"})
    try:
        line = error_line(three_nodes.drive(cli("tune", DATASET, "s3://plant/wrong-key", "--config", plant)))
    finally:
        three_nodes.remove(node)
    assert "On a worker node" in line and "refused the key" in line
