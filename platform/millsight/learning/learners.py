"""The kinds of learner. Torch and scikit-learn are imported only by those that need them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from millsight.arrays import Batch, Floats, Weights
from millsight.learning.architecture import Card, Classifier, Examples, Fitted, Session
from millsight.learning.trees import fit_forest, predict_forest
from millsight.task import task_named


@dataclass(frozen=True)
class Network:
    """A torch module, trained by the one loop."""

    module: str
    """As ``package.module:Class``. It is given those of ``inputs``, ``classes`` and the recipe that it asks for."""
    iterative: bool = True

    def fit(self, examples: Examples, card: Card, session: Session) -> Fitted:
        from millsight.learning import loop, network

        return loop.train(network.build(self.module, card), examples, card, session)

    def load(self, weights: Weights, card: Card) -> Classifier:
        from millsight.learning import network

        return network.classifier(self.module, weights, card)


@dataclass(frozen=True)
class Estimator:
    """A pair of functions that fit on all examples at once."""

    fit_all: Callable[[Batch, Card], Weights]
    predict: Callable[[Weights, Floats], Floats]
    iterative: bool = False

    def fit(self, examples: Examples, card: Card, session: Session) -> Fitted:
        return Fitted(self.fit_all(concatenate(list(examples.chunks())), card))

    def load(self, weights: Weights, card: Card) -> Classifier:
        return partial(self.predict, weights)


def concatenate(batches: list[Batch]) -> Batch:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def _fit_forest(batch: Batch, card: Card) -> Weights:
    recipe, classes = card.recipe, len(task_named(card.task).classes)
    return fit_forest(
        batch["x"], batch["y"], classes=classes, trees=recipe.trees, min_leaf=recipe.min_leaf, seed=recipe.seed
    )


def _fit_thresholds(batch: Batch, card: Card) -> Weights:
    classes = len(task_named(card.task).classes)
    return fit_forest(batch["x"], batch["y"], classes=classes, trees=1, max_leaves=max(2, len(card.classes)))


FOREST = Estimator(_fit_forest, predict_forest)
THRESHOLDS = Estimator(_fit_thresholds, predict_forest)
"""On a single feature, a tree with a leaf for each class is a set of thresholds."""
