"""The faults of a fleet's meters."""

import polars as pl

from millsight.artifacts.artifact import Artifact
from millsight.report.blocks import Section, Table
from millsight.report.excerpt import Excerpt
from millsight.report.wording import date_and_time, label
from millsight.state.history.meter_faults import METER_FAULTS

MOST_LISTED = 500


def section(stored: Artifact, now: Excerpt) -> Section:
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
            name: [date_and_time(time, now.zone) for time in kinds[edge]]
            for name, edge in (("First", "start"), ("Last", "end"))
        },
    }
    return Section("Meter faults", ["These are faults of the meters, and not of the machines.", Table(columns, 3)])
