"""Bringing one machine's parts up to date. Only the days that changed, and those beside them, are read."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby

import polars as pl

from millsight.artifacts.artifact import HISTORY, Part
from millsight.state.answers import energy, profile, timeline
from millsight.state.answers.runs import DAY_OF_RUN, SCHEMA
from millsight.state.history import merging, periods
from millsight.state.history.days import is_edited, merge
from millsight.state.history.merging import DISPLACED, RUNS
from millsight.state.history.planning import Edit
from millsight.state.history.spans import EARLIEST, LATEST
from millsight.tasks.history import Scoring, Updated, names_of, still_lost

TOTALS = f"{HISTORY}totals"


@dataclass
class Update:
    scoring: Scoring
    change: Edit
    pruned: list[pl.DataFrame] = field(default_factory=list)
    """The totals of what ``--prune`` removed."""

    def run(self) -> Updated:
        days, displaced, changed = self._runs()
        lost = still_lost((part for part in self.change.damaged if part.table == RUNS), days.values())
        dropped = {part.period for part in lost if self._is_pruned(part.period)}
        if emptied := dropped - days.keys():
            self.pruned.append(self._stored(TOTALS, "", energy.TOTALS).filter(periods.is_among(pl.col("day"), emptied)))
        lost = [part for part in lost if part.period not in dropped]
        if days or lost:
            parts = [*days.values(), *displaced, *self._derived(days, changed, {part.period for part in lost})]
        else:
            parts = [part for part in self.change.stored if part.is_format_1 and not self.change.pruned]
        return Updated(parts=parts, lost=names_of(lost), pruned=self._pruned_in_words())

    def _runs(self) -> tuple[dict[str, Part], list[Part], set[str]]:
        """The part of each day that has runs, the parts of displaced runs, and the days that changed."""
        machine, edit, settings = self.change.group, self.change, self.scoring.settings
        stored, new = defaultdict(list), defaultdict(list)
        for part in self.change.stored:
            if part.table in (RUNS, DISPLACED):
                stored[part.period].append(part)
        for part in self.change.predicted:
            new[part.period].append(part)
        parts, changed = [], set()
        for day in sorted({*stored, *new}):
            own = stored[day] + new[day]
            is_alone = sum(part.table == RUNS for part in own) == 1 and all(part.group == machine for part in own)
            if not is_alone or (stored[day] and is_edited(day, edit)):
                merged = merge(self.scoring, machine, edit, stored[day], new[day])
                own = merging.put_runs(self.scoring.staging, machine, merged.runs)
                if len(merged.displaced):
                    own += merging.put_runs(self.scoring.staging, machine, merged.displaced, DISPLACED)
                if len(merged.pruned):
                    self.pruned.append(energy.totals(energy.with_energy(merged.pruned, settings), settings))
            parts += own
            changed |= {day} if set(names_of(own)) != set(names_of(stored[day])) else set()
        days = {part.period: part for part in parts if part.table == RUNS}
        return days, [part for part in parts if part.table == DISPLACED], changed

    def _is_pruned(self, day: str) -> bool:
        span, (start, end) = self.change.pruned, periods.bounds_of(day) if day else (EARLIEST, LATEST)
        return bool(span and span[0] <= start and end <= span[1])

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
            if self.change.is_outdated
            or not {("intervals", day), ("profile", periods.month_of(day)), (TOTALS, "")} <= own.keys()
        }
        stale = beside(changed | lacking | {part.period for part in self.change.damaged if part.table == RUNS} - lost)
        stored_totals = self._stored(TOTALS, "", energy.TOTALS)
        totals = [self._kept(stored_totals, pl.col("day"), stale - lost)]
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

            some -= lost if len(stored_totals) else set()
            totals.append(energy.totals(whole.filter(periods.is_among(pl.col("day"), some)), settings))
            own.pop(("profile", month), None)
            kept = self._kept(self._stored("profile", month, profile.SCHEMA), pl.col("start").dt.date(), some)
            new = profile.of_runs(runs.filter(periods.is_among(DAY_OF_RUN, some)), unit=self.scoring.transform["unit"])
            rows = pl.concat([kept, new]).sort("start", maintain_order=True)
            if len(rows) or any(periods.month_of(day) == month for day in days):
                own["profile", month] = put("profile", rows, group=machine, period=month)

        rows = pl.concat(totals).sort("day", "date", "state")
        own[TOTALS, ""] = put(TOTALS, rows, group=machine)
        own["daily", ""] = put("daily", energy.daily(rows, settings.tariff), group=machine)
        return [part for (table, _), part in own.items() if table not in (RUNS, DISPLACED)]

    def _stored(self, table: str, period: str, schema: pl.Schema) -> pl.DataFrame:
        """Under any of the machine's names."""
        parts = (part for part in self.change.stored if part.period == period and part.table == table)
        return self.scoring.staging.read(parts, schema)

    def _kept(self, rows: pl.DataFrame, day: pl.Expr, stale: set[str]) -> pl.DataFrame:
        return rows.filter(~periods.is_among(day, stale)).with_columns(machine=pl.lit(self.change.group))

    def _pruned_in_words(self) -> list[str]:
        removed = pl.concat([energy.TOTALS.to_frame(), *self.pruned]).filter(pl.col("state") >= 0)
        if removed["hours"].sum() < 1 / 3600:
            return []
        kwh = f" and {removed['energy_kwh'].sum():,.2f} kWh" * bool(removed["energy_kwh"].count())
        dates = " to ".join(dict.fromkeys(map(str, (removed["date"].min(), removed["date"].max()))))
        when = f", {dates}" * bool(removed["date"].count())
        return [f"{removed['hours'].sum():,.2f} h{kwh} of {self.change.group}{when}"]
