"""Each machine's signal, with the levels by which ``auto`` told its states."""

from typing import Any

import numpy as np
import polars as pl
from plotly import graph_objects as go

from millsight.artifacts import parts
from millsight.artifacts.artifact import Artifact
from millsight.report.blocks import Block, Chart, Charts, Section, Table, colour
from millsight.report.charts import INK, chart, wall_ms
from millsight.report.excerpt import Excerpt
from millsight.report.wording import UNKNOWN, local, number
from millsight.state.answers.runs import LENGTH
from millsight.state.answers.timeline import as_time
from millsight.state.history.merging import RUNS
from millsight.state.signals.transform import SECOND

MOST_LISTED = 2000
DAYS_DRAWN = 3
_POINTS = 1500


def section(stored: Artifact, now: Excerpt, machines: list[str], which: str) -> Section:
    """``which`` says which machines are drawn, if not all."""
    if not stored.parts("levels"):
        return Section("Levels")
    rows = stored.table("levels").head(MOST_LISTED)
    kinds = (
        pl.when(source="user").then(pl.lit("the plant's file")).when("provisional").then(pl.lit("auto, provisional"))
    )
    columns = {
        "Machine": list(rows["machine"]),
        "From": [local(moment, now.zone) if moment else UNKNOWN for moment in rows["valid_from"]],
        "Set by": list(rows.select(kinds.otherwise("source")).to_series()),
        "Off below": [number(*each) for each in rows["off_below", "unit"].rows()],
        "Working above": [number(*each) for each in rows["working_above", "unit"].rows()],
    }
    lead = (
        f"Each machine's signal on its last {DAYS_DRAWN} days with logs, as the mean of each spell. It counts as "
        f"working above the blue line, and as off below the black one.{which}"
    )
    charts = [each for machine in machines if (each := _trace(stored, now, machine))]
    blocks: list[Block] = [lead, Charts(charts), Table(columns, 3)]
    return Section("Levels", blocks)


def _trace(stored: Artifact, now: Excerpt, machine: str) -> Chart | None:
    own = parts.parts_of(stored, RUNS, machine)
    own = [part for part in own if part.period] or own
    if now.span:
        own = [
            part
            for part in own
            if part.extent and part.extent.first * SECOND < now.span[1] and part.extent.last * SECOND > now.span[0]
        ]
    if not own:
        return None
    runs = pl.concat(
        parts.read(stored, part, ["clocked", "file", "start_ns", "end_ns", "integral", "levels"])
        for part in own[-DAYS_DRAWN:]
    )
    runs = runs.with_columns(
        start=as_time("start_ns"), end=as_time("end_ns"), level=pl.col("integral") / LENGTH * SECOND
    )
    runs = (
        now.within(runs.filter(pl.col("clocked") | (pl.col("file") == pl.last("file"))))
        .drop_nulls("levels")
        .unnest("levels")
    )
    if runs.is_empty():
        return None
    runs = _outline(runs)
    is_clocked, unit = runs["clocked"][0], runs["unit"][-1]
    edges = [
        wall_ms(runs[edge], now.zone) if is_clocked else runs[f"{edge}_ns"].to_numpy() / (60 * SECOND)
        for edge in ("start", "end")
    ]
    gaps = 2 * np.flatnonzero(runs["is_after_gap"])

    def line(column: str, **style: Any) -> go.Scatter:
        x, y = np.column_stack(edges).ravel(), runs[column].cast(pl.Float32).to_numpy().repeat(2)
        return go.Scatter(
            x=np.insert(x, gaps, np.nan), y=np.insert(y, gaps, np.nan), mode="lines", line=style, hoverinfo="x+y"
        )

    traces = [
        line("level", color="#7b8794", width=0.6),
        line("off_below", color=INK, width=2),
        line("working_above", color=colour("working"), width=2),
    ]
    across = {"type": "date", "nticks": 5} if is_clocked else {"title": "Minutes"}
    caption = machine if is_clocked else f"{machine}: {runs['file'][0]}"
    return chart(traces, caption, height=220, xaxis=across, yaxis={"title": unit, "rangemode": "tozero"})


def _outline(runs: pl.DataFrame) -> pl.DataFrame:
    """Of many runs, the lowest and the highest of each few, each lasting until the next."""
    runs = runs.with_columns(stretch=(pl.col("start_ns") != pl.col("end_ns").shift()).fill_null(False).cum_sum())
    few, level = ["stretch", pl.int_range(pl.len()) * _POINTS // (2 * pl.len())], pl.col("level")
    runs = runs.with_columns(few=pl.struct(few).rle_id(), last=pl.max("end_ns").over("stretch"))
    position = pl.int_range(pl.len())
    runs = runs.filter(((position == level.arg_min()) | (position == level.arg_max())).over("few"))
    runs = runs.with_columns(end_ns=pl.col("start_ns").shift(-1).over("stretch").fill_null(pl.col("last")))
    return runs.with_columns(end=as_time("end_ns"), is_after_gap=pl.col("stretch").diff().fill_null(0) > 0)
