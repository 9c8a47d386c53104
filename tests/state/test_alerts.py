from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from millsight.simulate.faults import draw_faults
from millsight.simulate.fleet import START, fault_table, simulate_machine
from millsight.simulate.machine import draw_machine
from millsight.state.answers.alerts import SCHEMA, find_alerts
from millsight.state.answers.profile import profile
from millsight.state.answers.units import FIRST_STATE, RUNNING_UNITS
from millsight.vocabulary import STATES

LEVELS = {"standby": 1000, "spindle_idle": 1500, "air_cutting": 2000, "cutting": 3000}


def at(hour):
    return START + timedelta(hours=hour)


def steady(*machines, hours=72):
    """The profile of machines that work round the clock at `LEVELS`, give or take 2%."""
    starts = pl.datetime_range(START, at(hours), "15m", closed="left", time_unit="ns", eager=True)
    rows = pl.DataFrame({"machine": machines}).join(starts.to_frame("start"), how="cross")
    rows = rows.join(pl.DataFrame({"state": list(LEVELS), "mean": map(float, LEVELS.values())}), how="cross")
    noise = np.random.default_rng(0).normal(0.9, 0.02, len(rows))
    return rows.with_columns(seconds=200.0, low=pl.col("mean") * noise)


def raised(table, watts, first, last, *, unit="auxiliaries", machines=("a",)):
    hit = (
        pl.col("machine").is_in(machines)
        & pl.col("start").is_between(at(first), at(last), closed="left")
        & pl.col("state").is_in([state for state, units in RUNNING_UNITS.items() if unit in units])
    )
    return table.with_columns(pl.col("mean", "low") + watts * hit)


def test_units_join_the_load_state_by_state():
    assert tuple(RUNNING_UNITS) == STATES
    for unit, first in FIRST_STATE.items():
        assert [state for state in STATES[2:] if unit in RUNNING_UNITS[state]] == list(STATES[STATES.index(first) :])


def test_profile_gives_each_quarter_hour_and_state_its_figures():
    signal, states = np.arange(1800, dtype=np.float32), np.repeat([2, 5, -1], [1000, 500, 300])
    signal[1400:1500] = np.nan
    quarters = [datetime(1970, 1, 1, 0, minute, tzinfo=UTC) for minute in (15, 30)]
    assert profile(signal, states, start_tick=900, rate_hz=1).rows() == [
        (quarters[0], "standby", 900, 449.5, pytest.approx(179.8)),
        (quarters[1], "standby", 100, 949.5, pytest.approx(919.8)),
        (quarters[1], "cutting", 400, 1199.5, pytest.approx(1079.8)),
    ]


@pytest.mark.parametrize("rate_hz", [20, 14, 0.1])
def test_profile_does_not_depend_on_where_stretches_end(rate_hz):
    power, states = simulate_machine(0, hours=1, rate_hz=rate_hz)
    tick, cut = round(START.timestamp() * rate_hz), round(900 * rate_hz)
    whole = profile(power, states, start_tick=tick, rate_hz=rate_hz)
    pieces = [
        profile(power[first:last], states[first:last], start_tick=tick + first, rate_hz=rate_hz)
        for first, last in [(0, cut), (cut, cut), (cut, None)]
    ]
    assert_frame_equal(pl.concat(pieces), whole)
    assert whole["start"].unique().sort().to_list() == [at(quarter / 4) for quarter in range(4)]
    assert whole["seconds"].sum() == pytest.approx(np.isfinite(power).sum() / rate_hz, abs=3)


@pytest.mark.parametrize("scale", [1, 0.002])
@pytest.mark.parametrize("unit", FIRST_STATE)
def test_a_machine_alone_has_its_fault_timed_sized_and_named(unit, scale):
    usual = LEVELS[FIRST_STATE[unit]]
    table = raised(steady("a"), 0.2 * usual, 30, 33, unit=unit).with_columns(pl.col("mean", "low") * scale)
    (alert,) = find_alerts(table.sample(fraction=1, shuffle=True, seed=0)).to_dicts()
    assert (alert["start"], alert["end"], alert["unit"]) == (at(30), at(33), unit)
    assert alert["excess_pct"] == pytest.approx(20, abs=2)
    assert alert["excess_level"] == pytest.approx(0.2 * usual * scale, rel=0.1)
    assert alert["states"].startswith(FIRST_STATE[unit]) and unit.replace("_", " ") in alert["message"]
    assert (alert["basis"], alert["fleet_excess_pct"]) == ("own history", None)


def test_a_rise_the_fleet_shares_is_no_fault_but_more_than_that_is():
    hot_day = raised(steady(*"abcde"), 200, 30, 36, machines=list("abcde"))
    assert find_alerts(hot_day).is_empty()
    (alert,) = find_alerts(raised(hot_day, 300, 31, 35)).to_dicts()
    assert (alert["machine"], alert["unit"], alert["basis"]) == ("a", "auxiliaries", "own history and the fleet")
    assert (alert["excess_pct"], alert["fleet_excess_pct"]) == pytest.approx((30, 20), abs=3)


def test_spells_end_with_the_fault_or_the_shift():
    table = raised(raised(steady("a"), 300, 10, 14), 300, 17, 30)
    table = table.filter(~pl.col("start").is_between(at(20), at(28), closed="left"))
    assert find_alerts(table).select("start", "end").rows() == [(at(10), at(14)), (at(17), at(20)), (at(28), at(30))]


def test_a_season_of_drift_is_no_fault():
    table = steady("a", hours=180 * 24)
    drift = 1 + 0.3 * pl.int_range(pl.len()) / pl.len()
    assert find_alerts(table.with_columns(pl.col("mean", "low") * drift)).is_empty()


@pytest.mark.parametrize(
    "table",
    [
        steady("a").clear(),
        raised(steady("a", hours=8), 500, 5, 8),
        raised(steady("a"), 500, 5, 5.5),
        raised(steady("a"), -300, 5, 9),
        steady("a").with_columns(mean=0.0, low=0.0),
        steady("a").with_columns(low=float("nan")),
        steady("a").with_columns(low=pl.col("mean")),
    ],
    ids=["no rows", "short history", "a blip", "a saving", "dead meter", "no numbers", "no noise"],
)
def test_nothing_to_report_gives_an_empty_table_with_its_columns(table):
    assert_frame_equal(find_alerts(table), pl.DataFrame(schema=SCHEMA))


def test_a_machine_with_only_standby_is_still_watched():
    alerts = find_alerts(raised(steady("a"), 300, 30, 33).filter(state="standby"))
    assert alerts.select("unit", "states").rows() == [("auxiliaries", "standby")]


def test_simulated_faults_are_found_despite_misclassified_states():
    fleet, rng, tables = [draw_machine(index, seed=7) for index in range(6)], np.random.default_rng(0), []
    faults = draw_faults(fleet, 10, hours=168, seed=7)
    for index, machine in enumerate(fleet):
        power, states = simulate_machine(index, hours=168, rate_hz=1, faults=faults, seed=7)
        states = np.where(rng.random(len(states)) < 0.04, rng.integers(len(STATES), size=len(states)), states)
        table = profile(power, states, start_tick=int(START.timestamp()), rate_hz=1)
        tables.append(table.with_columns(machine=pl.lit(machine.name)))
    alerts = find_alerts(pl.concat(tables))
    truth = fault_table(faults).with_columns(pl.col("start", "end").dt.cast_time_unit("ns"))
    found = truth.join(alerts, on=["machine", "unit"], suffix="_alert").filter(
        pl.col("start") < pl.col("end_alert"), pl.col("start_alert") < pl.col("end")
    )
    assert found.n_unique(["machine", "start"]) >= 9
    assert len(alerts) - len(found) <= len(fleet)


def test_a_fault_that_fills_most_of_the_history_is_found_where_it_began():
    alerts = find_alerts(raised(steady("a", hours=168), 0.4 * LEVELS["standby"], 24, 168))
    assert alerts["unit", "start"].row(0) == ("auxiliaries", at(24))
