"""The steps of ``label`` as workers run them, a unit at a time."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from millsight.artifacts.artifact import Part
from millsight.artifacts.staging import Result, Staging
from millsight.state.drafting import sheet, stretches
from millsight.state.drafting.draft import draft, lessons_of, sample_readings
from millsight.state.drafting.placing import states_touching
from millsight.state.models.drafter import stage
from millsight.state.signals import blocks
from millsight.state.signals.trace import Trace
from millsight.state.signals.transform import StateTransform
from millsight.tasks.work import WorkItem
from millsight.training.model import Model

_LESSONS_A_UNIT = 32


@dataclass(frozen=True)
class Drafted(Result):
    logged_ns: int


@dataclass(frozen=True)
class Labeller:
    model: Model
    """With the logs' own transform."""
    staging: Staging
    tracks: sheet.Tracks
    """The checked rows or, for finding doubts, all rows."""

    @property
    def transform(self) -> StateTransform:
        return StateTransform(**self.model.info.transform)

    def sample(self, unit: WorkItem) -> Result:
        readings = sample_readings(blocks.assemble(unit, self.transform))
        return Result(parts=[self._stage(pl.DataFrame({"reading": readings}))])

    def gather_lessons(self, dataset: Staging, rehearsed: set[str], unit: WorkItem) -> Result:
        """Parts of a dataset, whose two groups get equal say in training."""
        found = [lessons_of(trace, self.model, rehearse=unit.key in rehearsed) for trace in self._traces(unit)]
        groups = {name: [each for own in found for each in own[at]] for at, name in enumerate(("checked", "rehearsed"))}
        return Result(parts=[stage(dataset, name, evenly(own, _LESSONS_A_UNIT)) for name, own in groups.items() if own])

    def draft(self, unit: WorkItem) -> Drafted:
        traces = self._traces(unit)
        ticks = sum(np.isfinite(each.signal[span.start : span.stop]).sum() for each in traces for span in each.spans)
        rows = pl.concat([sheet.SCHEMA.to_frame(), *(draft(trace, self.model) for trace in traces)])
        return Drafted(int(ticks) * self.transform.period_ns, parts=[self._stage(rows)])

    def find_doubts(self, unit: WorkItem) -> Result:
        traces = blocks.assemble(unit, self.transform)
        found = (each for trace in traces for each in stretches.stretches_of(trace, self.tracks, self.transform))
        return Result(parts=[self._stage(stretches.to_table(stretches.least_certain(found)))])

    def _traces(self, unit: WorkItem) -> list[Trace]:
        """With only the checked rows as their labels."""
        traces = blocks.assemble(unit, self.transform)
        return [replace(trace, labels=states_touching(trace, self.tracks, self.transform)) for trace in traces]

    def _stage(self, rows: pl.DataFrame) -> Part:
        return self.staging.put_table("labelling", rows)


def evenly[T](items: list[T], most: int) -> list[T]:
    return items if len(items) <= most else [items[number * len(items) // most] for number in range(most)]
