"""A fleet's shifts and stops, and how a period compares with the one before."""

from collections.abc import Callable
from functools import partial

import polars as pl

from millsight.artifacts.artifact import Artifact, read_parquet
from millsight.report.blocks import Block, Moment, Section, Table
from millsight.report.excerpt import Excerpt
from millsight.report.wording import UNKNOWN, date_and_time, dates, duration, figures, money, number, percent
from millsight.state.answers.runs import total
from millsight.state.answers.shifts import share_of_planned

MOST_STOPS = 20
_OUTSIDE = "Outside planned time"


def comparison(now: Excerpt) -> Section:
    title = "Beside the period before"
    if not now.times:
        return Section(title)
    if not (now.before and now.before.times):
        return Section(title, ["Nothing was logged in the period before."])
    currency, hours = now.settings.tariff.currency, pl.sum("logged_hours")
    measures: dict[str, tuple[pl.Expr, Callable[[float | None], str]]] = {
        "Utilisation": (pl.sum("cutting_hours") / hours, percent),
        "Coverage": (fleet_share("coverage", "period_hours"), percent),
        "Availability": (fleet_share("availability", "planned_hours"), percent),
        "Logged": (hours, partial(number, unit="h")),
        "Working": (pl.sum("cutting_hours"), partial(number, unit="h")),
        "Energy": (total("energy_kwh"), partial(number, unit="kWh")),
        "Energy while not working": (total("non_cutting_energy_kwh"), partial(number, unit="kWh")),
        "Energy outside planned time": (total("unplanned_energy_kwh"), partial(number, unit="kWh")),
        "Cost": (total("cost"), partial(money, currency=currency)),
    }
    rows = []
    for name, (measure, shown) in measures.items():
        new, old = (each.machines.select(measure.cast(pl.Float64).fill_nan(None)).item() for each in (now, now.before))
        if new or old:
            rows.append((name, shown(new), shown(old), _change(new, old, is_share=shown is percent)))
    headings = "", dates(*now.times, now.zone), f"Before: {dates(*now.before.times, now.zone)}", "Change"
    return Section(title, [Table(dict(zip(headings, zip(*rows, strict=True), strict=True)))])


def fleet_share(share: str, of: str) -> pl.Expr:
    """The machines' ``share``, averaged with the column ``of`` as its weights."""
    return (pl.col(share) * pl.col(of)).sum() / pl.sum(of)


def _change(new: float | None, old: float | None, *, is_share: bool) -> str:
    if new is None or old is None:
        return UNKNOWN
    if is_share:
        return f"{100 * (new - old):+.1f} points"
    return f"{new / old - 1:+.1%}" if old else UNKNOWN


def shifts(now: Excerpt) -> Section:
    if now.shifts is None or now.shifts.is_empty():
        return Section("Shifts")
    if not now.settings.has_calendar:
        lead = "No shifts are set, so all time counts as planned. The plant's file takes them."
        return Section("Shifts", [lead])
    hours = pl.sum("planned_hours", "logged_hours", "working_hours")
    rows = now.shifts.group_by("shift").agg(hours, total("energy_kwh"), total("cost"))
    rows = rows.sort(
        pl.col("shift").cast(pl.Enum(list(now.settings.shifts or rows["shift"].drop_nulls()))), nulls_last=True
    )
    currency = now.settings.tariff.currency
    shares = {"Availability": "working_hours", "Coverage": "logged_hours"}
    columns = {
        "Shift": list(rows["shift"].fill_null(_OUTSIDE)),
        **figures(rows, {"planned_hours": "Planned, h", "working_hours": "Working, h"}, currency),
        **{
            name: list(map(percent, rows.select(share_of_planned(pl.col(of))).to_series()))
            for name, of in shares.items()
        },
        **figures(rows, {"energy_kwh": "kWh", "cost": "Cost"}, currency),
    }
    lead = "Availability is the share of planned time spent working, and coverage the share that was logged."
    return Section("Shifts", [lead, Table(columns)])


class Stops:
    """A period's stops, summed, and the ``longest``. Their table may not fit in memory, so it is read part by part."""

    def __init__(self, stored: Artifact, now: Excerpt) -> None:
        sums, longest, rank = [], [], pl.coalesce("planned_s", "duration_s")
        for part in stored.parts("stops"):
            rows = now.within(read_parquet(stored.url(part)))
            sums.append(rows.group_by("short").agg(pl.len(), pl.sum("duration_s"), total("energy_kwh"), total("cost")))
            longest.append(rows.filter(rank > 0).top_k(MOST_STOPS, by=rank))
        self._now, self._sums = now, sums
        in_order = pl.concat(longest).sort(rank, "machine", descending=[True, False]) if longest else pl.DataFrame()
        self.longest = in_order.head(MOST_STOPS)

    def section(self) -> Section:
        if not any(map(len, self._sums)):
            return Section("Stops")
        settings, top = self._now.settings, self.longest
        kinds = (
            pl.concat(self._sums)
            .group_by("short")
            .agg(pl.sum("len"), total("energy_kwh"), total("cost"), hours=pl.sum("duration_s") / 3600)
            .sort("short")
        )
        limit, priced = duration(settings.short_stop_s), {"energy_kwh": "kWh", "cost": "Cost"}
        overview = {
            "Stops": [f"Under {limit}" if is_short else f"{limit} or more" for is_short in kinds["short"]],
            "Count": list(map(number, kinds["len"])),
            **figures(kinds, {"hours": "Hours"} | priced, settings.tariff.currency),
        }
        blocks: list[Block] = ["A stop is logged time between one spell of work and the next.", Table(overview)]
        if len(top):
            began = [
                Moment(date_and_time(at, self._now.zone), machine, at) if at else f"{file}, at {s / 60:,.1f} min"
                for machine, at, file, s in top["machine", "start", "file", "start_s"].rows()
            ]
            columns = {"Machine": list(top["machine"]), "From": began, "Length": list(map(duration, top["duration_s"]))}
            if is_planned := settings.has_calendar and top["planned_s"].count() > 0:
                columns["In planned time"] = [UNKNOWN if each is None else duration(each) for each in top["planned_s"]]
            table = Table(columns | figures(top, priced, settings.tariff.currency), 2)
            blocks += ["Those that took the most planned time:" if is_planned else "The longest:", table]
        return Section("Stops", blocks)
