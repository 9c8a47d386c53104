"""A fleet's alerts with the evidence for the latest ones, and its meters' faults."""

from datetime import timedelta
from typing import Any

import polars as pl
from plotly import graph_objects as go

from millsight.artifacts import parts
from millsight.artifacts.artifact import Artifact
from millsight.report.blocks import Block, Chart, Charts, Section, Table, Tile
from millsight.report.charts import BLUE, RED, chart, wall_ms
from millsight.report.excerpt import Excerpt
from millsight.report.wording import count, label, local, words
from millsight.state.answers.units import FIRST_STATE
from millsight.state.history.meter_faults import METER_FAULTS

MOST_LISTED, MOST_DRAWN = 500, 4
_BEFORE, _AFTER = timedelta(days=3), timedelta(days=1)


def tiles(alerts: pl.DataFrame) -> list[Tile]:
    machines = count(alerts["machine"].n_unique(), "machine")
    return [Tile(f"{len(alerts):,}", "Alerts", f"unusual draw on {machines}" if len(alerts) else "none raised")]


def of_meters(stored: Artifact, now: Excerpt) -> Section:
    """Each machine's faults of each kind together. Format 1 has none."""
    if not stored.parts(METER_FAULTS) or (rows := now.within(stored.table(METER_FAULTS))).is_empty():
        return Section("Meter faults")
    kinds = rows.group_by("machine", "kind").agg(pl.min("start"), pl.max("end"), pl.last("detail"), pl.len())
    kinds = kinds.sort("end", "machine", "kind", descending=[True, False, False]).head(MOST_LISTED)
    columns = {
        "Machine": list(kinds["machine"]),
        "Fault": list(map(label, kinds["kind"])),
        "What was seen": list(kinds["detail"]),
        **{
            name: [local(time, now.zone) for time in kinds[edge]]
            for name, edge in (("First", "start"), ("Last", "end"))
        },
    }
    return Section("Meter faults", ["These are faults of the meters, and not of the machines.", Table(columns, 3)])


def section(stored: Artifact, alerts: pl.DataFrame, zone: str) -> Section:
    if alerts.is_empty():
        none = "No alert was raised. A machine is judged once it has about 12 working hours of logs with a clock."
        return Section("Alerts", [none])
    latest = alerts.sort("start", "machine", descending=[True, False]).head(MOST_LISTED)
    columns = {
        "Machine": list(latest["machine"]),
        "Check the": [words(unit) for unit in latest["unit"]],
        "Judged against": list(latest["basis"]),
        "From": [local(time, zone) for time in latest["start"]],
        "To": [local(time, zone) for time in latest["end"]],
        "Above usual": [f"{excess:.0f}%" for excess in latest["excess_pct"]],
    }
    lead = "Spells in which a machine drew more than is usual for its state, the latest first."
    lead += f" These are the last {len(latest)} of {len(alerts):,}." * (len(alerts) > len(latest))
    evidence = [_evidence(stored, alert, zone) for alert in latest.head(MOST_DRAWN).iter_rows(named=True)]
    key = "Below, each dot is a quarter of an hour's 20th percentile in that state, and the alert's are red."
    blocks: list[Block] = [lead, Table(columns, 3), key, Charts(evidence)]
    return Section("Alerts", blocks)


def _evidence(stored: Artifact, alert: dict[str, Any], zone: str) -> Chart:
    state, own = FIRST_STATE[alert["unit"]], parts.parts_of(stored, "profile", alert["machine"])
    shown = alert["start"] - _BEFORE, alert["end"] + _AFTER
    levels = pl.concat(parts.read(stored, part, ["start", "state", "low"]) for part in parts.during(own, *shown))
    levels = levels.filter(pl.col("state") == state, pl.col("start").is_between(*shown))
    during = levels["start"].is_between(alert["start"], alert["end"], closed="left")
    traces = [
        go.Scatter(
            x=wall_ms(rows["start"], zone),
            y=rows["low"].to_numpy(),
            mode="markers",
            marker={"color": colour, "size": 5},
            hoverinfo="x+y",
        )
        for rows, colour in ((levels.filter(~during), BLUE), (levels.filter(during), RED))
    ]
    unit = stored.manifest.settings["unit"]
    caption = f"{alert['machine']}: base load in {words(state)}"
    axes = {
        "xaxis": {"type": "date", "nticks": 5},
        "yaxis": {"title": f"{label(state)}, {unit}".rstrip(", "), "rangemode": "tozero"},
    }
    return chart(traces, caption, height=220, **axes)
