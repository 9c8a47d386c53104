"""Finding a machine's levels with no labels, and telling its states by them."""

import numpy as np
import pytest

from millsight.readers.holding import held_through_pauses
from millsight.simulate.fleet import simulate_machine
from millsight.state.models import auto
from millsight.state.signals.grid import typical_period_ns
from millsight.state.signals.levels import Histogram, Levels, find_levels, sample
from millsight.state.signals.trace import Span, Trace
from millsight.vocabulary import CUTTING

SECOND = 10**9
NOISE = np.random.default_rng(0).standard_normal(3000)


def levels_of(*clusters, unit="W"):
    return find_levels(Histogram.of(np.concatenate(clusters)), unit=unit)


def states_of(signal, levels, *, meter_period_s=1):
    signal = np.asarray(signal, np.float32)
    trace = Trace("m", True, 0, signal, np.full(len(signal), -1), [Span("a.csv", 0, 0, len(signal))])
    return auto.classify(trace, [levels], auto.TRANSFORM, meter_period_ns=meter_period_s * SECOND).states


@pytest.mark.parametrize("seed", range(20))
def test_three_clear_levels_are_found_whatever_their_size_and_shares(seed):
    rng = np.random.default_rng(seed)
    idle, counts = 10 ** rng.uniform(2, 4), rng.integers([0, 300, 300], 3000)
    means = idle * np.array([rng.uniform(0, 0.05), 1, rng.uniform(1.8, 6)])
    truth = np.repeat([0, 1, 2], counts)
    signal = means[truth] * (1 + np.array([0.1, 0.03, 0.08])[truth] * rng.standard_normal(len(truth)))
    assert np.mean(states_of(signal, levels_of(signal)) == truth) > 0.99


@pytest.mark.parametrize(
    ("signal", "state"),
    [
        (1000 + 30 * NOISE, 1),
        (1000 + 200 * NOISE, 1),
        (0 * NOISE + 950, 1),
        (0 * NOISE, 0),
        (3 + NOISE, 0),
        (8 * NOISE, 0),
    ],
)
def test_one_level_is_not_split_in_two(signal, state):
    assert (levels := levels_of(signal)).working_above is None
    assert set(states_of(signal, levels)) == {state}


@pytest.mark.parametrize("low", [0, 250])
def test_work_that_varies_is_not_taken_for_two_states(low):
    work = 5000 * np.exp(0.3 * NOISE)
    assert low < levels_of(low * (1 + NOISE / 30), work).working_above < np.quantile(work, 0.005)


def test_rare_work_is_found_and_rare_peaks_are_not_taken_for_it():
    assert 1200 < levels_of(1000 + 30 * NOISE, 3000 + 100 * NOISE[:20]).working_above < 2500
    coarse = np.repeat([0, 1000, 2000, 3000, 6000, 9000.0], [5, 5, 150, 1100, 90, 5])
    assert levels_of(coarse).working_above == 2500


def test_a_chiller_that_cycles_in_standby_is_not_taken_for_work():
    assert 1500 < levels_of(1000 + 20 * NOISE, 1400 + 20 * NOISE, 4000 + 500 * NOISE[:200]).working_above < 3000


def test_idling_is_neither_work_for_lasting_long_nor_off_for_being_far_below():
    assert levels_of(500 + 9 * NOISE[:450], 2000 + 30 * NOISE[:2400], 5000 + 200 * NOISE[:150]).off_below < 500
    assert (
        2100
        < levels_of(2000 + 30 * NOISE, 20_000 + 500 * NOISE[:999], 40_000 + 900 * NOISE[:999]).working_above
        < 18_000
    )


def test_a_slow_meter_that_catches_a_run_up_does_not_take_it_for_the_work():
    minutes = np.arange(3000)
    power = np.where(minutes % 100 < 40, np.where(minutes % 20 == 9, 20_000, 2500), 1000) * (1 + NOISE / 50)
    rows = sample(minutes * 60 * SECOND, power, period_ns=60 * SECOND)
    assert 1100 < find_levels(Histogram.of_sample(rows), unit="W").working_above < 2300


def test_a_load_of_zero_is_idle_and_not_off():
    load = np.r_[0 * NOISE, (20 + 5 * NOISE).clip(8)]
    assert np.bincount(states_of(load, levels_of(load, unit="%"))).tolist() == [0, 3000, 3000]


def test_only_a_short_dip_of_one_step_is_bridged():
    signal = np.repeat(
        [3000, 2000, 3000, 2000, 3000, 1000, 3000, 2000, np.nan], [300, 600, 300, 900, 300, 300, 300, 9, 9]
    )
    states = states_of(signal, Levels("W", 500, 2500, resolution=1000), meter_period_s=300)
    assert states[[400, 1300, 2500, 3003]].tolist() == [2, 1, 1, 1]


@pytest.mark.parametrize(("rate_hz", "hours"), [(1, 4), (1 / 60, 48)])
def test_cutting_on_simulated_mills_is_found_nearly_as_well_as_by_the_best_threshold(rate_hz, hours):
    shortfalls = []
    for index in range(6):
        power, truth = simulate_machine(index, hours=hours, rate_hz=rate_hz, seed=9)
        power, is_cutting = power[~np.isnan(power)], truth[~np.isnan(power)] == CUTTING
        tried = np.array([levels_of(power).working_above, *np.quantile(power, np.linspace(0, 1, 100))])[:, None]
        scores = ((power[is_cutting] > tried).mean(1) + (power[~is_cutting] <= tried).mean(1)) / 2
        shortfalls.append(scores.max() - scores[0])
    assert np.mean(shortfalls) < 0.03


def test_extra_rows_do_not_shorten_a_meters_period():
    regular = np.arange(1000) * 300
    seconds = np.union1d(regular, np.random.default_rng(0).integers(regular[-1], size=100))
    assert typical_period_ns(seconds * SECOND) == 300 * SECOND
    assert typical_period_ns(np.round(np.arange(3000) * 10 / 3).astype(int) * 10**6) == round(SECOND / 300)


def test_a_pause_is_held_for_a_polled_meter_and_not_for_a_steady_one():
    for steps, longest in ((np.resize([3, 5, 4, 6, 7], 100), 9), (np.full(100, 5), 40)):
        time_ns = np.cumsum([*steps, 40, *steps]) * SECOND
        held_ns, values = held_through_pauses(time_ns, np.arange(len(time_ns), dtype=float), 5 * SECOND)
        assert np.diff(held_ns).max() <= longest * SECOND
        assert (np.diff(held_ns).max() == 40 * SECOND) == (longest == 40)
        np.testing.assert_array_equal(values, np.searchsorted(time_ns, held_ns, "right") - 1)
