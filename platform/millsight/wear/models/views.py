"""What a wear classifier sees of a tool: runs of windows, or one vector a cut."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from millsight.arrays import Batch, Floats, Ints
from millsight.errors import MillsightError
from millsight.training.architecture import Classifier, ModelInfo, View
from millsight.training.sampler import pick
from millsight.wear.models.baseline import baseline_of
from millsight.wear.models.estimators import Method
from millsight.wear.signals import samples
from millsight.wear.signals.cuts import WearTransform
from millsight.wear.signals.features import SAMPLE_WINDOWS, sample_starts, samples_at
from millsight.wear.signals.labels import is_staged_by_wear
from millsight.wear.signals.tool import STATISTICS, History

if TYPE_CHECKING:
    from millsight.training.encoder import Encoder


@dataclass(frozen=True)
class Windows(View):
    """The wear paper's sample: 100 consecutive windows of one cut."""

    scored_samples = 1000
    regression: Method | None = None

    def check(self, info: ModelInfo[Any]) -> None:
        if not info.transform["channels"]:
            raise MillsightError(f"{info.arch} needs raw cuts, and this dataset was made from a table of statistics.")

    def draw(self, rows: pl.DataFrame, info: ModelInfo[Any], quota: Ints, rng: np.random.Generator) -> Batch:
        history = samples.from_table(rows, transform := WearTransform(**info.transform))
        if info.config.relative_inputs and history.cuts[0] > transform.latest_start:
            raise MillsightError(
                f"relative_inputs needs every tool from new, and {history.tool} starts at cut {history.cuts[0]}."
            )
        windows, cuts = _windows(history, info), pick(history.stages, quota, rng)
        starts = rng.integers([max(1, windows[cut].shape[-1] - SAMPLE_WINDOWS + 1) for cut in cuts])
        x = np.empty((len(cuts), len(windows[0]), SAMPLE_WINDOWS), np.float32)
        for cut in np.unique(cuts):
            x[cuts == cut] = samples_at(windows[cut], starts[cuts == cut])
        return {"x": x, "y": history.stages[cuts], "id": (cuts << 20) + starts}

    def classify(self, history: History, info: ModelInfo[Any], classifier: Classifier) -> Floats:
        """A cut's probabilities are the mean over its samples, and 0 where its windows are not at hand."""
        windows = _windows(history, info)
        x = [samples_at(cut, sample_starts(cut)) for cut in windows if cut.size]
        of_cut = np.split(classifier(np.concatenate(x)), np.cumsum([len(cut) for cut in x])[:-1])
        probabilities = np.zeros((len(windows), of_cut[0].shape[1]), of_cut[0].dtype)
        probabilities[[cut.size > 0 for cut in windows]] = [cut.mean(0) for cut in of_cut]
        return probabilities

    def encoder(self, info: ModelInfo[Any]) -> Encoder:
        from millsight.wear.models.encoder import WindowScaler

        return WindowScaler(info.config, channels=len(info.transform["channels"]))


@dataclass(frozen=True)
class WholeCuts(View):
    """One vector a cut. Every labelled cut is an example; the learner weighs the classes."""

    features: Callable[[History], Floats]
    regression: Method | None

    def draw(self, rows: pl.DataFrame, info: ModelInfo[Any], quota: Ints, rng: np.random.Generator) -> Batch:
        history = samples.from_table(rows, transform := WearTransform(**info.transform))
        batch: Batch = {"x": self.features(history), "y": history.stages, "id": np.arange(len(history.cuts))}
        batch["by_wear"] = np.isfinite(history.wear_um) & is_staged_by_wear(history, transform.wear_limit_um)
        return {name: array[history.stages >= 0] for name, array in batch.items()}

    def classify(self, history: History, info: ModelInfo[Any], classifier: Classifier) -> Floats:
        return classifier(self.features(history))


def cut_numbers(history: History) -> Floats:
    return history.cuts[:, None].astype(np.float64)


def plain_statistics(history: History) -> Floats:
    return history.statistics[:, history.plain_columns]


def _windows(history: History, info: ModelInfo[Any]) -> list[Floats]:
    if not history.windows:
        raise MillsightError(f"{info.arch} needs raw cuts, and {history.files[0]} is a table of statistics.")
    if not info.config.relative_inputs:
        return history.windows
    rms = baseline_of(history)[:, STATISTICS.index("rms") :: len(STATISTICS)]
    units = np.where(rms > 0, rms, 1)[:, :, None] ** (1, 1, 2)  # of the max, the mean and the variance
    return [
        (cut / unit.reshape(-1, 1)).astype(np.float32) if cut.size else cut
        for cut, unit in zip(history.windows, units, strict=True)
    ]
