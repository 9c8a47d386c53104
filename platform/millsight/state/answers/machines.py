"""Each machine's history in one row, and what its logs leave unsaid."""

import time

import polars as pl

from millsight.config.settings import ScoreSettings
from millsight.readers.durations import DAY, HOUR
from millsight.readers.names import listed
from millsight.state.answers.energy import WASTE, worth
from millsight.state.answers.runs import hours_if, is_logged, is_metered, is_working, total
from millsight.state.answers.shifts import share_of_planned
from millsight.state.answers.timeline import as_time
from millsight.timezones import local

LEAST_COVERAGE = 0.9
"""A machine that logged less of its period gets a note, as its utilisation may mislead."""
_SILENCE = HOUR, 4 * DAY
"""A logger is taken to have died after half as long again as its longest gap, within these bounds."""


def periods_of(totals: pl.DataFrame, settings: ScoreSettings) -> pl.DataFrame:
    """The period that each machine's figures cover, as ``first_ns`` and ``last_ns``; null with no clock.

    It runs from the machine's first reading to the fleet's last, or to its own if it is retired. A logger whose clock
    runs in the future does not lengthen the others' periods.
    """
    own = totals.filter(is_metered()).group_by("machine").agg(pl.min("first_ns"), last := pl.max("last_ns"))
    retired = [name for name in own["machine"] if any(settings.is_machine(each, name) for each in settings.retired)]
    fleet_ns = totals.filter(is_metered(), pl.col("last_ns") < time.time_ns() + DAY).select(last).item()
    goes_on = pl.col("first_ns").is_not_null() & ~pl.col("machine").is_in(retired)
    return own.with_columns(last_ns=pl.max_horizontal("last_ns", pl.when(goes_on).then(pl.lit(fleet_ns, pl.Int64))))


def machines(
    totals: pl.DataFrame, periods: pl.DataFrame, shifts: pl.DataFrame, settings: ScoreSettings
) -> pl.DataFrame:
    """The ``machines`` table, the most wasteful first. Its columns call any working state cutting."""
    working, is_planned = is_working(settings), pl.col("shift").is_not_null()
    sums = (
        totals.with_columns(
            non_cutting_energy_kwh=WASTE * (is_logged() & ~working),
            unplanned_energy_kwh=pl.when(pl.col("shift_date").is_not_null()).then(WASTE * ~is_planned),
        )
        .group_by("machine")
        .agg(
            *map(total, ("energy_kwh", "fed_back_kwh", "non_cutting_energy_kwh", "unplanned_energy_kwh")),
            logged_hours=hours_if(is_logged()),
            no_data_hours=hours_if(~is_logged()),
            cutting_hours=hours_if(working),
            worked_as_planned=hours_if(working & is_planned),
            off_clock=hours_if(pl.col("first_ns").is_null()),
            heard_ns=pl.max("last_ns"),
            longest_gap_ns=pl.max("longest_gap_ns").fill_null(0),
        )
    )
    planned = shifts.group_by("machine").agg(pl.sum("planned_hours"))
    period = ((pl.col("last_ns") - pl.col("first_ns")) / HOUR).fill_null(0) + pl.col("off_clock").fill_null(0)
    is_silent = pl.col("last_ns") - pl.col("heard_ns") > (1.5 * pl.col("longest_gap_ns")).clip(*_SILENCE)
    rows = (
        periods.join(sums, "machine", "left")
        .with_columns(pl.col("logged_hours", "no_data_hours", "cutting_hours", "worked_as_planned").fill_null(0))
        .join(planned, "machine", "left")
        .select(
            "machine",
            "logged_hours",
            "no_data_hours",
            "cutting_hours",
            (pl.col("cutting_hours") / pl.col("logged_hours")).fill_nan(None).alias("utilisation"),
            period.alias("period_hours"),
            (pl.col("logged_hours") / period).clip(0, 1).alias("coverage"),
            "planned_hours",
            share_of_planned(pl.col("worked_as_planned")).alias("availability"),
            "energy_kwh",
            *worth(pl.col("energy_kwh"), settings.tariff),
            "non_cutting_energy_kwh",
            *worth(pl.col("non_cutting_energy_kwh"), settings.tariff, "non_cutting_"),
            "unplanned_energy_kwh",
            "fed_back_kwh",
            silent_since=pl.when(is_silent).then(as_time("heard_ns")),
        )
    )
    return rows.sort(
        "non_cutting_energy_kwh", "utilisation", "machine", descending=[True, False, False], nulls_last=True
    )


def notes_on(rows: pl.DataFrame, settings: ScoreSettings) -> list[str]:
    """Notes on the loggers that have died, and on the others that leave much of the time out."""
    rows, notes = rows.sort("machine"), []
    if silent := [
        f"{name} since {local(at, settings.timezone)}"
        for name, at in rows["machine", "silent_since"].drop_nulls().rows()
    ]:
        notes.append(
            f"Silent while other machines logged on: {listed(silent, most=10)}. Check whether the logger has died, "
            "or name the machine under `retired` in the plant's file."
        )
    patchy = rows.filter(
        pl.col("coverage") < LEAST_COVERAGE, pl.col("silent_since").is_null(), pl.col("utilisation") > 0
    )
    if len(patchy):
        overstated = pl.col("utilisation") * (1 - pl.col("coverage"))
        name, coverage, share = patchy.sort(overstated, descending=True)["machine", "coverage", "utilisation"].row(0)
        notes.append(
            f"The logs of {listed(patchy['machine'].to_list(), most=10)} cover under {LEAST_COVERAGE:.0%} of the time, "
            f"and utilisation counts logged time only. If {name} stood still while its logger was silent, it worked "
            f"{share * coverage:.0%} of the time, not {share:.0%}. If it logs only changes, add --on-change."
        )
    return notes
