"""The review page: one offline file on which to check a label sheet against its signal, and save it again.

The page finds each track's rows in the sheet's CSV by byte offsets, and splices them back when it saves.
"""

import codecs
import hashlib
import uuid
from dataclasses import dataclass
from typing import Any

import jinja2
import numpy as np
import polars as pl
from natsort import natsorted

from millsight.arrays import Floats, Ints
from millsight.report.blocks import colour
from millsight.report.embedding import compressed
from millsight.state.drafting import sheet
from millsight.state.drafting.stretches import Stretch
from millsight.timezones import offsets_between
from millsight.vocabulary import NO_DATA, STATES, in_order

SIGNATURE = b'<meta name="generator" content="millsight label">'
"""Near the start of every review page."""
CARRIED_BYTES = 15_000_000
"""Of a longer labels file, a page carries only the rows that it lists and the checked ones, and asks for the rest."""
_LARGEST_HALF = float(np.finfo(np.float16).max)


@dataclass(frozen=True)
class Review:
    rows: pl.DataFrame
    stretches: list[Stretch]
    outline: pl.DataFrame
    units: dict[str, str]
    """By machine."""
    own_states: set[str]
    """To offer besides the usual six and those of the rows."""
    timezone: str | None


class _Pack:
    """The bulk of a page, compressed as one."""

    def __init__(self) -> None:
        self._content = bytearray()

    def add(self, content: bytes) -> list[int]:
        """Append bytes, aligned for any typed array, and return the offsets of their start and end."""
        self._content += bytes(-len(self._content) % 8)
        self._content += content
        return [len(self._content) - len(content), len(self._content)]

    def add_levels(self, levels: Floats) -> dict[str, Any]:
        """Append levels as half-precision multiples of a scale, which keeps three digits whatever their unit."""
        sizes = np.abs(levels[np.isfinite(levels) & (levels != 0)])
        scale = float(np.quantile(sizes, 0.9)) if len(sizes) else 1.0
        halves = (levels / scale).clip(-_LARGEST_HALF, _LARGEST_HALF).astype("<f2")
        return {"scale": scale, "bytes": self.add(halves.tobytes())}

    def text(self) -> str:
        return compressed(self._content, level=6)


class _Csv:
    """A sheet as the page reads it."""

    def __init__(self, rows: pl.DataFrame, header: list[str]) -> None:
        self.content, self.tracks = sheet.to_csv(rows, header), sheet.Tracks(rows)
        lengths = sheet.lines(rows, header).str.len_bytes().to_numpy()
        self._offsets: Ints = self.content.index(b"\n") + 1 + np.append(0, np.cumsum(lengths, dtype=np.int64))

    def bytes_of(self, track: tuple[str, str]) -> list[int]:
        """The offsets of the start and end of a track's rows. With no rows, both are the end of the file."""
        index = self.tracks.of(*track)["index"]
        return [int(self._offsets[at]) for at in ((index[0], index[-1] + 1) if len(index) else (-1, -1))]


def review_page(review: Review, name: str, stored: bytes) -> str:
    """``stored`` is the content of the labels file called ``name``, from which the rows were read."""
    outlines = {
        sheet.track_of(machine, file): own.sort("start_ms")
        for (machine, file), own in natsorted(
            review.outline.partition_by("machine", "file", as_dict=True).items(), lambda item: str(item[0])
        )
    }
    header = sheet.columns(sheet.forms_of(review.rows) | {form for form, _ in outlines})
    whole, pack = _Csv(review.rows, header), _Pack()
    is_whole = len(whole.content) <= CARRIED_BYTES or whole.content != stored
    carried = whole if is_whole else _Csv(_excerpt(review, whole.tracks), header)
    own_states = review.own_states.union(review.rows["state"].unique()) - {*STATES, NO_DATA}
    on_clock = review.outline.filter(pl.col("file").is_null())["start_ms"].to_numpy() * sheet.MILLISECOND
    data = {
        "name": name,
        "page": uuid.uuid4().hex,
        "sha256": hashlib.sha256(stored).hexdigest(),
        "header": header,
        "isWhole": is_whole,
        "isReplaceable": _loses_nothing(stored, whole.content),
        "csv": pack.add(carried.content),
        "states": [[state, colour(state)] for state in (*STATES, *in_order(own_states))],
        "zone": review.timezone or "UTC",
        "offsets": offsets_between(int(on_clock.min()), int(on_clock.max()), review.timezone) if len(on_clock) else [],
        "tracks": [
            _track_data(track, own, whole, pack)
            | {"carried": carried.bytes_of(track), "unit": review.units[own["machine"][0]]}
            for track, own in outlines.items()
        ],
        "stretches": [_stretch_data(stretch, pack) for stretch in review.stretches],
    }
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    return templates.get_template("review.html").render(data=data, pack=pack.text())


def _loses_nothing(stored: bytes, written: bytes) -> bool:
    """Whether the page may write over a file: it has the same columns, and no row that the page would drop."""
    stored = stored.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    return stored.startswith(written[: written.index(b"\n") + 1]) and stored.count(b"\n") == written.count(b"\n")


def _excerpt(review: Review, tracks: sheet.Tracks) -> pl.DataFrame:
    """The rows of the listed stretches and, unless they are too many, the checked ones."""
    is_kept = (~review.rows["drafted"]).to_numpy(writable=True)
    is_kept &= is_kept.sum() <= CARRIED_BYTES // 100
    for stretch in review.stretches:
        own = tracks.of(*sheet.track_of(stretch.machine, stretch.file))
        is_kept[own["index"][sheet.overlapping(own, *(ms * sheet.MILLISECOND for ms in stretch.shown_ms))]] = True
    return review.rows.filter(is_kept)


def _track_data(track: tuple[str, str], outline: pl.DataFrame, csv: _Csv, pack: _Pack) -> dict[str, Any]:
    form, rows = track[0], csv.tracks.of(*track)
    name = (rows if len(rows) else outline)[form][0]
    edges = outline.select("start_ms", "end_ms").to_numpy(order="c").ravel()
    return {
        "key": ":".join(track),
        "machine": outline["machine"][0],
        "file": outline["file"][0],
        "cell": pl.select(sheet.name_cell(pl.lit(name))).item(),
        "bytes": csv.bytes_of(track),
        "steps": pack.add(np.diff(edges, prepend=0).astype("<f8").tobytes()),
        "levels": pack.add_levels(outline.select("low", "high").to_numpy(order="c").ravel()),
    }


def _stretch_data(stretch: Stretch, pack: _Pack) -> dict[str, Any]:
    return {
        "key": ":".join(sheet.track_of(stretch.machine, stretch.file)),
        "machine": stretch.machine,
        "start": stretch.start_ms,
        "end": stretch.end_ms,
        "shown": stretch.shown_ms,
        "doubt": stretch.doubt_s,
        "wasChecked": bool(stretch.checked),
        "levels": pack.add_levels(stretch.signal),
    }
