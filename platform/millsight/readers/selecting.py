"""Which of a log's columns and rows count: ``--exclude``, ``--where`` and a column of quality."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from millsight.readers import names
from millsight.readers.layout import Layout

_QUALITY = re.compile(r"(?:data_?|opc_?)?quality(?:_?code)?|validity|qualitat|qualität")
_GOOD = r"(?i)^\s*(?:good.*|ok|valid|true|(?:1|100|128|19[2-9]|2[0-5]\d)(?:\.0)?)?\s*$"
"""OPC's good codes are 192 to 255, and WinCC's 1 and 128."""


def without_columns(layout: Layout, excluded: Sequence[str]) -> Layout:
    """A name that is no column's may be a tag's or a machine's, or in another file."""
    keys = set(map(names.normalise, excluded))
    return (
        replace(layout, names=["" if {name, name.rpartition("_")[0]} & keys else name for name in layout.names])
        if keys
        else layout
    )


def conditions(layout: Layout, where: Mapping[str, str]) -> dict[int, str]:
    return {names.positions([column], layout.names, option="--where")[0]: value for column, value in where.items()}


def is_match(cells: pl.Series, value: str) -> pl.Series:
    """In any letter case, and as a number if both are."""
    texts = cells.cast(pl.String).str.strip_chars()
    number = pl.Series([value.strip()]).cast(pl.Float64, strict=False)[0]
    is_same = texts.str.to_lowercase() == value.strip().lower()
    return (is_same if number is None else is_same | (texts.cast(pl.Float64, strict=False) == number)).fill_null(False)


def quality_column(layout: Layout) -> int | None:
    return next((at for at, name in enumerate(layout.names) if _QUALITY.fullmatch(name)), None)


def is_good(qualities: pl.Series) -> pl.Series:
    texts = qualities.cast(pl.String)
    return texts.is_in((kinds := texts.unique()).filter(kinds.str.contains(_GOOD)).implode()).fill_null(True)
