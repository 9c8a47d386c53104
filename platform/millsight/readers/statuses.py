"""Read a log's status column, on the same time axis as its readings."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from millsight.arrays import Floats, Ints
from millsight.errors import UnusableFileError
from millsight.readers import names
from millsight.readers.layout import sniff
from millsight.readers.logs import is_divisible
from millsight.readers.options import LogOptions
from millsight.readers.planning import plan_log
from millsight.readers.quantities import Quantity
from millsight.readers.sources import SourceFile
from millsight.readers.states import state_named
from millsight.readers.streams import Piece
from millsight.readers.timeline import Timeline
from millsight.vocabulary import NO_DATA


@dataclass(frozen=True)
class Status:
    start_ns: int
    end_ns: int
    state: str


@dataclass(frozen=True)
class Statuses:
    """One machine's changes of status. Each lasts from its time to the next one's."""

    time_ns: Ints
    states: list[str]

    def between(self, start_ns: int, end_ns: int) -> list[Status]:
        first, stop = (
            max(int(np.searchsorted(self.time_ns, start_ns, "right")) - 1, 0),
            self.time_ns.searchsorted(end_ns),
        )
        edges = np.append(self.time_ns[first:stop].clip(start_ns), end_ns).tolist()
        return [
            Status(*each) for each in zip(edges, edges[1:], self.states[first:stop], strict=False) if each[2] != NO_DATA
        ]


def read_statuses(file: SourceFile, options: LogOptions, piece: Piece | None, *, column: str) -> dict[str, Statuses]:
    """Each machine's statuses. A blank cell leaves the status as it was."""
    plan = plan_log(file, sniff(file), options)
    (at,) = names.positions([column], plan.layout.names, option="--status-column")
    if plan.wide or plan.tags:
        raise UnusableFileError(
            "--status-column needs a row for each machine and time; give these states with --labels"
        )
    if at in plan.quantity.scales:
        raise UnusableFileError(f"{column} is its reading, and cannot be its status too")
    if piece and not is_divisible(plan, options):
        if piece[0]:
            return {}
        piece = None
    codes: dict[str, int] = {}
    changes: dict[str, list[tuple[Ints, Floats]]] = defaultdict(list)
    for machine, ns, values in Timeline(
        replace(plan, quantity=Quantity({at: 1}, "", column), codes=codes), options, piece
    ):
        order = np.argsort(ns, kind="stable")
        order = order[~np.isnan(values[order])]
        changed = order[np.diff(values[order], prepend=-1) != 0]
        changes[machine].append((ns[changed], values[changed]))
    states, found = [state_named(text, options.state_map) for text in codes], {}
    for machine, own in changes.items():
        ns, values = map(np.concatenate, zip(*own, strict=True))
        order = np.argsort(ns, kind="stable")
        found[machine] = Statuses(ns[order], [states[int(code)] for code in values[order]])
    return found
