"""A fleet's page: where the hours and the kilowatt-hours went."""

from collections import defaultdict
from collections.abc import Sequence

import polars as pl
from plotly import graph_objects as go

from millsight.artifacts.artifact import Artifact
from millsight.report import accuracy, levels, meter_faults, planned, savings, timelines
from millsight.report.alerts import Alerts
from millsight.report.blocks import Bar, Block, Legend, Page, Section, Table, Tile, colour
from millsight.report.charts import BLUE, chart, lanes, text
from millsight.report.excerpt import Excerpt, excerpt
from millsight.report.wording import count, dates, day, figures, label, money, number, percent
from millsight.state.answers.machines import notes_on
from millsight.state.answers.runs import is_logged, is_working, total
from millsight.vocabulary import in_order

MOST_RANKED = 2000
MOST_DRAWN = 20
FEWEST_DAYS = 3
"""A history with fewer days has no charts by the day."""
_WORTH_SHOWING = 0.001
"""The share of the energy that must have been fed back for that to get a tile."""
_AMOUNTS = ("hours", "energy_kwh", "cost", "co2_kg")


def page(stored: Artifact, *, since: str | None, until: str | None) -> Page:
    now = excerpt(stored, since, until)
    logged = now.daily.filter(is_logged()).with_columns(is_working=is_working(now.settings))
    if logged.is_empty():
        return _energy_only(now)
    by_state = logged.group_by("state").agg(*map(total, _AMOUNTS))
    by_state = by_state.sort(pl.col("state").cast(pl.Enum(in_order(by_state["state"]))))
    measure = "energy_kwh" if logged["energy_kwh"].sum() else "hours"
    drawn = now.machines["machine"].head(MOST_DRAWN).to_list()
    which = f" These are the first {len(drawn)} machines of the ranking." * (len(now.machines) > len(drawn))
    alerts, stops = Alerts(stored, now), planned.Stops(stored, now)
    return Page(
        title="Machine hours and energy" if measure == "energy_kwh" else "Machine hours",
        scope=f"{count(len(now.machines), 'machine')} · {_period(now)}",
        finding=_finding(now, by_state, measure),
        tiles=[*_tiles(now, measure), *alerts.tiles()],
        sections=[
            planned.comparison(now),
            timelines.section(stored, now),
            _ranking(now, logged, measure),
            alerts.section(),
            meter_faults.section(stored, now),
            planned.shifts(now),
            stops.section(),
            _states(by_state, measure, now.settings.tariff.currency),
            _day_by_day(logged, drawn, measure, which),
            levels.section(stored, now),
            accuracy.section(stored.manifest),
        ],
        cautions=notes_on(now.machines, now.settings) if now.shifts is not None else [],
        advice=savings.advice(now, stops.longest, alerts, has_energy=measure == "energy_kwh"),
    )


def _energy_only(now: Excerpt) -> Page:
    """The page for energy counters that were read too seldom to tell any state."""
    headings = {"energy_kwh": "kWh", "cost": "Cost"}
    table = Table(
        {"Machine": list(now.machines["machine"]), **figures(now.machines, headings, now.settings.tariff.currency)}
    )
    finding = f"{number(_sum(now.machines, 'energy_kwh'), 'kWh')} were used. The readings are too far apart for states."
    return Page("Machine energy", _period(now), finding, [], [Section("Energy", [table])])


def _period(now: Excerpt) -> str:
    if now.times:
        return f"{dates(*now.times, now.zone)} ({now.zone})"
    if (days := now.daily["date"].drop_nulls().sort()).is_empty():
        return "logs with no clock"
    return f"{' to '.join(dict.fromkeys(map(day, days.gather([0, -1]))))} ({now.zone})"


def _finding(now: Excerpt, by_state: pl.DataFrame, measure: str) -> str:
    idle = _sum(savings.idling(now.daily, now.settings, has_energy=measure == "energy_kwh"), "amount")
    if measure == "hours":
        share = percent(1 - _sum(now.machines, "cutting_hours") / _sum(now.machines, "logged_hours"))
        idling = f" Idling alone took {number(idle, 'hours')}." * (idle > 0)
        return f"{share} of the logged time was not spent working.{idling}"
    share = percent(_sum(now.machines, "non_cutting_energy_kwh") / float(by_state[measure].clip(0).sum() or 1))
    price = now.settings.tariff.price_per_kwh
    cost = "" if price is None else f", which cost {money(idle * price, now.settings.tariff.currency)}"
    idling = f" Idling alone took {number(idle, 'kWh')}{cost}." * (idle > 0)
    return f"{share} of the energy was used while not working.{idling}"


def _tiles(now: Excerpt, measure: str) -> list[Tile]:
    machines, tariff = now.machines, now.settings.tariff
    hours = _sum(machines, "logged_hours")
    coverage = percent(machines.select(planned.fleet_share("coverage", "period_hours")).item())
    tiles = [
        Tile(
            percent(_sum(machines, "cutting_hours") / hours), "Utilisation", f"working, of {number(hours)} logged hours"
        ),
        Tile(coverage, "Coverage", "of the time was logged"),
    ]
    if is_planned := now.settings.has_calendar and _sum(machines, "planned_hours") > 0:
        availability = machines.select(planned.fleet_share("availability", "planned_hours")).item()
        tiles.append(
            Tile(
                percent(availability),
                "Availability",
                f"working, of {number(_sum(machines, 'planned_hours'))} planned hours",
            )
        )
    if measure == "hours":
        return [*tiles, Tile("Unknown", "Energy", "it needs logs of power, or a voltage and a power factor")]
    for column, name, unit in (
        ("energy_kwh", "Energy", "kWh"),
        ("cost", "Cost", tariff.currency),
        ("co2_kg", "CO₂", "kg"),
    ):
        if machines[column].count():
            write = money if column == "cost" else number
            wasted = write(_sum(machines, f"non_cutting_{column}"), unit)
            tiles.append(Tile(write(_sum(machines, column), unit), name, f"{wasted} while not working"))
    if is_planned:
        kwh = _sum(machines, "unplanned_energy_kwh")
        cost = (
            f"which cost {money(kwh * tariff.price_per_kwh, tariff.currency)}"
            if tariff.price_per_kwh
            else "the easiest to save"
        )
        tiles.append(Tile(number(kwh, "kWh"), "Outside planned time", cost))
    if (fed_back := _sum(machines, "fed_back_kwh")) > _WORTH_SHOWING * abs(_sum(machines, "energy_kwh")):
        tiles.append(Tile(number(fed_back, "kWh"), "Fed back", "and already taken off the energy"))
    return tiles


def _ranking(now: Excerpt, logged: pl.DataFrame, measure: str) -> Section:
    machines, currency = now.machines, now.settings.tariff.currency
    shown = machines.head(MOST_RANKED)
    amounts: dict[str, dict[str, float]] = defaultdict(dict)
    for machine, state, amount in logged.group_by("machine", "state").agg(pl.col(measure).sum().clip(0)).rows():
        amounts[machine][state] = amount
    # Energy is drawn to one scale. Hours are ranked by utilisation, so each bar is the machine's own whole.
    wholes = {machine: sum(own.values()) or 1.0 for machine, own in amounts.items()}
    if measure == "energy_kwh":
        wholes = dict.fromkeys(wholes, max(wholes.values()))
    bars = [
        Bar({state: amounts[name][state] / wholes[name] for state in in_order(amounts[name])})
        for name in shown["machine"]
    ]
    shares = ["utilisation", "coverage", *["availability"] * now.settings.has_calendar]
    headings = {
        "non_cutting_energy_kwh": "Not working, kWh",
        "non_cutting_cost": "Its cost",
        "energy_kwh": "In all, kWh",
        "logged_hours": "Logged, h",
    }
    columns: dict[str, Sequence[str | Bar]] = {
        "Machine": list(shown["machine"]),
        "Energy by state" if measure == "energy_kwh" else "Time by state": bars,
        **figures(shown, headings, currency),
        **{name.capitalize(): list(map(percent, shown[name])) for name in shares},
    }
    order = "energy used while not working" if measure == "energy_kwh" else "share of time not spent working"
    lead = f"In order of the {order}. " * (len(machines) > 1)
    lead += f"These are the first {len(shown):,} of {len(machines):,}. " * (len(machines) > len(shown))
    lead += "Utilisation is of the logged time, and coverage says how much of the time that is."
    legend = Legend(in_order(logged["state"].unique()))
    return Section("Machines ranked by waste" if len(machines) > 1 else "Waste", [lead, legend, Table(columns, 2)])


def _states(by_state: pl.DataFrame, measure: str, currency: str) -> Section:
    shares = by_state[measure].fill_null(0).clip(0) / (by_state[measure].clip(0).sum() or 1)
    name = "energy" if measure == "energy_kwh" else "time"
    headings = {"hours": "Hours", "energy_kwh": "kWh", "cost": "Cost", "co2_kg": "CO₂, kg"}
    columns: dict[str, Sequence[str | Bar]] = {
        "State": [label(state) for state in by_state["state"]],
        "": [Bar({state: share / (max(shares) or 1)}) for state, share in zip(by_state["state"], shares, strict=True)],
        f"Share of {name}": [percent(share, 1) for share in shares],
        **figures(by_state, headings, currency),
    }
    return Section(f"{name.capitalize()} by state", [Table(columns, 2)])


def _day_by_day(logged: pl.DataFrame, machines: list[str], measure: str, which: str) -> Section:
    dated = logged.drop_nulls("date")
    if dated["date"].n_unique() < FEWEST_DAYS:
        return Section("Day by day")
    unit = "kWh" if measure == "energy_kwh" else "hours"
    totals = dated.group_by("date", "state").agg(pl.col(measure).sum()).sort("date").partition_by("state", as_dict=True)
    stacks = [
        go.Bar(x=list(own["date"]), y=own[measure].to_numpy(), name=text(label(state)), marker_color=colour(state))
        for state in reversed(in_order(state for (state,) in totals))
        for own in [totals[state,]]
    ]
    days = pl.date_range(pl.lit(dated["date"].min()), pl.lit(dated["date"].max()), eager=True).alias("date")
    dated_axis = {"type": "date", "tickformat": "%e %b %Y", "showgrid": False} | (
        {"dtick": "D1"} if len(days) < 9 else {}
    )
    utilisation = (
        dated.filter(pl.col("machine").is_in(machines))
        .group_by("machine", "date")
        .agg(share=pl.col("hours").filter("is_working").sum() / pl.col("hours").sum(), hours=pl.sum("hours"))
    )
    grid = pl.DataFrame({"machine": machines}).join(days.to_frame(), how="cross", maintain_order="left_right")
    cells = grid.join(utilisation, ["machine", "date"], "left", maintain_order="left")
    shares, hours = (cells[name].cast(pl.Float32).to_numpy().reshape(len(machines), -1) for name in ("share", "hours"))
    calendar = go.Heatmap(
        x=list(days),
        z=shares,
        customdata=hours,
        zmin=0,
        ygap=2,
        colorscale=["rgba(53,133,197,0.08)", BLUE],
        colorbar={"tickformat": ".0%", "thickness": 10, "nticks": 3, "outlinewidth": 0},
        hoverongaps=False,
        hovertemplate="%{x}: %{z:.0%} of %{customdata:.1f} logged hours<extra></extra>",
    )
    blocks: list[Block] = [
        chart(
            stacks,
            f"All machines together, in {unit} a day.",
            barmode="stack",
            bargap=0.25 * (len(days) < 100),
            showlegend=True,
            hovermode="x unified",
            xaxis=dated_axis,
            yaxis={"title": unit, "hoverformat": ",.1f"},
        ),
        chart([calendar], f"Utilisation of each machine on each day.{which}", xaxis=dated_axis, **lanes(machines)),
    ]
    return Section("Day by day", blocks)


def _sum(rows: pl.DataFrame, column: str) -> float:
    return float(rows[column].sum())
