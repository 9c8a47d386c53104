"""A fleet's alerts: what changed, since when, what it cost and what to check."""

from datetime import timedelta
from typing import Any

import polars as pl
from plotly import graph_objects as go

from millsight.artifacts import parts
from millsight.artifacts.artifact import Artifact
from millsight.readers.names import listed
from millsight.report.blocks import Block, Chart, Charts, Moment, Section, Table, Tile
from millsight.report.charts import BLUE, RED, chart, time_axis
from millsight.report.excerpt import Excerpt
from millsight.report.wording import count, date_and_time, duration, figures, label, number, words
from millsight.state.answers import energy
from millsight.state.answers.alerts import IS_STEADY, LONGEST_PAUSE, judgeable
from millsight.state.answers.profile import QUARTER_S
from millsight.state.answers.units import FIRST_STATE, PARTS, RUNNING_UNITS

MOST_LISTED, MOST_EXPLAINED = 500, 4
_BEFORE, _AFTER = timedelta(days=3), timedelta(days=1)
_NEEDS = (
    "A machine is judged once it has about 12 hours of standby, spindle idling or air cutting, in logs with a clock."
)


class Alerts:
    """The alerts that reach into a page's period, as its tile and its section."""

    def __init__(self, stored: Artifact, now: Excerpt) -> None:
        self._stored, self._now, self._all = stored, now, now.within(stored.table("alerts"))
        latest = self._all.sort("start", "machine", descending=[True, False]).head(MOST_LISTED)
        own = [self._with_hours(each) for each in latest.partition_by("machine")]
        watts = pl.lit(energy.watts_per_unit(stored.manifest.settings["unit"], now.settings), pl.Float64)
        kwh = pl.col("excess_level") * watts * pl.col("seconds") / energy.JOULES_PER_KWH
        rows = pl.concat(own) if own else latest.with_columns(seconds=0.0, is_open=False)
        self.rows = rows.with_columns(*energy.worth(kwh, now.settings.tariff), energy_kwh=kwh).sort(
            "start", "machine", descending=[True, False]
        )
        """The latest alerts, with the ``energy_kwh`` and ``cost`` of their excess, and whether each ``is_open``."""
        daily = stored.table("daily") if now.span else now.daily  # a machine is judged by time outside the period too
        with_states = set(daily.filter(IS_STEADY)["machine"].unique()) & set(now.machines["machine"])
        self._applies = len(with_states) > 0 or len(self._all) > 0
        judged = {*self._all["machine"], *filter(self._is_judged, with_states)}
        self._unjudged = sorted(set(now.machines["machine"]) - judged)
        self._judged = len(judged)

    def tiles(self) -> list[Tile]:
        if not self._applies:
            return []
        if not self._judged:
            return [Tile("Too early", "Alerts", "the history is too short to judge")]
        seen = (
            f"unusual draw on {count(self._all['machine'].n_unique(), 'machine')}" if len(self._all) else "none raised"
        )
        return [
            Tile(
                f"{len(self._all):,}",
                "Alerts",
                seen + f"; {len(self._unjudged):,} not yet judged" * bool(self._unjudged),
            )
        ]

    def section(self) -> Section:
        if not self._applies:
            return Section("Alerts", ["Alerts need a model that tells standby, spindle idling and air cutting apart."])
        waiting = [f"Too short a history to judge: {listed(self._unjudged, most=10)}. {_NEEDS}"] * bool(self._unjudged)
        if (rows := self.rows).is_empty():
            none = f"None of the {count(self._judged, 'machine')} judged drew more than usual."
            return Section("Alerts", [*[none] * bool(self._judged), *waiting])
        zone, priced = self._now.zone, {"energy_kwh": "Extra kWh", "cost": "Cost"}
        columns = {
            "Machine": list(rows["machine"]),
            "Check the": [words(unit) for unit in rows["unit"]],
            "From": [
                Moment(date_and_time(time, zone), machine, time) for machine, time in rows["machine", "start"].rows()
            ],
            "To": [
                date_and_time(end, zone) + " (not over)" * is_open for end, is_open in rows["end", "is_open"].rows()
            ],
            "Above usual": [f"{excess:.0f}%" for excess in rows["excess_pct"]],
            **figures(rows, priced, self._now.settings.tariff.currency),
        }
        lead = "An alert is a spell in which a machine drew more than is usual for its state, as a failing unit does. "
        lead += "In the charts, each dot is the base load in a quarter of an hour, and the alert's are red."
        more = f"These are the latest {len(rows)} of {len(self._all):,}."
        evidence = Charts([self._evidence(alert) for alert in rows.head(MOST_EXPLAINED).to_dicts()])
        blocks: list[Block] = [lead, evidence, *[more] * (len(self._all) > len(rows)), Table(columns, 4), *waiting]
        return Section("Alerts", blocks)

    def explained(self, alert: dict[str, Any]) -> str:
        """What changed, and since when."""
        unit, start = self._stored.manifest.settings["unit"], date_and_time(alert["start"], self._now.zone)
        length = duration((alert["end"] - alert["start"]).total_seconds())
        when = f"Since {start}, and up to its last logs," if alert["is_open"] else f"For {length} from {start},"
        return (
            f"{when} the base load of {alert['machine']} in {words(FIRST_STATE[alert['unit']])} was "
            f"{number(alert['excess_level'], unit)} above usual"
            f"{', beyond any rise in the fleet' * (alert['fleet_excess_pct'] is not None)}. "
            f"That is {alert['excess_pct']:.0f}% of its usual draw in that state."
        )

    def _profile(self, machine: str, *span: Any) -> pl.DataFrame:
        own = parts.during(parts.parts_of(self._stored, "profile", machine), *span)
        return pl.concat(parts.read(self._stored, part, ["start", "state", "seconds", "low"]) for part in own)

    def _with_hours(self, alerts: pl.DataFrame) -> pl.DataFrame:
        """One machine's alerts, with the ``seconds`` for which the unit ran in each, within the period."""
        quarters, added = self._profile(alerts["machine"][0], alerts["start"].min(), alerts["end"].max()), []
        in_period = self._now.within(quarters.with_columns(end=pl.col("start") + timedelta(seconds=QUARTER_S)))
        last = quarters.filter(IS_STEADY)["start"].max()
        for unit, start, end in alerts["unit", "start", "end"].rows():
            runs = pl.col("state").is_in([state for state, units in RUNNING_UNITS.items() if unit in units])
            seconds = in_period.filter(runs, pl.col("start").is_between(start, end, "left"))["seconds"].sum()
            added.append((float(seconds), bool(last and end + LONGEST_PAUSE / 4 > last)))
        return alerts.hstack(pl.DataFrame(added, ["seconds", "is_open"], orient="row"))

    def _is_judged(self, machine: str) -> bool:
        """Whether the machine's last two months, up to the period's end, hold enough steady time to raise an alert."""
        own = [part for part in parts.parts_of(self._stored, "profile", machine) if part.rows]
        if self._now.times:
            own = [part for part in own if part.period <= f"{self._now.times[1]:%Y-%m}"]
        columns = ["machine", "start", "state", "seconds", "mean", "low"]
        return bool(own) and len(judgeable(pl.concat(parts.read(self._stored, part, columns) for part in own[-2:]))) > 0

    def _evidence(self, alert: dict[str, Any]) -> Chart:
        state, zone = FIRST_STATE[alert["unit"]], self._now.zone
        shown = alert["start"] - _BEFORE, alert["end"] + _AFTER
        levels = self._profile(alert["machine"], *shown).filter(
            pl.col("state") == state, pl.col("start").is_between(*shown)
        )
        during = levels["start"].is_between(alert["start"], alert["end"], closed="left")
        dots = go.Scatter(
            x=levels["start"].dt.epoch("ms").cast(pl.Float64).to_numpy(),
            y=levels["low"].to_numpy(),
            text=[date_and_time(time, zone) for time in levels["start"]],
            mode="markers",
            marker={"color": [RED if is_during else BLUE for is_during in during], "size": 5},
            hoverinfo="text+y",
        )
        upright = {
            "title": f"{label(state)}, {self._stored.manifest.settings['unit']}".rstrip(", "),
            "rangemode": "tozero",
        }
        when = " in this period" * bool(self._now.times)
        cost = f" It took {self._now.worth(alert['energy_kwh'])}{when}." if alert["energy_kwh"] else ""
        caption = f"{self.explained(alert)}{cost} Check the {PARTS[alert['unit']]}."
        return chart([dots], caption, height=200, xaxis=time_axis(*shown, zone), yaxis=upright)
