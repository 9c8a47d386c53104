"""The state task, as the pipelines see it. Its work item, a *unit*, is a block of one machine's time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from millsight.arrays import Ints, Weights
from millsight.artifacts.artifact import Artifact
from millsight.artifacts.slices import Slice
from millsight.config.settings import AnswerSettings, InspectSettings, PreprocessSettings, SourceSettings
from millsight.readers import LogOptions
from millsight.readers.names import listed
from millsight.readers.sources import SourceFile
from millsight.state.answers import energy, predicting, runs, timeline
from millsight.state.history.recorder import StateRecorder
from millsight.state.models import novelty
from millsight.state.models.architectures import ARCHITECTURES, PAPER_COMPARISON
from millsight.state.models.drafter import Ratios
from millsight.state.signals import blocks, overlaps, selection, trace, windows
from millsight.state.signals.labels import Labels
from millsight.state.signals.logs import LogInfo, LogReader
from millsight.state.signals.trace import Trace
from millsight.state.signals.transform import StateTransform
from millsight.tasks.history import Scoring
from millsight.tasks.work import Arrangement, Probe, Survey, Tables, Transform, WorkItem
from millsight.training.architecture import Architecture
from millsight.training.metrics import Tally
from millsight.training.model import Model

_EXAMPLES = 4


class State:
    name: Literal["wear", "state"] = "state"
    groups = "machines"
    answers = "intervals"
    architectures = ARCHITECTURES
    paper: tuple[str, ...] = PAPER_COMPARISON

    def survey(
        self, files: list[SourceFile], settings: SourceSettings, fixed: Transform | None, probe: Probe
    ) -> Survey:
        """Choose the files and their reader. When scoring, the model's reading options fill in those not given."""
        given = {"columns": settings.columns, "rate": settings.rate, "unit": settings.unit}
        stored = {"columns": "columns", "rate": "file_rate_hz"} | ({} if settings.columns else {"unit": "file_unit"})
        taken = {name: fixed[key] for name, key in stored.items() if fixed and fixed[key] and not given[name]}
        notes = [
            f"Read with the model's --{name} {','.join(value) if name == 'columns' else value}."
            for name, value in taken.items()
        ]
        options = LogOptions.of(InspectSettings.of(settings.model_copy(update=taken)))
        reader = LogReader(options, settings.max_gap_s, settings.status_column)
        return Survey(selection.files_asked(files, options, settings, fixed, probe), reader, notes)

    def arrange(
        self,
        source: str,
        files: list[SourceFile],
        slices: list[Slice[LogInfo]],
        settings: SourceSettings,
        fixed: Transform | None,
    ) -> Arrangement:
        """Settle the grid, drop the logs that do not fit it or are copies, and share the rest out among units."""
        every = slices = selection.with_present_names(slices, settings)
        if asked := selection.machines_asked(settings):
            slices = [piece for piece in slices if piece.info.machine.casefold() in asked]
        found = {name.casefold() for name in {piece.info.machine for piece in slices}}
        absent = [name for name in map(settings.machine_named, settings.machine) if name.casefold() not in found]
        transform = StateTransform(**fixed) if fixed else selection.settle(slices, PreprocessSettings.of(settings))
        transform = transform.model_copy(update=settings.model_dump(include={"max_gap_s"}, exclude_unset=True))
        needed_by = "the model" if fixed else "the dataset"
        slices, rejects = selection.fitting(slices, transform, settings, needed_by=needed_by)

        labels, (since_ns, until_ns) = Labels(settings, slices, transform.states), selection.bounds_asked(settings)
        transform = transform.model_copy(update={"states": labels.states})
        copies = selection.copies(slices, labels.names_file)
        slices = [piece for piece in slices if piece.file not in copies]
        units = blocks.make_units(slices, labels, transform, since_ns=since_ns, until_ns=until_ns)
        arranged = Arrangement(transform.model_dump(mode="json"), units, rejects, model_labelled=labels.model_labelled)
        arranged.slices, arranged.copies, arranged.absent = slices, copies, absent
        arranged.partial = selection.left_in_part(every, settings)
        arranged.counts.update(machines=len({unit.group for unit in units}), files_repeated=len(copies))
        if labels.url and units:
            if not (matched := blocks.count_labels_on_data(units)):
                raise labels.mismatch(slices[0])
            arranged.counts["labels_without_data"] = max(0, len(labels) - matched)
        arranged.notes += overlaps.notes_on(slices)
        if not transform.own_rates_hz:
            arranged.notes += _notes_on_rates(slices, transform)
        if isinstance(settings, AnswerSettings):
            arranged.notes += _notes_on_energy(slices, settings, transform)
        return arranged

    def informed(self, arranged: Arrangement) -> list[WorkItem]:
        return arranged.units

    def conflicts(self, unit: WorkItem, transform: Transform) -> dict[str, str]:
        return blocks.conflicts(unit, StateTransform(**transform))

    def assemble(self, unit: WorkItem, transform: Transform) -> list[Trace]:
        return blocks.assemble(unit, StateTransform(**transform))

    def store(self, recordings: list[Trace], transform: Transform) -> dict[str, tuple[pl.DataFrame, Ints]]:
        settled = StateTransform(**transform)
        labels = np.concatenate([each.labels[each.labels >= 0] for each in recordings])
        counted = partial(np.bincount, minlength=len(settled.states))
        tables = {"samples": (trace.to_table(recordings, settled), counted(labels))}
        if (rows := windows.to_table(recordings, settled)) is not None:
            tables["scalograms"] = rows, counted(windows.state_codes(rows, settled.states))
        return tables  # type: ignore[return-value]

    def restore(self, rows: pl.DataFrame, /, transform: Transform) -> list[Trace]:
        return trace.from_table(rows, StateTransform(**transform))

    def differences(self, model: Transform, dataset: Transform) -> list[str]:
        names = {"rate_hz": "grid_hz"} | {
            name: name for name in ("unit", "window", "cutoff_hz", "taps", "scales", "wavelet")
        }
        return [f"{setting} {model[name]}" for name, setting in names.items() if model[name] != dataset[name]]

    def is_measured(self, dataset: Artifact, architecture: Architecture) -> bool:
        return False

    def calibrate(self, recordings: Iterator[Trace], model: Model) -> Weights:
        """Fit the ranges for novelty. The drafter needs none: it sees only ratios, so no level is new to it."""
        if isinstance(model.info.view, Ratios):
            return {}
        return novelty.fit_envelope(recordings, states=len(model.info.all_classes))

    def illustrate(self, parts: Callable[[str], Iterator[pl.DataFrame]], model: Model) -> Tables:
        if not (tables := list(parts("scalograms"))):
            return {}
        shuffled = pl.concat(tables).sample(fraction=1, shuffle=True, seed=0)
        return {"examples": shuffled.filter(pl.int_range(pl.len()).over("state") < _EXAMPLES)}

    def predict(
        self, recordings: list[Trace], model: Model, settings: AnswerSettings, *, budget: int | None
    ) -> pl.DataFrame:
        budget = budget and -(-budget // len(recordings))
        transform = StateTransform(**model.info.transform)
        return pl.concat(predicting.by_model(each, model, transform, budget=budget) for each in recordings)

    def answer(
        self, predictions: pl.DataFrame, transform: Transform, settings: AnswerSettings
    ) -> tuple[pl.DataFrame, Tally]:
        whole = energy.with_energy(timeline.complete(predictions, min_state_s=settings.min_state_s), settings)
        return timeline.intervals(whole).drop("model", "day"), runs.tally(whole, StateTransform(**transform))

    def recorder(self, scoring: Scoring) -> StateRecorder:
        return StateRecorder(scoring)


def _notes_on_rates(slices: list[Slice[LogInfo]], transform: StateTransform) -> list[str]:
    notes = []
    if slow := [p.file for p in slices if p.info.period_ns * selection.LEAST_RATE_SHARE > transform.period_ns]:
        notes.append(f"Part of {min(slow)} is slower than {transform.rate_hz:g} Hz: trust its states less.")
    if any(0 < piece.info.period_ns < 0.9 * transform.period_ns for piece in slices):
        notes.append(f"Logs faster than {transform.rate_hz:g} Hz were averaged down to that rate.")
    return notes


def _notes_on_energy(slices: list[Slice[LogInfo]], settings: AnswerSettings, transform: StateTransform) -> list[str]:
    reasons = {
        "A": "the logs are in amperes. Set voltage_v and power_factor in the plant's file.",
        "%": "a drive's load is not power.",
        "": "the logs' column has no known unit. "
        + ("Give it with --unit." if transform.own_rates_hz else "Preprocess and train with --unit."),
    }
    notes, every = [], {piece.info.machine for piece in slices}
    for unit, reason in reasons.items():
        machines = sorted({piece.info.machine for piece in slices if piece.info.unit == unit})
        if machines and energy.watts_per_unit(unit, settings) is None:
            notes.append(
                f"No energy is given{f' for {listed(machines, most=10)}' * (len(machines) < len(every))}: {reason}"
            )
    return notes
