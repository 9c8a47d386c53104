"""Bringing one machine's runs up to date. Only the days that changed are read."""

from collections import defaultdict
from dataclasses import dataclass, field

import polars as pl

from millsight.artifacts.artifact import Part
from millsight.state.answers import energy
from millsight.state.answers.runs import is_logged
from millsight.state.history import merging, periods
from millsight.state.history.days import is_edited, merge
from millsight.state.history.deriving import TOTALS, Derivation
from millsight.state.history.merging import DISPLACED, RUNS
from millsight.state.history.planning import Edit
from millsight.state.signals.spans import ALL_TIME
from millsight.tasks.history import Scoring, Updated, names_of, still_lost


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
        lost = [part for part in lost if part.period not in dropped]
        derivation = Derivation(self.scoring, self.change, days, {part.period for part in lost})
        if emptied := dropped - days.keys():
            self.pruned.append(derivation.stored(TOTALS).filter(periods.is_among(pl.col("day"), emptied)))
        if days or lost:
            parts = [*days.values(), *displaced, *derivation.run(changed)]
        else:
            parts = [part for part in self.change.stored if part.is_format_1 and not self.change.pruned]
        return Updated(parts=parts, lost=names_of(lost), pruned=self._pruned_in_words())

    def _runs(self) -> tuple[dict[str, Part], list[Part], set[str]]:
        """The part of each day that has runs, the parts of displaced runs, and the days that changed."""
        machine, edit = self.change.group, self.change
        stored, new = defaultdict(list), defaultdict(list)
        for part in edit.stored:
            if part.table in (RUNS, DISPLACED):
                stored[part.period].append(part)
        for part in edit.predicted:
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
                    self.pruned.append(energy.totals(merged.pruned, self.scoring.settings))
            parts += own
            if set(names_of(own)) != set(names_of(stored[day])):
                changed.add(day)
        days = {part.period: part for part in parts if part.table == RUNS}
        return days, [part for part in parts if part.table == DISPLACED], changed

    def _is_pruned(self, day: str) -> bool:
        """Whether ``--prune`` covers the whole of this day."""
        span, (start, end) = self.change.pruned, periods.bounds_of(day) if day else ALL_TIME
        return bool(span and span[0] <= start and end <= span[1])

    def _pruned_in_words(self) -> list[str]:
        removed = pl.concat([energy.TOTALS.to_frame(), *self.pruned]).filter(is_logged())
        if removed["hours"].sum() < 1 / 3600:
            return []
        kwh = f" and {removed['energy_kwh'].sum():,.2f} kWh" * bool(removed["energy_kwh"].count())
        dates = " to ".join(dict.fromkeys(map(str, (removed["date"].min(), removed["date"].max()))))
        when = f", {dates}" * bool(removed["date"].count())
        return [f"{removed['hours'].sum():,.2f} h{kwh} of {self.change.group}{when}"]
