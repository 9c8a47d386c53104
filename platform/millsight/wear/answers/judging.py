"""A tool's estimates against its labels: the error in wear, and what changing the tool by them would have cost."""

import numpy as np
import polars as pl

from millsight.training.metrics import Changing, ToolScore


def tool_scores(rows: pl.DataFrame) -> list[ToolScore]:
    """A score for each life that has measured and estimated wear. Cuts whose wear the model was given do not count."""
    lives = rows.with_columns(start=pl.col("cut") - pl.col("age")).partition_by("start")
    tested = (life.filter(~pl.col("is_given")).drop_nulls(["measured_um", "wear_um"]) for life in lives)
    return [_score(life, own) for life, own in zip(lives, tested, strict=True) if len(own)]


def _score(life: pl.DataFrame, tested: pl.DataFrame) -> ToolScore:
    """A tool that was removed below its limit is taken to have lasted to its last measurement, and no longer."""
    known, limit_um = life.drop_nulls("measured_um"), life["limit_um"][0]
    ages, last = np.arange(1, max(known["age"][-1], 1) + 1), life["age"][-1]
    worn = ages[np.interp(ages, [min(0, known["age"][0] - 1), *known["age"]], [0, *known["measured_um"]]) >= limit_um]
    lasted = int(worn[0] if len(worn) else ages[-1])

    def changing(after: float) -> Changing:
        return Changing(max(min(after, last) - lasted, 0) if len(worn) else 0, max(lasted - after, 0))

    due = life.filter(pl.col("wear_um") >= limit_um)["age"]
    return ToolScore(
        tool=life["tool"][0],
        measured_cuts=len(tested),
        error_um=float((tested["wear_um"] - tested["measured_um"]).abs().sum()),
        cuts_with_interval=tested["wear_high_um"].count(),
        covered_cuts=int(tested["measured_um"].is_between(tested["wear_low_um"], tested["wear_high_um"]).sum()),
        life_cuts=lasted,
        by_estimate=changing(due[0] if len(due) else np.inf),
        by_count=changing(np.ceil(life["usual_life"][0])),
    )
