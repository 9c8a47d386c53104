"""The levels by which ``auto`` told each machine's states."""

import polars as pl

from millsight.artifacts.artifact import Artifact
from millsight.report.blocks import Section, Table
from millsight.report.excerpt import Excerpt
from millsight.report.wording import UNKNOWN, date_and_time, number

MOST_LISTED = 2000


def section(stored: Artifact, now: Excerpt) -> Section:
    if not stored.parts("levels"):
        return Section("Levels")
    rows = stored.table("levels").head(MOST_LISTED)
    kinds = (
        pl.when(source="user").then(pl.lit("the plant's file")).when("provisional").then(pl.lit("auto, provisional"))
    )
    columns = {
        "Machine": list(rows["machine"]),
        "From": [date_and_time(moment, now.zone) if moment else UNKNOWN for moment in rows["valid_from"]],
        "Set by": list(rows.select(kinds.otherwise("source")).to_series()),
        "Off below": [number(*each) for each in rows["off_below", "unit"].rows()],
        "Working above": [number(*each) for each in rows["working_above", "unit"].rows()],
    }
    return Section("Levels", ["The timeline draws these as dashed lines over each signal.", Table(columns, 3)])
