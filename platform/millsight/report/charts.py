"""Plotly figures in the page's style."""

import html
import json
from collections.abc import Sequence
from typing import Any

import polars as pl
from plotly import graph_objects as go

from millsight.arrays import Floats
from millsight.report.blocks import Chart
from millsight.timezones import to_wall

BLUE, RED, INK = "#1a6baa", "#c2371f", "#1f2933"
PALETTE = (BLUE, "#de6530", "#3a9d72", "#8a63c9", "#d9a21b", "#4b5563", "#8cc5ea", "#c2578f")
_AXIS = {"automargin": True, "gridcolor": "#eceff3", "zeroline": False, "ticks": "", "title": {"standoff": 8}}
_STYLE = {
    "font": {"family": "system-ui, 'Segoe UI', Helvetica, Arial, sans-serif", "size": 12, "color": INK},
    "margin": {"l": 8, "r": 8, "t": 8, "b": 8},
    "colorway": PALETTE,
    "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "traceorder": "normal"},
    "showlegend": False,
    "hovermode": "closest",
    "hoverlabel": {"namelength": -1},
    "xaxis": _AXIS,
    "yaxis": _AXIS,
}
_LONGEST_NAME = 32


def chart(traces: Sequence[Any], caption: str = "", *, height: int = 300, **layout: Any) -> Chart:
    figure = go.Figure(traces, {"template": {"layout": _STYLE}, "height": height} | layout)
    return Chart(json.loads(figure.to_json()), caption)


def text(name: str) -> str:
    """Plotly reads HTML in every label, so a name from a user's file must pass through here."""
    shown = name if len(name) <= _LONGEST_NAME else f"{name[:12]}…{name[13 - _LONGEST_NAME :]}"
    return html.escape(shown, quote=False)


def lanes(names: Sequence[str], *, pixels: int = 22) -> dict[str, Any]:
    """The layout of a chart with a row for each name. Rows are numbered, as Plotly takes ``007`` for a number."""
    axis = {"tickvals": list(range(len(names))), "ticktext": [f"{text(name)} " for name in names], "showgrid": False}
    return {"height": 50 + pixels * len(names), "yaxis": axis | {"range": [len(names) - 0.5, -0.5], "fixedrange": True}}


def wall_ms(times: pl.Series, zone: str) -> Floats:
    """Times for a date axis, which knows no zones: the plant's wall clock, in milliseconds."""
    return (to_wall(times.dt.epoch("ns"), zone) // 10**6).cast(pl.Float64).to_numpy()
