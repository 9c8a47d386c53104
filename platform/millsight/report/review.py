"""The review page: one offline file on which to check a label sheet's least certain stretches and save it again.

The page edits only the rows that it shows. To save, it splices them into the sheet's CSV, by byte offsets.
"""

import base64
import gzip
import hashlib
from dataclasses import dataclass, field
from typing import Any

import jinja2
import numpy as np
import polars as pl
from plotly.offline import get_plotlyjs

from millsight.report.blocks import colour
from millsight.state.drafting import sheet
from millsight.state.drafting.stretches import Stretch
from millsight.vocabulary import STATES

SIGNATURE = b'<meta name="generator" content="millsight label">'
"""Near the start of every review page."""
CARRIED_BYTES = 20_000_000
"""A page does not carry a longer labels file, but asks for it when saving."""


@dataclass
class _Passage:
    """Consecutive rows of one track, and the stretches that show them."""

    track: tuple[str, str]
    """``machine`` or ``file``, and its name."""
    first: int
    stop: int
    stretches: list[int] = field(default_factory=list)


def review_page(rows: pl.DataFrame, stretches: list[Stretch], *, name: str, stored: bytes, unit: str) -> str:
    """``rows`` is the sheet that was read from ``stored``, the content of the labels file called ``name``."""
    header = sheet.columns(sheet.forms_of(rows) | {_track(stretch)[0] for stretch in stretches})
    whole, lengths = sheet.to_csv(rows, header), sheet.lines(rows, header).str.len_bytes().to_numpy()
    offsets = whole.index(b"\n") + 1 + np.append(0, np.cumsum(lengths, dtype=np.int64))
    passages = _passages(rows, stretches)
    passage_of = {stretch: number for number, passage in enumerate(passages) for stretch in passage.stretches}
    is_carried = len(whole) <= CARRIED_BYTES or whole != stored
    states = [*STATES, *sorted(set(rows["state"].unique()) - set(STATES))]
    coded = rows.with_columns(pl.col("state").cast(pl.Enum(states)).to_physical())
    data = {
        "name": name,
        "unit": unit,
        "states": states,
        "colours": list(map(colour, states)),
        "header": header,
        "sha256": hashlib.sha256(whole).hexdigest(),
        "gzipped": _base64(gzip.compress(whole, 6, mtime=0)) if is_carried else None,
        "passages": [_passage_data(passage, coded, offsets) for passage in passages],
        "stretches": [_stretch_data(stretch, passage_of[number]) for number, stretch in enumerate(stretches)],
    }
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    return templates.get_template("review.html").render(data=data, plotly=get_plotlyjs())


def _track(stretch: Stretch) -> tuple[str, str]:
    return ("file", stretch.file) if stretch.file else ("machine", stretch.machine)


def _passages(rows: pl.DataFrame, stretches: list[Stretch]) -> list[_Passage]:
    """In the sheet's order. Stretches that could touch the same row share one; a track with no rows comes last."""
    tracks, located = sheet.Tracks(rows), []
    for number, stretch in enumerate(stretches):
        form, name = _track(stretch)
        first = stop = len(rows)
        if len(own := tracks.of(form, name)):
            shown = sheet.overlapping(own, *(ms * sheet.MILLISECOND for ms in stretch.shown_ms))
            name, first, stop = own[form][0], own["index"][0] + shown.start, own["index"][0] + shown.stop
        located.append((first, stop, (form, name), number))

    passages: list[_Passage] = []
    latest: dict[tuple[str, str], _Passage] = {}
    for first, stop, track, number in sorted(located):
        if track not in latest or latest[track].stop < first:
            latest[track] = _Passage(track, first, stop)
            passages.append(latest[track])
        latest[track].stop = max(latest[track].stop, stop)
        latest[track].stretches.append(number)
    return sorted(passages, key=lambda passage: (passage.first, passage.stop))


def _passage_data(passage: _Passage, rows: pl.DataFrame, offsets: Any) -> dict[str, Any]:
    form, name = passage.track
    times = {edge: pl.col(f"{edge}_ns") // sheet.MILLISECOND for edge in ("start", "end")}
    return {
        "form": form,
        "cell": pl.select(sheet.name_cell(pl.lit(name))).item(),
        "bytes": offsets[[passage.first, passage.stop]].tolist(),
        "rows": rows[passage.first : passage.stop].select("state", "confidence", "drafted", **times).to_dicts(),
    }


def _stretch_data(stretch: Stretch, passage: int) -> dict[str, Any]:
    return {
        "machine": stretch.machine,
        "file": stretch.file,
        "start": stretch.start_ms,
        "end": stretch.end_ms,
        "shown": stretch.shown_ms,
        "doubt": stretch.doubt_s,
        "signal": _base64(stretch.signal.astype("<f4").tobytes()),
        "passage": passage,
    }


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
