"""Which of a log's columns and rows count: ``--exclude``, ``--where`` and a column of quality."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from millsight.readers import names
from millsight.readers.layout import Layout
from millsight.readers.units import unit_named

_QUALITY = re.compile(r"(?:data_?|opc_?)?quality(?:_?code)?|validity|qualitat|qualität")
_BAD = r"(?i)^\s*(?:bad|uncertain|invalid|false|stale|error|questionable)"


def without_columns(layout: Layout, excluded: Sequence[str]) -> Layout:
    """Hide the excluded columns. An unknown name is no error: it may be a tag, a machine, or another file's column."""
    keys = set(map(names.normalise, excluded))

    def is_meant(name: str) -> bool:
        stem, _, unit = name.rpartition("_")
        return name in keys or (stem in keys and bool(unit_named(unit)))

    return replace(layout, names=["" if is_meant(name) else name for name in layout.names])


def conditions(layout: Layout, where: Mapping[str, str]) -> dict[int, str]:
    return {names.positions([column], layout.names, option="--where")[0]: value for column, value in where.items()}


def is_match(cells: pl.Series, value: str) -> pl.Series:
    """Which cells equal the value: in any letter case, and as a number if both are numbers."""
    texts = cells.cast(pl.String).str.strip_chars()
    number = pl.Series([value.strip()]).cast(pl.Float64, strict=False)[0]
    is_same = texts.str.to_lowercase() == value.strip().lower()
    return (is_same if number is None else is_same | (texts.cast(pl.Float64, strict=False) == number)).fill_null(False)


def quality_column(layout: Layout) -> int | None:
    return next((at for at, name in enumerate(layout.names) if _QUALITY.fullmatch(name)), None)


def is_good(qualities: pl.Series) -> pl.Series:
    """Which rows are of good quality: by words, by OPC's codes, or by a flag whose commoner value is the good one.

    Other numbers say nothing of quality.
    """
    texts = qualities.cast(pl.String)
    kinds = texts.drop_nulls().unique()
    codes = kinds.str.strip_chars().cast(pl.Float64, strict=False)
    is_bad = kinds.str.contains(_BAD)
    if codes.is_in([128.0, 192.0]).any() and (codes.is_between(0, 255) & (codes % 1 == 0)).all():
        is_bad = codes < 128
    elif codes.count() and (codes.is_in([0.0, 1.0]) | (codes >= 2**30)).all():
        is_bad = (kinds != texts.drop_nulls().mode()[0]) | (codes >= 2**30)
    return ~texts.is_in(kinds.filter(is_bad).implode()).fill_null(False)
