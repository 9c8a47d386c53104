"""How near a scored, simulated fleet's hours, energy and intervals are to the simulator's truth.

python benchmarks/timelines.py RESULTS FLEET
"""

import sys
from pathlib import Path

import polars as pl


def truth(fleet: Path, machine: str) -> pl.DataFrame:
    """Hours, energy and spells of each state, from the rows that were logged."""
    labels = pl.read_csv(fleet / "labels.csv", try_parse_dates=True).filter(machine=machine)
    rows = pl.read_csv(fleet / "logs" / machine / "*.csv", try_parse_dates=True)
    hours = rows["time"].diff().median().total_seconds() / 3600
    labelled = rows.join_asof(labels, left_on="time", right_on="start")
    return labelled.group_by("state").agg(
        hours=pl.len() * hours, energy_kwh=pl.sum("power_w") * hours / 1000, spells=pl.n_unique("start")
    )


def compare(results: Path, fleet: Path, machine: str) -> dict[str, float | str]:
    found = pl.scan_parquet(results / "intervals").filter(pl.col("state") != "no_data", machine=machine).collect()
    ours = found.group_by("state").agg(
        hours=(pl.col("end_s") - pl.col("start_s")).sum() / 3600, energy_kwh=pl.sum("energy_kwh"), spells=pl.len()
    )
    both = truth(fleet, machine).join(ours, on="state", how="full", suffix="_found").fill_null(0)

    def worst_state(column: str) -> float:
        return 100 * (both[f"{column}_found"] - both[column]).abs().max() / both[column].sum()

    def in_all(column: str) -> float:
        return 100 * abs(both[f"{column}_found"].sum() / both[column].sum() - 1)

    return {
        "machine": machine,
        "energy in all, %": in_all("energy_kwh"),
        "a state's hours, % of total": worst_state("hours"),
        "a state's kWh, % of total": worst_state("energy_kwh"),
        "count of intervals, %": in_all("spells"),
    }


if __name__ == "__main__":
    results, fleet = map(Path, sys.argv[1:])
    errors = pl.DataFrame(compare(results, fleet, name) for name in pl.read_parquet(results / "machines")["machine"])
    for column in errors.drop("machine"):
        print(f"{column.name:30} median {column.median():.3f}, worst {column.max():.3f}")
