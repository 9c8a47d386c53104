"""How well `auto` tells working from not, beside the best threshold that labels could choose.

python benchmarks/auto.py real OUT         auto and six-state drafts, on real machines
python benchmarks/auto.py simulated OUT    auto on simulated mills and lathes
python benchmarks/auto.py trained OUT      a model trained on real labels, beside auto on the same held-out time
"""

import gzip
from pathlib import Path

import numpy as np
import polars as pl
import typer
from labelling import FLEETS, write_plant

import millsight
from millsight.vocabulary import WORKING_STATES

DATA = Path(__file__).parents[2] / "shared/data"
SME = {"machine_column": "asset", "unit": "kW"}
SME_LABELS = {"status_column": "status", "state_map": "1=manual,2=working,3=alarm"}
REAL = {
    "SME, asset 0": (DATA / "sme-meters", SME | {"machine": "0"}, SME_LABELS),
    "SME, asset 2": (DATA / "sme-meters", SME | {"machine": "2"}, SME_LABELS),
    "Mazak": (DATA / "nist-mazak/logs", {}, {"labels": DATA / "nist-mazak/labels.csv"}),
    "Mori Seiki": (
        DATA / "mori-seiki/logs",
        {"columns": "spindle_load_pct"},
        {"labels": DATA / "mori-seiki/labels.csv"},
    ),
}
app = typer.Typer(help=__doc__, add_completion=False)


def working_against_not(outcome):
    """Balanced accuracy in %."""
    is_working, matrix = np.isin(outcome.metrics["classes"], WORKING_STATES), np.array(outcome.metrics["confusion"])
    return 50 * sum(matrix[side][:, side].sum() / matrix[side].sum() for side in (is_working, ~is_working))


def labelled_ticks(dataset):
    """Each tick's reading, and whether its label is work: 1, 0, or -1 where it has none."""
    samples, states = dataset.table("samples"), dataset.manifest.settings["states"]
    signal, codes = (samples[name].explode().to_numpy() for name in ("signal", "labels"))
    return signal, np.append(np.isin(states, WORKING_STATES), -1)[codes]


def best_threshold(signal, is_working):
    work, rest = (np.sort(signal[is_working == side]) for side in (1, 0))
    tried = np.unique(np.r_[work, rest])
    return 50 * np.max(
        1 + sum(sign * each.searchsorted(tried, "right") / len(each) for sign, each in ((-1, work), (1, rest)))
    )


@app.command()
def real(out: Path):
    print("| machine | best threshold | auto | draft |")
    for number, (name, (logs, reading, labels)) in enumerate(REAL.items()):
        folder = out / str(number)
        scored = millsight.score("auto", logs, folder / "results", **reading, **labels)
        millsight.label(logs, folder / "draft.csv", **reading)
        signal, truth = labelled_ticks(millsight.preprocess("state", logs, folder / "truth", **reading, **labels))
        drafted = millsight.preprocess("state", logs, folder / "drafted", **reading, labels=folder / "draft.csv")
        draft = 50 * sum(np.mean(labelled_ticks(drafted)[1][truth == side] == side) for side in (0, 1))
        print(f"| {name} | {best_threshold(signal, truth):.1f} | {working_against_not(scored):.1f} | {draft:.1f} |")


@app.command()
def simulated(out: Path, machines: int = 12, seed: int = 200):
    print("| fleet | every, s | best threshold | auto |")
    for fleet, simulate in FLEETS.items():
        for every_s, hours in ((0.05, 2), (1, 8), (60, 72)):
            scores = []
            for index in range(machines):
                power, states = simulate(index, hours=hours, rate_hz=1 / every_s, seed=seed)
                write_plant(plant := out / f"{fleet}-{every_s}-{index}", {"m": (power, states)}, 1 / every_s)
                scored = millsight.score("auto", plant / "logs", plant / "results", labels=plant / "truth.csv")
                scores.append(
                    [best_threshold(power, np.where(np.isnan(power), -1, states == 5)), working_against_not(scored)]
                )
            print(f"| {fleet} | {every_s} |", *(f"{mean:.1f} |" for mean in np.mean(scores, axis=0)), flush=True)


def split(logs, out):
    """Every third day goes to ``later``, or every third file if there is no clock, and the rest to ``earlier``."""
    for number, file in enumerate(sorted(logs.rglob("*.gz"))):
        rows = pl.read_csv(file, infer_schema=False)
        is_clocked = rows.columns[0] != "time_s"
        day = pl.first().str.head(10).str.to_date().dt.ordinal_day() if is_clocked else pl.lit(number)
        for side, own in (("later", rows.filter(day % 3 == 0)), ("earlier", rows.filter(day % 3 != 0))):
            if len(own):
                (path := out / side / "logs" / file.relative_to(logs)).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(gzip.compress(own.write_csv().encode()))
    return out / "earlier/logs", out / "later/logs"


@app.command()
def trained(out: Path, arch: str = "unet", examples: int = 300):
    """`auto` finds its levels on the training days, without their labels."""
    print(f"| machine | auto | {arch} |")
    for number, (name, (logs, reading, labels)) in enumerate(REAL.items()):
        earlier, later = split(logs, folder := out / str(number))
        millsight.preprocess("state", earlier, folder / "dataset", **reading, **labels)
        millsight.train(folder / "dataset", folder / "model", arch=arch, training={arch: {"examples": examples}})
        found = millsight.score("auto", earlier, folder / "levels", **reading).table("levels")
        levels = {found["machine"][0]: {"working_above": found["working_above"][0]}}
        by_auto = millsight.score("auto", later, folder / "auto", levels=levels, **reading, **labels)
        by_model = millsight.score(folder / "model", later, folder / "results", **reading, **labels)
        print(f"| {name} | {working_against_not(by_auto):.1f} | {working_against_not(by_model):.1f} |", flush=True)


if __name__ == "__main__":
    app()
