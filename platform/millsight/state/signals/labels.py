"""A labels file, placed on the tracks that it speaks of."""

import numpy as np
import polars as pl

from millsight.arrays import Ints
from millsight.artifacts.slices import Slice
from millsight.config.settings import SourceSettings
from millsight.errors import MillsightError
from millsight.readers import read_state_labels
from millsight.readers.sources import source_file
from millsight.state.signals.logs import LogInfo

_MARK = ("start_ns", "end_ns", "state")


class Labels:
    def __init__(self, settings: SourceSettings) -> None:
        self.url, self.model_labelled = settings.labels, False
        self._by_machine: dict[str, Ints] = {}
        self._by_file: dict[str, Ints] = {}
        if self.url:
            rows = read_state_labels(source_file(self.url), timezone=settings.timezone, date_order=settings.date_order)
            self.model_labelled = bool(rows["drafted"].any())
            names = {name: settings.machine_named(name) for name in rows["machine"].drop_nulls().unique()}
            on_clock = rows.filter(pl.col("file").is_null()).with_columns(pl.col("machine").replace(names))
            self._by_machine = _marks_by("machine", on_clock)
            self._by_file = _marks_by("file", rows.filter(pl.col("file").is_not_null()))

    def of_track(self, machine: str | None, file_starts: dict[str, int]) -> Ints:
        """Rows of start, end and state in the track's own time. A track with no clock has no ``machine``."""
        marks: list[Ints] = [np.empty((0, 3), np.int64)]
        if machine is not None and machine.casefold() in self._by_machine:
            marks.append(self._by_machine[machine.casefold()])
        for name, start in file_starts.items():
            if name.casefold() in self._by_file:
                marks.append(self._by_file[name.casefold()] + np.array([start, start, 0]))
        return np.concatenate(marks)

    def name(self, file: str) -> bool:
        """Whether any label names this file."""
        return file.casefold() in self._by_file

    def __len__(self) -> int:
        return sum(len(marks) for marks in (*self._by_machine.values(), *self._by_file.values()))

    def mismatch(self, sample: Slice[LogInfo]) -> MillsightError:
        """Why none of the labels meets any data, as far as one slice shows."""
        machine, time = sample.info.machine, np.datetime64(sample.info.first_ns, "ns").astype("datetime64[s]")
        if machine.casefold() in self._by_machine and sample.info.clocked:
            start = np.datetime64(int(self._by_machine[machine.casefold()][:, 0].min()), "ns").astype("datetime64[s]")
            cause = f"{machine}'s log begins at {time} UTC and its labels at {start} UTC. Check --timezone."
        elif self._by_machine:
            cause = f"It names machines such as {min(self._by_machine)}; the logs have " + (
                f"{machine}." if sample.info.clocked else "no clock, so their labels need file,start_s,end_s,state."
            )
        else:
            cause = f"Its `file` is relative to SOURCE, like {sample.file}, and its times count from the file's start."
        return MillsightError(f"No label in {self.url} matches any data. {cause}")


def _marks_by(column: str, rows: pl.DataFrame) -> dict[str, Ints]:
    folded = rows.with_columns(pl.col(column).replace({name: name.casefold() for name in rows[column].unique()}))
    return {name: own.select(_MARK).cast(pl.Int64).to_numpy() for (name,), own in folded.group_by(column)}
