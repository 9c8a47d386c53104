"""Which readings have been scored, as a checksum for each file and quarter hour.

It tells a log that has grown from one that has changed, and finds a log again after it was moved or read in another
zone, whatever it is called by then.
"""

import numpy as np
import polars as pl

from millsight.artifacts.artifact import HISTORY, Part
from millsight.artifacts.keys import content_key
from millsight.artifacts.slices import Slice, load
from millsight.artifacts.staging import Staging
from millsight.readers.durations import DAY
from millsight.readers.sources import SourceFile
from millsight.state.history import periods
from millsight.state.signals.logs import LogInfo, times_of, track_name
from millsight.state.signals.trace import run_starts
from millsight.state.signals.transform import QUARTER_HOUR
from millsight.timezones import on_the_clock

READINGS = f"{HISTORY}readings"
SUMMARY = pl.Schema(
    {
        "machine": pl.String(),
        "track": pl.String(),
        "file": pl.String(),
        "quarter": pl.Int64(),  # its start, in nanoseconds
        "first_ns": pl.Int64(),
        "last_ns": pl.Int64(),
        "period_ns": pl.Int64(),
        "digest": pl.Int64(),
        "steps": pl.Int64(),  # how many readings differ from the one before
    }
)
SCHEMA = pl.Schema(
    {
        **SUMMARY,
        "wall": pl.Int64(),  # the quarter as the plant's clocks showed it
        "file_start_ns": pl.Int64(),
        "url": pl.String(),
        "fingerprint": pl.String(),
        "scored_with": pl.String(),
    }
)
DAY_OF_QUARTER = pl.when(pl.col("track") == "").then((pl.col("quarter") // DAY).cast(pl.Int32).cast(pl.Date))
PLACE = ["machine", "track", "quarter"]
_DIGESTS = 2**47
DISTINCTIVE = 8
"""Readings that change this often are not the same in two logs by chance."""


def summarise(slices: list[Slice[LogInfo]]) -> pl.DataFrame:
    """A row for each slice and quarter hour. Digests add up, so they do not depend on where slices end."""
    tables = []
    for piece, arrays in zip(slices, load(slices), strict=True):
        time_ns, values = times_of(piece, arrays), arrays["values"]
        quarters, offsets = np.divmod(time_ns, QUARTER_HOUR)
        starts = run_starts(quarters)
        mixed = (offsets.view(np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> 29
        mixed *= values.view(np.uint32) + np.uint64(1)
        columns = {
            "machine": piece.info.machine,
            "track": track_name(piece),
            "file": piece.file,
            "quarter": quarters[starts] * QUARTER_HOUR,
            "first_ns": time_ns[starts],
            "last_ns": time_ns[np.append(starts[1:], len(time_ns)) - 1],
            "period_ns": piece.info.period_ns,
            "digest": np.add.reduceat(mixed, starts) % _DIGESTS,
            "steps": np.add.reduceat(np.diff(values, prepend=0) != 0, starts, dtype=np.int64),
        }
        tables.append(pl.DataFrame(columns).cast(SUMMARY))
    return pl.concat(tables)


def describe(summaries: pl.DataFrame, files: list[SourceFile], *, zone: str | None) -> pl.DataFrame:
    """The rows of this table, from the summaries of all slices of some files, with no ``scored_with`` yet."""
    about = pl.DataFrame(
        [(file.name, file.url, file.fingerprint) for file in files],
        {"file": pl.String(), "url": pl.String(), "fingerprint": pl.String},
        orient="row",
    )
    rows = (
        summaries.cast(SUMMARY)
        .group_by(*PLACE, "file")
        .agg(pl.min("first_ns"), pl.max("last_ns", "period_ns"), pl.sum("digest") % _DIGESTS, pl.sum("steps"))
    )
    return rows.join(about, "file").select(
        *SUMMARY,
        wall=_wall(zone),
        file_start_ns=pl.when(pl.col("track") == "").then(pl.min("first_ns").over("machine", "file")).otherwise(0),
        url="url",
        fingerprint="fingerprint",
        scored_with=pl.lit(""),
    )


def by_fingerprint(files: pl.DataFrame, *, zone: str | None) -> pl.DataFrame:
    """One row for each machine and file, whose digest is that of its fingerprint: all that format 1 knew of a log."""
    rows = files.group_by("machine", "track", "file").agg(
        pl.min("first_ns"), pl.max("last_ns", "period_ns"), pl.first("file_start_ns", "url", "fingerprint")
    )
    digests = [int(content_key(text.encode()), 16) % _DIGESTS for text in rows["fingerprint"]]
    rounded = pl.col("file_start_ns") + 500_000  # stored times have microseconds
    return rows.with_columns(
        quarter=rounded // QUARTER_HOUR * QUARTER_HOUR,
        digest=pl.Series(digests, dtype=pl.Int64),
        steps=pl.lit(DISTINCTIVE, pl.Int64),
        scored_with=pl.lit(""),
    ).with_columns(wall=_wall(zone))[SCHEMA.names()]


def pending(now: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """The quarters that have not been scored as they are."""
    return now.join(stored, [*PLACE, "digest", "file", "file_start_ns", "scored_with"], "anti")


def updated(
    stored: pl.DataFrame, now: pl.DataFrame, *, also_known_as: pl.DataFrame, redone: pl.DataFrame
) -> pl.DataFrame:
    """The stored rows with those of ``now`` in their place. Other files' quarters in ``redone`` become unscored."""
    kept = stored.join(now, [*PLACE, "file"], "anti").join(pl.concat([now, also_known_as]), [*PLACE, "digest"], "anti")
    covered = kept.join(redone, PLACE, "semi").with_columns(scored_with=pl.lit(""))
    return pl.concat([kept.join(redone, PLACE, "anti"), covered, now]).sort(*PLACE, "file", "digest")


def put(staging: Staging, rows: pl.DataFrame) -> list[Part]:
    """Store the rows, in a part for each month."""
    months = periods.split(rows, DAY_OF_QUARTER, by_month=True)
    return [staging.put_table(READINGS, own, period=month) for month, own in months.items()]


def _wall(zone: str | None) -> pl.Expr:
    return pl.when(pl.col("track") == "").then(on_the_clock(pl.col("quarter"), zone)).otherwise("quarter")
