"""One machine's runs of one day, after a run's edits and predictions."""

from dataclasses import dataclass

import polars as pl

from millsight.artifacts.artifact import Part
from millsight.errors import UsageError
from millsight.readers.durations import SECOND
from millsight.state.answers.runs import LENGTH, SCHEMA
from millsight.state.history import merging, periods
from millsight.state.history.merging import DISPLACED, RUNS, TRACK
from millsight.state.history.planning import Edit
from millsight.state.signals.spans import ALL_TIME, Spans
from millsight.tasks.history import Scoring

_LEAST_DISPLACED = 60 * SECOND
"""Where one log follows another, their ends overlap by less."""


@dataclass(frozen=True)
class Day:
    """The day's runs, those that lie displaced under them, and those that ``--prune`` removed."""

    runs: pl.DataFrame
    displaced: pl.DataFrame
    pruned: pl.DataFrame


def is_edited(day: str, edit: Edit) -> bool:
    """Whether the edit prunes or moves any of this day's time."""
    if not day:
        return edit.pruned == ALL_TIME or any(track for track, *_ in edit.moved)
    start, end = periods.bounds_of(day)
    spans = [(first, last) for track, _, first, last in edit.moved if not track] + [edit.pruned or (0, 0)]
    return any(first < end and last > start for first, last in spans)


def merge(scoring: Scoring, machine: str, edit: Edit, stored: list[Part], predicted: list[Part]) -> Day:
    """Apply the edit to a day. New runs then lie over stored ones, and those over any that were displaced before."""
    new = scoring.staging.read(predicted, SCHEMA)
    old, under = (
        _joined(scoring, machine, [part for part in stored if part.table == table]) for table in (RUNS, DISPLACED)
    )
    if edit.set_aside:
        old = old.with_columns(pl.when("clocked").then("file").otherwise(pl.col("file").replace(edit.set_aside)))
    for track, file, start, end in edit.moved:
        span, is_its = Spans.of([start], [end]), (track == TRACK) & (pl.col("file") == file)
        if len(under):  # what lies under a run of the same name is another log's
            under = _vacated(under, is_its, span & ~Spans.of_rows(old.filter(is_its)))
        old = _vacated(old, is_its, span)
    pruned = merging.without(_inside(old, edit.pruned), merging.covered_by(new)) if edit.pruned else old.clear()
    if edit.pruned:
        old, under = (merging.without(each, merging.covered_by(_inside(each, edit.pruned))) for each in (old, under))
    runs = merging.overlay(old, new)
    if len(under):
        runs, under = merging.overlay(under, runs), merging.within(under, runs)
    if len(displaced := _displaced(old, new, edit)):
        under = merging.overlay(displaced, under)
    runs, under = (each.with_columns(machine=pl.lit(machine)) for each in (runs, under))
    return Day(_without_slivers(runs, scoring.model), under, pruned)


def _joined(scoring: Scoring, machine: str, parts: list[Part]) -> pl.DataFrame:
    """The runs that are stored under any of the machine's names."""
    runs = SCHEMA.to_frame()
    for part in parts:
        own = scoring.staging.read([part])
        if len(runs) and part.table == RUNS and part.group != parts[0].group and merging.contradict(runs, own):
            raise UsageError(
                f"`aliases` joins {parts[0].group} and {part.group} as {machine}, but their histories differ on "
                f"{part.period}. Remove the alias or, without it, --prune that time from one of them."
            )
        runs = merging.overlay(runs, own) if len(runs) else own
    return runs


def _vacated(runs: pl.DataFrame, is_its: pl.Expr, spans: Spans) -> pl.DataFrame:
    """The runs, less what the log that ``is_its`` picks had in these spans."""
    own = runs.filter(is_its)
    return pl.concat([runs.filter(~is_its), (~spans).cut(own)]) if len(own) else runs


def _inside(runs: pl.DataFrame, span: tuple[int, int]) -> pl.DataFrame:
    """The pieces of the runs in a span. Logs with no clock lie only in ``ALL_TIME``."""
    return runs if span == ALL_TIME else Spans.of(*zip(span)).cut(runs.filter("clocked"))


def _displaced(old: pl.DataFrame, new: pl.DataFrame, edit: Edit) -> pl.DataFrame:
    """The old runs that new ones of another log replace."""
    displaced, known = old.clear(), Spans.of_rows(old)
    for start, end, versions in edit.arrived:
        if known.touch([start], [end])[0]:
            others = Spans.of([start], [end]).cut(old.filter("clocked", ~pl.col("file").is_in(versions)))
            if others.select(LENGTH.sum()).item() >= _LEAST_DISPLACED:
                displaced = merging.overlay(displaced, merging.within(others, new))
    return displaced


def _without_slivers(runs: pl.DataFrame, model: str) -> pl.DataFrame:
    """Drop the fractions of a second that remain of another model's runs, where its grid ended just beyond ours."""
    is_old, joins = pl.col("model") != model, pl.col("start_ns") == pl.col("end_ns").shift()
    joins_old = (joins & is_old.shift()).fill_null(False) | (joins & is_old).shift(-1).fill_null(False)
    joins_new = (joins & ~is_old.shift()).fill_null(False) | (joins & ~is_old).shift(-1).fill_null(False)
    return runs.filter(~(is_old & (LENGTH < SECOND) & joins_new & ~joins_old))
