"""What to do first about a fleet: where the most could be saved."""

from collections.abc import Iterator

import polars as pl

from millsight.config.settings import ScoreSettings
from millsight.report.alerts import Alerts
from millsight.report.blocks import Advice
from millsight.report.excerpt import Excerpt
from millsight.report.wording import count, date_and_time, duration, words
from millsight.state.answers.energy import WASTE
from millsight.state.answers.runs import is_working
from millsight.vocabulary import AUTO_STATES, NO_DATA, STATES

_IDLE = ("idle", "standby", "spindle_idle")
_NAMED, _STOPS = 3, 5

type Saving = tuple[float, str, str]
"""The kWh at stake or, with no energy, the hours; what to do; and why."""


def advice(now: Excerpt, stops: pl.DataFrame, alerts: Alerts, *, has_energy: bool) -> list[Advice]:
    """The possible savings, largest first. ``stops`` are the longest stops, in order."""

    def worth(amount: float) -> str:
        return now.worth(amount) if has_energy else duration(3600 * amount)

    if now.times and len(stops):  # a stop that lies partly outside the period is no saving in it
        stops = stops.filter(pl.col("start") >= now.times[0], pl.col("end") <= now.times[1])
    found = [*_switching_off(now, has_energy), *_stopping(now, stops.head(_STOPS), has_energy), *_failing(alerts)]
    return [Advice(action, worth(amount), why) for amount, action, why in sorted(found, reverse=True) if amount > 0]


def idling(rows: pl.DataFrame, settings: ScoreSettings, *, has_energy: bool) -> pl.DataFrame:
    """The ``hours`` that each ``machine`` idled, and the ``amount`` lost: kWh or, with no energy, those hours.

    A plant's own states count as idling unless they count as working.
    """
    is_own = ~pl.col("state").is_in([*STATES, *AUTO_STATES, NO_DATA])
    idle = rows.filter(pl.col("state").is_in(_IDLE) | is_own, ~is_working(settings))
    amount = (WASTE if has_energy else pl.col("hours")).sum()
    return idle.group_by("machine").agg(pl.sum("hours"), amount=amount).filter(pl.col("amount") > 0)


def _switching_off(now: Excerpt, has_energy: bool) -> Iterator[Saving]:
    anytime = "Switch off idle machines, or put them to sleep"
    kinds = {anytime: now.daily}
    if now.settings.has_calendar and now.totals is not None:
        dated = now.totals.drop_nulls("shift_date")
        kinds = {
            anytime: now.totals.filter(pl.col("shift_date").is_null()),
            "Switch machines off outside shifts": dated.filter(pl.col("shift").is_null()),
            "Cut idling during shifts": dated.drop_nulls("shift"),
        }
    for action, rows in kinds.items():
        own = idling(rows, now.settings, has_energy=has_energy)
        worst = own.sort("amount", "machine", descending=[True, False]).head(_NAMED)["machine", "amount"].rows()
        total, why = float(own["amount"].sum()), f"Idling took {duration(3600 * float(own['hours'].sum()))}"
        shares = ", ".join(f"{machine} ({each / total:.0%})" for machine, each in worst)
        yield (
            total,
            action,
            f"{why}. Start with {shares}." if len(own) > 1 else f"{why} on {own['machine'].str.join().item()}.",
        )


def _stopping(now: Excerpt, stops: pl.DataFrame, has_energy: bool) -> Iterator[Saving]:
    if len(stops := stops.filter(~pl.col("short")) if len(stops) else stops):
        first, lost_s = stops.row(0, named=True), stops.select(pl.coalesce("planned_s", "duration_s").sum()).item()
        when = f"from {date_and_time(first['start'], now.zone)}" if first["start"] else f"in {first['file']}"
        why = (
            f"They took {duration(lost_s)}{' of planned time' * now.settings.has_calendar}. "
            f"The longest: {first['machine']}, for {duration(first['duration_s'])} {when}."
        )
        amount = float(stops["energy_kwh"].sum()) if has_energy else lost_s / 3600
        yield amount, f"Look into the {count(len(stops), 'longest stop')}", why


def _failing(alerts: Alerts) -> Iterator[Saving]:
    """One saving for each unit of a machine, which sums the excess of all its alerts."""
    rows = alerts.rows.drop_nulls("energy_kwh").with_columns(in_all=pl.sum("energy_kwh").over("machine", "unit"))
    latest = rows.with_columns(alerts=pl.len().over("machine", "unit")).unique(
        ["machine", "unit"], keep="first", maintain_order=True
    )
    for alert in latest.top_k(_NAMED, by="in_all").to_dicts():
        several = f" It is the latest of {alert['alerts']} such alerts." * (alert["alerts"] > 1)
        yield (
            alert["in_all"],
            f"Check the {words(alert['unit'])} of {alert['machine']}",
            alerts.explained(alert) + several,
        )
