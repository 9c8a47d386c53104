"""One machine's tables from its runs. Only the days that changed, and those beside them, are read."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from itertools import groupby

import polars as pl

from millsight.artifacts.artifact import HISTORY, Part
from millsight.state.answers import energy, minutes, profile, runs, stops, timeline
from millsight.state.history import periods
from millsight.state.history.merging import DISPLACED, RUNS
from millsight.state.history.planning import Edit
from millsight.tasks.history import Scoring

TOTALS, _STOP_ENDS, _LEVELS = (f"{HISTORY}{name}" for name in ("totals", "stop_ends", "levels"))
_SUMMARIES = {
    TOTALS: energy.TOTALS,
    _STOP_ENDS: stops.PIECES,
    _LEVELS: pl.Schema({"machine": pl.String, "day": pl.Date, "start_ns": pl.Int64, "levels": runs.LEVELS}),
}
"""Tables with a few rows for each UTC day, from which all that spans the history is made."""


class Derivation:
    def __init__(self, scoring: Scoring, change: Edit, days: dict[str, Part], lost: set[str]) -> None:
        """``days`` are the parts of its runs. A ``lost`` day keeps what the tables said of it."""
        self._scoring, self._settings, self._change = scoring, scoring.settings, change
        self._days, self._clocked, self._lost = days, sorted(filter(None, days)), lost
        self._parts = {(part.table, part.period): part for part in change.stored if part.group == change.group}

    def stored(self, table: str, period: str = "", schema: pl.Schema | None = None) -> pl.DataFrame:
        """A table's stored rows for a period, under any of the machine's names."""
        parts = (part for part in self._change.stored if part.period == period and part.table == table)
        rows = self._scoring.staging.read(parts, schema or _SUMMARIES[table])
        return rows.with_columns(machine=pl.lit(self._change.group))

    def run(self, changed: set[str]) -> list[Part]:
        """Bring the tables up to date with the ``changed`` days, and give all their parts.

        ``intervals`` is stored by day; ``profile``, ``trace`` and ``stops`` by month; and the rest whole.
        """
        damaged = {part.period for part in self._change.damaged if part.table == RUNS}
        stale = self._beside(changed | self._lacking() | damaged - self._lost)
        before = {table: self.stored(table) for table in _SUMMARIES}
        redone = stale - self._lost if len(before[TOTALS]) else stale
        new: dict[str, list[pl.DataFrame]] = defaultdict(list)
        inner_stops = {}
        for month, group in groupby(sorted(stale), periods.month_of):
            days = set(group)
            whole, some = self._derive_month(month, days, redone), periods.is_among(pl.col("day"), days & redone)
            pieces = stops.pieces(whole, self._settings).filter(some)
            inner_stops[month] = stops.joined(pieces.filter(~stops.IS_AT_MIDNIGHT), self._settings)
            new[_STOP_ENDS].append(pieces.filter(stops.IS_AT_MIDNIGHT))
            new[TOTALS].append(energy.totals(whole.filter(some), self._settings))
            new[_LEVELS].append(_at_changes(whole.filter(some, runs.is_logged()), "day")[_SUMMARIES[_LEVELS].names()])

        after = {}
        for table, rows in before.items():
            rows = pl.concat([rows.filter(~periods.is_among(pl.col("day"), redone)), *new[table]])
            after[table] = rows.sort(pl.exclude("levels") if table == TOTALS else ["day", "start_ns"])
            self._put(table, after[table])
        self._put("daily", energy.daily(after[TOTALS], self._settings.tariff))
        self._put_levels(after[_LEVELS])
        self._put_stops(inner_stops, before[_STOP_ENDS], after[_STOP_ENDS], redone)
        return [part for (table, _), part in self._parts.items() if table not in (RUNS, DISPLACED)]

    def _beside(self, some: set[str]) -> set[str]:
        """These days, and the nearest day that has runs on either side of each."""
        days = self._clocked
        at = (i for day in filter(None, some) for i in (bisect_left(days, day) - 1, bisect_right(days, day)))
        return some | {days[i] for i in at if 0 <= i < len(days)}

    def _lacking(self) -> set[str]:
        """The days for which a derived part is missing, or was made with other settings."""

        def needed(day: str) -> set[tuple[str, str]]:
            month = periods.month_of(day)
            return {
                ("intervals", day),
                *((table, month) for table in ("profile", "trace", "stops")),
                *((table, "") for table in _SUMMARIES),
            }

        return {day for day in self._days if self._change.is_outdated or not needed(day) <= self._parts.keys()}

    def _derive_month(self, month: str, days: set[str], redone: set[str]) -> pl.DataFrame:
        """Write ``intervals``, ``profile`` and ``trace`` for some days. Gives the timeline in and beside them."""
        rows = self._scoring.staging.read(
            (self._days[day] for day in sorted(self._beside(days)) if day in self._days), runs.SCHEMA
        )
        whole = timeline.complete(rows.drop("minutes"), min_state_s=self._settings.min_state_s)
        intervals = timeline.intervals(energy.with_energy(whole, self._settings))
        of_day = periods.split(intervals, pl.col("day"))
        for day in days:
            self._put("intervals", of_day.get(day, intervals.clear()).drop("day"), day, is_kept=day in self._days)

        transform, days = self._scoring.transform, days & redone
        rows = rows.filter(periods.is_among(runs.DAY_OF_RUN, days))
        quarters = profile.of_runs(rows if transform["own_rates_hz"] else rows.filter(unit=transform["unit"]))
        self._replace("profile", month, days, self.stored("profile", month, profile.SCHEMA), quarters)
        earlier = self.stored("trace", month, minutes.TABLE)
        self._replace("trace", month, days, earlier, minutes.of_runs(rows, earlier))
        return whole

    def _replace(self, table: str, month: str, days: set[str], earlier: pl.DataFrame, new: pl.DataFrame) -> None:
        kept = earlier.filter(~periods.is_among(pl.col("start").dt.date(), days))
        rows = pl.concat([kept, new]).sort("start", maintain_order=True)
        self._put(table, rows, month, is_kept=len(rows) > 0 or self._has_runs_in(month))

    def _put_levels(self, by_day: pl.DataFrame) -> None:
        rows = _at_changes(by_day.sort("day", "start_ns", nulls_last=True)).drop_nulls("levels")
        valid_from = pl.when(pl.col("day").is_not_null()).then(timeline.as_time("start_ns"))
        rows = rows.select("machine", valid_from.alias("valid_from"), "levels").unnest("levels")
        self._put("levels", rows, is_kept=len(rows) > 0)

    def _put_stops(
        self, inner: dict[str, pl.DataFrame], ends_before: pl.DataFrame, ends: pl.DataFrame, redone: set[str]
    ) -> None:
        """A stop that runs past midnight is one row, in the month of its start."""
        old, new = (stops.joined(each, self._settings) for each in (ends_before, ends))
        day, key = pl.col("start").dt.date(), ["start", "end", "energy_kwh"]
        differing = pl.concat(a.join(b, key, "anti", nulls_equal=True) for a, b in ((old, new), (new, old)))
        of_month = periods.split(new, day, by_month=True)
        for month in {*inner, *periods.split(differing, day, by_month=True)}:
            kept = (
                self.stored("stops", month, new.schema)
                .filter(~periods.is_among(day, redone))
                .join(old, "start", "anti")
            )
            rows = pl.concat(
                [stops.priced(kept, self._settings), *(each.get(month, new.clear()) for each in (inner, of_month))]
            )
            self._put(
                "stops",
                rows.sort("start", maintain_order=True),
                month,
                is_kept=len(rows) > 0 or self._has_runs_in(month),
            )

    def _has_runs_in(self, month: str) -> bool:
        return any(periods.month_of(day) == month for day in self._days)

    def _put(self, table: str, rows: pl.DataFrame, period: str = "", *, is_kept: bool = True) -> None:
        self._parts.pop((table, period), None)
        if is_kept:
            self._parts[table, period] = self._scoring.staging.put_table(
                table, rows, group=self._change.group, period=period
            )


def _at_changes(rows: pl.DataFrame, *others: str) -> pl.DataFrame:
    """The rows whose ``levels``, or some others of their columns, are not those of the row before."""
    differs = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in ("levels", *others))
    return rows.filter(differs | (pl.int_range(pl.len()) == 0))
