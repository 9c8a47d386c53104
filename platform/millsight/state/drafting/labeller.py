"""The steps of ``label`` as workers run them, a unit at a time."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import polars as pl
import safetensors.numpy

from millsight.files.staging import Record, Staging
from millsight.state import blocks
from millsight.state.drafting import sheet, stretches
from millsight.state.drafting.adapting import lessons_of, stacked
from millsight.state.drafting.draft import draft, sample_readings
from millsight.state.drafting.features import Scale
from millsight.state.drafting.network import from_bytes, pretrained
from millsight.state.drafting.placing import states_touching
from millsight.state.trace import Trace
from millsight.state.transform import StateTransform
from millsight.task import Unit

T = TypeVar("T")
_LESSONS_A_UNIT = 32


@dataclass(frozen=True)
class Labeller:
    """Each table in an item is the part of a label sheet that concerns its unit."""

    transform: StateTransform
    staging: Staging
    weights: bytes | None = None
    """Of the drafting network, if it has been adapted."""

    def sample(self, unit: Unit) -> Record:
        return self._stage(pl.DataFrame({"reading": sample_readings(blocks.assemble(unit, self.transform))}))

    def gather_lessons(self, item: tuple[Unit, Scale, pl.DataFrame, bool]) -> Record:
        unit, scale, checked, rehearse = item
        lessons = [
            lesson
            for trace in self._traces(unit, checked)
            for lesson in lessons_of(trace, scale, rate_hz=self.transform.rate_hz, rehearse=rehearse)
        ]
        kinds = ([each for each in lessons if each.is_checked == kind] for kind in (True, False))
        if not (kept := [each for own in kinds for each in evenly(own, _LESSONS_A_UNIT)]):
            return Record({})
        return Record({}, [self.staging.put("lessons", safetensors.numpy.save(stacked(kept)), suffix="bin")])

    def draft(self, item: tuple[Unit, Scale, pl.DataFrame]) -> Record:
        unit, scale, checked = item
        traces, network = self._traces(unit, checked), from_bytes(self.weights) if self.weights else pretrained()
        ticks = sum(np.isfinite(each.signal[span.start : span.stop]).sum() for each in traces for span in each.spans)
        rows = pl.concat([sheet.SCHEMA.to_frame(), *(draft(trace, scale, self.transform, network) for trace in traces)])
        return self._stage(rows, logged_ns=int(ticks) * self.transform.period_ns)

    def find_doubts(self, item: tuple[Unit, pl.DataFrame]) -> Record:
        traces, tracks = blocks.assemble(item[0], self.transform), sheet.Tracks(item[1])
        found = (each for trace in traces for each in stretches.stretches_of(trace, tracks, self.transform))
        return self._stage(stretches.to_table(stretches.least_certain(found)))

    def _traces(self, unit: Unit, checked: pl.DataFrame) -> list[Trace]:
        """With only the checked rows as their labels."""
        traces, tracks = blocks.assemble(unit, self.transform), sheet.Tracks(checked)
        return [replace(trace, labels=states_touching(trace, tracks, self.transform)) for trace in traces]

    def _stage(self, rows: pl.DataFrame, **facts: object) -> Record:
        return Record.of([self.staging.put_table("labelling", rows)], **facts)


def evenly(items: list[T], most: int) -> list[T]:
    return items if len(items) <= most else [items[number * len(items) // most] for number in range(most)]
