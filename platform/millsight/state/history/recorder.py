"""The state task's rules for its history, as scoring sees them."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from millsight.artifacts.artifact import Manifest, Part
from millsight.artifacts.keys import key
from millsight.artifacts.staging import Result
from millsight.config.settings import DERIVED_WITH
from millsight.errors import UsageError
from millsight.readers.durations import DAY
from millsight.state.answers import energy, machines, minutes, profile, runs, shifts, timeline
from millsight.state.answers.alerts import find_alerts
from millsight.state.answers.predicting import by_levels, by_model
from millsight.state.history import merging, periods, planning, restoring
from millsight.state.history.deriving import TOTALS
from millsight.state.history.updating import Update
from millsight.state.signals import blocks
from millsight.state.signals.transform import StateTransform
from millsight.tasks.history import (
    Change,
    Concluded,
    Past,
    Plan,
    Predicted,
    Scoring,
    Source,
    Updated,
    cost_of,
    names_of,
)
from millsight.tasks.work import Job
from millsight.training.metrics import Tally, metrics
from millsight.training.model import Model
from millsight.vocabulary import AUTO, STATES

HINDSIGHT = 7 * DAY
"""An alert is final once this much of the time after it has been seen."""


@dataclass(frozen=True)
class Conclusion:
    """The ``machines`` and ``shifts`` tables or, with a ``month``, the alerts that end in a span of nanoseconds."""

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
        if set(self.scoring.classes).isdisjoint(runs.working_states(self.scoring.settings)):
            raise UsageError(
                f"None of the model's states ({', '.join(self.scoring.classes)}) counts as working. Name those that do "
                "with --working-states, or under `working_states` in the plant's file."
            )
        return planning.plan(self.scoring, source, past)

    def predict(self, unit: blocks.MachineItem, load: Callable[[], Model]) -> Predicted:
        scoring, transform = self.scoring, blocks.grid_of(unit.slices, StateTransform(**self.scoring.transform))
        stored, tables = scoring.staging.read(unit.stored, runs.SCHEMA), [runs.SCHEMA.to_frame()]
        standing = "" if scoring.settings.has_labels else scoring.model  # labels measure only what is predicted now
        for trace in blocks.assemble(unit, transform):
            if unit.levels:
                new = by_levels(
                    trace, unit.levels, transform, meter_period_ns=blocks.slowest_period_ns(unit.slices, transform)
                )
            else:
                new = by_model(trace, load(), transform).with_columns(model=pl.lit(scoring.model))
            new = minutes.with_minutes(new, trace, transform)
            tables.append(merging.reconcile(new, stored, trace, transform, model=standing))
        rows = pl.concat(tables)
        return Predicted(
            rows.select(pl.mean("confidence")).item(), parts=merging.put_runs(scoring.staging, unit.group, rows)
        )

    def update(self, change: Any) -> Updated:
        updated, settings = Update(self.scoring, change).run(), self.scoring.settings
        if not (settings.has_labels and change.predicted):
            return updated
        rows, transform = self.scoring.staging.read(change.predicted), StateTransform(**self.scoring.transform)
        steady = timeline.without_flicker(rows, min_state_s=settings.min_state_s)
        finest = transform.for_logs(1, "")  # so that machines on different grids are counted in the same ticks
        return replace(updated, tally=runs.tally(steady, finest))

    def scores(self, tally: Tally) -> dict[str, Any]:
        """The metrics. If labels and model name their states differently, they measure working against not."""
        states, known = self.scoring.transform["states"], set(self.scoring.classes)
        labelled = {state for state, row in zip(states, tally.confusion, strict=False) if any(row)}
        if not labelled or (self.scoring.model != AUTO and (labelled <= known or labelled | known <= set(STATES))):
            return metrics(tally, states)
        if labelled.isdisjoint(working := runs.working_states(self.scoring.settings)):
            raise UsageError(
                f"None of the labels' states ({', '.join(sorted(labelled))}) counts as working, so there is nothing to "
                "measure. Name those that do with --working-states."
            )
        sides = np.eye(2, dtype=np.int64)[np.isin(states, working).astype(int)]
        return metrics(Tally((sides.T @ tally.confusion @ sides).tolist()), ("not_working", "working"))

    def conclusions(self, parts: list[Part], past: Past, plan: Plan) -> list[Job[Conclusion]]:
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
        items = [
            Conclusion(
                [part for part in parts if part.table == TOTALS or (part.table == "daily" and part.is_format_1)]
            ),
            *(alerts or [Conclusion([], "")]),
        ]
        asked = self.scoring.settings.model_dump(include=DERIVED_WITH)
        return [
            Job(
                key("conclude", names_of(each.parts), each.month, each.after, each.until, each.month is None and asked),
                cost_of(each.parts),
                each,
            )
            for each in items
        ]

    def conclude(self, item: Conclusion) -> Concluded:
        staging, settings = self.scoring.staging, self.scoring.settings
        if item.month is None:
            # A machine whose intervals of format 1 were damaged has only its ``daily`` left.
            tables = [energy.TOTALS.to_frame(), *(staging.read([part]) for part in item.parts)]
            spans = machines.periods_of(totals := pl.concat(tables, how="diagonal")[energy.TOTALS.names()], settings)
            by_shift = shifts.by_shift(totals, spans, settings)
            rows = machines.machines(totals, spans, by_shift, settings)
            parts = [staging.put_table("machines", rows), staging.put_table("shifts", by_shift)]
            return Concluded(machines.notes_on(rows, settings), parts=parts)
        alerts, end = find_alerts(staging.read(item.parts, profile.SCHEMA)), pl.col("end").dt.epoch("ns")
        alerts = alerts.filter(end > item.after) if item.after else alerts
        alerts = alerts.filter(end <= item.until) if item.until else alerts
        return Concluded(parts=[staging.put_table("alerts", alerts, period=item.month)])
