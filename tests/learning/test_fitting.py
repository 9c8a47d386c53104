"""Drawing examples, the training loop and the model interface, without Ray."""

import numpy as np
import pytest

from millsight.errors import MillsightError
from millsight.files.stored import Stored
from millsight.learning.architecture import Examples, Fitted, Session
from millsight.learning.fitting import Fit
from millsight.learning.folds import make_folds
from millsight.learning.metrics import add, confusion, metrics
from millsight.learning.model import recipe_for
from millsight.settings import Settings
from millsight.task import task_named


def plan(folder, arch, groups, preset=None, **recipe):
    dataset = Stored.open(str(folder))
    settings = Settings(training={arch: recipe}, preset=preset)
    return Fit.plan(dataset, arch, recipe_for(dataset.manifest.task, arch, settings), groups)


def test_examples_are_balanced_and_from_training_groups_only(wear_dataset):
    (batch,) = plan(wear_dataset, "cca-cnn", ["c1", "c4"], examples=100).examples().chunks()
    assert batch["x"].shape == (300, 21, 100)
    assert np.bincount(3 * batch["group"] + batch["y"]).tolist() == [50] * 6


def test_a_resumed_fit_takes_the_steps_of_an_unbroken_one(wear_dataset):
    fit, checkpoints = plan(wear_dataset, "cca-cnn", ["c1", "c4"], examples=64, epochs=3, batch_size=32), []

    def keep(epochs, checkpoint):
        saved = checkpoint()
        checkpoints.append(Fitted({name: array.copy() for name, array in saved.weights.items()}, saved.log))

    whole = fit.run(fit.examples(), Session(after_epoch=keep))
    resumed = fit.run(fit.examples(), Session(checkpoint=checkpoints[0]))
    assert resumed.log["curve"] == whole.log["curve"]
    for name, array in whole.weights.items():
        np.testing.assert_array_equal(resumed.weights[name], array)


def test_streamed_chunks_train_like_examples_in_memory(wear_dataset):
    fit = plan(wear_dataset, "cca-cnn", ["c1", "c4"], examples=128, epochs=4, batch_size=32)
    (batch,) = fit.examples().chunks()
    rows = np.random.default_rng(0).permutation(384).reshape(3, -1)
    streamed = Examples(384, lambda: ({name: array[some] for name, array in batch.items()} for some in rows))
    first, *_, last = fit.run(streamed, Session()).log["curve"]
    assert last["steps"] == 4 * 12
    assert last["loss"] < first["loss"] / 2


def test_divergence_is_an_error_not_a_model(wear_dataset):
    fit = plan(wear_dataset, "cnn", ["c1"], examples=32, batch_size=8, learning_rate=1e30)
    with pytest.raises(MillsightError, match="diverged"):
        fit.run(fit.examples(), Session())


@pytest.mark.parametrize("preset", [None, "paper"])
@pytest.mark.parametrize("arch", ["se-cnn", "cnn", "forest", "counting"])
def test_every_wear_architecture_fits_and_predicts(wear_dataset, arch, preset):
    fit = plan(wear_dataset, arch, ["c1", "c4"], preset, examples=32, epochs=1, trees=5)
    cuts, tally = fit.test(fit.finish(fit.run(fit.examples(), Session())), ["c6"], Settings())
    assert cuts["confidence"].is_between(1 / 3, 1).all()
    assert np.sum(tally["confusion"]) == 40


@pytest.mark.parametrize(
    ("arch", "least"),
    [("unet", 0.7), ("lenet5", 0.4), ("mlp", 0.6), ("linear:statistical", 0.4), ("mlp:pca", 0.4), ("threshold", 0.4)],
)
def test_state_architectures_learn(state_dataset, arch, least):
    fit = plan(state_dataset, arch, ["m01", "m02", "m03"], examples=100, epochs=4, batch_size=16)
    _, tally = fit.test(fit.finish(fit.run(fit.examples(), Session())), ["m04"], Settings())
    assert metrics(tally, task_named("state").classes)["balanced_accuracy"] > least


@pytest.mark.parametrize("preset", [None, "paper"])
def test_alexnet_takes_a_step_on_augmented_images(state_dataset, preset):
    fit = plan(state_dataset, "alexnet", ["m01"], preset, examples=1, distinct_examples=None, epochs=1)
    ((epoch),) = fit.run(fit.examples(), Session()).log["curve"]
    assert epoch["steps"] == 1
    assert 0 < epoch["loss"] < 20


def test_the_leaky_split_puts_copies_on_both_sides(state_dataset):
    fit = plan(state_dataset, "linear", ["m01", "m02"], "paper-leaky", examples=100, distinct_examples=20)
    (train,), (test,) = (side.chunks() for side in fit.split_examples())
    assert (len(train["y"]), len(test["y"])) == (480, 120)
    assert np.isin(test["id"], train["id"]).mean() > 0.9


def test_folds_hold_out_each_group_once():
    assert make_folds(["c4", "c1", "c6"], None) == {"T1": ["c6"], "T2": ["c1"], "T3": ["c4"]}
    machines = [f"m{number}" for number in range(1, 13)]
    folds = make_folds(machines, None)
    assert len(folds) == 5
    assert sorted(group for fold in folds.values() for group in fold) == sorted(machines)


def test_metrics_agree_with_scikit_learn():
    from sklearn.metrics import balanced_accuracy_score, precision_score

    truth, predicted = np.random.default_rng(0).choice(3, (2, 500), p=[0.7, 0.2, 0.1])
    halves = ({"confusion": confusion(truth[half], predicted[half], classes=4)} for half in np.s_[:99, 99:])
    scores = metrics(add(halves), "abcd")
    assert scores["classes"] == ["a", "b", "c"]
    assert scores["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(truth, predicted))
    assert scores["precision"] == pytest.approx(precision_score(truth, predicted, average=None))
