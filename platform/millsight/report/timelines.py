"""What each machine did when: the last weeks by the quarter hour, and the last hours interval by interval."""

from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl
from plotly import graph_objects as go

from millsight.artifacts import parts
from millsight.artifacts.artifact import Artifact, Part
from millsight.report.blocks import Block, Chart, Legend, Section, colour
from millsight.report.charts import chart, lanes, text, wall_ms
from millsight.report.excerpt import Excerpt
from millsight.report.wording import label
from millsight.state.answers.profile import QUARTER_S
from millsight.state.answers.runs import is_logged
from millsight.vocabulary import NO_DATA, in_order

OVERVIEW = timedelta(days=14)
CLOSE_UP = timedelta(hours=8)
MOST_INTERVALS = 30_000
MOST_FILES = 20
_COLUMNS = ["machine", "file", "start_s", "end_s", "start", "end", "state"]


def section(stored: Artifact, now: Excerpt, machines: list[str], which: str) -> Section:
    """``which`` says which machines these are, if not all."""
    own, zone = [found for machine in machines if (found := _parts(stored, now, "intervals", machine))], now.zone
    tails = [_tail(stored, now, each, _COLUMNS, rows=MOST_INTERVALS // len(own)) for each in own]
    shortened = [rows["start"].min() for rows in tails if len(rows) == MOST_INTERVALS // len(own)]
    latest = pl.concat(tails)
    clocked, unclocked = latest.drop_nulls("start"), latest.filter(pl.col("start").is_null())
    charts: list[Block] = []
    if len(clocked):
        # The close-up ends with the last work, as the last hours of a log are often a night with everything off.
        working = clocked.filter(~pl.col("state").is_in(["off", "idle", "standby", NO_DATA]))
        first, last = clocked.select(pl.min("start"), pl.max("end")).row(0)
        if any(shortened) or last - first > CLOSE_UP:
            charts += _overview(stored, now, machines)
            last = working.select(pl.max("end")).item() or last
            first = max(first, last - CLOSE_UP, *filter(None, shortened))
        shown = clocked.filter(pl.col("end") > first, pl.col("start") < last).with_columns(
            pl.col("start", "end").clip(first, last)
        )
        if first < last:
            caption = "Every interval" + " of the last hours of work" * bool(charts)
            charts.append(_on_clock(shown, machines, zone, f"{caption}. Drag to zoom, and double-click to go back."))
    if len(unclocked):
        charts.append(_by_file(unclocked, is_whole=not shortened))
    lead = f"Times are in {zone}." * bool(len(clocked)) + which
    return Section(
        "Timelines",
        [*filter(None, [lead]), Legend([*in_order(now.daily.filter(is_logged())["state"].unique()), NO_DATA]), *charts],
    )


def _parts(stored: Artifact, now: Excerpt, table: str, machine: str) -> list[Part]:
    own = parts.parts_of(stored, table, machine)
    return parts.during(own, *now.times) if now.times and own else own


def _tail(stored: Artifact, now: Excerpt, own: list[Part], columns: list[str], *, rows: int) -> pl.DataFrame:
    """The last rows in the period, cut to it."""
    if not now.times:
        return parts.tail(stored, own, columns, rows=rows)
    start, found = pl.col("start").cast(pl.Datetime("us", "UTC")), parts.tail(stored, own[:1], columns, rows=0)
    end = pl.col("end") if "end" in columns else start + timedelta(seconds=QUARTER_S)
    for part in reversed(own):
        if len(found) < rows:
            found = pl.concat(
                [parts.read(stored, part, columns).filter(end > now.times[0], start < now.times[1]), found]
            )
    if "end" in columns:
        found = found.with_columns(pl.col("start", "end").clip(*now.times))
    return found.tail(rows)


def _overview(stored: Artifact, now: Excerpt, machines: list[str]) -> list[Chart]:
    most_rows, zone = now.daily["state"].n_unique() * int(OVERVIEW.total_seconds()) // QUARTER_S, now.zone
    quarters = pl.concat(
        _tail(stored, now, own, ["machine", "start", "state", "seconds"], rows=most_rows)
        for machine in machines
        if (own := _parts(stored, now, "profile", machine))
    )
    if quarters.is_empty():
        return []
    start, quarter = pl.col("start"), timedelta(seconds=QUARTER_S)
    main_states = (
        quarters.filter(start > start.max() - OVERVIEW)
        .sort("machine", "start", "seconds", "state")
        .unique(["machine", "start"], keep="last", maintain_order=True)
        .with_columns(stretch=(start.diff() != quarter).fill_null(True).cum_sum())
        .group_by(spell=pl.struct("machine", "state", "stretch").rle_id(), maintain_order=True)
        .agg(pl.first("machine", "state", "start"), end=start.last() + quarter)
    )
    is_long = quarters.select(start.max() - start.min() >= OVERVIEW - quarter).item()
    period = f" of the last {OVERVIEW.days} days" * is_long
    return [_on_clock(main_states, machines, zone, f"The main state of each quarter of an hour{period}.")]


def _on_clock(rows: pl.DataFrame, machines: list[str], zone: str, caption: str) -> Chart:
    left, right = (pl.Series(wall_ms(rows[edge], zone)) for edge in ("start", "end"))
    spans = rows.select("state", lane="machine", left=left, right=right)
    return _lanes(spans, machines, caption, {"type": "date", "hoverformat": "%e %b %H:%M:%S"})


def _by_file(rows: pl.DataFrame, *, is_whole: bool) -> Chart:
    machine, file = pl.col("machine"), pl.col("file")
    lane = pl.when(file.str.contains(machine, literal=True)).then(file).otherwise(machine + ": " + file)
    spans = rows.select("state", lane=lane, left=pl.col("start_s") / 60, right=pl.col("end_s") / 60).drop_nulls()
    files = spans["lane"].unique(maintain_order=True).head(MOST_FILES).to_list()
    is_whole &= spans["lane"].n_unique() == len(files)
    caption = "Logs with no clock, each from its own start." + " Only some of them are drawn." * (not is_whole)
    return _lanes(spans.filter(pl.col("lane").is_in(files)), files, caption, {"title": "Minutes"})


def _lanes(spans: pl.DataFrame, names: list[str], caption: str, axis: dict[str, Any]) -> Chart:
    """Each state is one broken line, which a browser draws far sooner than thousands of bars."""
    spans = spans.with_columns(pl.col("lane").replace_strict(names, range(len(names)), return_dtype=pl.Int8))
    pixels = 22 if len(names) > 4 else 40
    traces = [
        go.Scatter(
            x=np.column_stack([own["left"], own["right"], np.full(len(own), np.nan)]).ravel(),
            y=own["lane"].to_numpy().repeat(3),
            name=text(label(state)),
            mode="lines",
            line={"color": colour(state), "width": pixels - 6, "simplify": False},
            hoverinfo="x+name",
        )
        for state in in_order(spans["state"].unique())
        for own in [spans.filter(state=state)]
    ]
    return chart(traces, caption, xaxis=axis, **lanes(names, pixels=pixels))
