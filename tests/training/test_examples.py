"""Which examples a network is shown, and in which batches."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from millsight.arrays import concatenate
from millsight.config.settings import TrainSettings
from millsight.pipelines.catalog import config_for, plan_job
from millsight.training import batches
from training.jobs import plan


def stream(job, **place):
    return list(batches.batches(job.sampler, batches.load_here, **place))


def repeated(job, machines, parts=1):
    """The job on a fleet in which every part is a copy of one."""
    part = job.sampler.parts[0]
    groups = [f"m{number}" for number in range(machines)]
    copies = [part.model_copy(update={"group": group}) for group in groups for _ in range(parts)]
    dataset = replace(job.dataset, manifest=job.dataset.manifest.model_copy(update={"parts": copies}))
    return replace(job, dataset=dataset, trained_on=groups)


def test_each_epoch_is_balanced_fresh_and_from_the_training_groups(wear_dataset):
    steps = stream(plan(wear_dataset, "cca-cnn", ["c1", "c4"], examples=100, epochs=2, batch_size=30))
    first, second = concatenate(steps[:10]), concatenate(steps[10:])
    for epoch in (first, second):
        assert epoch["x"].shape == (300, 21, 100)
        assert np.bincount(3 * (epoch["id"] >> 40) + epoch["y"]).tolist() == [50] * 6
    assert np.isin(second["id"], first["id"]).mean() < 0.1


@pytest.mark.parametrize("buffer_bytes", [2**28, 300_000])
@pytest.mark.parametrize("workers", [2, 3])
def test_any_number_of_workers_share_out_the_same_batches(wear_dataset, monkeypatch, buffer_bytes, workers):
    monkeypatch.setattr(batches, "BUFFER_BYTES", buffer_bytes)
    job = plan(wear_dataset, "cnn", ["c1", "c4", "c6"], examples=32, epochs=2, batch_size=8)
    shares = [stream(job, rank=rank, workers=workers) for rank in range(workers)]
    alone = stream(job)
    assert [len(batch["y"]) for batch in alone] == [8] * 24
    for whole, *own in zip(alone, *shares, strict=True):
        np.testing.assert_array_equal(concatenate(own)["x"], whole["x"])


def test_examples_that_outgrow_the_buffer_pass_in_bounded_memory(wear_dataset, monkeypatch):
    monkeypatch.setattr(batches, "BUFFER_BYTES", 4_000_000)
    job = plan(wear_dataset, "cnn", ["c1", "c4"], examples=4000, epochs=1, batch_size=100)
    tracemalloc.start()
    passed = sum(batch["x"].nbytes for batch in batches.batches(job.sampler, batches.load_here))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert passed > 100_000_000 and peak < passed / 3


def test_a_large_fleet_is_drawn_from_at_every_time_of_day(state_dataset):
    sampler = repeated(plan(state_dataset, "unet", ["m01"]), machines=200, parts=4).sampler
    quotas = sampler.quotas(1200, np.random.default_rng(0))
    assert quotas.sum(0).tolist() == [200] * 6
    assert quotas.reshape(200, 4, 6).sum(0).min() > 25


def test_ten_times_the_machines_give_ten_times_the_examples(state_dataset):
    def distinct(machines):
        job = repeated(plan(state_dataset, "unet", ["m01"]), machines)
        config = config_for("state", "unet", TrainSettings(epochs=1))
        job = plan_job(job.dataset, "unet", config, job.settings, job.trained_on, [])
        ids = np.concatenate([batch["id"].copy() for batch in batches.batches(job.sampler, batches.load_here)])
        return len(ids), len(np.unique(ids))

    np.testing.assert_allclose(np.divide(distinct(200), distinct(20)), 10, rtol=0.03)


def test_the_leaky_split_puts_copies_on_both_sides(state_dataset):
    job = plan(state_dataset, "linear", ["m01", "m02"], (), "paper-leaky", examples=100, distinct_examples=20, epochs=3)
    train, test = (concatenate(list(job.sampler.fixed_set(is_test=side))) for side in (False, True))
    assert (len(train["y"]), len(test["y"])) == (400, 100)  # of five states
    assert np.isin(test["id"], train["id"]).mean() > 0.9
    assert np.isin(concatenate(stream(job))["id"], train["id"]).all()
