"""What to do about each tool, and which to measure next."""

import polars as pl

ACTIONS = ("change now", "change soon", "check the signals", "keep", "replaced")
"""Most urgent first."""

SOON = 0.1
"""The share of a tool's life that counts as its end."""


def tool_table(latest: pl.DataFrame) -> pl.DataFrame:
    """Add ``action`` and ``measure_next`` to each tool's latest cut, and put the most urgent tool first.

    Beside a cut's answers, a row has ``limit_um``, ``last_measured_um`` and these, which are dropped: the tool's
    ``age`` in cuts, ``is_replaced``, and ``is_unread`` if later cuts were rejected.
    """
    wear, left, limit = pl.col("wear_um"), pl.col("cuts_left"), pl.col("limit_um")
    is_unjudged = pl.col("confidence") == 0
    severe, known = (pl.col("stage") == "severe") & ~is_unjudged, pl.max_horizontal(wear, "last_measured_um")
    near_the_end = (known >= (1 - SOON) * limit) | (left <= SOON * (pl.col("age") + left))
    is_called_worn = (pl.col("label") == "severe") & pl.col("measured_um").is_null()
    now, soon, check, keep, replaced = map(pl.lit, ACTIONS)
    action = (
        pl.when("is_replaced")
        .then(replaced)
        .when((known >= limit) | (wear.is_null() & severe) | is_called_worn)
        .then(now)
        .when((pl.col("wear_high_um") >= limit) | near_the_end | severe)
        .then(soon)
        .when(is_unjudged | pl.col("is_unread"))
        .then(check)
        .otherwise(keep)
    )
    return (
        latest.with_columns(action=action)
        .sort(
            pl.col("action").cast(pl.Enum(ACTIONS)),
            left,
            wear,
            "tool",
            descending=[False, False, True, False],
            nulls_last=True,
        )
        .with_columns(measure_next=_is_most_in_doubt())
        .select("tool", pl.exclude("tool", "age", "is_replaced", "is_unread"))
    )


def _is_most_in_doubt() -> pl.Expr:
    """The tool whose estimate is nearest its limit, counted in widths of its interval: a measurement is likeliest to
    change what is done with it."""
    half, is_settled = pl.col("wear_high_um") - pl.col("wear_um"), pl.col("last_measured_um") >= pl.col("limit_um")
    is_open = (half > 0) & ~pl.col("is_replaced") & ~is_settled.fill_null(False)
    distance = pl.when(is_open).then((pl.col("limit_um") - pl.col("wear_um")).abs() / half)
    return (distance.rank("ordinal") == 1).fill_null(False)
