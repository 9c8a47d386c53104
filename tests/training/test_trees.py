import numpy as np
import pytest
from safetensors.numpy import load, save
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from millsight.training import trees
from millsight.training.trees import fit_forest, predict_forest


def examples(seed, *, missing=0.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(300, 5)).round(1)
    y = x[:, 0] + x[:, 1] ** 2 + rng.normal(0, 0.3, len(x))
    return np.where(rng.random(x.shape) < missing, np.nan, x), y


@pytest.mark.parametrize("missing", [0.0, 0.1])
def test_regression_equals_scikit_learn(missing):
    (x, y), (new, _) = examples(0, missing=missing), examples(1, missing=0.1)
    weights = load(save(fit_forest(x, y, classes=None, trees=10, min_leaf=2, seed=3)))
    oracle = RandomForestRegressor(10, min_samples_leaf=2, random_state=3).fit(x, y)
    np.testing.assert_allclose(predict_forest(weights, new), oracle.predict(new), atol=1e-12)


def test_probabilities_equal_scikit_learn_and_an_absent_class_gets_zero(monkeypatch):
    (x, y), (new, _) = examples(0), examples(1)
    codes = np.array([0, 2, 3])[np.digitize(y, [0, 3])]
    weights = load(save(fit_forest(x, codes, classes=5, trees=10, max_leaves=12)))
    oracle = RandomForestClassifier(10, max_leaf_nodes=12, class_weight="balanced", random_state=0).fit(x, codes)
    monkeypatch.setattr(trees, "PATHS_AT_ONCE", 70)
    probabilities = predict_forest(weights, new)
    np.testing.assert_allclose(probabilities[:, [0, 2, 3]], oracle.predict_proba(new), atol=1e-12)
    assert not probabilities[:, [1, 4]].any()


def test_one_tree_sees_every_example_and_feature():
    x, _ = examples(0)
    y = (x[:, 4] > 0.25).astype(int)
    weights = fit_forest(x, y, classes=2, trees=1, max_leaves=2)
    assert weights["feature"][0] == 4
    assert weights["threshold"][0] == pytest.approx(0.25)
    assert predict_forest(weights, x).argmax(axis=1).tolist() == y.tolist()


def test_one_class_and_no_rows():
    weights = fit_forest(np.zeros((4, 2)), np.ones(4, int), classes=3, trees=3)
    assert predict_forest(weights, np.ones((1, 2))).tolist() == [[0, 1, 0]]
    assert predict_forest(weights, np.ones((0, 2))).shape == (0, 3)


def test_values_beyond_single_precision_count_as_extremes():
    x = np.array([[-np.inf], [0], [1e300]])
    weights = fit_forest(x, np.array([1.0, 2, 3]), classes=None, trees=1)
    assert predict_forest(weights, x).tolist() == [1, 2, 3]
