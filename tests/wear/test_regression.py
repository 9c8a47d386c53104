"""The wear regression and the stage classifier, on simulated tools whose force rises with wear."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from safetensors.numpy import load, save

from millsight.config.architectures import WearForestConfig
from millsight.errors import MillsightError
from millsight.wear.models import stage_forests
from millsight.wear.models.baseline import baseline
from millsight.wear.models.blending import shares
from millsight.wear.models.regression import COLUMNS, estimate, fit_regression
from millsight.wear.signals.tool import History
from millsight.wear.signals.upkeep import Upkeep

METHODS = ("default", "forest", "counting")
NAMES = ["force_mean", "force_max", "vibration_var", "noise_mean", "constant_mean"]


def tool(seed, *, life=None, gain=1.0, noise=0.02):
    rng = np.random.default_rng(seed)
    cuts = np.arange(1, (life or rng.integers(30, 70)) + 1)
    wear = 20 + 180 * cuts / cuts[-1]
    signals = np.column_stack([50 + wear, 80 + 2 * wear, (1 + wear / 200) ** 2, np.ones(len(cuts))])
    signals *= gain * rng.lognormal(0, 0.03) * rng.lognormal(0, noise, signals.shape)
    statistics = np.column_stack([signals, np.full(len(cuts), 0.1)])
    return History(f"t{seed}", [""] * len(cuts), cuts, NAMES, statistics, [], wear, np.digitize(wear, [70, 150]))


def only(history, rows):
    arrays = {name: getattr(history, name)[rows] for name in ("cuts", "statistics", "wear_um", "stages")}
    return replace(history, files=[""] * len(arrays["cuts"]), **arrays)


def fit(tools, method="default"):
    return load(save(fit_regression(tools, method=method, config=WearForestConfig(trees=40))))


def read(weights, history, method="default", limit_um=150):
    return estimate(weights, history, method=method, limit_um=limit_um)


def error(weights, tools, method="default"):
    return np.mean([np.abs(read(weights, t, method)["wear_um"].to_numpy() - t.wear_um).mean() for t in tools])


@pytest.fixture(scope="module")
def fitted():
    return {method: fit([tool(seed) for seed in range(3 if method == "forest" else 8)], method) for method in METHODS}


@pytest.fixture(scope="module")
def unseen():
    return [tool(seed) for seed in range(100, 130)]


def test_the_default_reads_wear_that_counting_cannot(fitted, unseen):
    assert error(fitted["default"], unseen) < 6
    assert error(fitted["forest"], unseen, "forest") < 9
    assert error(fitted["counting"], unseen, "counting") > 15


def test_intervals_cover_unseen_tools_without_being_vacuous(unseen):
    """On average over training sets: eight tools may all happen to be alike."""
    fits = [fit([tool(1000 * draw + seed) for seed in range(8)]) for draw in range(4)]
    rows = pl.concat(read(weights, t).with_columns(truth=t.wear_um) for weights in fits for t in unseen)
    assert rows.select(pl.col("truth").is_between("wear_low_um", "wear_high_um").mean()).item() >= 0.85
    assert (rows["wear_high_um"] - rows["wear_low_um"]).mean() < 30


@pytest.mark.parametrize("limit_um", [120, 180])
def test_life_beats_counting_at_limits_other_than_the_fitted_one(fitted, unseen, limit_um):
    def life_error(method):
        rows = pl.concat(
            read(fitted[method], t, method, limit_um).with_columns(truth=t.cuts[t.wear_um >= limit_um][0] - t.cuts)
            for t in unseen
        ).filter(pl.col("truth") > 0)
        assert rows.select(pl.col("cuts_left").is_between("cuts_left_low", "cuts_left_high").all()).item()
        return (rows["cuts_left"] - rows["truth"]).abs().mean()

    assert life_error("default") < 0.6 * life_error("counting")


@pytest.mark.parametrize("method", METHODS)
def test_a_row_uses_neither_later_cuts_nor_labels(fitted, method):
    history = tool(100, life=300)
    history.statistics[1, 0] = np.nan
    whole = read(fitted[method], history, method)
    blind = replace(history, wear_um=np.full(300, np.nan), stages=np.full(300, -1))
    for count in (0, 1, 2, 3, 4, 20, 299):
        assert_frame_equal(read(fitted[method], only(blind, slice(count)), method), whole.head(count), rel_tol=1e-9)


def test_a_tool_that_outlasts_the_training_tools_is_not_condemned(fitted):
    assert error(fitted["default"], [tool(100, life=250)]) < 8


def test_sensor_gain_that_differs_between_tools_is_cancelled():
    weights = fit([tool(seed, gain=0.5 * 1.25**seed, noise=0.005) for seed in range(8)])
    assert error(weights, [tool(100, gain=0.6, noise=0.005), tool(101, gain=2, noise=0.005)]) < 13


def test_noisy_signals_still_beat_counting():
    tools = [tool(seed, noise=0.3) for seed in range(8)]
    others = [tool(seed, noise=0.3) for seed in range(100, 110)]
    assert error(fit(tools), others) < error(fit(tools, "counting"), others, "counting")


def measuring(history, every):
    cuts = history.cuts[every - 1 :: every]
    return replace(history, upkeep=Upkeep({int(cut): float(history.wear_um[cut - 1]) for cut in cuts}))


@pytest.mark.parametrize("seed", range(100, 104))
def test_a_measurement_corrects_and_narrows_its_cut_and_later_ones_only(fitted, seed):
    history = tool(seed, life=60, gain=1.2)
    plain, corrected = read(fitted["default"], history), read(fitted["default"], measuring(history, 15))
    assert_frame_equal(corrected[:14], plain[:14])
    assert corrected[14, COLUMNS[:3]].row(0) == (history.wear_um[14],) * 3
    before, after = ((rows["wear_um"] - history.wear_um).abs()[15:].mean() for rows in (plain, corrected))
    assert after < before / 2
    widths = [(rows["wear_high_um"] - rows["wear_low_um"])[15:].mean() for rows in (plain, corrected)]
    assert widths[1] < widths[0]
    truth = history.cuts[history.wear_um >= 150][0] - history.cuts
    assert (corrected["cuts_left"] - truth)[14:40].abs().mean() < 2


def test_a_tool_measured_far_from_all_others_still_has_a_life(fitted):
    row = read(fitted["default"], replace(tool(100, life=60), upkeep=Upkeep({3: 140.0}))).row(2, named=True)
    assert (row["wear_um"], row["cuts_left"]) == (140, 1)


@pytest.mark.parametrize("gain", [0.2, 1, 8])
def test_wear_measured_only_at_removal_gives_bounded_estimates(gain):
    tools = [tool(seed) for seed in range(6)]
    for history in tools:
        history.wear_um[:-1], history.wear_um[-1] = np.nan, 190 + history.cuts[-1] / 3
    rows = read(fit(tools), history := tool(100, gain=gain))
    assert rows["wear_um"].is_between(0, 1.5 * 215).all()
    assert rows["extrapolated"][0]
    assert gain != 1 or (rows["wear_um"] - history.wear_um).abs().mean() < 15


def test_marked_conditions_are_not_taken_for_wear():
    def at_changing_feeds(seed, conditions):
        history = tool(seed)
        feed = np.random.default_rng(seed).choice([0.1, 0.15, 0.2], (len(history.cuts) // 4 + 1, 1)).repeat(4, axis=0)
        feed = feed[: len(history.cuts)]
        statistics = np.hstack([history.statistics * (10 * feed) ** 0.8, feed])
        return replace(history, names=[*NAMES, "feed"], statistics=statistics, conditions=conditions)

    unmarked, marked = (
        error(
            fit([at_changing_feeds(seed, n) for seed in range(6)]), [at_changing_feeds(seed, n) for seed in (7, 8, 9)]
        )
        for n in (0, 1)
    )
    assert marked < min(8, 0.7 * unmarked)


def test_wild_and_missing_training_values_do_little_harm(unseen):
    tools = [tool(seed) for seed in range(4)]
    tools[0].statistics[0], tools[1].statistics[5], tools[2].statistics[9] = 1e34, np.nan, np.inf
    for history in tools:
        history.statistics[:, 3] = np.nan
    assert error(fit(tools), unseen) < 9


def test_a_wild_or_missing_value_spoils_no_other_cut(fitted):
    weights, history = fitted["default"], tool(100)
    clean = read(weights, history)["wear_um"].to_numpy()
    history.statistics[10], history.statistics[20] = 1e34, np.nan
    change = np.abs(read(weights, history)["wear_um"].to_numpy() - clean)
    assert np.delete(change, [10, 20]).max() < 3  # the drift may take the next cut as confirmed
    assert change.max() < 600


def test_sparse_measurements_holes_and_one_cut_tools(unseen):
    tools = [only(tool(seed), np.r_[0:3, 4:30:2]) for seed in range(4)] + [only(tool(4), [0]), tool(5)]
    for history in tools:
        history.wear_um[np.arange(len(history.cuts)) % 5 > 0] = np.nan
    tools[-1].wear_um[:] = np.nan
    assert error(fit(tools), unseen) < 12


def test_many_tools_measured_once_each(unseen):
    tools = [tool(seed) for seed in range(200, 240)]
    for index, history in enumerate(tools):
        history.wear_um[np.arange(len(history.cuts)) != index % len(history.cuts)] = np.nan
    assert error(fit(tools), unseen) < 8


def test_one_training_tool_gives_estimates_but_no_intervals():
    weights = fit([tool(0, life=50)])
    rows = read(weights, tool(1, life=50))
    assert [name for name in COLUMNS if rows[name].is_not_null().all()] == ["wear_um", "cuts_left"]
    assert error(weights, [tool(1, life=50)]) < 15


@pytest.mark.parametrize("method", ["default", "counting"])
def test_three_one_cut_tools_are_enough(method):
    rows = read(fit([only(tool(seed), [10 * seed]) for seed in range(3)], method), tool(100), method)
    assert rows["wear_um"].is_between(0, 400).all()
    assert rows["wear_high_um"].is_finite().all()


def test_too_little_wear_gives_no_regression_and_null_estimates():
    history = tool(0, life=30)
    for tools in ([], [only(history, [0, 9])], [replace(history, wear_um=np.zeros(30))]):
        assert fit(tools) == {}
    assert read({}, history)[COLUMNS].null_count().row(0) == (30,) * 6


def test_wrong_calls_are_explained(fitted):
    with pytest.raises(MillsightError, match="t0 has 2 statistics a cut, but the model needs 5"):
        read(fitted["default"], replace(tool(0), names=NAMES[:2]))


def test_predicting_does_not_import_the_fitting_libraries():
    code = "from millsight.wear.models import regression, stage_forests; import sys; "
    code += "print({'sklearn', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_baseline_is_the_median_of_the_first_three_cuts_so_far():
    statistics = np.array([[1, np.nan], [5, 2], [4, 4], [90, 90]])
    np.testing.assert_array_equal(baseline(statistics), [[1, np.nan], [3, 2], [4, 3], [4, 3]])


def test_more_tools_make_the_choice_of_candidate_sharper():
    errors = np.array([10.0, 12, 40])
    np.testing.assert_allclose(shares(errors, tools=2), [0.675, 0.325, 0], atol=1e-3)
    assert shares(errors, tools=50).tolist() == [1, 0, 0]


def fit_stages(tools):
    batch = {
        "x": np.concatenate([stage_forests.features(t) for t in tools]),
        "y": np.concatenate([t.stages for t in tools]),
        "group": np.concatenate([np.full(len(t.cuts), 7 * code) for code, t in enumerate(tools)]),
    }
    order = np.random.default_rng(0).permutation(len(batch["y"]))
    return load(save(stage_forests.fit({key: array[order] for key, array in batch.items()}, seed=0, trees=20)))


def stages(weights, history):
    return stage_forests.predict(weights, stage_forests.features(history))


@pytest.fixture(scope="module")
def classifier():
    return fit_stages([tool(seed, gain=0.5 * 1.4**seed, noise=0.005) for seed in range(6)])


def test_stages_survive_an_unseen_sensor_gain(classifier):
    history = tool(100, gain=6, noise=0.005)
    probabilities = stages(classifier, history)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert (probabilities.argmax(axis=1) == history.stages).mean() > 0.9


def test_renumbering_thinning_or_shuffling_later_cuts_leaves_stages_unchanged(classifier):
    history = tool(100, life=60)
    whole = stages(classifier, history)
    np.testing.assert_array_equal(stages(classifier, replace(history, cuts=history.cuts * 9 + 500)), whole)
    for rows in (np.r_[0:3, 7:60:5], np.r_[0:3, 59:2:-1], np.r_[0:1]):
        changed = replace(only(history, rows), cuts=np.arange(len(rows)))
        np.testing.assert_allclose(stages(classifier, changed), whole[rows], atol=1e-12)


def test_one_tool_that_never_got_severe_and_one_with_no_stages():
    history = tool(0, life=60)
    probabilities = stages(fit_stages([only(history, slice(35))]), history)
    assert probabilities[:35].argmax(axis=1).tolist() == history.stages[:35].tolist()
    assert not probabilities[:, 2].any()
    with pytest.raises(MillsightError, match="No training cut has a stage"):
        fit_stages([replace(history, stages=np.full(60, -1))])
