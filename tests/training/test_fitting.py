"""The training loop and the model interface, without Ray."""

import numpy as np
import pytest

from millsight.artifacts.staging import Staging
from millsight.errors import MillsightError
from millsight.training.folds import make_folds
from millsight.training.metrics import Tally, add, confusion, metrics
from training.jobs import plan


def scores_of(job, tmp_path):
    return metrics(job.conclude(Staging(str(tmp_path)), *job.fit()).tally, job.info.all_classes)


def test_a_resumed_fit_takes_the_steps_of_an_unbroken_one(wear_dataset):
    job, checkpoints = plan(wear_dataset, "cca-cnn", ["c1", "c4"], examples=64, epochs=3, batch_size=32), []
    weights, log = job.fit(report=lambda epoch, checkpoint: checkpoint and checkpoints.append(checkpoint.to_bytes()))
    for checkpoint in (checkpoints[0], checkpoints[0][:100]):
        resumed, resumed_log = job.fit(checkpoint=checkpoint)
        assert (resumed_log.curve, resumed_log.distinct_examples) == (log.curve, log.distinct_examples)
        for name, array in weights.items():
            np.testing.assert_array_equal(resumed[name], array)


def test_divergence_is_an_error_not_a_model(wear_dataset):
    with pytest.raises(MillsightError, match="diverged"):
        plan(wear_dataset, "cnn", ["c1"], examples=32, batch_size=8, learning_rate=1e30).fit()


@pytest.mark.parametrize(
    ("arch", "preset"), [("se-cnn", None), ("se-cnn", "paper"), ("cnn", None), ("forest", None), ("counting", None)]
)
def test_every_wear_architecture_fits_and_predicts(wear_dataset, tmp_path, arch, preset):
    quick = {"examples": 32, "epochs": 1} if "cnn" in arch else {}
    job = plan(wear_dataset, arch, ["c1", "c4"], ["c6"], preset, **quick)
    assert np.sum(scores_of(job, tmp_path)["confusion"]) == 40


@pytest.mark.parametrize(
    ("arch", "least"),
    [
        ("unet", 0.7),
        ("drafter", 0.7),
        ("lenet5", 0.6),
        ("lenet5:statistical", 0.3),
        ("mlp", 0.6),
        ("linear:statistical", 0.4),
        ("mlp:pca", 0.4),
        ("threshold", 0.4),
    ],
)
def test_state_architectures_learn(state_dataset, tmp_path, arch, least):
    steps = {} if arch == "threshold" else {"epochs": 2 if arch == "drafter" else 4, "batch_size": 16}
    job = plan(state_dataset, arch, ["m01", "m02", "m03"], ["m04"], examples=100, **steps)
    assert scores_of(job, tmp_path)["balanced_accuracy"] > least


@pytest.mark.parametrize("preset", [None, "paper"])
def test_alexnet_takes_a_step_on_augmented_images(state_dataset, preset):
    _, log = plan(state_dataset, "alexnet", ["m01"], (), preset, examples=1, epochs=1, batch_size=6).fit()
    (epoch,) = log.curve
    assert epoch.steps == 1
    assert 0 < epoch.loss < 20


def test_folds_hold_out_each_group_once():
    assert make_folds(["c4", "c1", "c6"], None) == {"T1": ["c6"], "T2": ["c1"], "T3": ["c4"]}
    machines = [f"m{number}" for number in range(1, 13)]
    folds = make_folds(machines, None)
    assert len(folds) == 5
    assert sorted(group for fold in folds.values() for group in fold) == sorted(machines)


def test_metrics_agree_with_scikit_learn():
    from sklearn.metrics import balanced_accuracy_score, precision_score

    truth, predicted = np.random.default_rng(0).choice(3, (2, 500), p=[0.7, 0.2, 0.1])
    halves = (Tally(confusion(truth[half], predicted[half], classes=4)) for half in np.s_[:99, 99:])
    scores = metrics(add(halves), "abcd")
    assert scores["classes"] == ["a", "b", "c"]
    assert scores["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(truth, predicted))
    assert scores["precision"] == pytest.approx(precision_score(truth, predicted, average=None))
