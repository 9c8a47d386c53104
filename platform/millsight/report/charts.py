"""Plotly figures in the page's style."""

import html
import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from plotly import graph_objects as go

from millsight.report.blocks import Chart
from millsight.timezones import zone_named

BLUE, RED, GREY = "#3585c5", "#d9482e", "#7b8794"
"""They show on light and dark alike. The text and the grid take their colours from the page's style."""
PALETTE = (BLUE, "#de6530", "#3a9d72", "#8a63c9", "#d9a21b", GREY, "#8cc5ea", "#c2578f")
_AXIS = {"automargin": True, "zeroline": False, "ticks": "", "title": {"standoff": 8}}
_STYLE = {
    "font": {"family": "system-ui, 'Segoe UI', Helvetica, Arial, sans-serif", "size": 12},
    "paper_bgcolor": "rgba(0,0,0,0)",
    "plot_bgcolor": "rgba(0,0,0,0)",
    "margin": {"l": 8, "r": 8, "t": 8, "b": 8},
    "colorway": PALETTE,
    "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "traceorder": "normal"},
    "showlegend": False,
    "hovermode": "closest",
    "hoverlabel": {"namelength": -1},
    "xaxis": _AXIS,
    "yaxis": _AXIS,
}
_LONGEST_NAME, _MOST_MARKS = 24, 7


def chart(traces: Sequence[Any], caption: str = "", *, height: int = 300, **layout: Any) -> Chart:
    figure = go.Figure(traces, {"template": {"layout": _STYLE}, "height": height} | layout)
    return Chart(json.loads(figure.to_json()), caption)


def text(name: str) -> str:
    """Plotly reads HTML in every label, so a name from a user's file must pass through here."""
    shown = name if len(name) <= _LONGEST_NAME else f"{name[:10]}…{name[11 - _LONGEST_NAME :]}"
    return html.escape(shown, quote=False)


def lanes(names: Sequence[str], *, pixels: int = 22) -> dict[str, Any]:
    """The layout of a chart with a row for each name. Rows are numbered, as Plotly takes ``007`` for a number."""
    axis = {"tickvals": list(range(len(names))), "ticktext": [f"{text(name)} " for name in names], "showgrid": False}
    return {"height": 50 + pixels * len(names), "yaxis": axis | {"range": [len(names) - 0.5, -0.5], "fixedrange": True}}


def time_axis(start: datetime, end: datetime, zone: str) -> dict[str, Any]:
    """For milliseconds in UTC, marked at the plant's midnights. A date axis would draw autumn's repeated hour twice."""
    first, days = start.astimezone(zone_named(zone)).replace(hour=0, minute=0, second=0), (end - start).days + 2
    marks = [first + timedelta(days=day) for day in range(0, days, days // _MOST_MARKS + 1)]
    return {
        "tickvals": [mark.timestamp() * 1000 for mark in marks],
        "ticktext": [f"{mark.day} {mark:%b}" for mark in marks],
    }
