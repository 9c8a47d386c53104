"""The stages on a real, embedded Ray."""

import pytest
from polars.testing import assert_frame_equal

import millsight
from millsight.learning.architecture import Session
from millsight.learning.fitting import Fit
from millsight.learning.model import Model, card_of
from millsight.stages.capacity import Capacity

pytestmark = pytest.mark.usefixtures("on_ray")

QUICK = {"cca-cnn": {"examples": 128, "epochs": 3, "batch_size": 32}, "forest": {"trees": 10}}


@pytest.fixture(scope="module")
def two_cpus():
    if Capacity.of_cluster().places({"CPU": 1}) < 2:
        pytest.skip("two workers need two CPUs")


@pytest.fixture(scope="module")
def cca_cnn(two_cpus, wear_dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cca-cnn")
    return millsight.train(wear_dataset, folder, arch="cca-cnn", holdout="c6", workers=2, training=QUICK)


def assert_ranks_agree_and_differ(training, *, examples):
    first, second = training["ranks"]
    assert first["weights_digest"] == second["weights_digest"]
    assert first["examples"] + second["examples"] == training["distinct_examples"] == examples


def test_ray_data_gives_the_same_dataset_as_one_process(cutters, work, wear_dataset, tmp_path):
    again = millsight.preprocess("wear", cutters, tmp_path, labels=work / "wear.csv", wear_limit_um=150)
    assert_frame_equal(again.table("samples"), millsight.inspect(wear_dataset).table("samples"))


def test_two_workers_train_cca_cnn_to_identical_weights_on_different_samples(cca_cnn):
    assert_ranks_agree_and_differ(cca_cnn.manifest.details["training"], examples=384)
    assert cca_cnn.metrics["balanced_accuracy"] > 0.6
    assert len(cca_cnn.table("attention")) == 3 * 84


def test_two_workers_train_alexnet_to_identical_weights_on_different_samples(two_cpus, state_dataset, tmp_path):
    tiny = {"alexnet": {"examples": 2, "epochs": 1, "batch_size": 4}}
    model = millsight.train(state_dataset, tmp_path, arch="alexnet", workers=2, training=tiny)
    assert_ranks_agree_and_differ(model.manifest.details["training"], examples=12)


def test_one_worker_takes_the_same_steps_on_ray_train_as_in_one_process(wear_dataset, tmp_path):
    model = millsight.train(wear_dataset, tmp_path, arch="cca-cnn", training=QUICK)
    card, groups = card_of(model.output), model.manifest.details["trained_on"]
    fit = Fit(millsight.inspect(wear_dataset).output, card, groups)
    on_ray, here = model.manifest.details["training"]["curve"], fit.run(fit.examples(), Session()).log["curve"]
    assert [epoch["loss"] for epoch in on_ray] == pytest.approx([epoch["loss"] for epoch in here], rel=1e-2)


def test_a_saved_network_scores_raw_files_as_it_was_tested(cca_cnn, cutters, work, tmp_path):
    scored = millsight.score(cca_cnn.output.folder, cutters / "c6", tmp_path, labels=work / "wear.csv")
    assert scored.metrics["confusion"] == cca_cnn.metrics["confusion"]


def test_adapting_keeps_the_scaling_and_moves_the_weights(cca_cnn, wear_dataset, tmp_path):
    adapted = millsight.train(wear_dataset, tmp_path, start_from=cca_cnn.output.folder, holdout="c1,c4")
    before, after = Model.load(cca_cnn.output).weights, Model.load(adapted.output).weights
    changed = {name.split(".")[0] for name in before if (before[name] != after[name]).any()}
    assert changed == {"body"}
    assert "no held-out score: c1, c4" in adapted.manifest.notes[-1]


def test_a_request_that_can_never_be_placed_fails_at_once(wear_dataset, tmp_path):
    for call in (millsight.train, millsight.tune):
        with pytest.raises(millsight.UsageError, match="--workers 999 needs 999"):
            call(wear_dataset, tmp_path / call.__name__, arch="cca-cnn", workers=999)


def test_evaluate_predicts_each_labelled_cut_once_a_seed(wear_dataset, tmp_path):
    evaluation = millsight.evaluate(wear_dataset, tmp_path, arch="forest,counting", seeds=2, training=QUICK)
    predictions = evaluation.table("predictions")
    assert predictions.select("arch", "seed", "tool", "cut").n_unique() == len(predictions) == 2 * 2 * 120
    assert dict(predictions["fold", "tool"].unique().rows()) == {"T1": "c6", "T2": "c1", "T3": "c4"}
    forest = evaluation.manifest.details["comparison"][0]
    by_run = evaluation.table("metrics").filter(arch="forest")["balanced_accuracy"]
    assert forest["balanced_accuracy"] == pytest.approx(by_run.mean())
    assert evaluation.table("confusion")["count"].sum() == len(predictions)


def test_the_leaky_preset_says_so(wear_dataset, tmp_path):
    evaluation = millsight.evaluate(wear_dataset, tmp_path, arch="forest", preset="paper-leaky", seeds=1)
    assert evaluation.manifest.details["protocol"].startswith("LEAKY")


def test_a_sweep_ranks_by_the_mean_tests_on_unseen_tools_and_keeps_finished_trials(wear_dataset, tmp_path):
    options = {"arch": "forest", "training": QUICK, "search": {"forest": {"min_leaf": {"low": 1, "high": 30}}}}
    sweep = millsight.tune(wear_dataset, tmp_path, trials=4, **options)
    trials, winner = sweep.table("trials"), sweep.manifest.details["winner"]
    complete = trials.filter(status="complete")
    assert complete["balanced_accuracy"].to_list() == pytest.approx((complete["fold_F1"] + complete["fold_F2"]) / 2)
    assert winner["score"] == complete["balanced_accuracy"].max()
    assert sweep.manifest.details["searched"] == {"T1": ["c1", "c4"]}
    assert set(sweep.table("predictions")["tool"]) == {"c6"}
    model = millsight.inspect(tmp_path / "model").manifest
    assert model.settings["recipe"]["min_leaf"] == winner["config"]["min_leaf"]
    assert model.details["trained_on"] == ["c1", "c4", "c6"]

    longer = millsight.tune(wear_dataset, tmp_path, trials=5, **options).table("trials")
    assert len(longer) == 5
    assert_frame_equal(longer[:4], trials)
