"""Wear, remaining life and stage on four real data sets, with each tool held out in turn.

    python -m benchmarks.wear_accuracy DATA [SET ...]

DATA holds phm2010/, nasa-milling/, nuaa-milling/ and turning/, whose makers docs/wear-estimates.md credits. A held-out
tool has no part in any fit. The simple peer is what a few lines of scikit-learn give.
"""

import argparse
import re
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import millsight
from millsight.config.architectures import WearForestConfig
from millsight.wear.models.baseline import baseline
from millsight.wear.models.estimators import measured
from millsight.wear.models.regression import estimate, fit_regression
from millsight.wear.signals import samples
from millsight.wear.signals.cuts import WearTransform
from millsight.wear.signals.tool import History
from millsight.wear.signals.upkeep import Upkeep

SETS = {
    "phm2010": ("phm2010/cut_statistics.csv", None, 150, 10),
    "nasa": ("nasa-milling/signals", "nasa-milling/wear.csv", 300, 3),
    "nuaa": ("nuaa-milling/cuts", "nuaa-milling/labels.csv", 300, 3),
    "turning": ("turning/segments.csv", None, 300, 10),
}
"""The source, the labels, the limit in µm, and the spacing in cuts of a shop's measurements."""


def peer(training: list[History], tool: History) -> np.ndarray:
    """The mean of a ridge regression and 200 extra trees, on levels, changes since new and the log of the cut."""
    unused = r"_(min|rms|skew|kurtosis)$" if tool.windows else r"_(min|sk|skew|kurt|kurtosis)$"
    kept = [at for at, name in enumerate(tool.names) if not re.search(unused, name)]
    powers = [0.5 if tool.windows and tool.names[at].endswith("_var") else 1 for at in kept]

    def inputs(history: History) -> np.ndarray:
        levels = history.statistics[:, kept] ** powers
        return np.column_stack([levels, levels - baseline(levels), np.log(history.cuts)])

    x, y = (measured(training, each) for each in (list(map(inputs, training)), [t.wear_um for t in training]))
    groups = measured(training, [np.full(len(t.cuts), code) for code, t in enumerate(training)])
    linear = make_pipeline(SimpleImputer(), StandardScaler(), FunctionTransformer(lambda z: z.clip(-5, 5)), Ridge())
    penalties = {"ridge__alpha": np.logspace(0, 4, 5)}
    ridge = GridSearchCV(linear, penalties, cv=LeaveOneGroupOut(), scoring="neg_mean_absolute_error")
    trees = ExtraTreesRegressor(200, max_features=0.5, random_state=0)
    return (ridge.fit(x, y, groups=groups).predict(inputs(tool)) + trees.fit(x, y).predict(inputs(tool))) / 2


def held_out(training: list[History], tool: History, *, limit_um: float, every: int) -> pl.DataFrame:
    """One row a cut. Life is judged on the cuts before the measured wear reaches the limit, if it does."""
    began = time.process_time()
    weights = fit_regression(training, method="default", config=WearForestConfig())
    fitted = time.process_time()
    simple = peer(training, tool)
    seconds = {"fit, s": fitted - began, "simple peer: fit, s": time.process_time() - fitted}
    counting = fit_regression(training, method="counting", config=WearForestConfig())

    known = np.isfinite(tool.wear_um)
    is_given = known & (tool.cuts % every == 0)
    given = Upkeep(dict(zip(tool.cuts[is_given].tolist(), tool.wear_um[is_given].tolist(), strict=True)))
    plain, corrected = (
        estimate(weights, history, method="default", limit_um=limit_um)
        for history in (tool, replace(tool, upkeep=given))
    )
    cuts = np.arange(tool.cuts[0], tool.cuts[-1] + 1)
    worn = cuts[np.interp(cuts, tool.cuts[known], tool.wear_um[known]) >= limit_um]
    rows = pl.DataFrame({"cut": tool.cuts, "truth": tool.wear_um, "is_given": is_given}, nan_to_null=True)
    readings = rows.filter("is_given").select(
        at="cut", last="truth", rate=pl.col("truth").diff() / pl.col("cut").diff()
    )
    rows = rows.join_asof(readings, left_on="cut", right_on="at")
    truth, left = pl.col("truth"), (int(worn[0]) if len(worn) else 0) - pl.col("cut")

    def scores(estimates: pl.DataFrame) -> dict[str, pl.Expr]:
        wear, low, high, life = (pl.lit(estimates[name]) for name in estimates.columns[:4])
        return {
            "MAE, µm": (wear - truth).abs(),
            "90% interval covers, %": 100 * truth.is_between(low, high).cast(int),
            "its width, µm": pl.when(truth.is_not_null()).then(high - low),
            "life MAE, cuts": pl.when(left > 0).then((life - left).abs()),
        }

    between = scores(corrected) | {
        "last reading, µm": (pl.col("last") - truth).abs(),
        "its straight line, µm": (
            pl.col("last") + pl.col("rate").fill_null(0) * (pl.col("cut") - pl.col("at")) - truth
        ).abs(),
    }
    is_between = ~pl.col("is_given") & pl.col("last").is_not_null()
    by_count = estimate(counting, tool, method="counting", limit_um=limit_um)
    return rows.select(
        **scores(plain),
        **{"simple peer, µm": (pl.lit(pl.Series(simple)) - truth).abs(), "counting, µm": scores(by_count)["MAE, µm"]},
        **{f"measured: {name}": pl.when(is_between).then(score) for name, score in between.items()},
        **seconds,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", choices=SETS)
    options = parser.parse_args()
    for name in options.sets or SETS:
        source, labels, limit_um, every = SETS[name]
        with tempfile.TemporaryDirectory() as work:
            labelled = {"labels": labels and options.data / labels, "wear_limit_um": limit_um}
            dataset = millsight.preprocess("wear", options.data / source, f"{work}/dataset", **labelled)
            transform, parts = (
                WearTransform(**dataset.manifest.settings),
                dataset.table("samples").partition_by("group"),
            )
            tools = [samples.from_table(rows, transform) for rows in parts if rows["wear_um"].count()]
            scores = millsight.evaluate(f"{work}/dataset", f"{work}/out", folds=len(tools)).metrics
        cuts = pl.concat(
            held_out([other for other in tools if other is not tool], tool, limit_um=limit_um, every=every)
            for tool in tools
        )
        print(f"{name}: real data, {len(tools)} tools, limit {limit_um} µm, measured every {every} cuts")
        for column, value in cuts.mean().row(0, named=True).items():
            print(f"  {column:36}{value:8.2f}")
        print(f"  evaluate: {scores['wear_mae_um']:.2f} µm; worst tool {scores['worst_tool_mae_um']:.1f} µm")
        print(f"  stage {scores['balanced_accuracy']:.1%} balanced; changing {scores['changing']}", flush=True)


if __name__ == "__main__":
    main()
