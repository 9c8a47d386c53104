"""Lengths of time in nanoseconds, and how long a step between two readings may be."""

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

LATE_PERIODS = 1.75
"""A step longer than this many of the logger's periods has lost a reading."""
BRIDGED_PERIODS = 2.5
"""A step no longer than this many periods is filled with the reading before it. A longer one is a gap."""
