"""The image networks' pictures, and the state paper's protocol."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from millsight.artifacts.artifact import read_parquet
from millsight.artifacts.staging import Staging
from millsight.errors import MillsightError
from millsight.pipelines.catalog import plan_job
from millsight.state.models import images
from millsight.state.models.views import UNTRIED
from millsight.state.signals.trace import Span, Trace
from millsight.training.metrics import metrics
from millsight.training.model import Model
from training.jobs import plan

MACHINES = ["m01", "m02", "m03"]


def test_a_label_falls_where_its_window_is_centred(state_dataset):
    """With the middle of each picture's window as its class, on a signal with a gap and an odd start."""
    info = plan(state_dataset, "lenet5", MACHINES).info
    signal = np.repeat([100, 900, np.nan, 900, 100], [1001, 500, 40, 300, 777]).astype(np.float32)
    trace = Trace("m", True, 12_345, signal, np.zeros(len(signal), np.int8), [Span("f", 0, 0, len(signal))])
    encoder = info.view.encoder(info)

    def classifier(x):
        levels = torch.from_numpy(x[:, None, :-2]).unflatten(2, (-1, encoder.transform.step)).mean(3)
        middles = encoder.windows(levels)[:, 0, encoder.steps // 2 - 1 : encoder.steps // 2 + 1].mean(1)
        return np.eye(6, dtype=np.float32)[(middles > 500).long()]

    for budget in (None, 200):
        states, _ = info.view.classify(trace, info, classifier, budget=budget).by_tick(len(signal))
        tried = (states != UNTRIED) & ~np.isnan(signal)
        assert tried.sum() >= (200 if budget else np.isfinite(signal).sum())
        assert (states != (signal > 500))[tried].sum() <= 4  # half a label at each of two edges


@pytest.mark.parametrize("steps", [128, 400])
def test_a_tile_gives_the_pictures_that_training_sees(state_dataset, steps):
    job = plan(state_dataset, "lenet5", MACHINES, window_steps=steps)
    encoder = job.info.view.encoder(job.info).eval()
    hop, size = 2 * encoder.transform.step, 2 * encoder.steps * encoder.transform.step
    signal = torch.from_numpy(read_parquet(job.dataset.url(job.sampler.parts[0]))["signal"][0].to_numpy().copy())
    tile = torch.nn.functional.pad(signal[None, 9000 : 9000 + size + 7 * hop], (0, 2))
    singles = torch.nn.functional.pad(tile[0, :-2].unfold(0, size, hop), (0, 2))
    encoder.fit(singles)
    assert encoder(tile).shape == (8, 3, 227, 227)
    torch.testing.assert_close(encoder(tile), encoder(singles), atol=0.02, rtol=0)


def test_the_leaky_split_is_of_a_fixed_set_of_augmented_images(state_dataset):
    job = plan(state_dataset, "lenet5", MACHINES, preset="paper-leaky", examples=200, distinct_examples=40)
    assert job.info.classes == ("starting", "standby", "spindle_idle", "air_cutting", "cutting")
    trained, tested = (
        np.concatenate([each["x"] for each in job.sampler.fixed_set(is_test=is_test)]) for is_test in (False, True)
    )
    assert (len(trained), len(tested)) == (pytest.approx(800, abs=3), pytest.approx(200, abs=3))
    assert set(tested[:, -2]) == set(range(8))
    assert len(np.unique(np.concatenate([trained, tested]), axis=0)) == 1000  # no image is there twice
    originals = {each.tobytes() for each in trained[:, :-2]}
    assert len(originals) <= 200
    assert np.mean([each.tobytes() in originals for each in tested[:, :-2]]) > 0.9

    encoder, x = job.info.view.encoder(job.info), torch.from_numpy(tested[tested[:, -2] > 0][:16])
    plain = torch.nn.functional.pad(x[:, :-2], (0, 2))
    torch.testing.assert_close(encoder.train()(x), encoder.eval()(x))
    assert ((encoder(x) - encoder(plain)).abs().amax((1, 2, 3)) > 1e-4).all()


def test_five_states_are_tested_on_five(state_dataset, tmp_path):
    job = plan(state_dataset, "linear", MACHINES, ["m04"], "paper", epochs=1, examples=50, distinct_examples=50)
    weights, log = job.fit()
    scores = metrics(job.conclude(Staging(str(tmp_path)), weights, log).tally, job.info.all_classes)
    assert "off" not in scores["classes"]
    assert Model(job.info, weights, {}).classify(next(job.sampler.fixed_set())["x"])[:, 0].max() == 0


def test_a_test_of_nothing_but_off_is_refused_before_training(state_dataset):
    job = plan(state_dataset, "linear", MACHINES, preset="paper")
    parts = [
        part.model_copy(update={"classes": [9, 0, 0, 0, 0, 0]}) if part.group == "m04" else part
        for part in job.dataset.manifest.parts
    ]
    dataset = replace(job.dataset, manifest=job.dataset.manifest.model_copy(update={"parts": parts}))
    with pytest.raises(MillsightError, match="Every label of m04 is off"):
        plan_job(dataset, "linear", job.info.config, job.settings, MACHINES, ["m04"])


def test_a_picture_of_principal_components_has_all_of_them(state_dataset):
    job = plan(state_dataset, "lenet5:pca", MACHINES, examples=20, epochs=1)
    assert job.fit()[0]["encoder.projection"].any(0).sum() == 32
    assert job.info.config.augment == "none"


def test_rotation_is_by_any_angle():
    bar = torch.zeros(3, 1, 64, 64)
    bar[:, :, 30:34] = 1
    turned = images.augment(bar, torch.ones(3), torch.tensor([0.5, 0.75, 1.0]))
    rows = turned[:, 0, :, 47:49].sum(2) @ torch.arange(64.0) / turned[:, 0, :, 47:49].sum((1, 2))
    torch.testing.assert_close((rows - 31.5).abs(), 16 * torch.tensor([0, 22.5, 45]).deg2rad().tan(), atol=0.3, rtol=0)
