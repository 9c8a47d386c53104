"""When each tool last cut, as far as its files tell: the time of the file in which that cut first appeared."""

import time
from datetime import UTC, datetime
from typing import Any

from millsight.filesystems import storage
from millsight.readers.sources import SourceFile, written_at

KEY = "last_cut_at"
"""In a manifest's ``details``: by tool, the cut and its time in seconds since 1970."""


def dated(latest: dict[str, tuple[int, SourceFile]], before: dict[str, Any]) -> dict[str, Any]:
    """``before``, with each tool whose ``latest`` cut, given with its file, is a later one."""
    new = {tool: (cut, file) for tool, (cut, file) in latest.items() if tool not in before or cut > before[tool][0]}
    files = list({file for _, file in new.values()})
    times = dict(zip(files, storage.in_threads(written_at, files), strict=True))
    return before | {tool: [cut, round(times[file] or time.time())] for tool, (cut, file) in new.items()}


def times_of(details: dict[str, Any]) -> dict[str, datetime]:
    return {tool: datetime.fromtimestamp(seconds, UTC) for tool, (_, seconds) in details.get(KEY, {}).items()}
