"""What a wear classifier sees of a tool: runs of windows, or one vector a cut."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from millsight.arrays import Batch, Floats, Ints
from millsight.errors import MillsightError
from millsight.learning.architecture import Card, Classifier, View
from millsight.learning.drawing import pick
from millsight.wear import samples
from millsight.wear.cuts import WearTransform
from millsight.wear.features import SAMPLE_WINDOWS, sample_starts, samples_at
from millsight.wear.gauge import Method
from millsight.wear.history import History

if TYPE_CHECKING:
    from millsight.learning.encoder import Encoder


@dataclass(frozen=True)
class Windows(View):
    """The wear paper's sample: 100 consecutive windows of one cut."""

    table: str = "samples"
    gauge: Method | None = None

    def check(self, card: Card) -> None:
        if not card.transform["channels"]:
            raise MillsightError(f"{card.arch} needs raw cuts, and this dataset was made from a table of statistics.")

    def draw(self, rows: pl.DataFrame, card: Card, quota: Ints, rng: np.random.Generator) -> Batch:
        history = samples.from_table(rows, WearTransform(**card.transform))
        windows, cuts = _windows(history, card), pick(history.stages, quota, rng)
        starts = (rng.integers(max(1, windows[cut].shape[-1] - SAMPLE_WINDOWS + 1)) for cut in cuts)
        x = [samples_at(windows[cut], [int(start)]) for cut, start in zip(cuts, starts, strict=True)]
        return {"x": np.concatenate(x), "y": history.stages[cuts]}

    def classify(self, history: History, card: Card, classifier: Classifier) -> Floats:
        """A cut's probabilities are the mean over its samples, and 0 where its windows are not at hand."""
        windows = _windows(history, card)
        x = [samples_at(cut, sample_starts(cut)) for cut in windows if cut.size]
        of_cut = np.split(classifier(np.concatenate(x)), np.cumsum([len(cut) for cut in x])[:-1])
        probabilities = np.zeros((len(windows), of_cut[0].shape[1]), of_cut[0].dtype)
        probabilities[[cut.size > 0 for cut in windows]] = [cut.mean(0) for cut in of_cut]
        return probabilities

    def encoder(self, card: Card) -> "Encoder":
        from millsight.wear.encoder import WindowScaler

        return WindowScaler(card.recipe, channels=len(card.transform["channels"]))


@dataclass(frozen=True)
class WholeCuts(View):
    """One vector a cut. Every labelled cut is an example; the learner weighs the classes."""

    features: Callable[[History], Floats]
    gauge: Method | None
    table: str = "samples"

    def draw(self, rows: pl.DataFrame, card: Card, quota: Ints, rng: np.random.Generator) -> Batch:
        history = samples.from_table(rows, WearTransform(**card.transform))
        batch = {"x": self.features(history), "y": history.stages, "wear_um": history.wear_um}
        return {name: array[history.stages >= 0] for name, array in batch.items()}

    def classify(self, history: History, card: Card, classifier: Classifier) -> Floats:
        return classifier(self.features(history))


def cut_numbers(history: History) -> Floats:
    return history.cuts[:, None].astype(np.float64)


def plain_statistics(history: History) -> Floats:
    return history.statistics[:, history.plain_columns]


def _windows(history: History, card: Card) -> list[Floats]:
    if not history.windows:
        raise MillsightError(f"{card.arch} needs raw cuts, and {history.files[0]} is a table of statistics.")
    return history.windows
