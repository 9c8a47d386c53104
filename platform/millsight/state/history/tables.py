"""Bringing one machine's parts up to date. Only the days that changed, and those beside them, are read."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from functools import reduce
from itertools import groupby

import polars as pl

from millsight.files.staging import Record
from millsight.files.stored import HISTORY, Part
from millsight.history import Change, Scoring, names_of, still_lost
from millsight.state import energy, profile, timeline
from millsight.state.history import merging, periods
from millsight.state.history.merging import RUNS, TRACK
from millsight.state.history.planning import Edit
from millsight.state.history.spans import EARLIEST, LATEST, Spans
from millsight.state.runs import DAY_OF_RUN, LENGTH, SCHEMA
from millsight.state.transform import SECOND

TOTALS = f"{HISTORY}totals"


@dataclass
class Update:
    scoring: Scoring
    change: Change
    pruned: list[pl.DataFrame] = field(default_factory=list)
    """The totals of what ``--prune`` removed."""

    def run(self, predicted: list[Part]) -> Record:
        days, changed = self._runs(predicted)
        lost = still_lost((part for part in self.change.damaged if part.table == RUNS), days.values())
        if days or (lost and not self._edit.pruned):
            parts = [*days.values(), *self._derived(days, changed, {part.period for part in lost})]
        else:
            parts = [part for part in self.change.stored if part.is_format_1 and not self._edit.pruned]
        return Record.of(parts, lost=names_of(lost), pruned=self._pruned_in_words())

    @property
    def _edit(self) -> Edit:
        edit: Edit = self.change.about
        return edit

    def _runs(self, predicted: list[Part]) -> tuple[dict[str, Part], set[str]]:
        """The part of each day that has runs, and the days that changed."""
        stored, new = defaultdict(list), defaultdict(list)
        for part in self.change.stored:
            if part.table == RUNS:
                stored[part.period].append(part)
        for part in predicted:
            new[part.period].append(part)
        days = {}
        for day in sorted({*stored, *new}):
            layers = stored[day] + new[day]
            if len(layers) == 1 and layers[0].group == self.change.group and not (stored[day] and self._is_edited(day)):
                days[day] = layers[0]
            else:
                parts = merging.put_runs(self.scoring.staging, self.change.group, self._merged(stored[day], new[day]))
                days |= {part.period: part for part in parts}
        return days, {day for day in {*stored, *new} if stored[day] != [days.get(day)]}

    def _is_edited(self, day: str) -> bool:
        edit = self._edit
        if not (edit.pruned or edit.moved) or not day:
            return edit.pruned == (EARLIEST, LATEST) or any(track for track, *_ in edit.moved)
        start, end = periods.bounds_of(day)
        spans = [(first, last) for track, _, first, last in edit.moved if not track] + [edit.pruned or (0, 0)]
        return any(first < end and last > start for first, last in spans)

    def _merged(self, stored: list[Part], predicted: list[Part]) -> pl.DataFrame:
        read, edit = self.scoring.staging.read, self._edit
        old = reduce(merging.overlay, (read([part]) for part in stored), SCHEMA.to_frame())
        new = read(predicted, SCHEMA)
        for track, file, start, end in edit.moved:
            if (is_its := old.select((track == TRACK) & (pl.col("file") == file)).to_series()).any():
                old = pl.concat([old.filter(~is_its), (~Spans.of([start], [end])).cut(old.filter(is_its))])
        if edit.pruned:
            span = Spans.of(*zip(edit.pruned))
            can_go = old["clocked"] | (edit.pruned == (EARLIEST, LATEST))
            removed = merging.without(span.cut(old.filter(can_go)), merging.covered_by(new))
            self.pruned.append(energy.totals(energy.with_energy(removed, self.scoring.settings), self.scoring.settings))
            old = pl.concat([old.filter(~can_go), (~span).cut(old.filter(can_go))])
        merged = merging.overlay(old, new).with_columns(machine=pl.lit(self.change.group))
        return _without_slivers(merged, self.scoring.model)

    def _derived(self, days: dict[str, Part], changed: set[str], lost: set[str]) -> list[Part]:
        """``intervals`` by day, ``profile`` by month, and the totals. A lost day keeps what they said of it."""
        machine, settings, put = self.change.group, self.scoring.settings, self.scoring.staging.put_table
        own = {(part.table, part.period): part for part in self.change.stored if part.group == machine}
        clocked = sorted(filter(None, days))

        def beside(some: set[str]) -> set[str]:
            at = (i for day in filter(None, some) for i in (bisect_left(clocked, day) - 1, bisect_right(clocked, day)))
            return some | {clocked[i] for i in at if 0 <= i < len(clocked)}

        lacking = {
            day
            for day in days
            if self._edit.is_outdated
            or not {("intervals", day), ("profile", periods.month_of(day)), (TOTALS, "")} <= own.keys()
        }
        stale = beside(changed | lacking | {part.period for part in self.change.damaged if part.table == RUNS} - lost)
        totals = [self._kept(own.get((TOTALS, "")), pl.col("day"), stale - lost, energy.TOTALS)]
        for month, group in groupby(sorted(stale), periods.month_of):
            some = set(group)
            runs = self.scoring.staging.read((days[day] for day in sorted(beside(some)) if day in days), SCHEMA)
            whole = energy.with_energy(timeline.complete(runs, min_state_s=settings.min_state_s), settings)
            intervals = periods.split(timeline.intervals(whole), pl.col("day"))
            for day in some:
                own.pop(("intervals", day), None)
                if day in days:
                    rows = intervals.get(day, next(iter(intervals.values())).clear()).drop("day")
                    own["intervals", day] = put("intervals", rows, group=machine, period=day)

            some -= lost if (TOTALS, "") in own else set()
            totals.append(energy.totals(whole.filter(periods.is_among(pl.col("day"), some)), settings))
            kept = self._kept(own.pop(("profile", month), None), pl.col("start").dt.date(), some, profile.SCHEMA)
            new = profile.of_runs(runs.filter(periods.is_among(DAY_OF_RUN, some)), unit=self.scoring.transform["unit"])
            rows = pl.concat([kept, new]).sort("start", maintain_order=True)
            if len(rows) or any(periods.month_of(day) == month for day in days):
                own["profile", month] = put("profile", rows, group=machine, period=month)

        rows = pl.concat(totals).sort("day", "date", "state")
        own[TOTALS, ""] = put(TOTALS, rows, group=machine)
        own["daily", ""] = put("daily", energy.daily(rows, settings.tariff), group=machine)
        return [part for (table, _), part in own.items() if table != RUNS]

    def _kept(self, part: Part | None, day: pl.Expr, stale: set[str], schema: pl.Schema) -> pl.DataFrame:
        return self.scoring.staging.read([part] if part else [], schema).filter(~periods.is_among(day, stale))

    def _pruned_in_words(self) -> list[str]:
        removed = pl.concat([energy.TOTALS.to_frame(), *self.pruned])
        if removed["hours"].sum() < 1 / 3600:
            return []
        kwh = f" and {removed['energy_kwh'].sum():,.2f} kWh" * bool(removed["energy_kwh"].count())
        dates = " to ".join(dict.fromkeys(map(str, (removed["date"].min(), removed["date"].max()))))
        when = f", {dates}" * bool(removed["date"].count())
        return [f"{removed['hours'].sum():,.2f} h{kwh} of {self.change.group}{when}"]


def _without_slivers(runs: pl.DataFrame, model: str) -> pl.DataFrame:
    """Another model's grid may end a moment beyond this one's. That moment alone is not worth an interval."""
    is_old, joins = pl.col("model") != model, pl.col("start_ns") == pl.col("end_ns").shift()
    joins_old = (joins & is_old.shift()).fill_null(False) | (joins & is_old).shift(-1).fill_null(False)
    joins_new = (joins & ~is_old.shift()).fill_null(False) | (joins & ~is_old).shift(-1).fill_null(False)
    return runs.filter(~(is_old & (LENGTH < SECOND) & joins_new & ~joins_old))
