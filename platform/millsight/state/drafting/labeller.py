"""The steps of ``label`` as workers run them, a unit at a time."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl

from millsight.artifacts.artifact import Part
from millsight.artifacts.staging import Result, Staging
from millsight.state.answers import predicting
from millsight.state.drafting import outline, sheet, stretches
from millsight.state.drafting.draft import draft, in_six_states, lessons_of, sample_readings
from millsight.state.drafting.limits import Agreement
from millsight.state.drafting.placing import states_touching
from millsight.state.models import auto
from millsight.state.models.drafter import stage
from millsight.state.signals import blocks
from millsight.state.signals.levels import Levels, sample
from millsight.state.signals.trace import Trace
from millsight.state.signals.transform import StateTransform
from millsight.tasks.work import WorkItem
from millsight.training.model import Model
from millsight.vocabulary import CUTTING

_LESSONS_A_UNIT = 32


@dataclass(frozen=True)
class Drafted(Result):
    logged_ns: int
    agreement: Agreement


@dataclass(frozen=True)
class Labeller:
    model: Model
    """With the logs' own transform."""
    staging: Staging
    tracks: sheet.Tracks
    """The checked rows or, for the review page, all rows."""
    levels: dict[str, list[Levels]] = field(default_factory=dict)
    """By machine."""

    def sample(self, unit: WorkItem) -> Result:
        """Two samples of the unit's readings: one for its machine's scale, and one for its levels."""
        traces = blocks.assemble(unit, grid := self._grid(unit))
        ticks = [(trace, np.flatnonzero(~np.isnan(trace.signal))) for trace in traces]
        medians = [
            sample(at * grid.period_ns, trace.signal[at], period_ns=grid.period_ns) for trace, at in ticks if len(at)
        ]
        tables = [pl.DataFrame({"reading": sample_readings(traces)}), pl.concat(medians)] if medians else []
        return Result(parts=list(map(self._stage, tables)))

    def gather_lessons(self, dataset: Staging, rehearsed: set[str], unit: WorkItem) -> Result:
        """Stage the unit's training examples. Checked and rehearsed ones are two groups, so weigh the same."""
        model = self._model(unit)
        found = [lessons_of(trace, model, rehearse=unit.key in rehearsed) for trace in self._traces(unit)]
        groups = {name: [each for own in found for each in own[at]] for at, name in enumerate(("checked", "rehearsed"))}
        return Result(parts=[stage(dataset, name, evenly(own, _LESSONS_A_UNIT)) for name, own in groups.items() if own])

    def draft(self, unit: WorkItem, *, by_drafter: bool) -> Drafted:
        """Draft the unit's labels, by the drafter or else by its machine's levels, and compare with the levels."""
        grid, sheets, verdicts = self._grid(unit), [sheet.SCHEMA.to_frame()], [np.empty((2, 0), bool)]
        levels, period_ns = self.levels[unit.group], blocks.slowest_period_ns(unit.slices, grid)
        for trace in self._traces(unit):
            upright = replace(trace, signal=trace.signal * np.sign(self.model.info.view.scales[unit.group].size))
            prediction = auto.classify(upright, levels, grid, meter_period_ns=period_ns)
            is_working = prediction.states == auto.WORKING
            if by_drafter:
                prediction = self.model.info.view.classify(
                    trace, self._model(unit).info, self.model.classify, budget=None
                )
            else:
                prediction = in_six_states(prediction)
            sheets.append(draft(predicting.runs_of(trace, prediction, grid)))
            verdicts.append(
                np.stack([is_working, prediction.states == CUTTING])[:, predicting.owned(trace, prediction.states) >= 0]
            )
        both = np.concatenate(verdicts, axis=1)
        agreement = Agreement.of(*both, rate_hz=grid.rate_hz)
        return Drafted(both.shape[1] * grid.period_ns, agreement, parts=[self._stage(pl.concat(sheets))])

    def gather_for_review(self, step_ns: int, unit: WorkItem) -> Result:
        """The stretches worth listing, and the outline of all the signal."""
        traces = blocks.assemble(unit, grid := self._grid(unit))
        find = partial(stretches.stretches_of, meter_period_ns=blocks.slowest_period_ns(unit.slices, grid))
        found = (each for trace in traces for each in find(trace, self.tracks, grid))
        outlines = (each for trace in traces for each in outline.of_trace(trace, self.tracks, grid, step_ns))
        tables = stretches.to_table(stretches.to_list(found)), pl.concat([outline.SCHEMA.to_frame(), *outlines])
        return Result(parts=list(map(self._stage, tables)))

    def _grid(self, unit: WorkItem) -> StateTransform:
        return blocks.grid_of(unit.slices, StateTransform(**self.model.info.transform))

    def _model(self, unit: WorkItem) -> Model:
        return replace(self.model, info=replace(self.model.info, transform=self._grid(unit).model_dump()))

    def _traces(self, unit: WorkItem) -> list[Trace]:
        """The unit's traces, with only the checked rows as their labels."""
        traces = blocks.assemble(unit, grid := self._grid(unit))
        return [replace(trace, labels=states_touching(trace, self.tracks, grid)) for trace in traces]

    def _stage(self, rows: pl.DataFrame) -> Part:
        return self.staging.put_table("labelling", rows)


def evenly[T](items: list[T], most: int) -> list[T]:
    """At most this many of the items, evenly spaced."""
    return items if len(items) <= most else [items[number * len(items) // most] for number in range(most)]
