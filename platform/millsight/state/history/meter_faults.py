"""The table of meters' faults, which outlives the logs that showed them."""

from dataclasses import asdict

import polars as pl

from millsight.artifacts.artifact import Part
from millsight.artifacts.slices import Slice
from millsight.state.answers.timeline import as_time
from millsight.state.signals.logs import LogInfo
from millsight.state.signals.selection import rows_with_present_names
from millsight.tasks.history import Scoring

METER_FAULTS = "meter_faults"
_FOUND = pl.Schema(
    {"machine": pl.String, "kind": pl.String, "start_ns": pl.Int64, "end_ns": pl.Int64, "detail": pl.String}
)
_SPAN = pl.Schema({"machine": pl.String, "from_ns": pl.Int64, "to_ns": pl.Int64})


def updated(scoring: Scoring, stored: list[Part], read: list[Slice[LogInfo]], gone: list[tuple[str, int, int]]) -> Part:
    """The table after this run. The faults of the ``read`` slices replace those stored for their time.

    Those in the spans that are ``gone`` are dropped. Faults of logs with no clock are named only in the summary.
    """
    infos = [piece.info for piece in read if piece.info.clocked]
    new = pl.DataFrame([{"machine": info.machine} | asdict(each) for info in infos for each in info.faults], _FOUND)
    new = new.select("machine", "kind", start=as_time("start_ns"), end=as_time("end_ns"), detail="detail")
    old = rows_with_present_names(scoring.staging.read(stored, new.schema), scoring.settings)
    spans = pl.DataFrame([*gone, *((info.machine, info.first_ns, info.last_ns) for info in infos)], _SPAN, orient="row")
    begins_within = pl.col("start").dt.epoch("us").is_between(pl.col("from_ns") // 1000, pl.col("to_ns") // 1000)
    outdated = old.join(spans, "machine").filter(begins_within)
    rows = pl.concat([old.join(outdated, ["machine", "kind", "start"], "anti"), new]).unique().sort(pl.all())
    return scoring.staging.put_table(METER_FAULTS, rows)
