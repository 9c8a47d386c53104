"""The account of a file's rows."""

from collections import Counter

type Counts = dict[str, int]
"""``rows`` for every data row seen, and one ``rows_<reason>`` for each reason some were dropped or merged."""


def take(tally: Counter[str]) -> Counts:
    """Empty a running tally into counts, leaving out zeros."""
    counts = {reason: int(count) for reason, count in tally.items() if count}
    tally.clear()
    return counts
