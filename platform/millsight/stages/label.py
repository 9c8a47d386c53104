"""Logs with no labels to a drafted labels file, and any labels file to the page on which to review it."""

import posixpath
import shutil
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import polars as pl
import safetensors.numpy

from millsight.errors import MillsightError, UsageError
from millsight.files import storage
from millsight.files.keys import key
from millsight.files.staging import Record
from millsight.files.stored import read_parquet
from millsight.outcome import Outcome
from millsight.report.review import SIGNATURE, review_page
from millsight.settings import Settings
from millsight.stages.scan import Scan, scan
from millsight.stages.spread import one_by_one, spread
from millsight.state.drafting import sheet, stretches
from millsight.state.drafting.adapting import adapt
from millsight.state.drafting.features import BEAT_HZ, SLOWEST_HZ, Scale
from millsight.state.drafting.labeller import Labeller, evenly
from millsight.state.drafting.network import to_bytes
from millsight.state.transform import SECOND, StateTransform
from millsight.task import Job, Unit
from millsight.vocabulary import STATES

_SAMPLED_UNITS = 16
"""Of each machine, to find the size of its signal."""
_TEACHING_UNITS, _REHEARSED_UNITS = 256, 48
_DRAFTING_COST = 5


def label(source: str, labels: str, settings: Settings, *, review: bool) -> Outcome:
    """With ``settings.start_from``, a labels file, its checked rows are kept and the draft learns from them.

    An existing ``labels`` is never written to: nothing shows for certain that no one has corrected it.
    """
    source, labels = storage.absolute(source), storage.absolute(labels)
    page, exists = posixpath.splitext(labels)[0] + ".html", storage.exists(labels)
    if not (exists and review):
        _require_new(labels)
    if review and storage.exists(page) and SIGNATURE not in storage.read_bytes(page, 0, 1000):
        raise MillsightError(f"{page} is not a review page, and will not be replaced. Move it, or rename the labels.")

    settings = settings.model_copy(update={"labels": labels if exists else settings.start_from})
    with _work_folder(labels) as folder, scan("state", source, folder, "results", settings) as read:
        _require_files_of_one_machine(read.all_units())
        labeller = Labeller(StateTransform(**read.arranged.transform), read.output.staging)
        outcome = Outcome(rejects=read.arranged.rejects, notes=read.manifest("results").notes)
        if exists:
            rows = sheet.read(labels, settings)
            outcome += Outcome(notes=[f"{labels} exists, so the page shows it and nothing was drafted."])
        else:
            rows, logged_ns = _draft(labeller, read, _checked_rows(settings))
            _require_new(labels)
            storage.write_bytes(labels, sheet.to_csv(rows))
            outcome += Outcome(files=[labels], facts=[_summary(rows, logged_ns)])
        if review:
            name, unit = posixpath.basename(labels), labeller.transform.unit
            text = review_page(
                rows, _doubts(labeller, read, rows), name=name, stored=storage.read_bytes(labels), unit=unit
            )
            storage.write_bytes(page, text.encode())
            outcome += Outcome(files=[page])
        return outcome


def _checked_rows(settings: Settings) -> pl.DataFrame:
    if not settings.start_from:
        return sheet.SCHEMA.to_frame()
    rows = sheet.read(settings.start_from, settings).filter(~pl.col("drafted"))
    if rows.is_empty():
        raise MillsightError(
            f"{settings.start_from} has no checked rows to learn from. Review it first, with --review."
        )
    return rows


def _draft(labeller: Labeller, read: Scan, checked: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """The label sheet, and how much time has data."""
    if (rate_hz := labeller.transform.rate_hz) < SLOWEST_HZ:
        raise MillsightError(
            f"Readings {1 / rate_hz:.3g} s apart do not show a machine's states. "
            f"Drafting needs one at least every {1 / SLOWEST_HZ:g} s: log faster, or write the labels yourself."
        )
    scales, cost = _scales(labeller, read), round(_DRAFTING_COST * max(BEAT_HZ / rate_hz, 1))
    tracks, units = sheet.Tracks(checked), [unit for unit in read.arranged.units if unit.group in scales]
    jobs = [
        Job(key("draft", unit.key), unit.cost * cost, (unit, scales[unit.group], _near(unit, tracks))) for unit in units
    ]
    if len(checked):
        labeller = replace(labeller, weights=_adapted(labeller, read, jobs))
    records = spread(one_by_one(labeller.draft), jobs, read.output, title="Drafting")
    rows = sheet.tidy(pl.concat([checked, *(_table(record, read) for record in records)]))
    if rows.is_empty():
        raise MillsightError("No state could be told anywhere in these logs. Check --columns with `millsight inspect`.")
    return rows, sum(record.facts["logged_ns"] for record in records)


def _adapted(labeller: Labeller, read: Scan, drafting: list[Job[tuple[Unit, Scale, pl.DataFrame]]]) -> bytes:
    rehearsed = {job.key for job in evenly(drafting, _REHEARSED_UNITS)}
    chosen = rehearsed | {job.key for job in evenly([job for job in drafting if len(job.item[2])], _TEACHING_UNITS)}
    jobs = [
        Job(key("lessons", job.key), job.cost, (*job.item, job.key in rehearsed))
        for job in drafting
        if job.key in chosen
    ]
    records = spread(one_by_one(labeller.gather_lessons), jobs, read.output, title="Learning from checked rows")
    parts = [
        safetensors.numpy.load(storage.read_bytes(read.output.url(name))) for each in records for name in each.files
    ]
    if not any(part["is_checked"].any() for part in parts):
        raise MillsightError("None of the checked rows falls on these logs. Give the SOURCE that they were made for.")
    return to_bytes(adapt({name: np.concatenate([part[name] for part in parts]) for name in parts[0]}))


def _scales(labeller: Labeller, read: Scan) -> dict[str, Scale]:
    of_machine = defaultdict(list)
    for unit in read.arranged.units:
        of_machine[unit.group].append(unit)
    units = [unit for own in of_machine.values() for unit in evenly(own, _SAMPLED_UNITS)]
    jobs = [Job(key("sample", unit.key), unit.cost, unit) for unit in units]
    records = spread(one_by_one(labeller.sample), jobs, read.output, title="Sizing up machines")
    samples = defaultdict(list)
    for unit, record in zip(units, records, strict=True):
        if record.parts[0].rows:
            samples[unit.group].append(record)
    return {
        machine: Scale.fit(np.concatenate([_table(record, read)["reading"] for record in own]))
        for machine, own in samples.items()
    }


def _doubts(labeller: Labeller, read: Scan, rows: pl.DataFrame) -> list[stretches.Stretch]:
    tracks = sheet.Tracks(rows)
    jobs = [Job(key("doubts", unit.key), unit.cost, (unit, _near(unit, tracks))) for unit in read.arranged.units]
    records = spread(one_by_one(labeller.find_doubts), jobs, read.output, title="Finding doubts")
    found = stretches.least_certain(each for record in records for each in stretches.from_table(_table(record, read)))
    if not found:
        raise MillsightError("The logs hold no data for the machines and times asked for.")
    return found


def _near(unit: Unit, tracks: sheet.Tracks) -> pl.DataFrame:
    on_clock = tracks.of("machine", unit.group)
    near = [on_clock[sheet.overlapping(on_clock, unit.about[0].start_ns, unit.about[-1].end_ns)]]
    return pl.concat(near + [tracks.of("file", name) for name in {piece.file for piece in unit.slices}]).drop("index")


def _table(record: Record, read: Scan) -> pl.DataFrame:
    return read_parquet(read.output.url(record.files[0]))


def _summary(rows: pl.DataFrame, logged_ns: int) -> dict[str, str]:
    by_state = np.bincount(rows["state"], rows["end_ns"] - rows["start_ns"], minlength=len(STATES))
    times = dict(zip(STATES, by_state, strict=True)) | {"left out": max(logged_ns - by_state.sum(), 0)}
    shares = {name: f"{ns / (3600 * SECOND):,.2f} h ({ns / logged_ns:.1%})" for name, ns in times.items() if ns}
    return {"model-labelled intervals": f"{rows['drafted'].sum():,}"} | shares


def _require_new(labels: str) -> None:
    if storage.exists(labels):
        raise UsageError(f"{labels} exists and may hold corrections. Add --review to check it, or choose a new name.")
    if not labels.lower().endswith(".csv"):
        raise UsageError(f"Drafted labels are CSV, so give {labels} a name that ends in .csv.")


def _require_files_of_one_machine(units: list[Unit]) -> None:
    owners: dict[str, str] = {}
    for unit in units:
        for piece in unit.slices:
            if not piece.facts["clocked"] and owners.setdefault(piece.file, unit.group) != unit.group:
                raise MillsightError(
                    f"{piece.file} has several machines and no clock, so a label cannot name one. Split it by machine."
                )


@contextmanager
def _work_folder(labels: str) -> Iterator[str]:
    """Beside the labels, where every node can reach it; hidden, in case that is inside SOURCE."""
    folder = f"{posixpath.dirname(labels)}/.labelling-{uuid.uuid4().hex}"
    try:
        yield folder
    finally:
        if storage.is_local(folder):
            shutil.rmtree(folder, ignore_errors=True)
        else:
            storage.remove([f"{folder}/{name}" for name in storage.names_under(folder)])
