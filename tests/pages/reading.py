"""Results to make pages of, and ways to read a page."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from millsight.artifacts.artifact import Manifest
from millsight.artifacts.output import claim
from millsight.config.settings import ScoreSettings
from millsight.state.answers import alerts, energy
from millsight.state.answers.machines import machines as rank
from millsight.state.answers.machines import periods_of
from millsight.state.answers.shifts import by_shift

HOSTILE = ["<img src=x onerror=alert(1)>", "<b>a&amp;b<br>{{7*7}}%{x}", "007", "__proto__"]
"""Each is a valid name for a folder."""
CLOSING = "</script><!--<script>"
NEW_YEAR = datetime(2026, 1, 1, tzinfo=UTC)
TARIFF = {"price_per_kwh": 0.5, "currency": "EUR", "co2_kg_per_kwh": 0.25}
KILOWATTS = {"standby": 1.0, "cutting": 3.0}


def texts(tab, selector):
    return [text.strip() for text in tab.locator(selector).all_text_contents()]


def tiles(tab):
    return dict(zip(texts(tab, ".tiles span"), texts(tab, ".tiles strong"), strict=True))


def section(title):
    return f"section:has(h2:text-is('{title}'))"


def fleet_results(folder, machines, *, days, intervals=96, has_energy=True, has_clock=True):
    """Each machine stands by half of the time and cuts the rest. The last machine draws double, and has an alert."""
    states = pl.DataFrame({"state": list(KILOWATTS), "kw": list(KILOWATTS.values())})
    edges = np.linspace(0, days * 86400, intervals + 1)
    timeline = pl.DataFrame({"start_s": edges[:-1], "end_s": edges[1:]}).with_columns(
        file=pl.lit("log.csv"),
        state=pl.when(pl.int_range(intervals) % 2 == 0).then(pl.lit("standby")).otherwise(pl.lit("cutting")),
        **{
            edge: pl.when(has_clock).then(NEW_YEAR + pl.duration(microseconds=(pl.col(f"{edge}_s") * 1e6).cast(int)))
            for edge in ("start", "end")
        },
    )
    quarters = pl.datetime_range(NEW_YEAR, NEW_YEAR + timedelta(days), "15m", closed="left", eager=True).alias("start")
    profile = quarters.to_frame().filter(has_clock).join(states, how="cross", maintain_order="left")
    dates = pl.select(date=pl.when(has_clock).then(quarters.dt.date().unique().sort()))
    kwh = pl.when(has_energy).then(12 * pl.col("kw") * (1 + (pl.col("machine") == machines[-1])))
    daily = (
        pl.DataFrame({"machine": machines})
        .join(dates.join(states, how="cross"), how="cross")
        .with_columns(hours=12.0, energy_kwh=kwh, cost=kwh * 0.5, co2_kg=kwh * 0.25)
    )
    alert = {"machine": machines[-1], "unit": "auxiliaries", "basis": "own history", "excess_pct": 21.0}
    alert |= {"excess_level": 210.0, "usual_level": 1000.0}
    alert |= {"start": NEW_YEAR + timedelta(hours=2), "end": NEW_YEAR + timedelta(hours=5)}
    settings = ScoreSettings(tariff=TARIFF)
    totals = pl.concat([energy.TOTALS.to_frame(), daily.drop("cost", "co2_kg")], how="diagonal")
    periods = periods_of(totals, settings)
    ranked = rank(totals, periods, by_shift(totals, periods, settings), settings)
    with claim(str(folder), "results") as output:
        put = output.staging.put_table
        parts = [put("daily", daily), put("machines", ranked)]
        parts.append(put("alerts", pl.DataFrame([alert] * has_clock, alerts.SCHEMA)))
        for machine in ranked["machine"].head(20):  # no page may need the others' intervals
            parts.append(
                put(
                    "intervals",
                    timeline.with_columns(machine=pl.lit(machine), energy_kwh=pl.when(has_energy).then(1.0)),
                    group=machine,
                )
            )
            own = profile.with_columns(
                machine=pl.lit(machine), seconds=450.0, low=1000 * pl.col("kw"), mean=1000 * pl.col("kw")
            )
            parts.append(put("profile", own, group=machine))
        output.commit(
            Manifest(
                kind="results",
                task="state",
                origin="simulated",
                settings={"unit": "W" if has_energy else "A", "timezone": "Europe/Berlin", "tariff": TARIFF},
                details={"arch": "forest", "model_origin": "surrogate", "metrics": {}},
                parts=parts,
            )
        )
    return folder
