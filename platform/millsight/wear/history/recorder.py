"""The wear task's rules for its history, which is keyed by tool and cut."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from millsight.artifacts.artifact import Extent, Manifest, Part
from millsight.artifacts.keys import key
from millsight.artifacts.staging import Result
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
    still_lost,
)
from millsight.tasks.protocol import Task
from millsight.tasks.work import Job
from millsight.training.metrics import Tally, metrics
from millsight.training.model import Model
from millsight.vocabulary import STAGES, UNLABELLED
from millsight.wear.answers.actions import tool_table
from millsight.wear.history import planning, records, upkeep
from millsight.wear.history.records import ANSWERS, CUTS, LATEST, SCHEMA, ToolItem
from millsight.wear.signals import numbering
from millsight.wear.signals.cuts import WearTransform
from millsight.wear.signals.tool import History
from millsight.wear.signals.upkeep import Upkeep

_ESTIMATES = [name for name in ANSWERS if name not in ("file", "tool", "cut", "label", "measured_um")]
_STANDING = {
    "limit_um": pl.Float64,
    "last_measured_cut": pl.Int64,
    "last_measured_um": pl.Float64,
    "age": pl.Int64,
    "is_replaced": pl.Boolean,
    "is_unread": pl.Boolean,
}


@dataclass(frozen=True)
class Conclusion:
    cuts: list[Part]
    latest: list[Part]
    """The table of each tool's latest cut, as the last run left it."""
    upkeep: dict[str, Upkeep]
    rejects: list[str]


@dataclass(frozen=True)
class WearRecorder:
    task: Task[Any]
    scoring: Scoring
    primary: str = CUTS

    def restore(self, before: Manifest, change: Change) -> Result:
        """The answers come back from ``cuts``, and the statistics when a cut is next read."""
        rows = self.scoring.staging.read((part for part in change.stored if part.table == "cuts"), ANSWERS)
        if "model" not in rows:
            rows = rows.with_columns(model=pl.lit(before.details["arch"]))
        sizes = {name: int(fingerprint.partition("-")[0]) for name, fingerprint in before.inputs.items()}
        rows = rows.with_columns(size=pl.col("file").replace_strict(sizes, default=None, return_dtype=pl.Int64))
        rows = pl.concat([SCHEMA.to_frame(), rows.with_columns(is_replacement=False)], how="diagonal")
        return Result(parts=self._put(change.group, rows))

    def plan(self, source: Source, past: Past) -> Plan:
        return planning.plan(self.scoring, source, past)

    def predict(self, unit: ToolItem, load: Callable[[], Model]) -> Predicted:
        """Stored statistics stand in for the earlier cuts, and so give the tool its baseline."""
        scoring, transform, model = self.scoring, WearTransform(**self.scoring.transform), load()
        (new,), stored = self.task.assemble(unit, scoring.transform), records.read(scoring.staging, unit.stored)
        earlier = stored.filter(records.is_readable(transform), ~pl.col("cut").is_in(new.cuts.tolist()))
        predictions = self.task.predict([_with_earlier(new, earlier)], model, scoring.settings, budget=None)
        read = pl.DataFrame(
            {
                "cut": new.cuts,
                "size": [piece.info.size for piece in unit.slices],
                "digest": [cut.digest for cut in unit.about],
                "statistics": new.statistics.tolist(),
            },
            {name: SCHEMA[name] for name in ("cut", "size", "digest", "statistics")},
        )
        if unit.since is not None:
            read = pl.concat([read, earlier.filter(pl.col("cut") >= unit.since)[read.columns]])
        predictions = predictions.join(read, "cut", "semi", maintain_order="left")
        rows, tally = self.task.answer(predictions, scoring.transform, scoring.settings)
        rows = rows.join(read, "cut", maintain_order="left").with_columns(
            model=pl.lit(scoring.model), read_as=pl.lit(records.read_as(transform)), scored_with=pl.lit(scoring.key)
        )
        is_late = min([*new.cuts, *earlier["cut"]]) > transform.latest_start
        has_lost_baseline = is_late and len(stored) > 0 and stored["cut"][0] <= transform.latest_start
        is_standing = has_lost_baseline and unit.upkeep == Upkeep()
        rows = _with_stored(rows, stored, standing=[scoring.model, model.info.arch] if is_standing else [])
        return Predicted(rows.select(pl.mean("confidence")).item(), tally, parts=self._put(unit.group, rows))

    def update(self, change: Change) -> Updated:
        staging = self.scoring.staging
        stored = records.read(staging, [part for part in change.stored if part.table == CUTS])
        rows, pruned = records.read(staging, change.predicted), []
        if not self.scoring.prune:
            rows = records.overlay(stored, rows)
        elif len(gone := stored.join(rows, "digest", "anti").join(rows, ["cut", "file"], "anti")):
            pruned = [f"{len(gone):,} cuts of {change.group}, from cut {gone['cut'][0]} to cut {gone['cut'][-1]}"]
        parts = self._put(change.group, rows := rows.with_columns(tool=pl.lit(change.group)))
        lost = names_of(still_lost((part for part in change.damaged if part.table == CUTS), parts))
        answers = [staging.put_table("cuts", rows[ANSWERS.names()], group=change.group)] if parts else []
        return Updated(parts=[*parts, *answers], lost=lost, pruned=pruned)

    def conclusions(self, parts: list[Part], past: Past, plan: Plan) -> list[Job[Conclusion]]:
        own, earlier = [part for part in parts if part.table == CUTS], past.table(LATEST)
        item = Conclusion(own, earlier, upkeep.stored(plan.details), plan.rejects)
        return [Job(key("conclude", names_of(own), item.upkeep, item.rejects, self._limit_um), cost_of(earlier), item)]

    def conclude(self, item: Conclusion) -> Concluded:
        staging = self.scoring.staging
        latest = records.latest(staging, item.cuts, item.latest)
        rejects = defaultdict(list)
        for name in item.rejects:
            rejects[numbering.kind_of(name)].append(name)
        standings = [_standing(row, item.upkeep.get(row["tool"], Upkeep()), rejects) for row in latest.to_dicts()]
        rows = latest[ANSWERS.names()].hstack(pl.DataFrame(standings, _STANDING, orient="row"))
        tools = tool_table(rows.with_columns(pl.col("limit_um").fill_null(self._limit_um)))
        return Concluded(parts=[staging.put_table("tools", tools), staging.put_table(LATEST, latest)])

    def scores(self, tally: Tally) -> dict[str, Any]:
        return metrics(tally, STAGES)

    @property
    def _limit_um(self) -> float:
        return WearTransform(**self.scoring.transform).limit_um(self.scoring.settings)

    def _put(self, tool: str, rows: pl.DataFrame) -> list[Part]:
        if rows.is_empty():
            return []
        extent = Extent(rows["cut"][0], rows["cut"][-1], len(rows))
        return [self.scoring.staging.put_table(CUTS, rows[SCHEMA.names()].cast(SCHEMA), group=tool, extent=extent)]


def _standing(latest: dict[str, Any], known: Upkeep, rejects: dict[str, list[str]]) -> tuple[Any, ...]:
    """The columns of ``_STANDING``: what the tool's action rests on besides its latest cut's answers."""
    shift, file = known.shift_at(latest["cut"]), latest["file"]
    measured = {latest["last_measured_cut"]: latest["last_measured_um"]} | known.measured
    cut = max((cut for cut in measured if cut is not None and known.shift_at(cut) == shift), default=None)
    is_replaced = records.is_retired(latest["tool"]) or latest["cut"] + 1 in known.changes
    is_unread = any(numbering.is_later(name, than=file) for name in rejects.get(numbering.kind_of(file), []))
    wear_um = None if cut is None else measured[cut]
    return known.limit_um, cut, wear_um, latest["cut"] - shift, is_replaced, is_unread


def _with_earlier(new: History, earlier: pl.DataFrame) -> History:
    """The new cuts' history with the stored cuts added, which have no windows and no labels."""
    cuts = np.append(new.cuts, earlier["cut"]).astype(np.int64)
    order, count = np.argsort(cuts), len(earlier)
    files, windows = [*new.files, *earlier["file"]], [*new.windows, *[np.empty((0, 0), np.float32)] * count]
    statistics = earlier["statistics"].list.to_array(len(new.names)).to_numpy()
    return replace(
        new,
        files=[files[position] for position in order],
        cuts=cuts[order],
        statistics=np.concatenate([new.statistics, statistics])[order],
        windows=[windows[position] for position in order] if new.windows else [],
        wear_um=np.append(new.wear_um, np.full(count, np.nan))[order],
        stages=np.append(new.stages, np.full(count, UNLABELLED))[order],
    )


def _with_stored(rows: pl.DataFrame, stored: pl.DataFrame, *, standing: list[str]) -> pl.DataFrame:
    """An unchanged cut keeps its measurement, and any estimate of a ``standing`` model, made with a better baseline."""

    def old(name: str) -> pl.Expr:
        return pl.col(f"{name}_old")

    is_changed = ((old("read_as") == pl.col("read_as")) & (old("digest") != pl.col("digest"))).fill_null(False)
    return rows.join(
        stored.rename(lambda name: f"{name}_old"), left_on="cut", right_on="cut_old", how="left", maintain_order="left"
    ).with_columns(
        *(pl.col(name).fill_null(pl.when(~is_changed).then(old(name))) for name in ("label", "measured_um")),
        *(
            pl.when(~is_changed & old("model").is_in(standing)).then(old(name)).otherwise(name).alias(name)
            for name in _ESTIMATES
        ),
        is_replacement=is_changed | old("is_replacement").fill_null(False),
    )
