"""Following logs by their readings: which have moved, which lie over others, and which are there twice.

``now`` and ``stored`` are rows of the readings table: those of this run's files, and those of earlier runs.
"""

from collections.abc import Callable

import polars as pl

from millsight.artifacts.keys import content_key
from millsight.state.history.readings import DISTINCTIVE, PLACE
from millsight.state.signals.transform import QUARTER_HOUR

LOG = ["machine", "track", "file"]
_LOG_NOW = [f"{name}_now" for name in LOG]
_SAME = [*PLACE, "digest"]
_SPAN = pl.min("first_ns"), pl.max("last_ns", "period_ns")
_IS_DISTINCTIVE = pl.sum("steps") >= DISTINCTIVE
_IS_NO_COINCIDENCE = _IS_DISTINCTIVE & (
    (pl.max("steps") >= 4 * DISTINCTIVE) | (pl.sum("steps") >= 0.8 * pl.min("in_all"))
)
"""Slow, coarse meters have many a quarter hour in common by chance, so nearly ``in_all`` steps of those must match."""


def find(now: pl.DataFrame, stored: pl.DataFrame, *, is_still_there: Callable[[str, str], bool]) -> pl.DataFrame:
    """Each stored log whose readings have turned up elsewhere, the log that holds them now, and the ``shift`` in time.

    ``is_still_there`` says of a file's name and URL whether it goes on holding its readings, so that the same ones
    elsewhere are a copy.
    """
    left, arrived = stored.join(now, _SAME, "anti"), now.join(stored, _SAME, "anti")
    written = pl.col("wall").cast(pl.Datetime("ns"))
    day_for_month = written.dt.replace(month=written.dt.day().clip(1, 12), day=written.dt.month()).dt.epoch("ns")
    columns = [*LOG, "url", "fingerprint", "file_start_ns", "quarter"]
    in_all = pl.sum("steps").over(LOG)
    matches = pl.concat(
        left.select(*columns, "steps", "digest", time=time, in_all=in_all).join(
            arrived.select(pl.col(columns).name.suffix("_now"), "digest", time=time_now, in_all_now=in_all),
            ["digest", "time"],
        )
        for time, time_now in (("quarter", "quarter"), ("wall", "wall"), ("wall", day_for_month))
    )
    matches = (
        matches.drop("time")
        .unique()
        .with_columns(shift=pl.col("quarter_now") - pl.col("quarter"), in_all=pl.min_horizontal("in_all", "in_all_now"))
    )

    def is_same(name: str) -> pl.Expr:
        return pl.col(name) == pl.col(f"{name}_now")

    starts_alike = pl.col("file_start_ns") + pl.col("shift") == pl.col("file_start_ns_now")
    is_same_log = (is_same("machine") & is_same("file") & starts_alike).any()
    is_same_file = is_same("fingerprint").any() & (pl.sum("steps") > 0)
    found = matches.group_by(*LOG, "url", *_LOG_NOW, "shift").agg(
        is_sure=_IS_NO_COINCIDENCE | is_same_file | is_same_log
    )
    found = found.filter("is_sure")
    has_gone = pl.Series([not is_still_there(*each) for each in found["file", "url"].rows()], dtype=pl.Boolean)
    return found.filter(has_gone).select(*LOG, *_LOG_NOW, "shift").unique()


def vacated(now: pl.DataFrame, stored: pl.DataFrame, moves: pl.DataFrame, *, whole: pl.Expr) -> pl.DataFrame:
    """The ``LOG`` and ``first_ns, last_ns, period_ns`` of each stored stretch whose readings now belong elsewhere.

    Those are the quarters that ``moves`` has found again, and files that give other rows without having changed.
    ``whole`` picks the stored rows of which ``now`` has all that their file still gives.
    """
    version = ["file", "fingerprint"]
    read_otherwise = stored.join(now, _SAME, "anti").filter(whole).join(now.select(version).unique(), version, "semi")
    read_otherwise = read_otherwise.group_by(*LOG, "fingerprint").agg(*_SPAN).drop("fingerprint")

    move, shift = [*LOG, *_LOG_NOW, "shift"], pl.col("shift")
    of_now = now.select(
        pl.col(*LOG, "quarter", "period_ns").name.suffix("_now"),
        "digest",
        start=pl.min("first_ns").over(LOG),
        end=pl.max("last_ns").over(LOG),
    )
    matched = (
        stored.join(moves, LOG)
        .with_columns(quarter_now=pl.col("quarter") + shift)
        .join(of_now, [*_LOG_NOW, "quarter_now", "digest"])
        .sort("first_ns")
        .with_columns(  # the quarters in which a log has grown or been cut short have other digests
            first_ns=pl.max_horizontal(pl.col("quarter") - QUARTER_HOUR, pl.col("start") - shift),
            last_ns=pl.min_horizontal(
                pl.col("last_ns") + pl.max_horizontal(QUARTER_HOUR, "period_ns"), pl.col("end") - shift
            ),
            period_ns="period_ns_now",
        )
    )
    stretch = (pl.col("first_ns") > pl.col("last_ns").shift()).fill_null(True).cum_sum().over(move)
    found_again = matched.group_by(*move, stretch.alias("stretch")).agg(*_SPAN)
    return pl.concat([read_otherwise, found_again[read_otherwise.columns]]).sort(pl.all())


def arrivals(now: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """The ``LOG`` and span of each log with new readings, and the stored files that are ``versions`` of it.

    Those have readings in common with it, or have its name and differ in no more than the quarters at their ends.
    """
    logs = now.join(now.join(stored, _SAME, "anti"), LOG, "semi")
    shared = logs.join(stored.select(*_SAME, version="file"), _SAME).group_by(*LOG, "version").agg(sure=_IS_DISTINCTIVE)
    spans = logs.group_by(LOG).agg(*_SPAN)
    changed = logs.join(stored, [*PLACE, "file"]).filter(pl.col("digest") != pl.col("digest_right")).group_by(LOG).len()
    in_place = spans.join(changed.filter(pl.col("len") > 2), LOG, "anti").select(*LOG, version="file")
    versions = pl.concat([shared.filter("sure").drop("sure"), in_place]).unique().group_by(LOG)
    listed = spans.join(versions.agg(versions=pl.col("version").sort()), LOG, "left")
    return listed.with_columns(pl.col("versions").fill_null([])).sort(LOG)


def overwritten(now: pl.DataFrame, stored: pl.DataFrame, moves: pl.DataFrame) -> dict[tuple[str, str], str]:
    """A new name, by machine and file, for each stored log with no clock whose name another log has taken.

    Within its first quarter hour, a log that has grown cannot be told from another.
    """
    now, stored = (rows.filter(pl.col("track") != "") for rows in (now, stored))
    logs = stored.join(now, LOG, "semi").join(now, ["file", "fingerprint"], "anti").join(moves, LOG, "anti")
    shared = logs.join(now, _SAME, "semi").group_by(LOG).agg(sure=_IS_DISTINCTIVE | (pl.min("quarter") == 0))
    logs = logs.join(shared.filter("sure"), LOG, "anti").group_by(LOG).agg(pl.max("fingerprint"), quarters=pl.len())
    taken = pl.concat(
        [logs.filter(pl.col("quarters") > 1), logs.join(moves, how="semi", left_on=LOG, right_on=_LOG_NOW)]
    )
    return {
        (machine, file): f"{file} (replaced {content_key(fingerprint.encode())[:8]})"
        for machine, file, fingerprint in taken["machine", "file", "fingerprint"].rows()
    }


def twins(now: pl.DataFrame, rows: pl.DataFrame) -> list[tuple[str, str]]:
    """The pairs of machines that have the same readings in ``rows``, of which ``now`` holds some."""
    logs = now.with_columns(in_all=pl.sum("steps").over(LOG))
    same = logs.join(rows.select("quarter", "digest", other="machine"), ["quarter", "digest"])
    pairs = same.filter(pl.col("machine") != pl.col("other")).group_by(*LOG, "other").agg(sure=_IS_NO_COINCIDENCE)
    return sorted({(min(pair), max(pair)) for pair in pairs.filter("sure")["machine", "other"].rows()})
