"""The state task's rules for its history, as scoring sees them."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import polars as pl

from millsight.files.keys import key
from millsight.files.staging import Record
from millsight.files.stored import Manifest, Part
from millsight.history import Change, Past, Plan, Scoring, Source, cost_of, names_of
from millsight.learning.model import Model
from millsight.state import blocks, energy, profile, runs, timeline
from millsight.state.alerts import find_alerts
from millsight.state.history import merging, periods, planning, restoring
from millsight.state.history.tables import Update
from millsight.state.transform import SECOND, StateTransform
from millsight.task import Job, Unit

HINDSIGHT = timedelta(days=7)
"""An alert is final once this much of the time after it has been seen."""


@dataclass(frozen=True)
class Conclusion:
    """The ``machines`` table or, with a ``month``, the alerts that end after one time and no later than another."""

    parts: list[Part]
    month: str | None = None
    after: datetime | None = None
    until: datetime | None = None


@dataclass(frozen=True)
class StateRecorder:
    scoring: Scoring
    primary: str = merging.RUNS

    def restore(self, before: Manifest, change: Change[None]) -> Record:
        return restoring.restore(before, change, self.scoring.staging)

    def plan(self, source: Source, past: Past) -> Plan[planning.Edit]:
        return planning.plan(self.scoring, source, past)

    def predict(self, unit: Unit, model: Model) -> Record:
        scoring, transform = self.scoring, StateTransform(**self.scoring.transform)
        stored, tables = scoring.staging.read(unit.stored, runs.SCHEMA), [runs.SCHEMA.to_frame()]
        for trace in blocks.assemble(unit, transform):
            new = runs.predict(trace, model, budget=None).with_columns(model=pl.lit(scoring.model))
            standing = "" if scoring.settings.labels else scoring.model  # labels measure only what is predicted now
            tables.append(merging.reconcile(new, stored, trace, transform, model=standing))
        rows = pl.concat(tables)
        return Record.of(merging.put_runs(scoring.staging, unit.group, rows), confidence=rows["confidence"].mean())

    def update(self, change: Change[planning.Edit], predicted: list[Part]) -> Record:
        record, settings = Update(self.scoring, change).run(predicted), self.scoring.settings
        if settings.labels and predicted:
            steady = timeline.without_flicker(self.scoring.staging.read(predicted), min_state_s=settings.min_state_s)
            record.facts["tally"] = runs.tally(steady, rate_hz=self.scoring.transform["rate_hz"])
        return record

    def conclusions(self, parts: list[Part], past: Past) -> list[Job[Conclusion]]:
        """Alerts are found a month at a time, with the month before it as the usual."""
        of_month = defaultdict(list)
        for part in parts:
            if part.table == "profile" and part.period:
                of_month[part.period].append(part)
        months = sorted(of_month)
        ends = [datetime.fromtimestamp(periods.bounds_of(month)[1] // SECOND, UTC) - HINDSIGHT for month in months[:-1]]
        alerts = [
            Conclusion([*of_month.get(before, []), *of_month[month]], month, after, until)
            for before, month, after, until in zip(["", *months], months, [None, *ends], [*ends, None], strict=False)
        ]
        items = [Conclusion([part for part in parts if part.table == "daily"]), *(alerts or [Conclusion([], "")])]
        return [
            Job(key("conclude", names_of(each.parts), each.month, each.after, each.until), cost_of(each.parts), each)
            for each in items
        ]

    def conclude(self, item: Conclusion) -> Record:
        staging = self.scoring.staging
        if item.month is None:
            return Record.of([staging.put_table("machines", energy.machines(staging.read(item.parts)))])
        alerts, end = find_alerts(staging.read(item.parts, profile.SCHEMA)), pl.col("end")
        alerts = alerts.filter(end > item.after) if item.after else alerts
        alerts = alerts.filter(end <= item.until) if item.until else alerts
        return Record.of([staging.put_table("alerts", alerts, period=item.month)])
