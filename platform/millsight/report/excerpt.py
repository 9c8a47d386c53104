"""A fleet's tables for its page: of the whole history, or of a period and the one before it."""

from dataclasses import dataclass
from datetime import datetime

import polars as pl

from millsight.artifacts.artifact import Artifact, read_parquet
from millsight.config.settings import ScoreSettings
from millsight.errors import MillsightError, UsageError
from millsight.readers.clock import EARLIEST_NS, LATEST_NS
from millsight.report.wording import money, number
from millsight.state.answers import energy, machines, shifts, timeline
from millsight.state.answers.runs import is_metered
from millsight.state.history.deriving import TOTALS
from millsight.state.history.merging import RUNS
from millsight.state.signals.selection import span_asked
from millsight.state.signals.spans import Spans
from millsight.timezones import from_ns, zone_named

Span = tuple[int, int]


@dataclass(frozen=True)
class Excerpt:
    settings: ScoreSettings
    machines: pl.DataFrame
    daily: pl.DataFrame
    shifts: pl.DataFrame | None
    totals: pl.DataFrame | None
    """Results of format 1 have no ``shifts`` or ``totals``."""
    span: Span | None = None
    """The period's start and end in nanoseconds; None for the whole history."""
    before: Excerpt | None = None
    """The period just before, if anything was logged in it."""

    @property
    def zone(self) -> str:
        return self.settings.timezone or "UTC"

    @property
    def times(self) -> tuple[datetime, datetime] | None:
        return self.span and (from_ns(self.span[0]), from_ns(self.span[1]))

    def worth(self, kwh: float) -> str:
        """An amount of energy as text, with its cost where there is a tariff."""
        price, energy_used = self.settings.tariff.price_per_kwh, number(kwh, "kWh")
        return energy_used if price is None else f"{money(kwh * price, self.settings.tariff.currency)} ({energy_used})"

    def within(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows whose ``start`` and ``end`` reach into the period."""
        if not self.span:
            return rows
        return rows.filter(pl.col("end").dt.epoch("ns") > self.span[0], pl.col("start").dt.epoch("ns") < self.span[1])


def excerpt(stored: Artifact, since: str | None, until: str | None) -> Excerpt:
    settings = ScoreSettings.of_results(stored.manifest.settings)
    if not (since or until):
        rows, daily = stored.table("machines"), stored.table("daily")
        if stored.parts("shifts"):
            return Excerpt(settings, rows, daily, stored.table("shifts"), stored.table(TOTALS))
        period = pl.col("logged_hours") + pl.col("no_data_hours")
        rows = rows.with_columns(period_hours=period, coverage=pl.col("logged_hours") / period, fed_back_kwh=0)
        return Excerpt(settings, rows, daily, None, None)
    if not stored.parts(TOTALS):
        raise MillsightError(f"{stored.folder} has format version 1. Score into it once, to report on a period.")
    totals = stored.table(TOTALS).filter(is_metered()).drop_nulls("day")
    if totals.is_empty():
        raise UsageError(f"--since and --until need logs with a clock, and {stored.folder} has none.")
    first, last = totals.select(pl.min("first_ns"), pl.max("last_ns")).row(0)
    start, end = span_asked(settings.model_copy(update={"since": since, "until": until}))
    span = (first if start is None else max(start, EARLIEST_NS), last if end is None else min(end, LATEST_NS))
    before = _between(stored, totals, _span_before(span, settings), settings, None) if span[0] < span[1] else None
    if span[0] >= span[1] or not (found := _between(stored, totals, span, settings, before)):
        logged_from, logged_to = (from_ns(ns).astimezone(zone_named(settings.timezone)) for ns in (first, last))
        raise UsageError(f"Nothing was logged in that time. The history runs from {logged_from:%F} to {logged_to:%F}.")
    return found


def _between(
    stored: Artifact, totals: pl.DataFrame, span: Span, settings: ScoreSettings, before: Excerpt | None
) -> Excerpt | None:
    """The tables of one span; None if nothing was logged in it.

    Whole days come from the stored totals. A day that the span cuts is added up again from its runs.
    """
    start, end = span
    first, last = pl.col("first_ns"), pl.col("last_ns")
    is_cut = pl.any_horizontal((first < edge) & (last > edge) for edge in span).any().over("machine", "day")
    cut = {(machine, str(day)) for machine, day in totals.filter(is_cut)["machine", "day"].rows()}
    tables = [totals.filter(~is_cut, first >= start, last <= end)]
    for part in stored.parts(RUNS):
        if (part.group, part.period) in cut:
            runs = timeline.without_flicker(read_parquet(stored.url(part)), min_state_s=settings.min_state_s)
            tables.append(energy.totals(Spans.of([start], [end]).cut(runs), settings))
    if (inside := pl.concat(tables)).is_empty():
        return None
    spans = (
        machines.periods_of(totals, settings).with_columns(first.clip(start), last.clip(None, end)).filter(first < last)
    )
    by_shift = shifts.by_shift(inside, spans, settings)
    silent = stored.table("machines").filter(pl.col("silent_since") < from_ns(end))["machine", "silent_since"]
    rows = machines.machines(inside, spans, by_shift, settings).drop("silent_since")
    rows = rows.join(silent, "machine", "left", maintain_order="left")  # a logger that came back has not died
    shown = max(start, spans["first_ns"].min()), spans["last_ns"].max()  # type: ignore[type-var]
    return Excerpt(settings, rows, energy.daily(inside, settings.tariff), by_shift, inside, shown, before)  # type: ignore[arg-type]


def _span_before(span: Span, settings: ScoreSettings) -> Span:
    """The span just before: as many calendar months if it is whole months, and else as long on the plant's clock."""
    start, end = (from_ns(ns).astimezone(zone_named(settings.timezone)) for ns in span)
    earlier = start - (end - start)
    if start.day == end.day == 1 and start.time() == end.time():
        year, month = divmod(2 * (12 * start.year + start.month) - (12 * end.year + end.month) - 1, 12)
        earlier = start.replace(year=year, month=month + 1)
    return round(earlier.timestamp() * 1e6) * 1000, span[0]
