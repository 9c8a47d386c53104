"""The tools' page: which to change, and how each has worn."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Any

import polars as pl
from plotly import graph_objects as go

from millsight.artifacts import parts
from millsight.artifacts.artifact import Artifact, read_parquet
from millsight.readers.names import listed
from millsight.report import accuracy
from millsight.report.blocks import COLOURS, Badge, Block, Chart, Charts, Legend, Page, Section, Table, Tile
from millsight.report.charts import BLUE, GREY, RED, chart, lanes
from millsight.report.wording import UNKNOWN, count, day, fixed, label, number, percent
from millsight.timezones import zone_named
from millsight.vocabulary import STAGES
from millsight.wear.answers.actions import ACTIONS
from millsight.wear.history import dating, upkeep
from millsight.wear.signals.upkeep import Upkeep

MOST_LISTED, MOST_DRAWN, MOST_POINTS = 2000, 12, 1000
STALE = timedelta(days=7)
_URGENCY = dict(zip(ACTIONS, (0, 1, 1, 2, 2), strict=True))
_SINCE_FORMAT_1 = pl.Schema(
    {
        "extrapolated": pl.Boolean,
        "last_measured_cut": pl.Int64,
        "last_measured_um": pl.Float64,
        "measure_next": pl.Boolean,
    }
)


def page(stored: Artifact) -> Page:
    tools = stored.table("tools")
    tools = pl.concat([_SINCE_FORMAT_1.to_frame(), tools], how="diagonal")
    has_wear, limits = bool(tools["wear_um"].count()), tools["limit_um"].unique()
    limit = f"the limit of {limits[0]:g} µm" if len(limits) == 1 else "its own limit"
    zone = zone_named(stored.manifest.settings.get("timezone"))
    days = {tool: time.astimezone(zone).date() for tool, time in dating.times_of(stored.manifest.details).items()}
    is_old = (pl.col("date") < datetime.now(zone).date() - STALE).fill_null(True)
    tools = tools.with_columns(date=pl.Series(map(days.get, tools["tool"]), dtype=pl.Date))
    tools = tools.with_columns(is_stale=is_old & (pl.col("action") == "keep"))
    stale = tools.filter("is_stale")["tool"].to_list()
    to_measure = tools.filter("measure_next")["tool"].to_list()
    now, soon, check, keep, replaced = (
        tools.filter(pl.col("action") == action)["tool"].to_list() for action in ACTIONS
    )
    unlike = "its latest cuts were rejected, or are unlike those in training" if check else ""
    reasons = (
        (
            f"at or past {limit}",
            "near the limit, or in the severe stage",
            unlike,
            "well within the limit" + ", at their last known cut" * bool(stale),
        )
        if has_wear
        else ("in the severe stage", "", unlike, "not yet in the severe stage")
    )
    before = "earlier tools, whose history is kept" * bool(replaced)
    return Page(
        title="Tool wear",
        scope=f"{count(len(tools), 'tool')} · {count(parts.row_counts(stored)['cuts'], 'cut')}",
        finding=(
            " ".join(
                advice.format(listed(names, most=5))
                for names, advice in (
                    (now, "Change {} now."),
                    (soon, "Change {} soon."),
                    (check, "Check the signals of {}."),
                )
                if names
            )
            or f"No tool needs changing{', as of its last known cut' * bool(stale)}."
        )
        + "".join(f" {tool} is most worth measuring next." for tool in to_measure),
        tiles=[
            *(
                Tile(f"{len(names):,}", label(action), reason)
                for names, action, reason in zip(
                    (now, soon, check, keep, replaced), ACTIONS, (*reasons, before), strict=True
                )
                if reason
            ),
            *accuracy.further_tiles(stored.manifest.details["metrics"], stored.manifest),
        ],
        sections=[_actions(tools, has_wear), _curves(stored, tools, has_wear), accuracy.section(stored.manifest)],
        cautions=[f"No cut of {listed(stale, most=5)} is known from the last {STALE.days} days. Score any later ones."]
        * bool(stale),
    )


def _actions(tools: pl.DataFrame, has_wear: bool) -> Section:
    shown = tools.head(MOST_LISTED)
    columns: dict[str, Sequence[str | Badge]] = {
        "Tool": list(shown["tool"]),
        "Action": [_badge(*row) for row in shown["action", "is_stale", "date"].rows()],
        "Stage": [label(stage) for stage in shown["stage"]],
        "Confidence": [percent(share) for share in shown["confidence"]],
        "Last cut": [number(cut) for cut in shown["cut"]],
        "Its date": [day(time) if time else UNKNOWN for time in shown["date"]],
    }
    lead = "Each tool after its latest cut, the most urgent first. A cut has the date of its file. "
    lead += f"These are the first {len(shown):,} of {len(tools):,}. " * (len(tools) > len(shown))
    if has_wear:
        wear = shown.select("wear_um", "wear_low_um", "wear_high_um", "extrapolated").rows()
        columns["Wear, µm"] = [_within(*row) + " *" * bool(is_beyond) for *row, is_beyond in wear]
        columns["Cuts left"] = [_within(*row) for row in shown.select("^cuts_left.*$").rows()]
        lead += "Brackets hold 90% intervals."
        if shown["extrapolated"].any():
            lead += " A star marks an extrapolation: the wear, signals or conditions lie outside all that training saw."
        if shown["cuts_left"].has_nulls():
            lead += " Cuts left are unknown where no training tool came near the limit, or wore like this one."
    elif tools["confidence"].sum():
        lead += "There is no estimate of wear or life, as the model was trained without measured wear."
    if shown["limit_um"].n_unique() > 1:
        columns["Limit, µm"] = list(map(fixed, shown["limit_um"]))
    if shown["last_measured_um"].count():
        measured = shown["last_measured_um", "last_measured_cut"].rows()
        columns["Last measured"] = [
            f"{fixed(wear)} µm at cut {cut:,}" if cut is not None else "" for wear, cut in measured
        ]
    return Section("Which to change", [lead, Table(columns, 3)])


def _advice(action: str, is_stale: bool, last_cut: date | None) -> str:
    """Advice to keep a tool holds only as of its last cut."""
    return f"{action}, as of {day(last_cut) if last_cut else 'its last cut'}" if is_stale else action


def _badge(action: str, is_stale: bool, last_cut: date | None) -> Badge:
    advice = _advice(action, is_stale, last_cut)
    return Badge(advice[0].upper() + advice[1:], 1 if is_stale else _URGENCY[action])


def _within(estimate: float | None, low: float | None, high: float | None) -> str:
    return fixed(estimate) + f" ({fixed(low)} to {fixed(high)})" * (None not in (estimate, low, high) and low != high)


def _curves(stored: Artifact, tools: pl.DataFrame, has_wear: bool) -> Section:
    drawn = tools.head(MOST_DRAWN).to_dicts()
    histories = [
        pl.concat(read_parquet(stored.url(part)) for part in parts.parts_of(stored, "cuts", tool["tool"])).sort("cut")
        for tool in drawn
    ]
    which = f" These are the {len(drawn)} most urgent tools." * (len(tools) > len(drawn))
    if not has_wear:
        return Section("Stage of each cut", [Legend(list(STAGES)), _stages(histories, which)])
    lead = (
        "The line is the estimate, each point of it from the cuts up to then, and the band its 90% interval. "
        f"The diamond is where the tool should reach the limit, and dots are measurements.{which}"
    )
    given = upkeep.stored(stored.manifest.details)
    charts = [
        _curve(tool, cuts, given.get(tool["tool"], Upkeep())) for tool, cuts in zip(drawn, histories, strict=True)
    ]
    blocks: list[Block] = [lead, Charts(charts)]
    return Section("Wear curves", blocks)


def _curve(tool: dict[str, Any], cuts: pl.DataFrame, given: Upkeep) -> Chart:
    def trace(rows: pl.DataFrame, column: str, name: str, **style: Any) -> go.Scatter:
        points = _thinned(rows.drop_nulls(column))
        return go.Scatter(x=points["cut"].to_numpy(), y=points[column].to_numpy(), name=name, **style)

    edge = {"mode": "lines", "line_width": 0, "line_color": BLUE}
    traces = [
        trace(cuts, "wear_low_um", "At least", **edge),
        trace(cuts, "wear_high_um", "At most", **edge, fill="tonexty", fillcolor="rgba(26,107,170,0.16)"),
        trace(cuts, "measured_um", "Measured", mode="markers", marker={"color": GREY, "size": 3.5}),
        trace(cuts, "wear_um", "Estimate", mode="lines+markers" if len(cuts) < 20 else "lines", line_color=BLUE),
    ]
    if given.measured:
        dots = {"mode": "markers", "marker": {"color": GREY, "size": 7}}
        traces.append(go.Scatter(x=list(given.measured), y=list(given.measured.values()), name="Measured", **dots))
    limit_um, left = tool["limit_um"], tool["cuts_left"]
    if left:
        spread = {"array": [tool["cuts_left_high"] - left], "arrayminus": [left - tool["cuts_left_low"]]}
        marker = {"color": RED, "symbol": "diamond", "size": 9}
        traces.append(go.Scatter(x=[tool["cut"] + left], y=[limit_um], error_x=spread, marker=marker, name="Limit"))
    limit = {
        "type": "line",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "y0": limit_um,
        "y1": limit_um,
        "line": {"color": RED, "dash": "dash", "width": 1},
        "label": {"text": f" Limit, {limit_um:g} µm", "textposition": "start", "yanchor": "top", "font_color": RED},
    }
    return chart(
        traces,
        f"{tool['tool']}: {_advice(tool['action'], tool['is_stale'], tool['date'])}",
        height=260,
        shapes=[limit],
        hovermode="x unified",
        xaxis={"title": "Cut"},
        yaxis={"title": "Wear, µm", "rangemode": "tozero", "hoverformat": ".0f"},
    )


def _stages(histories: list[pl.DataFrame], which: str) -> Chart:
    cuts = pl.concat(_thinned(own).with_columns(lane=pl.lit(lane)) for lane, own in enumerate(histories))
    traces = [
        go.Scatter(
            x=own["cut"].to_numpy(),
            y=own["lane"].to_numpy(),
            name=label(stage),
            mode="markers",
            marker={"symbol": "line-ns", "size": 16, "line": {"color": COLOURS[stage], "width": 3}},
            hoverinfo="x+name",
        )
        for stage in STAGES
        if len(own := cuts.filter(pl.col("stage") == stage))
    ]
    return chart(traces, which, xaxis={"title": "Cut"}, **lanes([own["tool"][0] for own in histories], pixels=36))


def _thinned(cuts: pl.DataFrame) -> pl.DataFrame:
    """At most ``MOST_POINTS`` cuts, evenly spaced and with the latest among them."""
    return cuts.reverse().gather_every(len(cuts) // MOST_POINTS + 1).reverse()
