"""Stage, wear and remaining-life accuracy on real data, with each tool held out in turn.

    python benchmarks/wear_accuracy.py DATA [--seeds N]

DATA holds phm2010/ (PHM Society, 2010 Data Challenge: cut_statistics.csv and the wear tables) and nasa-milling/
(A. Agogino and K. Goebel, BEST lab, UC Berkeley: signals/ and wear.csv). A held-out tool has no part in any fit
or choice, so the default's figures are nested.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl
from sklearn.metrics import balanced_accuracy_score

from millsight.training.trees import fit_forest, predict_forest
from millsight.vocabulary import STAGES, UNLABELLED
from millsight.wear.models import stage_forests
from millsight.wear.models.regression import Method, estimate, fit_regression
from millsight.wear.models.views import plain_statistics
from millsight.wear.signals.tool import History

PHM2010_LIMIT_UM, NASA_LIMIT_UM = 150, 300
CORRUPT_NASA_RUNS = ("case02/run01.csv.gz", "case12/run01.csv.gz")


def read_phm2010(folder: Path) -> list[History]:
    wear = pl.concat(
        pl.read_csv(path).select("cut", tool=pl.lit(path.stem[:2]), wear_um=pl.mean_horizontal("^flute_.*$"))
        for path in folder.glob("c?_wear.csv")
    )
    table = pl.read_csv(folder / "cut_statistics.csv").join(wear, on=["tool", "cut"], how="left")
    return to_histories(table.with_columns(stage=(pl.col("cut") > 50).cast(int) + (pl.col("cut") > 175)))


def read_nasa(folder: Path) -> list[History]:
    labels = pl.read_csv(folder / "wear.csv").filter(~pl.col("file").is_in(CORRUPT_NASA_RUNS))
    x = pl.all().cast(float)
    statistics = {"max": x.max(), "min": x.min(), "mean": x.mean(), "var": x.var(ddof=0), "rms": (x**2).mean().sqrt()}
    statistics |= {"skew": x.skew(), "kurtosis": x.kurtosis()}
    columns = [expression.name.suffix(f"_{name}") for name, expression in statistics.items()]
    runs = [pl.read_csv(folder / "signals" / file, infer_schema=False).select(columns) for file in labels["file"]]
    wear = pl.col("wear_um")
    stage = ((wear >= NASA_LIMIT_UM / 3).cast(int) + (wear >= NASA_LIMIT_UM)).fill_null(UNLABELLED)
    return to_histories(labels.drop("file").hstack(pl.concat(runs)).with_columns(stage=stage))


def to_histories(table: pl.DataFrame) -> list[History]:
    names = table.drop("tool", "cut", "wear_um", "stage").columns
    return [
        History(
            tool=rows["tool"][0],
            files=[""] * len(rows),
            cuts=rows["cut"].to_numpy(),
            names=names,
            statistics=rows[names].to_numpy(),
            windows=[],
            wear_um=rows["wear_um"].cast(float).to_numpy(),
            stages=rows["stage"].to_numpy(),
        )
        for rows in table.sort("tool", "cut").partition_by("tool")
    ]


def folds(tools: list[History]) -> Iterator[tuple[list[History], list[History]]]:
    return (([other for other in tools if other is not tool], [tool]) for tool in tools)


def predict_stages(training: list[History], test: list[History], *, method: str, seed: int) -> pl.DataFrame:
    features = stage_forests.features if method == "default" else plain_statistics
    y = np.concatenate([tool.stages for tool in training])
    x = np.concatenate([features(tool) for tool in training])[y >= 0]
    group = np.concatenate([np.full(len(tool.cuts), code) for code, tool in enumerate(training)])[y >= 0]
    if method == "default":
        weights, predict = stage_forests.fit({"x": x, "y": y[y >= 0], "group": group}, seed=seed), stage_forests.predict
    else:
        weights, predict = fit_forest(x, y[y >= 0], classes=len(STAGES), seed=seed), predict_forest
    return pl.concat(
        pl.DataFrame({"tool": tool.tool, "truth": tool.stages, "stage": predict(weights, features(tool)).argmax(1)})
        for tool in test
    ).filter(pl.col("truth") >= 0)


def report_stages(splits: list[tuple[list[History], list[History]]], *, seeds: int) -> None:
    def balanced(rows: pl.DataFrame) -> float:
        return 100 * float(balanced_accuracy_score(rows["truth"], rows["stage"]))

    for method in ("default", "forest"):
        runs = [
            pl.concat(predict_stages(*split, method=method, seed=seed) for split in splits) for seed in range(seeds)
        ]
        scores = [balanced(run) for run in runs]
        line = f"  stage, {method:8} {np.mean(scores):.1f}% balanced (seeds: {min(scores):.1f} to {max(scores):.1f})"
        if len(tools := pl.concat(runs).partition_by("tool")) <= 3:
            line += "".join(f"  {rows['tool'][0]} {balanced(rows):.1f}" for rows in tools)
        print(line, flush=True)


def regression_errors(training: list[History], tool: History, *, method: Method, limit_um: float) -> pl.DataFrame:
    """One row per cut. Life is judged on the cuts before the measured wear reaches the limit, if it does."""
    started = time.process_time()
    weights = fit_regression(training, method=method)
    seconds = time.process_time() - started
    known = np.isfinite(tool.wear_um)
    cuts = np.arange(tool.cuts[0], tool.cuts[-1] + 1)
    worn = cuts[np.interp(cuts, tool.cuts[known], tool.wear_um[known]) >= limit_um]
    to_go = (worn[0] if len(worn) else 0) - tool.cuts
    wear = pl.lit(pl.Series(tool.wear_um, nan_to_null=True))
    left = pl.lit(pl.Series(np.where(to_go > 0, to_go, np.nan), nan_to_null=True))
    return estimate(weights, tool, method=method, limit_um=limit_um).select(
        tool=pl.lit(tool.tool),
        wear_mae_um=(pl.col("wear_um") - wear).abs(),
        wear_covered=100 * wear.is_between("wear_low_um", "wear_high_um").cast(int),
        wear_width_um=pl.col("wear_high_um") - pl.col("wear_low_um"),
        life_mae_cuts=(pl.col("cuts_left") - left).abs(),
        life_covered=100 * left.is_between("cuts_left_low", "cuts_left_high").cast(int),
        life_width_cuts=pl.when(left > 0).then(pl.col("cuts_left_high") - pl.col("cuts_left_low")),
        life_untold=pl.when(left > 0).then(100 * pl.col("cuts_left").is_null().cast(int)),
        fit_cpu_s=seconds,
    )


def report_regressions(tools: list[History], *, limit_um: float) -> None:
    errors = pl.concat(
        regression_errors(training, tool, method=method, limit_um=limit_um).with_columns(method=pl.lit(method))
        for method in get_args(Method)
        for training, (tool,) in folds(tools)
    )
    shown = errors.with_columns(tool=pl.lit("all"))
    if len(tools) <= 3:
        shown = pl.concat([shown, errors])
    with pl.Config(tbl_cols=-1, tbl_rows=-1, tbl_width_chars=160, float_precision=1, tbl_formatting="NOTHING"):
        print(shown.group_by("method", "tool", maintain_order=True).mean(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3, help="seeds for the stage classifiers")
    options = parser.parse_args()

    cutters = read_phm2010(options.data / "phm2010")
    measured = [tool for tool in cutters if np.isfinite(tool.wear_um).any()]
    others = [tool for tool in cutters if np.isnan(tool.wear_um).all()]
    print(f"PHM2010, real statistics, limit {PHM2010_LIMIT_UM} µm")
    report_stages(list(folds(measured)), seeds=options.seeds)
    report_regressions(measured, limit_um=PHM2010_LIMIT_UM)
    print("PHM2010's cutters without wear tables, given the same stages by cut number; fitted on the other three")
    report_stages([(measured, others)], seeds=options.seeds)

    tools = read_nasa(options.data / "nasa-milling")
    print(f"NASA milling, real runs, limit {NASA_LIMIT_UM} µm")
    report_stages(list(folds(tools)), seeds=options.seeds)
    report_regressions(tools, limit_um=NASA_LIMIT_UM)


if __name__ == "__main__":
    main()
