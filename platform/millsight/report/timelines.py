"""What each machine did and drew when, for the page's timeline."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from millsight.artifacts import parts
from millsight.artifacts.artifact import Artifact, Part
from millsight.filesystems import storage
from millsight.report.blocks import Block, Legend, Section, Timeline, colour
from millsight.report.excerpt import Excerpt
from millsight.report.tracks import MINUTE_MS, Detail, most_intervals, packed
from millsight.report.wording import words
from millsight.state.answers.energy import JOULES_PER_KWH
from millsight.state.answers.runs import is_logged
from millsight.timezones import offsets_between
from millsight.vocabulary import in_order

MOST_TRACKS, MOST_LANES = 200, 20
_ON_CLOCK = {edge: pl.col(edge).dt.epoch("ms") for edge in ("start", "end")}
_IN_FILE = {edge: (pl.col(f"{edge}_s") * 1000).round().cast(pl.Int64) for edge in ("start", "end")}
_OF_CLOCKS = ["start", "state", "seconds", "mean", "min", "max", "unit"]
_OF_FILES = ["file", "start_s", *_OF_CLOCKS]
_WATTS = pl.col("energy_kwh") * JOULES_PER_KWH / (pl.col("end_s") - pl.col("start_s"))
_FAR_MS = 2**50


def section(stored: Artifact, now: Excerpt) -> Section:
    ranked = now.machines["machine"].to_list()
    machines = [name for name in ranked[:MOST_TRACKS] if parts.parts_of(stored, "intervals", name)]
    tracks = _Tracks(stored, now, in_order(now.daily.filter(is_logged())["state"]), len(machines))
    latest = dict(zip(machines, storage.in_threads(tracks.latest, machines, most=4), strict=True))
    clocked = [name for name in machines if latest[name]["start"].count()]
    files = [track for name in machines for track in tracks.of_files(name, latest[name])][:MOST_TRACKS]

    lead = "Choose a time, or click one, to see what a machine did and drew. Drag across the chart to zoom."
    lead += " Solid colour is the mean and pale colour the range; blank time was not logged."
    lead += " Dashed lines are the levels of off and working." * bool(stored.parts("levels"))
    lead += f" The lanes are of the first {MOST_LANES}." * (max(len(clocked), len(files)) > MOST_LANES)
    lead += f" These are the first {MOST_TRACKS} machines of the ranking." * (len(ranked) > MOST_TRACKS)
    blocks: list[Block] = [lead, Legend(tracks.states)]
    if clocked:
        on_clock = storage.in_threads(lambda name: tracks.on_clock(name, latest[name]), clocked, most=4)
        blocks.append(tracks.timeline(on_clock, zone=now.zone))
    if files:
        blocks += ["Logs with no clock, each from its own start.", tracks.timeline(files, zone=None)]
    return Section("Each machine over time", blocks if clocked or files else [])


@dataclass(frozen=True)
class _Tracks:
    """Reads the tracks of a timeline, of which ``count`` share the page's room."""

    stored: Artifact
    now: Excerpt
    states: list[str]
    count: int

    def timeline(self, tracks: list[dict[str, Any]], *, zone: str | None) -> Timeline:
        span = min(track["span"][0] for track in tracks), max(track["span"][1] for track in tracks)
        data = {
            "tracks": tracks,
            "span": span,
            "states": list(map(words, self.states)),
            "colours": list(map(colour, self.states)),
            "offsets": zone and offsets_between(span[0] * 10**6, span[1] * 10**6, zone),
        }
        return Timeline(data, [track["name"] for track in tracks], MOST_LANES, zone)

    def latest(self, machine: str) -> pl.DataFrame:
        """As many of its last intervals in the period as the page has room for."""
        most = most_intervals(minutes=60 * float(self.now.machines["logged_hours"].sum())) // self.count
        columns = ["file", "start_s", "end_s", "start", "end", "state", "energy_kwh"]
        own = self._parts("intervals", machine)
        if not self.now.times:
            return parts.tail(self.stored, own, columns, rows=most).with_columns(mean=_WATTS)
        found = parts.tail(self.stored, own[:1], columns, rows=0)
        for part in reversed(own):
            if len(found) < most:
                found = pl.concat([self.now.within(parts.read(self.stored, part, columns)), found])
        return found.with_columns(pl.col("start", "end").clip(*self.now.times), mean=_WATTS).tail(most)

    def on_clock(self, machine: str, latest: pl.DataFrame) -> dict[str, Any]:
        intervals = latest.drop_nulls("start").with_columns(**_ON_CLOCK)
        spans = filter(None, (parts.span(self.stored, self._parts("intervals", machine)), self.now.times))
        start_ms, end_ms = round(max(first for first, _ in spans).timestamp() * 1000), intervals["end"][-1]
        detail, start = Detail.of(start_ms, end_ms, tracks=self.count), _ON_CLOCK["start"]
        signal = (
            rows.with_columns(start=start, end=start + pl.col("step")).filter(
                pl.col("end") > start_ms, pl.col("start") < end_ms
            )
            for rows in self._signal(machine)
        )
        return self._track(machine, machine, intervals, list(signal), detail) | {"span": (start_ms, end_ms)}

    def of_files(self, machine: str, latest: pl.DataFrame) -> Iterator[dict[str, Any]]:
        files = latest.filter(pl.col("start").is_null()).drop_nulls("file").with_columns(**_IN_FILE)
        own = [parts.read(self.stored, part, _OF_FILES) for part in self._parts("trace", machine) if not part.period]
        for (file,), intervals in list(files.group_by("file", maintain_order=True))[:MOST_TRACKS]:
            start, end_ms = _IN_FILE["start"], intervals["end"][-1]
            signal = [rows.filter(file=file).with_columns(start=start, end=start + MINUTE_MS) for rows in own]
            name, detail = file if machine in file else f"{machine}: {file}", Detail.of(0, end_ms, tracks=MOST_TRACKS)
            yield self._track(name, machine, intervals, signal, detail) | {"span": (0, end_ms)}

    def _track(
        self, name: str, machine: str, intervals: pl.DataFrame, signal: list[pl.DataFrame], detail: Detail
    ) -> dict[str, Any]:
        code = pl.col("state").replace_strict(self.states, range(len(self.states)), default=None, return_dtype=pl.Int32)
        spans = intervals.select("start", "end", code, "mean").drop_nulls("state")
        thinned = [detail.thinned(rows.with_columns(code).drop_nulls("state")) for rows in signal]
        units = [rows["unit"][-1] for rows in signal if len(rows)]
        return {
            "name": name,
            "unit": units[-1] if units else "",
            "exactFrom": intervals["start"][0],
            "intervals": packed(spans),
            "signal": packed(pl.concat(thinned) if thinned else spans.clear().with_columns(min=0, mean=0, max=0)),
            "levels": self._levels(machine),
        }

    def _signal(self, machine: str) -> Iterator[pl.DataFrame]:
        """A month at a time, with each row's ``step``. Format 1 has only the mean of each quarter of an hour."""
        if own := self._parts("trace", machine):
            return (parts.read(self.stored, part, _OF_CLOCKS).with_columns(step=MINUTE_MS) for part in own)
        unknown, unit = pl.lit(None, pl.Float32), pl.lit(self.stored.manifest.settings["unit"])
        quarters = (parts.read(self.stored, part, _OF_CLOCKS[:4]) for part in self._parts("profile", machine))
        return (rows.with_columns(min=unknown, max=unknown, unit=unit, step=15 * MINUTE_MS) for rows in quarters)

    def _levels(self, machine: str) -> list[dict[str, float]]:
        """The levels of ``auto``, as lines from ``start`` to ``end``."""
        lines = []
        for part in parts.parts_of(self.stored, "levels", machine):
            rows = parts.read(self.stored, part, ["valid_from", "off_below", "working_above"])
            start = pl.col("valid_from").dt.epoch("ms").fill_null(0)
            rows = rows.with_columns(start=start, end=start.shift(-1).fill_null(_FAR_MS))
            for name in ("off_below", "working_above"):
                lines += rows.select("start", "end", level=name).drop_nulls().to_dicts()
        return lines

    def _parts(self, table: str, machine: str) -> list[Part]:
        own = parts.parts_of(self.stored, table, machine)
        return parts.during(own, *self.now.times) if self.now.times and own else own
