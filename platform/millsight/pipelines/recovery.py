"""What a scoring run starts from: the stored history, with what is damaged or of format 1 restored if it can be."""

from dataclasses import dataclass
from functools import partial

from millsight.artifacts.artifact import Part
from millsight.artifacts.keys import key
from millsight.artifacts.output import DAMAGED
from millsight.artifacts.staging import Result
from millsight.outcome import Outcome
from millsight.pipelines.scan import Scan
from millsight.readers.names import listed
from millsight.tasks.history import Change, Past, Recorder, Updated, by_group, cost_of, names_of
from millsight.tasks.work import Job


@dataclass(frozen=True)
class Losses:
    parts: list[Part]
    notes: list[str]
    """For the manifest: they hold until the parts are back."""
    outcome: Outcome
    """What this run found."""


def past_of(read: Scan, recorder: Recorder, answers: str, *, settled: set[str]) -> Past:
    """A lost part that its owner has put back is whole again, and comes before any that was made in its place."""
    before = read.output.previous or read.manifest("results")
    whole = [part for part in (*before.lost, *before.parts) if part.name not in read.output.damaged]
    damaged = [part for part in (*before.lost, *before.parts) if part.name in read.output.damaged]
    broken = by_group(part for part in damaged if part.table == recorder.primary and part not in before.lost)
    old = by_group(part for part in whole if part.table == answers and part.is_format_1)

    stored, about = by_group(whole), before.model_copy(update={"parts": [], "lost": []})
    changes = [Change(group, stored.get(group, []), broken.get(group, [])) for group in {**broken, **old}]
    jobs = [
        Job(key("restore", *map(names_of, (each.stored, each.damaged))), cost_of(each.stored), each) for each in changes
    ]
    restored = [
        part
        for result in read.run(partial(recorder.restore, about), jobs, Result, title="Restoring")
        for part in result.parts
    ]
    current = [part for part in whole if not (part.is_format_1 and part.group in old)]
    disturbed = set(by_group([*before.lost, *damaged, *restored]))
    return Past(before, [*restored, *current], damaged, settled, disturbed)


def losses(read: Scan, past: Past, updated: list[Updated], answers: str, *, prune: bool) -> Losses:
    """Format 1 does not say how much a part held, so one is taken as rebuilt only if all its run's files are here."""
    names = {name for result in updated for name in result.lost}
    is_all_here = (
        past.manifest.format_version == 1 and past.manifest.inputs.items() <= read.manifest("results").inputs.items()
    )
    if not (prune or is_all_here):
        names |= {part.name for part in past.damaged if part.table == answers and part.is_format_1}
    lost = [part for part in past.damaged if part.name in names]
    found = [part for part in past.damaged if part not in past.manifest.lost]
    places = {(part.group, part.period) for part in lost}
    rejects = {
        part.name: f"is damaged or missing, and the files behind it ({_place(part)}) are gone. Put it back from a "
        f"backup, or put those files back. What is left of it is in {DAMAGED}/."
        for part in found
        if part.name in names
    }
    kept = {(part.table, part.group) for result in updated for part in result.parts}
    others = (part for part in found if (part.group, part.period) not in places)
    rebuilt = [part.name for part in others if not part.group or (part.table, part.group) in kept]
    note = f"History is lost for {listed(list(map(_place, lost)), most=10)}. The manifest's `lost` names its parts."
    news = [f"Rebuilt what was damaged or missing: {listed(rebuilt, most=5)}."] * bool(rebuilt)
    return Losses(lost, [note] * bool(lost), Outcome(rejects=rejects, notes=news))


def _place(part: Part) -> str:
    return f"{part.group} on {part.period}" if part.period else str(part.group)
