"""Sizes past which a file is refused. All lie well above real use."""

MB = 1 << 20

LINE_BYTES = 1 * MB
COLUMNS = 4096
HEAD_LINES = 200
"""The header must lie within these."""
EXPANSION = 200
EXPANSION_FLOOR_BYTES = 256 * MB
"""A compressed file may grow ``EXPANSION`` times, or to this size if that is more."""
WHOLE_BYTES = 2048 * MB
"""The most that is read at once: a cut, a table or a workbook. Logs stream, and have no limit."""
