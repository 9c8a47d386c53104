"""A labels file and the logs' own statuses, placed on the tracks that they speak of."""

import numpy as np
import polars as pl

from millsight.arrays import Ints
from millsight.artifacts.slices import Slice
from millsight.config.settings import SourceSettings
from millsight.errors import MillsightError, UsageError
from millsight.readers import read_state_labels
from millsight.readers.names import listed
from millsight.readers.sources import source_file
from millsight.state.signals.logs import LogInfo
from millsight.state.signals.selection import rows_with_present_names
from millsight.vocabulary import NO_DATA, UNSEEN

MOST_STATES = 32
_MARK = ("start_ns", "end_ns", "state")


def read_labels(url: str, settings: SourceSettings, *, keep_left_out: bool = False) -> pl.DataFrame:
    options = settings.model_dump(include={"timezone", "date_order", "state_map"})
    return read_state_labels(source_file(url), keep_left_out=keep_left_out, **options)


class Labels:
    def __init__(self, settings: SourceSettings, slices: list[Slice[LogInfo]], known: tuple[str, ...]) -> None:
        """``states`` are those that are ``known``, and then any others that the labels name."""
        self.url = settings.labels
        rows = read_labels(self.url, settings) if self.url else None
        named = {status.state for piece in slices for status in piece.info.statuses} - {NO_DATA}
        self.states = (*known, *sorted(named.union([] if rows is None else rows["state"].unique()) - set(known)))
        if len(self.states) > MOST_STATES:
            raise MillsightError(
                f"The labels name {len(self.states) - len(known):,} states of their own, past the limit of "
                f"{MOST_STATES - len(known)}: {listed(self.states[len(known) :], most=5)}. Join some with --state-map."
            )
        self._codes = {state: code for code, state in enumerate(self.states)} | {NO_DATA: UNSEEN}
        self._by_machine: dict[str, Ints] = {}
        self._by_file: dict[str, Ints] = {}
        self.model_labelled = rows is not None and bool(rows["drafted"].any())
        if rows is not None:
            rows = rows.with_columns(pl.col("state").replace_strict(self._codes, return_dtype=pl.Int8))
            on_clock = rows_with_present_names(rows.filter(pl.col("file").is_null()), settings)
            self._by_machine = _marks_by("machine", on_clock)
            self._by_file = _marks_by("file", rows.filter(pl.col("file").is_not_null()))
            if not settings.timezone:
                self._require_a_zone(on_clock.filter(~pl.col("zoned")), slices)

    def of_track(self, track: list[Slice[LogInfo]], file_starts: dict[str, int]) -> Ints:
        """Rows of start, end and state in the track's own time. Later ones prevail."""
        statuses = [(each.start_ns, each.end_ns, self._codes[each.state]) for p in track for each in p.info.statuses]
        marks: list[Ints] = [np.array(statuses, np.int64).reshape(-1, 3)]
        if track[0].info.clocked and (machine := track[0].info.machine.casefold()) in self._by_machine:
            marks.append(self._by_machine[machine])
        for name, start in file_starts.items():
            if name.casefold() in self._by_file:
                marks.append(self._by_file[name.casefold()] + np.array([start, start, 0]))
        every: Ints = np.concatenate(marks)
        return np.take(every, np.argsort(every[:, 2] == UNSEEN, kind="stable"), axis=0)

    def names_file(self, file: str) -> bool:
        """Whether any label names this file."""
        return file.casefold() in self._by_file

    def __len__(self) -> int:
        return sum(len(marks) for marks in (*self._by_machine.values(), *self._by_file.values()))

    def mismatch(self, sample: Slice[LogInfo]) -> MillsightError:
        """The error for labels of which none meets any data, with the likely cause as one slice shows it."""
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

    def _require_a_zone(self, without_zone: pl.DataFrame, slices: list[Slice[LogInfo]]) -> None:
        """Times with no zone are taken as UTC, which is right only if the logs' are taken so too."""
        machines = {name.casefold() for name in without_zone["machine"].unique()}
        if zoned := [piece.file for piece in slices if piece.info.zoned and piece.info.machine.casefold() in machines]:
            raise UsageError(
                f"The times in {self.url} have no zone, and those in {min(zoned)} have one. Give the zone of the "
                "labels' clock with --timezone, such as Europe/Berlin or UTC."
            )


def _marks_by(column: str, rows: pl.DataFrame) -> dict[str, Ints]:
    folded = rows.with_columns(pl.col(column).replace({name: name.casefold() for name in rows[column].unique()}))
    return {name: own.select(_MARK).cast(pl.Int64).to_numpy() for (name,), own in folded.group_by(column)}
