"""On a GPU. Each test is skipped without one."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

import millsight
from millsight.artifacts.artifact import Artifact
from millsight.pipelines.catalog import task_named
from millsight.training import network
from millsight.training.model import Model
from millsight.wear.models.views import Windows
from training.jobs import plan

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

NETWORKS = [
    (task, arch)
    for task in ("wear", "state")
    for arch, each in task_named(task).architectures.items()
    if each.is_network
]
GROUPS = {"wear": ["c1", "c4"], "state": ["m01", "m02"]}


def short_job(request, task, arch, preset=None, **values):
    dataset = request.getfixturevalue(f"{task}_dataset")
    return plan(dataset, arch, GROUPS[task], (), preset, **{"examples": 48, "epochs": 2, "batch_size": 16} | values)


@pytest.mark.parametrize(
    ("task", "arch", "preset"),
    [*((*each, None) for each in NETWORKS), ("state", "lenet5", "paper"), ("state", "lenet5:pca", None)],
)
def test_a_network_gives_the_same_on_both_devices(request, monkeypatch, task, arch, preset):
    job = short_job(request, task, arch, preset)
    weights, _ = job.fit()
    x = next(job.sampler.fixed_set())["x"][::4][:32]
    on_gpu = Model(job.info, weights, {}).classify(x)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert network.device().type == "cpu"
    on_cpu = Model(job.info, weights, {}).classify(x)
    assert np.abs(on_gpu - on_cpu).mean() < 0.005 < np.abs(on_cpu - on_cpu[::-1]).mean() * 10


def test_a_fit_resumes(request):
    job, saved = short_job(request, "wear", "cca-cnn", epochs=4, augment="none", learning_rate=1e-4), []
    _, log = job.fit(report=lambda epoch, checkpoint: checkpoint and saved.append(checkpoint.to_bytes()))
    _, resumed = job.fit(checkpoint=saved[0])
    np.testing.assert_allclose(*([epoch.loss for epoch in each.curve] for each in (resumed, log)), rtol=0.05)


@pytest.mark.parametrize("trained_on", ["0", ""])
def test_a_model_scores_on_the_other_device(state_dataset, fleet, tmp_path, trained_on):
    def run(gpus, *arguments):
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": gpus, "OMP_NUM_THREADS": "4"}
        subprocess.run([sys.executable, "-m", "millsight", *map(str, arguments)], env=environment, check=True)

    run(trained_on, "train", state_dataset, tmp_path / "model", "--epochs=1")
    scores = []
    for gpus in ("0", ""):
        out = tmp_path / f"results{gpus}"
        run(gpus, "score", tmp_path / "model", fleet / "logs", out, "--labels", fleet / "labels.csv")
        scores.append(Artifact.open(str(out)).manifest.details["metrics"]["balanced_accuracy"])
    assert scores[0] == pytest.approx(scores[1], abs=0.005)
    assert scores[0] > 0.8


@pytest.mark.usefixtures("on_ray")
def test_ray_train_tune_and_scoring_compute_on_the_gpu(wear_dataset, cutters, tmp_path, monkeypatch):
    """The architecture travels to the workers, and there its encoder notes the device of what it is given."""
    seen = tmp_path / "devices"

    class Watched(Windows):
        def encoder(self, info):
            def note(_, inputs):
                with seen.open("a") as file:
                    print(os.getpid(), inputs[0].device.type, file=file)

            (encoder := super().encoder(info)).register_forward_pre_hook(note)
            return encoder

    def devices_of(call, *arguments, **options):
        call(*arguments, **options)
        lines = [line.split() for line in seen.read_text().splitlines()]
        seen.unlink()
        assert str(os.getpid()) not in dict(lines)
        return dict(lines)

    known = task_named("wear").architectures
    monkeypatch.setitem(known, "cca-cnn", replace(known["cca-cnn"], view=Watched()))
    short = {"arch": "cca-cnn", "training": {"cca-cnn": {"examples": 256, "epochs": 2, "batch_size": 8}}}
    trained = devices_of(millsight.train, wear_dataset, tmp_path / "model", **short)
    tuned = devices_of(millsight.tune, wear_dataset, tmp_path / "sweep", trials=2, **short)
    scored = devices_of(millsight.score, tmp_path / "model", cutters, tmp_path / "results")
    assert {*trained.values()} == {*tuned.values()} == {*scored.values()} == {"cuda"}
    assert len(tuned) > 1
