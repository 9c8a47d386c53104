"""A fleet's page: where the hours and the kilowatt-hours went."""

from collections import defaultdict
from collections.abc import Sequence

import polars as pl
from plotly import graph_objects as go

from millsight.artifacts.artifact import Artifact
from millsight.report import accuracy, faults, timelines
from millsight.report.blocks import COLOURS, Bar, Block, Legend, Page, Section, Table, Tile
from millsight.report.charts import BLUE, chart, lanes
from millsight.report.wording import count, fixed, label, number, percent
from millsight.state.answers.timeline import total
from millsight.vocabulary import NO_DATA, STATES

MOST_RANKED = 2000
MOST_DRAWN = 20
FEWEST_DAYS = 3
"""For charts by the day."""
_AMOUNTS = ("hours", "energy_kwh", "cost", "co2_kg")
_IDLE = ("standby", "spindle_idle")


def page(stored: Artifact) -> Page:
    settings = stored.manifest.settings
    zone, currency = settings.get("timezone") or "UTC", settings["tariff"]["currency"]
    machines, alerts = stored.table("machines"), stored.table("alerts")
    days = stored.table("daily")
    logged = days.filter(pl.col("state") != NO_DATA)
    by_state = logged.group_by("state").agg(*map(total, _AMOUNTS)).sort(pl.col("state").cast(pl.Enum(STATES)))
    measure = "energy_kwh" if logged["energy_kwh"].sum() else "hours"
    drawn = machines["machine"].head(MOST_DRAWN).to_list()
    which = f" These are the first {len(drawn)} machines of the ranking." * (len(machines) > len(drawn))
    return Page(
        title="Machine hours and energy" if measure == "energy_kwh" else "Machine hours",
        scope=f"{count(len(machines), 'machine')} · {_period(days['date'], zone)}",
        finding=_finding(by_state, measure, currency),
        tiles=[*_tiles(machines, measure, currency), *faults.tiles(alerts)],
        sections=[
            _ranking(machines, logged, measure, currency),
            timelines.section(stored, drawn, zone, which),
            faults.section(stored, alerts, zone),
            _states(by_state, measure, currency),
            _day_by_day(logged, drawn, measure, which),
            accuracy.section(stored.manifest),
        ],
    )


def _period(dates: pl.Series, zone: str) -> str:
    if not dates.count():
        return "logs with no clock"
    ends = dict.fromkeys(f"{date.day} {date:%B %Y}" for date in dates.drop_nulls().sort().gather([0, -1]))
    return f"{' to '.join(ends)} ({zone})"


def _finding(by_state: pl.DataFrame, measure: str, currency: str) -> str:
    idle, other = by_state.filter(pl.col("state").is_in(_IDLE)), by_state.filter(pl.col("state") != "cutting")
    share = percent(_sum(other, measure) / _sum(by_state, measure))
    if measure == "hours":
        return (
            f"{share} of the logged time was not spent cutting. "
            f"Standby and idling spindles alone took {number(_sum(idle, 'hours'), 'hours')}."
        )
    cost = f", which cost {number(_sum(idle, 'cost'), currency)}" if idle["cost"].count() else ""
    return (
        f"{share} of the energy was used while not cutting. "
        f"Standby and idling spindles alone took {number(_sum(idle, measure), 'kWh')}{cost}."
    )


def _tiles(machines: pl.DataFrame, measure: str, currency: str) -> list[Tile]:
    hours, missing = _sum(machines, "logged_hours"), _sum(machines, "no_data_hours")
    tiles = [
        Tile(
            percent(_sum(machines, "cutting_hours") / hours), "Utilisation", f"cutting, of {number(hours)} logged hours"
        )
    ]
    if measure == "hours":
        return [
            *tiles,
            Tile(number(missing, "h"), "Without data", "gaps within the logs"),
            Tile("Unknown", "Energy", "it needs logs of power, or a voltage and a power factor"),
        ]
    for column, name, unit in (("energy_kwh", "Energy", "kWh"), ("cost", "Cost", currency), ("co2_kg", "CO₂", "kg")):
        if machines[column].count():
            wasted = number(_sum(machines, f"non_cutting_{column}"), unit)
            tiles.append(Tile(number(_sum(machines, column), unit), name, f"{wasted} while not cutting"))
    return tiles


def _ranking(machines: pl.DataFrame, logged: pl.DataFrame, measure: str, currency: str) -> Section:
    shown = machines.head(MOST_RANKED)
    amounts: dict[str, dict[str, float]] = defaultdict(dict)
    for machine, state, amount in logged.group_by("machine", "state").agg(pl.col(measure).sum().clip(0)).rows():
        amounts[machine][state] = amount
    # Energy is drawn to one scale. Hours are ranked by utilisation, so each bar is the machine's own whole.
    wholes = {machine: sum(own.values()) or 1.0 for machine, own in amounts.items()}
    if measure == "energy_kwh":
        wholes = dict.fromkeys(wholes, max(wholes.values()))
    bars = [
        Bar({state: amounts[name][state] / wholes[name] for state in STATES if state in amounts[name]})
        for name in shown["machine"]
    ]
    headings = {
        "non_cutting_energy_kwh": "Not cutting, kWh",
        "non_cutting_cost": _in("Its cost", currency),
        "energy_kwh": "In all, kWh",
        "logged_hours": "Logged, h",
        "no_data_hours": "No data, h",
    }
    columns: dict[str, Sequence[str | Bar]] = {
        "Machine": list(shown["machine"]),
        "Energy by state" if measure == "energy_kwh" else "Time by state": bars,
        **_figures(shown, headings),
        "Utilisation": [percent(share) for share in shown["utilisation"]],
    }
    order = "energy used while not cutting" if measure == "energy_kwh" else "share of time not spent cutting"
    lead = f"In order of the {order}. " * (len(machines) > 1)
    lead += f"These are the first {len(shown):,} of {len(machines):,}. " * (len(machines) > len(shown))
    lead += "Standby and an idling spindle are the easiest to save."
    legend = Legend([state for state in STATES if state in set(logged["state"].unique())])
    return Section("Machines ranked by waste" if len(machines) > 1 else "Waste", [lead, legend, Table(columns, 2)])


def _states(by_state: pl.DataFrame, measure: str, currency: str) -> Section:
    shares = by_state[measure] / _sum(by_state, measure)
    name = "energy" if measure == "energy_kwh" else "time"
    headings = {"hours": "Hours", "energy_kwh": "kWh", "cost": _in("Cost", currency), "co2_kg": "CO₂, kg"}
    columns: dict[str, Sequence[str | Bar]] = {
        "State": [label(state) for state in by_state["state"]],
        "": [Bar({state: share / max(shares)}) for state, share in zip(by_state["state"], shares, strict=True)],
        f"Share of {name}": [percent(share, 1) for share in shares],
        **_figures(by_state, headings),
    }
    return Section(f"{name.capitalize()} by state", [Table(columns, 2)])


def _day_by_day(logged: pl.DataFrame, machines: list[str], measure: str, which: str) -> Section:
    dated = logged.drop_nulls("date")
    if dated["date"].n_unique() < FEWEST_DAYS:
        return Section("Day by day")
    unit = "kWh" if measure == "energy_kwh" else "hours"
    totals = dated.group_by("date", "state").agg(pl.col(measure).sum()).sort("date").partition_by("state", as_dict=True)
    stacks = [
        go.Bar(x=list(own["date"]), y=own[measure].to_numpy(), name=label(state), marker_color=COLOURS[state])
        for state in reversed(STATES)
        if (own := totals.get((state,))) is not None
    ]
    dates = pl.date_range(pl.lit(dated["date"].min()), pl.lit(dated["date"].max()), eager=True).alias("date")
    dated_axis = {"type": "date", "tickformat": "%e %b %Y", "showgrid": False} | (
        {"dtick": "D1"} if len(dates) < 9 else {}
    )
    utilisation = (
        dated.filter(pl.col("machine").is_in(machines))
        .group_by("machine", "date")
        .agg(share=pl.col("hours").filter(pl.col("state") == "cutting").sum() / pl.col("hours").sum())
    )
    grid = pl.DataFrame({"machine": machines}).join(dates.to_frame(), how="cross", maintain_order="left_right")
    shares = grid.join(utilisation, ["machine", "date"], "left", maintain_order="left")["share"].cast(pl.Float32)
    calendar = go.Heatmap(
        x=list(dates),
        z=shares.to_numpy().reshape(len(machines), -1),
        zmin=0,
        ygap=2,
        colorscale=["#eef3f8", BLUE],
        colorbar={"tickformat": ".0%", "thickness": 10, "outlinewidth": 0},
        hoverongaps=False,
        hovertemplate="%{x}: %{z:.0%}<extra></extra>",
    )
    blocks: list[Block] = [
        chart(
            stacks,
            f"All machines together, in {unit} a day.",
            barmode="stack",
            bargap=0.25 * (len(dates) < 100),
            showlegend=True,
            hovermode="x unified",
            xaxis=dated_axis,
            yaxis={"title": unit, "hoverformat": ",.1f"},
        ),
        chart([calendar], f"Utilisation of each machine on each day.{which}", xaxis=dated_axis, **lanes(machines)),
    ]
    return Section("Day by day", blocks)


def _figures(rows: pl.DataFrame, headings: dict[str, str]) -> dict[str, list[str]]:
    """The columns that are known, each with as many decimals as its largest value needs."""
    figures = {}
    for column, heading in headings.items():
        if rows[column].count():
            largest = max(rows[column].drop_nulls().abs())
            figures[heading] = [fixed(value, (largest < 10) + (largest < 1000)) for value in rows[column]]
    return figures


def _in(name: str, unit: str) -> str:
    return f"{name}, {unit}" if unit else name


def _sum(rows: pl.DataFrame, column: str) -> float:
    return float(rows[column].sum())
