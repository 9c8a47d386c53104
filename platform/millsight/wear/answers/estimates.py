"""Each cut's answers: its stage, wear and remaining life."""

import numpy as np
import polars as pl

from millsight.arrays import Floats
from millsight.training.model import Model
from millsight.vocabulary import SEVERE
from millsight.wear.models import novelty, regression
from millsight.wear.models.blending import part
from millsight.wear.models.life import usual_life
from millsight.wear.signals.cuts import WearTransform
from millsight.wear.signals.labels import stage_edges, stages_of_wear
from millsight.wear.signals.tool import History

BY_WEAR = "stages_by_wear"
"""A model's weights have this key if its training stages were those of the measured wear, and not PHM2010's phases."""
WORKINGS = ("age", "limit_um", "usual_life", "is_given")
"""The columns of a prediction that only serve to judge it."""


def estimates(history: History, model: Model, *, limit_um: float) -> pl.DataFrame:
    """One row of answers for each of a tool's cuts. ``limit_um`` serves for a tool that has no limit of its own."""
    rows = pl.concat(_of_one_life(life, model, history.upkeep.limit_um or limit_um) for life in history.lives())
    return rows.with_columns(cut=history.cuts)


def _of_one_life(history: History, model: Model, limit_um: float) -> pl.DataFrame:
    weights, view, seen = model.calibration, model.info.view, part(novelty.NAME, model.calibration)
    is_foreign = novelty.is_foreign(seen, history)
    history = novelty.with_baseline(seen, history, latest_start=WearTransform(**model.info.transform).latest_start)
    probabilities = view.classify(history, model.info, model.classify)

    judged = np.flatnonzero(~is_foreign)
    wear = regression.estimate(weights, history.take(judged), method=view.regression, limit_um=limit_um)
    wear = (
        pl.int_range(len(is_foreign), eager=True)
        .to_frame("row")
        .join(wear.with_columns(row=judged), "row", "left", maintain_order="left")
        .drop("row")
    )
    wear_um, labels = wear["wear_um"].to_numpy(), history.stages
    is_estimated = np.isfinite(wear_um)
    stages = np.where(wear_um >= limit_um, SEVERE, probabilities.argmax(1))
    confidence = probabilities.max(1).astype(np.float64)
    follows_wear = is_estimated & (
        (BY_WEAR in weights) | (history.cuts >= min(history.upkeep.measured, default=np.inf))
    )
    stages = np.where(follows_wear, stages_of_wear(wear_um, limit_um=limit_um), stages)
    if BY_WEAR in weights:
        labels = np.where(np.isfinite(history.wear_um), stages_of_wear(history.wear_um, limit_um=limit_um), labels)
    is_by_wear = follows_wear | (stages != probabilities.argmax(1))
    chances = _chances(wear, limit_um)[np.arange(len(stages)), stages]
    return pl.DataFrame(
        {
            "file": history.files,
            "tool": history.tool,
            "cut": history.cuts,
            "stage": stages,
            "confidence": np.where(is_foreign, 0, np.where(is_by_wear, chances, confidence)),
            **wear.with_columns(pl.col("extrapolated") | pl.Series(novelty.is_beyond(seen, history))).to_dict(),
            "label": labels,
            "measured_um": pl.Series(history.wear_um, nan_to_null=True),
        }
    ).with_columns(
        extrapolated=pl.when(pl.col("wear_um").is_not_null()).then("extrapolated"),
        age="cut",
        limit_um=pl.lit(limit_um, pl.Float64),
        usual_life=pl.lit(usual_life(weights.get("curves", np.empty(0)), limit_um=limit_um), pl.Float64),
        is_given=pl.col("cut").is_in(list(history.upkeep.measured)),
    )


def _chances(wear: pl.DataFrame, limit_um: float) -> Floats:
    """The probability of each stage, shape (cuts, 3), if the error is logistic and as wide as the interval."""
    wear_um = wear["wear_um"].to_numpy()
    half = (wear["wear_high_um"] - wear["wear_um"]).fill_null(limit_um / 3).clip(1e-6).to_numpy()
    steepness = np.arctanh(regression.COVERAGE)
    below = (1 + np.tanh(steepness * (stage_edges(limit_um) - wear_um[:, None]) / half[:, None])) / 2
    return np.asarray(np.diff(below, prepend=0, append=1))
