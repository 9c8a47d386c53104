"""What ``label`` says of a draft."""

import polars as pl

from millsight.readers.durations import HOUR
from millsight.readers.names import listed
from millsight.state.answers.runs import LENGTH, is_logged
from millsight.state.drafting.draft import LEAST_CONFIDENCE
from millsight.vocabulary import in_order


def shares(rows: pl.DataFrame, logged_ns: int) -> dict[str, str]:
    """The summary's lines: how many intervals were drafted, and the time in each state."""
    by_state = dict(rows.filter(is_logged()).group_by("state").agg(LENGTH.sum()).rows())
    times = {state: by_state[state] for state in in_order(by_state)}
    times["left out"] = max(logged_ns - sum(by_state.values()), 0)
    texts = {name: f"{ns / HOUR:,.2f} h ({ns / logged_ns:.1%})" for name, ns in times.items() if ns}
    return {"model-labelled intervals": f"{rows['drafted'].sum():,}"} | texts


def notes(doubts: dict[str, str]) -> list[str]:
    """Name the machines that were drafted by their levels. ``doubts`` has each machine's reason, or ""."""
    return [
        f"{listed([name for name in doubts if doubts[name] == doubt], most=10)}: unlike the drafter's training, as "
        f"{doubt}. Drafted by `auto`'s levels instead, as off, standby and cutting, with a confidence of "
        f"{LEAST_CONFIDENCE}."
        for doubt in dict.fromkeys(filter(None, doubts.values()))
    ]
