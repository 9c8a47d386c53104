"""How many injected faults the alerts find, and how many alerts are false. All of the data is simulated.

python benchmarks/alerts.py simulated --seed 101 --seed 102    true states, in memory
python benchmarks/alerts.py scored RESULTS FLEET/faults.csv    what `millsight score` found
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import polars as pl
import typer

from millsight.simulate.faults import draw_faults
from millsight.simulate.fleet import START, fault_table, simulate_machine
from millsight.simulate.machine import draw_machine
from millsight.state.answers.alerts import find_alerts
from millsight.state.answers.profile import profile
from millsight.vocabulary import STATES

WEEK_H = 168
app = typer.Typer(help=__doc__, add_completion=False)


@app.command()
def simulated(
    seed: Annotated[list[int], typer.Option(help="One fleet for each.")],
    machines: int = 20,
    hours: float = WEEK_H,
    faults: int = 30,
    rate: float = 20.0,
    misclassified: Annotated[float, typer.Option(help="The share of seconds given a random state.")] = 0.0,
) -> None:
    """Simulate fleets and find their alerts from the true states."""
    alerts, truth = [], []
    for fleet in seed:
        levels, injected = simulate_profile(fleet, machines, hours, faults, rate, misclassified)
        qualified = pl.format("{}/{}", pl.lit(fleet), "machine").alias("machine")
        alerts.append(find_alerts(levels).with_columns(qualified))
        truth.append(injected.with_columns(qualified))
    report(pl.concat(alerts), pl.concat(truth), machine_weeks=len(seed) * machines * hours / WEEK_H)


@app.command()
def scored(results: Path, faults: Path) -> None:
    """Measure the alerts of a results folder against the faults.csv of the fleet that was scored."""
    hours = pl.read_parquet(results / "daily")["hours"].sum()
    truth = pl.read_csv(faults, try_parse_dates=True)
    report(pl.read_parquet(results / "alerts"), truth, machine_weeks=float(hours) / WEEK_H)


def simulate_profile(
    seed: int, machines: int, hours: float, faults: int, rate: float, misclassified: float
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A fleet's profile and its faults."""
    fleet = [draw_machine(index, seed=seed) for index in range(machines)]
    injected = draw_faults(fleet, faults, hours=hours, seed=seed)
    rng, tables = np.random.default_rng(seed), []
    for index, machine in enumerate(fleet):
        power, states = simulate_machine(index, hours=hours, rate_hz=rate, faults=injected, seed=seed)
        seconds = states.reshape(-1, round(rate))
        wrong = rng.random(len(seconds)) < misclassified
        seconds[wrong] = rng.integers(len(STATES), size=(wrong.sum(), 1))
        table = profile(power, states, start_tick=round(START.timestamp() * rate), rate_hz=rate)
        tables.append(table.with_columns(machine=pl.lit(machine.name)))
    return pl.concat(tables), fault_table(injected)


def report(alerts: pl.DataFrame, faults: pl.DataFrame, *, machine_weeks: float) -> None:
    """A fault is found if an alert on its machine overlaps it. An alert that overlaps no fault is false."""
    times = pl.col("start", "end").cast(pl.Datetime("us", "UTC"))
    alerts = alerts.select("machine", times, "unit", "excess_pct").with_row_index("alert")
    faults = faults.with_columns(times).with_row_index("fault")
    starts, ends = ("start", "start_right"), ("end", "end_right")
    overlap = pl.min_horizontal(ends) - pl.max_horizontal(starts)
    pairs = faults.join(alerts, on="machine").with_columns(overlap=overlap).filter(pl.col("overlap") > 0)
    found = (
        pairs.sort("overlap", descending=True)
        .unique("fault", keep="first")
        .select(
            "fault",
            unit_right=pl.col("unit") == pl.col("unit_right"),
            time_overlap=pl.col("overlap") / (pl.max_horizontal(ends) - pl.min_horizontal(starts)),
            excess_error_pts=(pl.col("excess_pct") - 100 * pl.col("excess")).abs(),
        )
    )
    outcomes = faults.join(found, on="fault", how="left")
    groups = {
        "all": pl.lit(True),
        **{unit: pl.col("unit") == unit for unit in sorted(set(faults["unit"]))},
        "excess under 20%": pl.col("excess") < 0.2,
    }
    figures = (
        pl.len().alias("faults"),
        pl.col("unit_right").count().alias("found"),
        pl.col("unit_right").sum(),
        pl.col("time_overlap", "excess_error_pts").median().round(2).name.prefix("median_"),
    )
    print(
        pl.concat(outcomes.filter(rows).select(pl.lit(name).alias("which"), *figures) for name, rows in groups.items())
    )
    false = len(alerts) - pairs["alert"].n_unique()
    print(f"{false} false alerts in {machine_weeks:.1f} machine-weeks: {false / machine_weeks:.2f} per machine-week")


if __name__ == "__main__":
    app()
