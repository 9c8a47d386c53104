"""Logs with no labels to a drafted labels file, and any labels file to the page on which to review it."""

import posixpath
import shutil
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from millsight.artifacts.artifact import MANIFEST, Artifact, Manifest, Part
from millsight.artifacts.keys import key
from millsight.artifacts.output import claim
from millsight.artifacts.staging import Result
from millsight.cluster.mapping import map_tasks
from millsight.config.settings import MAX_GRID_HZ, LabelSettings, PreprocessSettings, TrainSettings
from millsight.errors import MillsightError, UsageError
from millsight.filesystems import storage
from millsight.outcome import Outcome
from millsight.pipelines.catalog import info_of, task_named
from millsight.pipelines.scan import Scan, scan
from millsight.pipelines.train import train
from millsight.readers.durations import SECOND
from millsight.readers.states import spelt
from millsight.report.review import SIGNATURE, Review, review_page
from millsight.state.answers.runs import is_logged
from millsight.state.drafting import outline, sheet, stretches, summary
from millsight.state.drafting.draft import SHIPPED
from millsight.state.drafting.labeller import Drafted, Labeller, evenly
from millsight.state.drafting.limits import doubt_after, doubt_before
from millsight.state.drafting.placing import has_states, require_files_of_one_machine
from millsight.state.models.drafter import Ratios
from millsight.state.models.ratios import BEAT_HZ, SLOWEST_HZ, Scale
from millsight.state.signals.levels import Histogram, Levels, find_levels, with_overrides
from millsight.state.signals.transform import StateTransform
from millsight.tasks.work import Job, Transform, WorkItem
from millsight.training.model import Model

_SAMPLED_UNITS = 16
"""Of each machine, to find the size of its signal."""
_TEACHING_UNITS, _REHEARSED_UNITS = 256, 48
_DRAFTING_COST = 5
ADAPTING = {"examples": 1000, "epochs": 1, "learning_rate": 1.5e-3}


class Draft(NamedTuple):
    rows: pl.DataFrame
    logged_ns: int
    doubts: dict[str, str]
    """For each machine, why it was drafted by its levels; empty if it was not."""


def label(source: str, labels: str, settings: LabelSettings, *, review: bool) -> Outcome:
    """With ``settings.start_from``, a labels file, its checked rows are kept and the draft learns from them.

    An existing ``labels`` is never written to: nothing shows for certain that no one has corrected it.
    """
    source, labels = storage.absolute(source), storage.absolute(labels)
    page, exists = posixpath.splitext(labels)[0] + ".html", storage.exists(labels)
    if not (exists and review):
        _require_new(labels)
    if review and storage.exists(page) and SIGNATURE not in storage.read_bytes(page, 0, 1000):
        raise MillsightError(f"{page} is not a review page, and will not be replaced. Move it, or rename the labels.")

    stored = storage.read_bytes(labels) if exists else b""
    given = labels if exists else settings.start_from
    rows = sheet.read(given, settings) if given else sheet.SCHEMA.to_frame()
    if given:  # time that is left out labels nothing, so a file of that alone cannot be matched with the logs
        has_labels = rows.is_empty() or rows.select(is_logged().any()).item()
        settings = settings.model_copy(update={"labels": given} if has_labels else {"skip": (*settings.skip, given)})
    with (
        _work_folder(labels) as folder,
        scan(task_named("state"), source, f"{folder}/logs", "results", settings, _own_rates(settings)) as read,
    ):
        require_files_of_one_machine(read.all_units())
        labeller = Labeller(
            drafter(SHIPPED, read.arranged.transform, {}), read.output.staging, sheet.Tracks(sheet.SCHEMA.to_frame())
        )
        outcome = Outcome(rejects=read.arranged.rejects, notes=read.manifest("results").notes)
        if exists:
            outcome += Outcome(notes=[f"{labels} exists, so the page shows it and nothing was drafted."])
        else:
            rows, logged_ns, doubts = _draft(labeller, read, _checked_rows(rows, settings), folder, settings)
            _require_new(labels)
            storage.write_bytes(labels, stored := sheet.to_csv(rows))
            outcome += Outcome(files=[labels], facts=[summary.shares(rows, logged_ns)], notes=summary.notes(doubts))
        if review:
            text = review_page(_review(labeller, read, rows, settings), posixpath.basename(labels), stored)
            storage.write_bytes(page, text.encode())
            outcome += Outcome(files=[page])
        return outcome


def _own_rates(settings: LabelSettings) -> Transform:
    """Each machine is drafted at its own rate, so that a slow meter costs the others nothing."""
    fastest = settings.grid_hz or MAX_GRID_HZ
    transform = StateTransform.derive(PreprocessSettings(), rate_hz=BEAT_HZ, unit="")
    return transform.model_copy(update={"own_rates_hz": (min(SLOWEST_HZ, fastest), fastest)}).model_dump(mode="json")


def _checked_rows(rows: pl.DataFrame, settings: LabelSettings) -> pl.DataFrame:
    rows = rows.filter(~pl.col("drafted"))
    if settings.start_from and rows.is_empty():
        raise MillsightError(
            f"{settings.start_from} has no checked rows to learn from. Review it first, with --review."
        )
    return rows


def _draft(labeller: Labeller, read: Scan, checked: pl.DataFrame, folder: str, settings: LabelSettings) -> Draft:
    scales, levels = _sizes(labeller, read, settings)
    labeller = replace(
        labeller, model=drafter(SHIPPED, read.arranged.transform, scales), tracks=sheet.Tracks(checked), levels=levels
    )
    periods: dict[str, int] = defaultdict(int)
    for piece in read.arranged.slices:
        periods[piece.info.machine] = min(filter(None, (periods[piece.info.machine], piece.info.period_ns)), default=0)
    doubts = {machine: doubt_before(own[-1], periods[machine]) for machine, own in levels.items()}
    units = [unit for unit in read.arranged.units if unit.group in levels]

    jobs = [
        Job(
            key("draft", unit.key),
            round(unit.cost * _DRAFTING_COST * max(BEAT_HZ * periods[unit.group] / SECOND, 1)),
            unit,
        )
        for unit in units
        if not doubts[unit.group]
    ]
    if len(checked) and jobs:
        labeller = replace(labeller, model=drafter(_adapted(labeller, jobs, folder), read.arranged.transform, scales))
    drafts = defaultdict(list)
    for job, result in zip(
        jobs, read.run(partial(labeller.draft, by_drafter=True), jobs, Drafted, title="Drafting"), strict=True
    ):
        drafts[job.item.group].append(result)
    taught = {unit.group for unit in units if has_states(unit, labeller.tracks)}  # there, a person overrules the levels
    doubts |= {
        name: doubt_after([each.agreement for each in own]) for name, own in drafts.items() if name not in taught
    }

    jobs = [Job(key("draft by levels", unit.key), unit.cost, unit) for unit in units if doubts[unit.group]]
    kept = read.run(partial(labeller.draft, by_drafter=False), jobs, Drafted, title="Drafting by levels")
    kept += [each for machine, own in drafts.items() if not doubts[machine] for each in own]
    rows = sheet.tidy(pl.concat([checked, *(read.output.staging.read(each.parts) for each in kept)]))
    if rows.is_empty():
        raise MillsightError("No state could be told anywhere in these logs. Check --columns with `millsight inspect`.")
    return Draft(rows, sum(each.logged_ns for each in kept), doubts)


def drafter(folder: str, transform: Transform, scales: dict[str, Scale]) -> Model:
    """For logs on this grid, and machines of these sizes."""
    info = info_of(stored := Artifact.open(folder, "model"))
    architecture = replace(info.architecture, view=Ratios(scales))
    return Model.load(stored, replace(info, architecture=architecture, transform=transform))


def _adapted(labeller: Labeller, drafting: list[Job[WorkItem]], folder: str) -> str:
    """Make a dataset of the checked minutes, and adapt the drafter to it as ``train --from`` does.

    It stays as it is if those are all in a plant's own states, or on machines that it does not draft.
    """
    shipped, rehearsed = Artifact.open(SHIPPED), {job.item.key for job in evenly(drafting, _REHEARSED_UNITS)}
    teaching = evenly([job for job in drafting if has_states(job.item, labeller.tracks)], _TEACHING_UNITS)
    chosen = rehearsed | {job.item.key for job in teaching}
    with claim(f"{folder}/lessons", "dataset") as output:
        gather, jobs = (
            partial(labeller.gather_lessons, output.staging, rehearsed),
            [job for job in drafting if job.item.key in chosen],
        )
        parts = [
            part
            for each in map_tasks(gather, jobs, Result, output, title="Learning from checked rows")
            for part in each.parts
        ]
        if not any(part.group == "checked" for part in parts):
            return SHIPPED
        output.commit(
            Manifest(kind="dataset", task="state", origin="real", settings=info_of(shipped).transform, parts=parts)
        )
    for name in (MANIFEST, *(part.name for part in shipped.manifest.parts)):  # to where every node can read it
        storage.write_bytes(f"{folder}/shipped/{name}", storage.read_bytes(f"{SHIPPED}/{name}"))
    settings = TrainSettings(start_from=f"{folder}/shipped", training={"drafter": ADAPTING})
    return train(output.folder, f"{folder}/adapted", settings).folder


def _sizes(labeller: Labeller, read: Scan, settings: LabelSettings) -> tuple[dict[str, Scale], dict[str, list[Levels]]]:
    """Each machine's scale and levels, from a sample of its readings."""
    of_machine, samples = defaultdict(list), defaultdict[str, list[Part]](list)
    for unit in read.arranged.units:
        of_machine[unit.group].append(unit)
    jobs = [
        Job(key("sample", unit.key), unit.cost, unit)
        for own in of_machine.values()
        for unit in evenly(own, _SAMPLED_UNITS)
    ]
    for job, result in zip(
        jobs, map_tasks(labeller.sample, jobs, Result, read.output, title="Sizing up machines"), strict=True
    ):
        if result.parts:
            samples[job.item.group] += result.parts
    scales, levels = {}, {}
    for machine, own in samples.items():
        readings, medians = (read.output.staging.read(own[kind::2]) for kind in (0, 1))
        scales[machine] = Scale.fit(readings["reading"].to_numpy())
        upright = medians.with_columns(pl.col("reading") * np.sign(scales[machine].size))
        found = find_levels(Histogram.of_sample(upright), unit=of_machine[machine][0].slices[0].info.unit)
        levels[machine] = with_overrides(found, machine, settings)
    return scales, levels


def _review(labeller: Labeller, read: Scan, rows: pl.DataFrame, settings: LabelSettings) -> Review:
    units, staging = read.arranged.units, read.output.staging
    gather = partial(replace(labeller, tracks=sheet.Tracks(rows)).gather_for_review, outline.step_ns(units))
    jobs = [Job(key("review", unit.key), unit.cost, unit) for unit in units]
    results = read.run(gather, jobs, Result, title="Finding doubts")
    listed = stretches.to_list(each for own in results for each in stretches.from_table(staging.read(own.parts[:1])))
    if not listed:
        raise MillsightError("The logs hold no data for the machines and times asked for.")
    return Review(
        rows,
        listed,
        outline=staging.read([own.parts[1] for own in results]),
        units={piece.info.machine: piece.info.unit for piece in read.arranged.slices},
        own_states=set(map(spelt, (*settings.state_map.values(), *settings.working_states))),
        timezone=settings.timezone,
    )


def _require_new(labels: str) -> None:
    if storage.exists(labels):
        raise UsageError(f"{labels} exists and may hold corrections. Add --review to check it, or choose a new name.")
    if not labels.lower().endswith(".csv"):
        raise UsageError(f"Drafted labels are CSV, so give {labels} a name that ends in .csv.")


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
