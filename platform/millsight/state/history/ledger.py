"""The readings table during a run: what it says of this run's files, and what it will hold afterwards."""

from dataclasses import dataclass

import polars as pl

from millsight.artifacts.artifact import Part
from millsight.filesystems import storage
from millsight.readers.durations import DAY
from millsight.state.history import moves, periods, readings
from millsight.state.signals.selection import rows_with_present_names
from millsight.state.signals.spans import ALL_TIME
from millsight.tasks.history import Scoring, Source


@dataclass(frozen=True)
class Comparison:
    """How this run's logs differ from the stored ones: see ``vacated``, ``arrivals`` and ``overwritten`` in moves."""

    vacated: pl.DataFrame
    arrived: pl.DataFrame
    set_aside: dict[tuple[str, str], str]


class Ledger:
    """The months of the readings table that a run needs: those ``near`` its own rows, or else all."""

    def __init__(self, scoring: Scoring, parts: list[Part], *, near: pl.DataFrame | None) -> None:
        self._scoring, self._others = scoring, []
        if near is not None:
            days = near.select(readings.DAY_OF_QUARTER.cast(pl.Int32).unique()).to_series()
            around = ("" if day is None else periods.day_of((day + off) * DAY) for day in days for off in (-2, 2))
            months = set(map(periods.month_of, around))
            self._others = [part for part in parts if part.period not in months]
        rows = scoring.staging.read((part for part in parts if part not in self._others), readings.SCHEMA)
        self._rows = rows_with_present_names(rows, scoring.settings)

    def files_of(self, machines: set[str], span: tuple[int, int]) -> set[str]:
        """The files with stored readings of these machines in a span. Logs with no clock lie only in ``ALL_TIME``."""
        has_clock = (pl.col("track") == "") | (span == ALL_TIME)
        return set(
            self._rows.filter(pl.col("machine").is_in(list(machines)), has_clock, _touches(span))["file"].unique()
        )

    def twins(self, now: pl.DataFrame) -> list[tuple[str, str]]:
        return moves.twins(now, self._rows)

    def compare(self, now: pl.DataFrame, source: Source, span: tuple[int, int]) -> Comparison:
        """Find the logs that have moved, arrived or been overwritten. The last get their new names in this ledger."""
        arranged, listed = source.arranged, {file.name for file in source.files}
        urls = {file.url for file in source.files}
        looked_at = set(now["file"].unique()) | arranged.copies

        def is_still_there(name: str, url: str) -> bool:
            return name not in looked_at if name in listed else bool(url) and url not in urls and storage.exists(url)

        is_refused = pl.format("{}, machine {}", "file", "machine").is_in(list(arranged.rejects))
        whole = ~pl.col("file").is_in(list(arranged.partial)) & ~is_refused
        known = pl.concat([now, readings.by_fingerprint(now, zone=self._scoring.settings.timezone)])
        known = known.filter(_touches(span)).with_columns(
            pl.col("first_ns").clip(span[0]), pl.col("last_ns").clip(None, span[1] - pl.col("period_ns"))
        )
        found = moves.find(known, self._rows, is_still_there=is_still_there)
        vacated, arrived = moves.vacated(known, self._rows, found, whole=whole), moves.arrivals(now, self._rows)
        if set_aside := moves.overwritten(now, self._rows, found):
            names = pl.DataFrame(
                [(*log, name) for log, name in set_aside.items()], ["machine", "track", "name"], orient="row"
            )
            renamed = {column: pl.coalesce("name", column) for column in ("track", "file")}
            self._rows = self._rows.join(names, ["machine", "track"], "left").with_columns(**renamed).drop("name")
        return Comparison(vacated, arrived, set_aside)

    def pending(self, now: pl.DataFrame, found: Comparison) -> pl.DataFrame:
        """The quarters to score. A log that has taken another's name is scored whole, even where the two agree."""
        others = found.arrived.filter(~pl.col("versions").list.contains(pl.col("file")))
        return pl.concat([readings.pending(now, self._rows), now.join(others, moves.LOG, "semi")])

    def update(
        self, now: pl.DataFrame, span: tuple[int, int], moved: pl.DataFrame, redone: pl.DataFrame, pruned: set[str]
    ) -> list[Part]:
        """All the table's parts, once this run is done. A quarter that the selection cuts counts as not scored."""
        rows, first, last = self._rows, pl.col("first_ns"), pl.col("last_ns")
        vacated = rows.with_row_index().join(moved, ["machine", "track"], suffix="_moved")
        vacated = vacated.filter(last >= pl.col("start_ns"), first < pl.col("end_ns"))
        has_left = pl.int_range(pl.len()).is_in(
            vacated.filter(pl.col("file") == pl.col("file_moved"))["index"].implode()
        )
        is_asked = _touches(span)
        rows = rows.filter(~has_left, ~(pl.col("machine").is_in(list(pruned)) & is_asked))
        now = now.filter(is_asked).with_columns(
            scored_with=pl.when(first >= span[0], last < span[1]).then("scored_with").otherwise(pl.lit(""))
        )
        self._rows = readings.updated(
            rows,
            now,
            also_known_as=readings.by_fingerprint(now, zone=None),
            redone=pl.concat([redone.filter(is_asked)[readings.PLACE], vacated[readings.PLACE]]),
        )
        parts = readings.put(self._scoring.staging, self._rows)
        return sorted([*self._others, *parts], key=lambda part: part.period)


def _touches(span: tuple[int, int]) -> pl.Expr:
    return (pl.col("last_ns") >= span[0]) & (pl.col("first_ns") < span[1])
