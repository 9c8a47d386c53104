"""Look at a few ranges of a large log's bytes, where reading all of it would take too long."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from millsight.readers import cells, dates
from millsight.readers.clock import Clock, date_texts
from millsight.readers.layout import HEAD_BYTES, Layout
from millsight.readers.options import DateOrder
from millsight.readers.sources import SourceFile
from millsight.readers.streams import Piece


def is_seekable(layout: Layout) -> bool:
    """Whether a range of the file's bytes can be read as lines."""
    return layout.format == "text" and not layout.compression and not layout.encoding.startswith(("utf_16", "utf_32"))


def probes(file: SourceFile, *, count: int, size: int) -> list[Piece | None]:
    """Ranges of ``size`` bytes spread evenly from a file's start to its end; the whole, if they would cover it."""
    if file.size <= count * size:
        return [None]
    starts = ((file.size - size) * index // (count - 1) for index in range(count))
    return [(start, start + size) for start in starts]


def ends_then_whole(file: SourceFile, layout: Layout) -> list[Piece | None]:
    ends = probes(file, count=2, size=HEAD_BYTES) if is_seekable(layout) else []
    return [*filter(None, ends), None]


def find_date_order(
    file: SourceFile, layout: Layout, clock: Clock, pieces: Sequence[Piece | None], *, blocks: int | None = None
) -> DateOrder | None:
    """Whether the day or the month comes first, from as few pieces as settle it and at most ``blocks`` of each."""
    if clock.kind != "date" or not any(map(dates.NUMERIC_DATE.match, layout.sample(clock.columns[0]))):
        return None
    if pattern := re.search(
        r"\b(dd|mm)[-./](?:dd|mm)[-./]yy",
        f"{layout.units[clock.columns[0]]} {(layout.titles or layout.names)[clock.columns[0]]}",
        re.I,
    ):
        return "day-first" if pattern[1].lower() == "dd" else "month-first"
    texts = (
        date_texts(frame, layout, clock)
        for piece in pieces
        for frame in islice(cells.frames(file, layout, clock.wanted, Counter(), piece=piece), blocks)
    )
    return dates.date_order(texts, file_name=file.name)
