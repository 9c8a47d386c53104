"""One machine's rows, as they come out of a file, to readings that can be trusted."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from millsight.arrays import Floats, Ints
from millsight.errors import UnusableFileError
from millsight.readers import energy, faults, holding
from millsight.readers.faults import Fault

_NONE = np.empty((0, 2), np.int64)


@dataclass(frozen=True)
class Stretch:
    time_ns: Ints
    values: Floats
    unseen: Ints = field(default_factory=_NONE.copy)
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class Meter:
    """Checks one machine's rows block by block, and remembers what one block means for the next."""

    column: str
    unit: str
    is_on_change: bool | None
    """None until its first rows have shown it."""
    energy_form: str | None
    tally: Counter[str]
    _is_reversed: bool = False

    def read(self, time_ns: Ints, values: Floats) -> Stretch:
        """NaN marks a row with no reading. A column of energy, or a log written on change, must come whole."""
        is_break = np.isnan(values)
        breaks = time_ns[is_break]
        time_ns, values = _sorted(
            *((time_ns[~is_break], values[~is_break]) if len(breaks) else (time_ns, values)), self.tally
        )
        if self.unit == "J":
            return self._of_energy(time_ns, values)
        if not len(time_ns):
            return Stretch(time_ns, values)
        if self.is_on_change is None:
            self.is_on_change = holding.is_on_change(time_ns, values)
        checked = self._checked(time_ns, values)
        if not (self.is_on_change and len(checked.time_ns)):
            return checked
        time_ns, values, held_ns = holding.held_until_changed(checked.time_ns, checked.values, breaks)
        self.tally["hours_held"] += round(held_ns / 3.6e12)
        note = "it has a row only when the value changes, so each value was held until the file's next row"
        return Stretch(time_ns, values, faults=checked.faults, notes=[note])

    def _of_energy(self, time_ns: Ints, joules: Floats) -> Stretch:
        if len(time_ns) < 2:
            return Stretch(time_ns[:0], joules[:0])
        power = energy.power_of(time_ns, joules, self.tally, form=self.energy_form)
        note = f"{self.column} was read as " + ("a running total" if power.is_counter else "each interval's energy")
        note += "; --energy overrules that" * (not self.energy_form)
        checked = self._without_glitches(power.time_ns, power.watts, "W")
        return Stretch(checked.time_ns, checked.values, power.unseen, checked.faults, [note])

    def _checked(self, time_ns: Ints, values: Floats) -> Stretch:
        sound = self._without_glitches(time_ns, values, self.unit)
        time_ns, values, found = sound.time_ns, sound.values, sound.faults
        self._is_reversed = self._is_reversed or faults.is_reversed(values, self.unit)
        if self._is_reversed:
            detail = f"{self.column} is negative throughout, as from a reversed clamp, so its sign was turned"
            values, found = -values, [*found, Fault("reversed_clamp", int(time_ns[0]), int(time_ns[-1]), detail)]
        if not (runs := faults.stuck(time_ns, values, self.unit)):
            return Stretch(time_ns, values, faults=found)
        detail, is_kept = f"{self.column} was stuck on one reading; that time is left out", np.ones(len(values), bool)
        for run in runs:
            found.append(Fault("stuck_sensor", int(time_ns[run.start]), int(time_ns[run.stop - 1]), detail))
            is_kept[run.start + 1 : run.stop] = False
        self.tally["rows_stuck"] += int((~is_kept).sum())
        return Stretch(time_ns[is_kept], values[is_kept], faults=found)

    def _without_glitches(self, time_ns: Ints, values: Floats, unit: str) -> Stretch:
        if not (is_glitch := faults.glitches(time_ns, values, unit)).any():
            return Stretch(time_ns, values)
        self.tally["rows_implausible"] += int(is_glitch.sum())
        detail = f"{self.column} had readings far beyond what the machine draws, which are left out"
        found = Fault("glitch", int(time_ns[is_glitch][0]), int(time_ns[is_glitch][-1]), detail)
        return Stretch(time_ns[~is_glitch], values[~is_glitch], faults=[found])


def _sorted(time_ns: Ints, values: Floats, tally: Counter[str]) -> tuple[Ints, Floats]:
    """Sort by time, and average the rows that share one."""
    if (time_ns[1:] > time_ns[:-1]).all():
        return time_ns, values
    unique, slots, repeats = np.unique(time_ns, return_inverse=True, return_counts=True)
    means = np.bincount(slots, values) / repeats
    steps = np.diff(time_ns)
    revisits = np.count_nonzero(steps) + 1 - len(unique)
    conflicts = np.count_nonzero(~np.isclose(values, means[slots]))
    if min(revisits, conflicts) > max(10, len(steps) // 4) and np.count_nonzero(steps < 0) <= len(steps) // 10:
        raise UnusableFileError(
            "it runs through the same times again with other readings; if it holds several machines, name their "
            "column with --machine-column, and if its clock restarts, give each run a file"
        )
    tally["rows_repeated"] += len(time_ns) - len(unique)
    return unique, means
