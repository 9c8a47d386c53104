"""What a machine was doing at one moment, and which of its units were drawing power."""

from datetime import datetime
from typing import Any

import polars as pl

from millsight.artifacts import parts
from millsight.artifacts.artifact import Artifact, Part
from millsight.config.settings import InspectSettings
from millsight.errors import UsageError
from millsight.readers.names import listed
from millsight.report.wording import number, percent, words
from millsight.state.answers.energy import JOULES_PER_KWH
from millsight.state.answers.units import RUNNING_UNITS
from millsight.state.signals.selection import moment_ns
from millsight.tasks.history import by_group
from millsight.timezones import from_ns, zone_named
from millsight.vocabulary import NO_DATA

Entries = dict[str, str]
MOST_FILES = 10


def diagnose(stored: Artifact, settings: InspectSettings, at: str) -> list[Entries]:
    """What each machine asked for was doing ``at`` an ISO 8601 time or, with no clock, so many seconds into a file."""
    zone = settings.timezone or stored.manifest.settings.get("timezone") or "UTC"
    found = []
    for own in _parts_asked(stored, tuple(map(settings.machine_named, settings.machine))):
        span = parts.span(stored, own)
        found += [_on_clock(stored, own, at, zone, span)] if span else _in_files(stored, own[0], at)
    return found


def _parts_asked(stored: Artifact, asked: tuple[str, ...]) -> list[list[Part]]:
    known = by_group(stored.parts("intervals"))
    choices = listed(list(known), most=20)
    if not asked and len(known) > 1:
        raise UsageError(f"--at needs --machine, one of {choices}.")
    any_case = {name.casefold(): own for name, own in known.items()}
    if unknown := [name for name in asked if name.casefold() not in any_case]:
        raise UsageError(f"{stored.folder} has no machine {unknown[0]!r}; it has {choices}.")
    return [known.get(name) or any_case[name.casefold()] for name in asked or known]


def _on_clock(stored: Artifact, own: list[Part], at: str, zone: str, span: tuple[datetime, datetime]) -> Entries:
    def between(start: datetime, end: datetime) -> str:
        return f"{_shown(start, zone)} to {_shown(end, zone)}"

    try:
        moment = from_ns(moment_ns(at, zone))
        entries = {"machine": str(own[0].group), "at": f"{_shown(moment, zone)} ({zone})"}
    except OverflowError:
        raise UsageError(f"{at!r} is not a time that a log can hold.") from None
    rows = parts.containing(stored, own, moment)
    if rows.is_empty():
        return entries | {"state": "no data: outside this machine's logs", "logged": between(*span)}
    row = rows.row(0, named=True)
    entries |= _doing(row, between(row["start"], row["end"]), (row["end"] - row["start"]).total_seconds())
    alerts = stored.table("alerts").filter(
        pl.col("machine") == own[0].group, pl.col("start") <= moment, pl.col("end") > moment
    )
    in_force = [f"{message} ({between(*ends)})" for message, *ends in alerts.select("message", "start", "end").rows()]
    return entries | {"alert": " ".join(in_force) or "none in force"}


def _in_files(stored: Artifact, part: Part, at: str) -> list[Entries]:
    try:
        seconds = float(at)
    except ValueError:
        raise UsageError(f"The logs of {part.group} have no clock. Give --at in seconds from a file's start.") from None
    entries = {"machine": str(part.group), "at": f"{seconds:g} s from a file's start"}
    rows = parts.read(stored, part, ["file", "start_s", "end_s", "state", "confidence", "energy_kwh"])
    rows = rows.filter(pl.col("start_s") <= seconds, pl.col("end_s") > seconds)
    return [
        entries | _doing(row, f"{row['start_s']:g} s to {row['end_s']:g} s", row["end_s"] - row["start_s"])
        for row in rows.head(MOST_FILES).iter_rows(named=True)
    ] or [entries | {"state": "no data: outside this machine's logs"}]


def _doing(row: dict[str, Any], interval: str, seconds: float) -> Entries:
    interval = f"{interval} ({number(seconds, 's')})"
    if row["state"] == NO_DATA:
        return {"state": "no data: a gap in the logs", "gap": interval}
    entries = {
        "state": words(row["state"]),
        "confidence": percent(row["confidence"]),
        "interval": interval,
    }
    if row["state"] in RUNNING_UNITS:
        entries["units running"] = ", ".join(map(words, RUNNING_UNITS[row["state"]])) or "none"
    if row["energy_kwh"] is not None:
        entries["mean power"] = number(row["energy_kwh"] * JOULES_PER_KWH / seconds, "W")
    return entries | {"file": row["file"]}


def _shown(moment: datetime, zone: str) -> str:
    return moment.astimezone(zone_named(zone)).isoformat(" ", "milliseconds" if moment.microsecond else "seconds")
