"""The one reader of users' files: cuts, power logs, labels and small tables.

A file's head is sniffed into a ``layout``, by which Polars and Arrow read its ``cells``. A log also gets a ``plan``,
and its rows then pass through a ``timeline`` and a ``meter``.

Bad content raises ``UnusableFileError``, or ``MillsightError`` for labels; storage errors pass through.
"""

from millsight.readers.counts import Counts
from millsight.readers.cuts import Cut, read_cut
from millsight.readers.description import describe
from millsight.readers.labels import read_state_labels
from millsight.readers.logs import Readings, read_log, split_log
from millsight.readers.options import LogOptions
from millsight.readers.spans import LogSpan, log_span
from millsight.readers.tables import header, read_table
from millsight.readers.wear import read_wear_labels

__all__ = [
    "Counts",
    "Cut",
    "LogOptions",
    "LogSpan",
    "Readings",
    "describe",
    "header",
    "log_span",
    "read_cut",
    "read_log",
    "read_state_labels",
    "read_table",
    "read_wear_labels",
    "split_log",
]
