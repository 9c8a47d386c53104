"""The stages on a real, embedded Ray."""

import os
import shutil
from dataclasses import replace

import polars as pl
import pytest
import ray
from polars.testing import assert_frame_equal

import millsight
from millsight.artifacts.staging import Staging
from millsight.cluster.capacity import Capacity
from millsight.errors import plain_errors
from millsight.pipelines.catalog import info_of
from millsight.pipelines.launchers import _load_with_ray_data, on_ray_train
from millsight.training.batches import ShuffleBuffer
from millsight.training.metrics import metrics
from millsight.training.model import Model
from millsight.vocabulary import STAGES
from training.jobs import plan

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


def assert_ranks_agree(training, *, examples):
    first, second = training["ranks"]
    assert first["weights_digest"] == second["weights_digest"]
    assert first["examples"] + second["examples"] == examples


def test_ray_data_gives_the_same_dataset_as_one_process(cutters, work, wear_dataset, tmp_path):
    again = millsight.preprocess("wear", cutters, tmp_path, labels=work / "wear.csv", wear_limit_um=150)
    assert_frame_equal(again.table("samples"), millsight.inspect(wear_dataset).table("samples"))


def test_two_workers_train_cca_cnn_to_identical_weights_on_different_samples(cca_cnn):
    assert_ranks_agree(cca_cnn.manifest.details["training"], examples=384)
    assert cca_cnn.metrics["balanced_accuracy"] > 0.6
    assert len(cca_cnn.table("attention")) == 3 * 84


def test_two_workers_on_ray_train_take_the_steps_of_one_in_a_plain_call(two_cpus, state_dataset, tmp_path):
    """With batch norm, a label for each step, and a batch that does not divide."""
    values = {"examples": 10, "epochs": 3, "batch_size": 15, "augment": "none", "learning_rate": 1e-3}
    model = millsight.train(state_dataset, tmp_path, workers=2, training={"unet": values})
    training = model.manifest.details["training"]
    _, alone = plan(state_dataset, "unet", model.manifest.details["trained_on"], **values).fit()
    assert_ranks_agree(training, examples=60)
    assert [epoch["loss"] for epoch in training["curve"]] == pytest.approx(
        [each.loss for each in alone.curve], rel=1e-3
    )
    assert training["distinct_examples"] == alone.distinct_examples


def test_a_brief_fit_is_one_task_and_takes_the_same_steps(wear_dataset, tmp_path, caplog):
    with caplog.at_level("INFO", "millsight"):
        model = millsight.train(wear_dataset, tmp_path, arch="cca-cnn", holdout="c6", training=QUICK)
    assert "Fitting on Ray Data" in caplog.text and "Ray Train" not in caplog.text
    _, alone = plan(wear_dataset, "cca-cnn", ["c1", "c4"], **QUICK["cca-cnn"]).fit()
    losses = [epoch["loss"] for epoch in model.manifest.details["training"]["curve"]]
    assert losses == pytest.approx([epoch.loss for epoch in alone.curve], rel=0.02)


def test_an_error_that_must_recur_is_not_tried_again(wear_dataset, tmp_path):
    job = plan(wear_dataset, "cnn", ["c1"], examples=8, epochs=1)

    class Misshapen(type(job.info.view)):
        def encoder(self, info):
            (tmp_path / f"try-{os.getpid()}").touch()
            raise ValueError("a bad shape")

    job = replace(job, info=replace(job.info, architecture=replace(job.info.architecture, view=Misshapen())))
    with pytest.raises(millsight.MillsightError, match="ValueError: a bad shape"):
        on_ray_train(job, Staging(str(tmp_path)), str(tmp_path), {"CPU": 1})
    assert len(list(tmp_path.glob("try-*"))) == 1


def test_a_damaged_part_is_named_and_not_remembered(wear_dataset, tmp_path):
    dataset = shutil.copytree(wear_dataset, tmp_path / "dataset")
    job = plan(dataset, "cnn", ["c1", "c4"], examples=8, epochs=1)
    part = dataset / job.sampler.parts[0].name
    whole, options = part.read_bytes(), {"arch": "forest", "trials": 1, "holdout": "c6", "training": QUICK}
    pl.read_parquet(part).reverse().write_parquet(part)
    buffer = ShuffleBuffer(job.sampler, range(1), 1, {str(part): []})
    with pytest.raises(millsight.MillsightError, match=f"{part.name} is damaged"), plain_errors():
        ray.get(ray.remote(lambda: list(_load_with_ray_data(buffer))).remote())
    with pytest.raises(millsight.MillsightError, match=f"{part.name} is damaged"):
        millsight.tune(dataset, tmp_path / "sweep", **options)
    part.write_bytes(whole)
    assert millsight.tune(dataset, tmp_path / "sweep", **options).table("trials")["status"].to_list() == ["complete"]


def test_a_task_that_asks_for_no_gpu_sees_none():
    assert ray.get(ray.remote(lambda: os.environ.get("CUDA_VISIBLE_DEVICES")).remote()) == ""


def test_a_saved_network_scores_raw_files_as_it_was_tested(cca_cnn, cutters, work, tmp_path):
    scored = millsight.score(cca_cnn.output.folder, cutters / "c6", tmp_path, labels=work / "wear.csv")
    assert scored.metrics["confusion"] == cca_cnn.metrics["confusion"]


def test_adapting_keeps_the_scaling_and_moves_the_weights(cca_cnn, wear_dataset, tmp_path):
    adapted = millsight.train(wear_dataset, tmp_path, start_from=cca_cnn.output.folder, holdout="c1,c4")
    before, after = (Model.load(each.output, info_of(each.output)).weights for each in (cca_cnn, adapted))
    changed = {name.split(".")[0] for name in before if (before[name] != after[name]).any()}
    assert changed == {"body"}
    assert "no held-out score: c1, c4" in adapted.manifest.notes[-1]


def test_a_request_that_can_never_be_placed_fails_at_once(wear_dataset, tmp_path):
    for call in (millsight.train, millsight.tune):
        with pytest.raises(millsight.UsageError, match="--workers 99 needs 99"):
            call(wear_dataset, tmp_path / call.__name__, arch="cca-cnn", workers=99)


def test_evaluate_predicts_each_labelled_cut_once_a_seed(wear_dataset, tmp_path):
    evaluation = millsight.evaluate(wear_dataset, tmp_path, arch="forest,counting", seeds=2, training=QUICK)
    predictions = evaluation.table("predictions")
    assert predictions.select("arch", "seed", "tool", "cut").n_unique() == len(predictions) == 2 * 2 * 120
    assert dict(predictions["fold", "tool"].unique().rows()) == {"T1": "c6", "T2": "c1", "T3": "c4"}
    forest = evaluation.manifest.details["comparison"][0]
    by_run = evaluation.table("metrics").filter(arch="forest")["balanced_accuracy"]
    assert forest["balanced_accuracy"] == pytest.approx(by_run.mean())
    assert evaluation.table("confusion")["count"].sum() == len(predictions)


def test_the_leaky_preset_says_so_and_shows_what_the_leak_is_worth(wear_dataset, tmp_path):
    evaluation = millsight.evaluate(wear_dataset, tmp_path / "out", arch="forest", preset="paper-leaky", seeds=1)
    assert evaluation.manifest.details["protocol"].startswith("LEAKY")
    honest = millsight.train(wear_dataset, tmp_path / "model", arch="forest", holdout="c6").metrics
    assert evaluation.manifest.details["folds"] == {"80/20": ["c6"]}
    assert evaluation.metrics["held_out_balanced_accuracy"] == pytest.approx(honest["balanced_accuracy"], abs=0.1)
    assert evaluation.metrics["held_out_balanced_accuracy"] < evaluation.metrics["balanced_accuracy"]


def test_a_sweep_ranks_by_wear_tests_on_unseen_tools_and_keeps_finished_trials(wear_dataset, tmp_path):
    options = {"arch": "forest", "training": QUICK, "search": {"forest": {"min_leaf": {"low": 1, "high": 30}}}}
    sweep = millsight.tune(wear_dataset, tmp_path, trials=4, **options)
    trials, winner = sweep.table("trials"), sweep.manifest.details["winner"]
    complete = trials.filter(status="complete")
    assert complete["balanced_accuracy"].to_list() == pytest.approx((complete["fold_F1"] + complete["fold_F2"]) / 2)
    assert winner["wear_mae_um"] == complete["wear_mae_um"].min()
    assert sweep.manifest.details["searched"] == {"T1": ["c1", "c4"]}
    assert set(sweep.table("predictions")["tool"]) == {"c6"}
    model = millsight.inspect(tmp_path / "model").manifest
    assert model.settings["recipe"]["min_leaf"] == winner["config"]["min_leaf"]
    assert model.details["trained_on"] == ["c1", "c4", "c6"]

    longer = millsight.tune(wear_dataset, tmp_path, trials=5, **options).table("trials")
    assert len(longer) == 5
    assert_frame_equal(longer[:4], trials)


def test_a_trial_that_fails_does_not_end_the_sweep(wear_dataset, tmp_path):
    training, search = (
        {"cnn": {"examples": 16, "epochs": 1, "batch_size": 16}},
        {"cnn": {"learning_rate": [2e-3, 1e30]}},
    )
    trials = millsight.tune(wear_dataset, tmp_path, arch="cnn", trials=5, training=training, search=search).table(
        "trials"
    )
    assert len(trials) == 5 and trials.filter(learning_rate=1e30)["status"].str.starts_with("failed").all(
        ignore_nulls=False
    )
    assert {"complete"} < set(trials["status"])


def test_a_nested_sweep_tests_each_tool_with_the_winner_of_a_search_that_never_saw_it(wear_dataset, tmp_path):
    search = {"forest": {"min_leaf": {"low": 1, "high": 30}}}
    sweep = millsight.tune(wear_dataset, tmp_path, arch="forest", trials=2, nested=True, training=QUICK, search=search)
    assert sweep.manifest.details["searched"] == {
        "all": ["c1", "c4", "c6"],
        "T1": ["c1", "c4"],
        "T2": ["c4", "c6"],
        "T3": ["c1", "c6"],
    }
    staging = Staging(str(tmp_path / "by hand"))
    for fold, tool in (("T1", "c6"), ("T2", "c1"), ("T3", "c4")):
        trials = sweep.table("trials").filter(search=fold, status="complete")
        best = trials[trials["wear_mae_um"].arg_min()].row(0, named=True)
        values = QUICK["forest"] | {"min_leaf": best["min_leaf"]}
        others = sweep.manifest.details["searched"][fold]
        inner = plan(wear_dataset, "forest", others[1:], others[:1], **values)
        outer = replace(plan(wear_dataset, "forest", others, [tool], **values), labels={"fold": fold})
        inner, outer = (job.conclude(staging, *job.fit()) for job in (inner, outer))
        assert best["fold_F1"] == metrics(inner.tally, STAGES)["balanced_accuracy"]
        assert_frame_equal(sweep.table("predictions").filter(fold=fold).drop("arch"), staging.read(outer.parts))


def test_measurements_and_tool_changes_reach_the_workers(wear_model, cutters, tmp_path):
    given = {
        "measurements": pl.DataFrame({"tool": "c6", "cut": [5], "wear_um": [77.0]}),
        "tool_changes": pl.DataFrame({"tool": "c6", "cut": [21]}),
    }
    millsight.score(wear_model, cutters / "c6", tmp_path)
    cuts = millsight.score(wear_model, cutters / "c6", tmp_path, **given).table("cuts")
    assert cuts["wear_um"][4] == 77
    assert_frame_equal(cuts.drop("model"), millsight.load(wear_model).predict(cutters / "c6", **given))
