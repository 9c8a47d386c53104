"""The wear dataset's ``samples`` table: one row a cut."""

import numpy as np
import polars as pl

from millsight.artifacts.columns import ragged
from millsight.vocabulary import STAGES, UNLABELLED
from millsight.wear.signals.cuts import WearTransform
from millsight.wear.signals.tool import History
from millsight.wear.signals.upkeep import Upkeep


def to_table(history: History) -> pl.DataFrame:
    """``windows`` holds a cut's features one after another, each over all of its windows."""
    windows = history.windows or [np.empty(0, np.float32)] * len(history.cuts)
    return pl.DataFrame(
        {
            "group": history.tool,
            "file": history.files,
            "cut": history.cuts,
            "stage": pl.Series([STAGES[code] if code >= 0 else None for code in history.stages], dtype=pl.String),
            "wear_um": pl.Series(history.wear_um, nan_to_null=True),
            "statistics": pl.Series(history.statistics).arr.to_list(),
            "windows": ragged(windows, np.float32),
        }
    ).with_columns(limit_um=pl.lit(history.upkeep.limit_um, pl.Float64))


def from_table(rows: pl.DataFrame, transform: WearTransform) -> History:
    features = 3 * len(transform.channels)
    return History(
        tool=rows["group"][0],
        files=rows["file"].to_list(),
        cuts=rows["cut"].to_numpy(),
        names=list(transform.names),
        statistics=rows["statistics"].list.to_array(len(transform.names)).to_numpy(),
        windows=[cut.to_numpy().reshape(features, -1) for cut in rows["windows"]] if features else [],
        wear_um=rows["wear_um"].to_numpy(),
        stages=np.array([STAGES.index(stage) if stage else UNLABELLED for stage in rows["stage"]]),
        conditions=transform.conditions,
        upkeep=Upkeep(limit_um=rows.get_column("limit_um", default=[None])[0]),
    )
