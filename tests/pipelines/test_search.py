"""Optuna learns from results, however many trials the cluster could run at once."""

import numpy as np

from millsight.config.architectures import Range
from millsight.config.settings import TuneSettings
from millsight.pipelines.catalog import space_for
from millsight.pipelines.search import Search, trials_at_once


def test_later_trials_are_proposed_near_the_best():
    def distances(seed):
        searcher = Search({}, {"x": Range(low=0.0, high=1.0)}, 16)._searcher([], [], seed=seed)
        points = []
        for first in range(0, 16, trials_at_once(16)):
            wave = {
                str(number): searcher.suggest(str(number))["x"] for number in range(first, first + trials_at_once(16))
            }
            for name, x in wave.items():
                searcher.on_trial_complete(name, {"score": -abs(x - 0.2)})
            points += wave.values()
        return np.abs(np.array(points) - 0.2)

    by_trial = np.mean([distances(seed) for seed in range(10)], 0)
    assert by_trial[8:].mean() < 0.7 * by_trial[:4].mean()


def test_features_in_an_architectures_name_are_not_searched():
    assert ["features" in space_for("state", arch, TuneSettings())[0] for arch in ("mlp", "mlp:pca")] == [True, False]
