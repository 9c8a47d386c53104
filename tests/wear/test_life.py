import numpy as np
import polars as pl
import pytest

from millsight.wear.answers.actions import tool_table
from millsight.wear.models import life
from millsight.wear.models.life import cuts_left, fit_curves
from millsight.wear.models.regression import COLUMNS
from millsight.wear.signals.tool import History


def measured(cuts, wear):
    cuts = np.asarray(cuts)
    return History("t", [""] * len(cuts), cuts, [], np.empty((len(cuts), 0)), [], np.asarray(wear, float), 0 * cuts)


ONE_MICROMETRE_A_CUT = fit_curves([measured(range(1, 201), range(1, 201))])


def left(cut, wear, *, error=1.0, limit=150, curves=ONE_MICROMETRE_A_CUT):
    return cuts_left(curves, np.array([cut]), np.array([float(wear)]), np.array([error]), limit_um=limit)[:, 0]


@pytest.mark.parametrize(("wear", "expected"), [(60, 90), (75, 60), (50, 120)])
def test_a_tool_is_extrapolated_at_its_own_pace(wear, expected):
    median, low, high = left(60, wear)
    assert median == pytest.approx(expected, abs=3)
    assert low < median < high


def test_a_vaguer_wear_estimate_widens_the_interval_until_only_the_count_is_left():
    assert np.ptp(left(60, 75, error=1)) < np.ptp(left(60, 75, error=10)) < np.ptp(left(60, 75, error=np.inf))
    assert left(60, 75, error=np.inf)[0] == pytest.approx(90, abs=1)


def test_no_cuts_are_left_exactly_when_wear_has_reached_the_limit():
    assert left(100, 150, error=30)[:2].tolist() == [0, 0]
    assert left(190, 149, error=30)[0] == 1


def test_a_limit_is_reached_by_extending_curves_by_half_and_no_more():
    assert left(60, 60, limit=290)[0] == pytest.approx(230, abs=1)
    assert np.isnan(left(60, 60, limit=310)).all()


def test_a_tool_unlike_every_training_tool_gets_no_estimate():
    assert np.isnan(left(2000, 40, error=5)).all()


def test_one_measurement_at_the_end_of_life_makes_a_curve():
    curves = fit_curves([measured([1, 50, 100], [np.nan, np.nan, 200]), measured([1], [0])])
    assert len(curves) == 1
    assert left(25, 50, curves=curves)[0] == pytest.approx(50, abs=1)


def test_a_large_fleet_keeps_its_fastest_and_slowest_curves():
    curves = fit_curves([measured([cuts], [200]) for cuts in range(100, 400)])
    assert len(curves) == life.MOST_CURVES
    assert curves[[0, -1], 0, -2].tolist() == [399, 100]


def table(*rows):
    schema = {"tool": pl.String, "cut": pl.Int64, "stage": pl.String} | dict.fromkeys(COLUMNS, pl.Float64)
    cuts = pl.DataFrame([(*row, *[None] * (len(schema) - len(row))) for row in rows], schema, orient="row")
    known = {"last_measured_um": pl.lit(None, pl.Float64), "is_replaced": False, "is_unread": False}
    known |= {"label": pl.lit(None, pl.String), "measured_um": pl.lit(None, pl.Float64)}
    return cuts.with_columns(confidence=0.9, limit_um=150.0, age="cut", **known)


def test_tools_are_ranked_by_urgency():
    cuts = table(
        ("fresh", 10, "initial", 40, 30, 50, 200, 150, 260),
        ("worn", 90, "severe", 155, 140, 170, 0, 0, 5),
        ("unsure", 100, "normal", 120, 85, 155, 40, 0, 90),
        ("ending", 100, "normal", 130, 125, 135, 8, 5, 12),
        ("halfway", 100, "normal", 90, 80, 100, 100, 80, 120),
        ("untold", 100, "normal", 140),
    )
    assert tool_table(cuts).filter("measure_next")["tool"].to_list() == ["worn"]
    assert tool_table(cuts).select("tool", "cut", "limit_um", "action").rows() == [
        ("worn", 90, 150, "change now"),
        ("ending", 100, 150, "change soon"),
        ("unsure", 100, 150, "change soon"),
        ("untold", 100, 150, "change soon"),
        ("halfway", 100, 150, "keep"),
        ("fresh", 10, 150, "keep"),
    ]


def test_without_a_regression_the_stage_decides():
    tools = tool_table(table(("a", 3, "normal"), ("b", 2, "severe")))
    assert tools.select("tool", "action").rows() == [("b", "change now"), ("a", "keep")]
    assert tool_table(table()).schema == tools.schema
