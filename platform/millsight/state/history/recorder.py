"""The state task's rules for its history, as scoring sees them."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from millsight.artifacts.artifact import Manifest, Part
from millsight.artifacts.keys import key
from millsight.artifacts.staging import Result
from millsight.state.answers import energy, profile, runs, timeline
from millsight.state.answers.alerts import find_alerts
from millsight.state.history import merging, periods, planning, restoring
from millsight.state.history.tables import Update
from millsight.state.signals import blocks
from millsight.state.signals.transform import DAY, StateTransform
from millsight.tasks.history import Change, Past, Plan, Predicted, Scoring, Source, Updated, cost_of, names_of
from millsight.tasks.work import Job, WorkItem
from millsight.training.model import Model

HINDSIGHT = 7 * DAY
"""An alert is final once this much of the time after it has been seen."""


@dataclass(frozen=True)
class Conclusion:
    """The ``machines`` table or, with a ``month``, the alerts that end in a span of nanoseconds."""

    parts: list[Part]
    month: str | None = None
    after: int | None = None
    until: int | None = None


@dataclass(frozen=True)
class StateRecorder:
    scoring: Scoring
    primary: str = merging.RUNS

    def restore(self, before: Manifest, change: Change) -> Result:
        return restoring.restore(before, change, self.scoring.staging)

    def plan(self, source: Source, past: Past) -> Plan:
        return planning.plan(self.scoring, source, past)

    def predict(self, unit: WorkItem, model: Model) -> Predicted:
        scoring, transform = self.scoring, StateTransform(**self.scoring.transform)
        stored, tables = scoring.staging.read(unit.stored, runs.SCHEMA), [runs.SCHEMA.to_frame()]
        for trace in blocks.assemble(unit, transform):
            new = runs.predict(trace, model, budget=None).with_columns(model=pl.lit(scoring.model))
            standing = "" if scoring.settings.labels else scoring.model  # labels measure only what is predicted now
            tables.append(merging.reconcile(new, stored, trace, transform, model=standing))
        rows = pl.concat(tables)
        return Predicted(
            rows.select(pl.mean("confidence")).item(), parts=merging.put_runs(scoring.staging, unit.group, rows)
        )

    def update(self, change: Any) -> Updated:
        updated, settings = Update(self.scoring, change).run(), self.scoring.settings
        if not (settings.labels and change.predicted):
            return updated
        steady = timeline.without_flicker(self.scoring.staging.read(change.predicted), min_state_s=settings.min_state_s)
        return replace(updated, tally=runs.tally(steady, rate_hz=self.scoring.transform["rate_hz"]))

    def conclusions(self, parts: list[Part], past: Past) -> list[Job[Conclusion]]:
        """Alerts are found a month at a time, with the month before it as the usual."""
        of_month = defaultdict(list)
        for part in parts:
            if part.table == "profile" and part.period:
                of_month[part.period].append(part)
        months = sorted(of_month)
        ends = [periods.bounds_of(month)[1] - HINDSIGHT for month in months[:-1]]
        alerts = [
            Conclusion([*of_month.get(before, []), *of_month[month]], month, after, until)
            for before, month, after, until in zip(["", *months], months, [None, *ends], [*ends, None], strict=False)
        ]
        items = [Conclusion([part for part in parts if part.table == "daily"]), *(alerts or [Conclusion([], "")])]
        return [
            Job(key("conclude", names_of(each.parts), each.month, each.after, each.until), cost_of(each.parts), each)
            for each in items
        ]

    def conclude(self, item: Conclusion) -> Result:
        staging = self.scoring.staging
        if item.month is None:
            return Result(parts=[staging.put_table("machines", energy.machines(staging.read(item.parts)))])
        alerts, end = find_alerts(staging.read(item.parts, profile.SCHEMA)), pl.col("end").dt.epoch("ns")
        alerts = alerts.filter(end > item.after) if item.after else alerts
        alerts = alerts.filter(end <= item.until) if item.until else alerts
        return Result(parts=[staging.put_table("alerts", alerts, period=item.month)])
