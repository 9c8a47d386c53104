"""How right drafted labels are, and what a few corrected minutes are worth.

python benchmarks/labelling.py drafts       the network and the hidden Markov model, on simulated fleets
python benchmarks/labelling.py nasa         the same on the real NASA runs
python benchmarks/labelling.py corrected OUT    models trained on drafts and corrections, against full labels
python benchmarks/labelling.py adapted MODEL OUT    `train --from` with ten checked minutes of a new machine
"""

import json
import logging
import re
from collections import Counter
from pathlib import Path
from typing import Annotated

import numpy as np
import polars as pl
import typer
from labelling_hmm import draft_with_hmm
from labelling_lathes import simulate_lathe

import millsight.api
from millsight.config.settings import PreprocessSettings
from millsight.pipelines.label import drafter
from millsight.readers.durations import SECOND
from millsight.simulate.fleet import START, simulate_machine
from millsight.state.answers.predicting import by_model
from millsight.state.drafting import sheet
from millsight.state.drafting.draft import SHIPPED, draft, sample_readings
from millsight.state.models.ratios import Scale
from millsight.state.signals.trace import Span, Trace, run_starts
from millsight.state.signals.transform import StateTransform
from millsight.vocabulary import STATES, UNLABELLED

NASA = Path(__file__).parents[2] / "shared/data/nasa-milling"
SEEN_CASES = ("case01", "case04", "case07")
"""Plotted before the made-up machines were designed."""
START_NS = int(START.timestamp()) * SECOND
CUTTING = STATES.index("cutting")
CODES = pl.col("state").replace_strict(STATES, range(len(STATES)))
NAMES = pl.col("state").replace_strict(range(len(STATES)), STATES)
FLEETS = {"mills": simulate_machine, "lathes": simulate_lathe}
app = typer.Typer(help=__doc__, add_completion=False)


def draft_with_network(signals, rate_hz):
    """The drafted state of each sample of each of one machine's signals."""
    traces = [
        Trace("m", False, 0, signal, np.full(len(signal), UNLABELLED), [Span(str(number), 0, 0, len(signal))])
        for number, signal in enumerate(signals)
    ]
    transform = StateTransform.derive(PreprocessSettings(), rate_hz=rate_hz, unit="")
    model = drafter(SHIPPED, transform.model_dump(), {"m": Scale.fit(sample_readings(traces))})
    rows = pl.concat(draft(by_model(trace, model, transform)) for trace in traces).with_columns(CODES)
    own = (rows.filter(file=str(number)).select("start_ns", "end_ns", "state").rows() for number in range(len(signals)))
    return [painted(marks, len(signal), rate_hz / SECOND) for marks, signal in zip(own, signals, strict=True)]


METHODS = {"network": draft_with_network, "hmm": draft_with_hmm}


def painted(marks, size, rate):
    states = np.full(size, UNLABELLED, np.int8)
    for start, end, state in marks:
        states[round(start * rate) : round(end * rate)] = state
    return states


def figures(truth, drafted):
    """Balanced accuracy on what is drafted and with the rest counted as wrong, and the share of time drafted."""
    classes, is_right, is_drafted = np.unique(truth), truth == drafted, drafted != UNLABELLED
    recalls = np.array([is_right[truth == each].mean() for each in classes])
    on_drafted = np.mean([is_right[(truth == each) & is_drafted].mean() for each in classes])
    by_class = " ".join(f"{100 * recall:.0f}" for recall in recalls)
    return f"{100 * on_drafted:.1f} | {100 * recalls.mean():.1f} | {100 * is_drafted.mean():.1f} | {by_class} |"


@app.command()
def drafts(
    fleet: Annotated[list[str], typer.Option()] = list(FLEETS),  # noqa: B006
    method: Annotated[list[str], typer.Option()] = list(METHODS),  # noqa: B006
    rate: Annotated[list[float], typer.Option()] = [1, 5, 20, 250],  # noqa: B006
    machines: int = 12,
    hours: float = 2.0,
    seed: int = 100,
):
    print("| fleet | Hz | method | on drafted | left out as wrong | coverage | recall by state |")
    for name in fleet:
        for rate_hz in rate:
            logs = [FLEETS[name](index, hours=hours, rate_hz=rate_hz, seed=seed) for index in range(machines)]
            truth = np.concatenate([states[~np.isnan(power)] for power, states in logs])
            for each in method:
                drafted = np.concatenate([METHODS[each]([power], rate_hz)[0][~np.isnan(power)] for power, _ in logs])
                print(f"| {name} | {rate_hz:g} | {each} | {figures(truth, drafted)}", flush=True)


@app.command()
def nasa(folder: Path = NASA, method: Annotated[list[str], typer.Option()] = list(METHODS)):  # noqa: B006
    """Each tool's folder is a machine. The two corrupt runs are drafted with the rest."""
    known = pl.read_csv(folder / "states.csv").with_columns(CODES)
    print("| cases | method | classes | on drafted | left out as wrong | coverage | recall by class |")
    for each in method:
        pairs = {"seen": [], "unseen": []}
        for case in sorted((folder / "signals").iterdir()):
            runs = sorted(case.iterdir())
            signals = [pl.read_csv(run, infer_schema_length=None)["current_dc"].to_numpy() for run in runs]
            for run, drafted in zip(runs, METHODS[each](signals, 250), strict=True):
                truth = painted(known.filter(file=f"{case.name}/{run.name}").drop("file").rows(), len(drafted), 250)
                pairs["seen" if case.name in SEEN_CASES else "unseen"].append(np.stack([truth, drafted])[:, truth >= 0])
        for cases, own in (pairs | {"all": pairs["seen"] + pairs["unseen"]}).items():
            truth, drafted = np.concatenate(own, axis=1)
            two_way = np.where(drafted == UNLABELLED, UNLABELLED, drafted == CUTTING)
            print(f"| {cases} | {each} | cutting or not | {figures(truth == CUTTING, two_way)}")
        print(f"| all | {each} | exact state | {figures(truth, drafted)}")


def write_plant(folder, machines, rate_hz):
    """Write ``logs/`` and ``truth.csv`` from each machine's power and states, and give the states."""
    for name, (power, _) in machines.items():
        (folder / "logs" / name).mkdir(parents=True, exist_ok=True)
        time = pl.Series(START_NS + np.arange(len(power)) * round(SECOND / rate_hz)).cast(pl.Datetime("ns", "UTC"))
        pl.DataFrame({"time": time, "power_w": power}).drop_nans().write_parquet(folder / "logs" / name / "log.parquet")
    truths = {name: states for name, (_, states) in machines.items()}
    write_labels(
        folder / "truth.csv", {name: (each, np.zeros(len(each), bool)) for name, each in truths.items()}, rate_hz
    )
    return truths


def write_labels(path, machines, rate_hz):
    """``machines`` gives each sample's state, and whether it is drafted."""
    sheets = []
    for name, (states, is_drafted) in machines.items():
        starts = run_starts(states, is_drafted)
        edges = START_NS + np.append(starts, len(states)) * round(SECOND / rate_hz)
        rows = {"start_ns": edges[:-1], "end_ns": edges[1:], "state": states[starts], "drafted": is_drafted[starts]}
        sheets.append(pl.DataFrame(rows | {"machine": name, "file": None, "confidence": None}))
    path.write_bytes(sheet.to_csv(sheet.tidy(pl.concat(sheets).filter(pl.col("state") >= 0).with_columns(NAMES))))


def correct(folder, truths, *, minutes, rate_hz):
    """Draft, put the truth into each machine's first stretches on the review page, and save both of its files."""
    millsight.api.label(folder / "logs", folder / "drafted.csv", review=True)
    page = re.search(r'type="application/json">(.*?)</script>', (folder / "drafted.html").read_text())
    checked, taken = {name: np.zeros(len(truth), bool) for name, truth in truths.items()}, Counter()
    for stretch in json.loads(page[1])["stretches"]:
        taken[stretch["machine"]] += 1
        start, end = (round((stretch[edge] / 1000 - START.timestamp()) * rate_hz) for edge in ("start", "end"))
        checked[stretch["machine"]][start:end] = taken[stretch["machine"]] <= minutes
    rows, whole, only = sheet.read(str(folder / "drafted.csv"), PreprocessSettings()), {}, {}
    for name, truth in truths.items():
        marks = rows.filter(machine=name).select(pl.col("start_ns", "end_ns") - START_NS, CODES).rows()
        whole[name] = np.where(checked[name], truth, painted(marks, len(truth), rate_hz / SECOND)), ~checked[name]
        only[name] = np.where(checked[name], truth, UNLABELLED), ~checked[name]
    write_labels(folder / "corrected.csv", whole, rate_hz)
    write_labels(folder / "checked.csv", only, rate_hz)


@app.command()
def corrected(
    out: Path,
    fleet: str = "mills",
    machines: int = 12,
    hours: float = 2.0,
    rate: float = 20.0,
    minutes: int = 10,
    seed: int = 100,
):
    """Every model is scored against the truth of as many other machines."""
    plant, others = out / "plant", out / "others"
    logs = [(f"m{index}", FLEETS[fleet](index, hours=hours, rate_hz=rate, seed=seed)) for index in range(2 * machines)]
    write_plant(others, dict(logs[machines:]), rate)
    truths = write_plant(plant, dict(logs[:machines]), rate)
    correct(plant, truths, minutes=minutes, rate_hz=rate)

    millsight.api.label(plant / "logs", plant / "redrafted.csv", start_from=str(plant / "corrected.csv"))

    print("| labels | balanced accuracy on unseen machines |")
    for labels in ("truth", "redrafted", "corrected"):
        print(f"| {labels} | {accuracy(trained(plant, labels), others):.1f} |", flush=True)


@app.command()
def adapted(
    model: Path,
    out: Path,
    fleet: str = "lathes",
    machines: int = 3,
    rate: float = 20.0,
    minutes: int = 10,
    seed: int = 200,
):
    """MODEL is adapted to each new machine by itself, and scored on the two hours after those that were reviewed."""
    print("| machine | before | after |")
    for number in range(machines):
        power, truth = FLEETS[fleet](number, hours=4, rate_hz=rate, seed=seed)
        first, later, half = out / f"{number}/first", out / f"{number}/later", len(power) // 2
        write_plant(later, {"new": (power[half:], truth[half:])}, rate)
        correct(first, write_plant(first, {"new": (power[:half], truth[:half])}, rate), minutes=minutes, rate_hz=rate)
        before, after = accuracy(model, later), accuracy(trained(first, "checked", model), later)
        print(f"| {number} | {before:.1f} | {after:.1f} |", flush=True)


def trained(plant, labels, start=None):
    dataset, model = plant / f"dataset-{labels}", plant / f"model-{labels}"
    millsight.api.preprocess("state", plant / "logs", dataset, labels=str(plant / f"{labels}.csv"))
    millsight.api.train(dataset, model, start_from=start and str(start))
    return model


def accuracy(model, plant):
    scored = millsight.api.score(model, plant / "logs", plant / "results", labels=str(plant / "truth.csv"))
    return 100 * scored.metrics["balanced_accuracy"]


if __name__ == "__main__":
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    app()
