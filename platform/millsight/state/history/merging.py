"""Laying new runs over stored ones, so that a machine has one state at each instant and no energy is gained or lost."""

import numpy as np
import polars as pl
from natsort import natsorted

from millsight.arrays import Bools
from millsight.artifacts.artifact import HISTORY, Extent, Part
from millsight.artifacts.staging import Staging
from millsight.readers.durations import SECOND
from millsight.state.answers.runs import DAY_OF_RUN, LENGTH, QUARTER_OF_RUN
from millsight.state.history import periods
from millsight.state.signals.overlaps import disagree
from millsight.state.signals.spans import Spans
from millsight.state.signals.trace import Trace
from millsight.state.signals.transform import QUARTER_HOUR, StateTransform

RUNS = f"{HISTORY}runs"
DISPLACED = f"{HISTORY}displaced"
"""Runs that another log lies over. They come back if that one moves away."""
TRACK = pl.when("clocked").then(pl.lit("")).otherwise("file").alias("track")
_SAME_INTEGRAL = 1e-4
_LIKE_LEVEL = 2
"""A part of a run is taken for the same readings if its mean is within this factor of the whole's."""


def put_runs(staging: Staging, machine: str, runs: pl.DataFrame, table: str = RUNS) -> list[Part]:
    return [
        staging.put_table(table, own, group=machine, period=day, extent=_extent(own))
        for day, own in periods.split(runs, DAY_OF_RUN).items()
    ]


def _extent(runs: pl.DataFrame) -> Extent:
    starts, ends = runs["start_ns"].to_numpy(), runs["end_ns"].to_numpy()
    return Extent(*(int(ns) / SECOND for ns in (starts.min(), ends.max(), (ends - starts).sum())))


def overlay(under: pl.DataFrame, over: pl.DataFrame) -> pl.DataFrame:
    """One machine's runs in order: all of ``over``, and of ``under`` the time that ``over`` does not cover."""
    kept = pl.concat([without(under, covered_by(over)), over])
    tracks = natsorted(kept.select(TRACK.unique()).to_series())
    return kept.sort(TRACK.cast(pl.Enum(tracks)), "start_ns")


def covered_by(runs: pl.DataFrame) -> dict[str, Spans]:
    """The time that runs cover, by track."""
    return {track: Spans.of_rows(own) for track, own in _by_track(runs).items()}


def without(runs: pl.DataFrame, removed: dict[str, Spans]) -> pl.DataFrame:
    """The runs, less the spans that are ``removed`` from each track."""
    own = ((~removed[track]).cut(own) if track in removed else own for track, own in _by_track(runs).items())
    return pl.concat([runs.clear(), *own])


def within(runs: pl.DataFrame, other: pl.DataFrame) -> pl.DataFrame:
    """The pieces of ``runs`` at the times that ``other`` runs cover."""
    spans = covered_by(other)
    return pl.concat(
        [runs.clear(), *(spans[track].cut(own) for track, own in _by_track(runs).items() if track in spans)]
    )


def contradict(runs: pl.DataFrame, other: pl.DataFrame) -> bool:
    """Whether two histories have unlike signals at the same times, for a quarter of an hour or more."""
    ours, theirs = (
        within(*pair).group_by(quarter=QUARTER_OF_RUN).agg(pl.sum("integral"), length=LENGTH.sum()).sort("quarter")
        for pair in ((runs, other), (other, runs))
    )
    return ours["length"].sum() >= QUARTER_HOUR and disagree(ours["integral"].to_numpy(), theirs["integral"].to_numpy())


def _by_track(runs: pl.DataFrame) -> dict[str, pl.DataFrame]:
    parts = runs.with_columns(TRACK).partition_by("track", as_dict=True, include_key=False)
    return {track: own for (track,), own in parts.items()}


def reconcile(
    new: pl.DataFrame, stored: pl.DataFrame, trace: Trace, transform: StateTransform, *, model: str
) -> pl.DataFrame:
    """A trace's new runs, corrected by what the stored runs know of the time around them.

    Beside readings that are gone, a model has less to go by than it had, so its earlier runs stand. And where a run is
    only partly scored again, the rest keeps the energy that the new runs do not account for. Neither holds near
    readings that have changed.
    """
    period, reach = transform.period_ns, transform.context_ns
    scored = Spans.of_rows(new)
    stored = stored.filter(_touching(scored.widened(reach), stored))
    if stored.is_empty():
        return new
    edges = np.flatnonzero(np.diff(~np.isnan(trace.signal), prepend=False, append=False))
    read, known = Spans.of(*((trace.start_tick + edges) * period).reshape(-1, 2).T), Spans.of_rows(stored)
    gone, fresh = (each & scored.widened(reach) for each in (known & ~read, read & ~known))
    sums = np.append(0, np.nancumsum(trace.signal, dtype=np.float64)) * (period / SECOND)

    def integrals(runs: pl.DataFrame) -> pl.Series:
        """Of the trace's signal over each run."""
        ticks = (runs["start_ns", "end_ns"].to_numpy() - trace.start_tick * period) / period
        return pl.Series(np.diff(np.interp(ticks, np.arange(len(sums)), sums))[:, 0])

    pieces = scored.cut(stored := stored.with_row_index())
    seen = pieces.select("index", length=LENGTH, expected="integral", found=integrals(pieces)).group_by("index").sum()
    stored = stored.join(seen, "index", maintain_order="left").with_columns(is_whole=pl.col("length") == LENGTH)
    stored = stored.filter(~_touching(_changed(stored).widened(reach), stored))

    is_near_gone = _touching(gone.widened(reach, to_multiples_of=QUARTER_HOUR), stored)
    has_its_levels = pl.col("levels").is_null() | pl.col("levels").hash().is_in(new["levels"].hash().unique().implode())
    stands = (
        (pl.col("model") == model) & has_its_levels & pl.Series(is_near_gone & ~_touching(fresh.widened(reach), stored))
    )
    standing, left_over = stored.filter(stands), pl.col("left_over") * LENGTH / LENGTH.sum().over("index")
    rest = (~scored).cut(stored.filter(~stands).with_columns(left_over=pl.col("integral") - pl.col("found")))
    owner = np.searchsorted(new["start_ns"], standing["start_ns"], side="right").clip(1) - 1
    renamed = standing.with_columns(
        pl.when("is_whole").then(new[name].gather(owner)).otherwise(name).alias(name)
        for name in ("file", "file_start_ns")
    )
    others = (~Spans.of_rows(standing)).cut(new)
    tables = (
        others.with_columns(integral=integrals(others)),
        renamed,
        rest.with_columns(integral=left_over, label=pl.lit(None, pl.String)),
    )
    return pl.concat(each[new.columns] for each in tables).sort("start_ns")


def _changed(stored: pl.DataFrame) -> Spans:
    """Where other readings were ``found`` than ``expected``. Part of a run counts only if no whole one adjoins it."""
    found, expected, is_whole = pl.col("found"), pl.col("expected"), pl.col("is_whole")
    is_alone = pl.Series(~_touching(Spans.of_rows(stored.filter(is_whole)).widened(1), stored))
    tolerance = pl.when(is_whole).then(_SAME_INTEGRAL).when(is_alone).then(1 - 1 / _LIKE_LEVEL)
    return Spans.of_rows(
        stored.filter((found - expected).abs() > tolerance * pl.max_horizontal(found.abs(), expected.abs()))
    )


def _touching(spans: Spans, runs: pl.DataFrame) -> Bools:
    return spans.touch(runs["start_ns"], runs["end_ns"])
