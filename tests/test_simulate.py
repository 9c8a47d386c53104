import json
import re
import uuid
from io import BytesIO

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import balanced_accuracy_score
from sklearn.tree import DecisionTreeClassifier

from millsight.errors import UsageError
from millsight.filesystems import storage
from millsight.filesystems.inventory import SIMULATED
from millsight.simulate.cutters import cut_signals, flute_wear, write_cutters
from millsight.simulate.faults import draw_faults
from millsight.simulate.fleet import START, simulate_machine, write_fleet
from millsight.simulate.machine import draw_machine
from millsight.state.answers.units import FIRST_STATE, RUNNING_UNITS
from millsight.vocabulary import STATES


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.csv")}


def read(path):
    return pl.read_csv(path, try_parse_dates=True)


def test_cutters_have_the_layout_and_numbers_of_phm2010(tmp_path):
    write_cutters(str(tmp_path), tools=4, cuts=2, rows=500)
    written = files(tmp_path)
    assert set(written) == {
        f"c{n}/{name}"
        for n in (1, 4, 6, 2)
        for name in (f"c{n}_wear.csv", f"c{n}/c_{n}_001.csv", f"c{n}/c_{n}_002.csv")
    }
    assert written["c4/c4_wear.csv"].startswith(b"cut,flute_1,flute_2,flute_3\n1,")
    rows = [line.split(",") for line in written["c1/c1/c_1_001.csv"].decode().splitlines()]
    assert np.shape(rows) == (500, 7)
    assert all(re.fullmatch(r"-?\d+(\.\d{0,2}[1-9])?", cell) for row in rows for cell in row)


@pytest.mark.parametrize("seed", range(10))
def test_wear_breaks_in_steadies_and_accelerates(seed):
    flutes = flute_wear(np.random.default_rng(seed), cuts=315)
    wear = flutes.mean(axis=1)
    growth = np.diff(wear)
    assert (np.diff(flutes, axis=0) > 0).all()
    assert 165 <= wear[-1] <= 220
    assert growth[:10].mean() > 3 * growth[100] and growth[-10:].mean() > 1.3 * growth[100]
    np.testing.assert_allclose(flute_wear(np.random.default_rng(seed), cuts=3), flutes[[0, 157, 314]])


def test_signals_follow_wear_and_peak_at_the_tooth_frequency():
    rng = np.random.default_rng(0)
    wear = flute_wear(rng, cuts=40)
    signals = np.array(list(cut_signals(rng, wear, rows=5000)))
    for channel in range(7):
        assert np.corrcoef(signals[:, channel].std(axis=1), wear.mean(axis=1))[0, 1] > 0.85
    assert np.fft.rfftfreq(5000, 1 / 50_000)[1 + np.abs(np.fft.rfft(signals[20, 0]))[1:].argmax()] == 520


@pytest.mark.parametrize(("rate_hz", "hours"), [(20, 1), (3, 0.3), (0.5, 26.5)])
def test_logs_and_labels_agree_with_the_machine_in_memory(tmp_path, rate_hz, hours):
    write_fleet(str(tmp_path), machines=2, hours=hours, rate_hz=rate_hz, seed=3)
    power, states = simulate_machine(1, hours=hours, rate_hz=rate_hz, seed=3)
    logs = {path.stem: read(path) for path in sorted((tmp_path / "logs/m02").iterdir())}
    for date, log in logs.items():
        assert log["time"].dt.date().unique().cast(str).to_list() == [date]
    log = pl.concat(logs.values())
    ticks = np.rint((log["time"] - START).dt.total_microseconds().to_numpy() * rate_hz / 1e6).astype(int)
    assert len(power) == round(hours * 3600 * rate_hz)
    np.testing.assert_array_equal(ticks, np.flatnonzero(~np.isnan(power)))
    np.testing.assert_allclose(log["power_w"], power[ticks], atol=1e-6)

    labels = read(tmp_path / "labels.csv").filter(machine="m02")
    assert labels["start"][0] == START
    assert (labels["end"][-1] - START).total_seconds() == hours * 3600
    assert labels["start"][1:].equals(labels["end"][:-1]) and (labels["end"] > labels["start"]).all()
    labelled = log.join_asof(labels, left_on="time", right_on="start")["state"]
    assert labelled.to_list() == [STATES[code] for code in states[ticks]]
    assert not (tmp_path / "faults.csv").exists()


def test_every_machine_shows_every_state_within_an_hour():
    for index in range(60):
        power, states = simulate_machine(index, hours=1, rate_hz=2, seed=index % 3)
        assert set(states[~np.isnan(power)]) == set(range(len(STATES)))


def test_the_seed_alone_fixes_a_machine():
    short, long, other = (simulate_machine(4, hours=h, rate_hz=2, seed=s)[0] for h, s in [(0.7, 1), (25, 1), (0.7, 2)])
    np.testing.assert_array_equal(short, long[: len(short)])
    assert not np.array_equal(short, other, equal_nan=True)


def test_power_thresholds_fail_on_unseen_machines():
    """A tree on one number is a set of thresholds. This one may place 31, where a monitor would have 5."""
    fleet = [simulate_machine(index, hours=2) for index in range(20)]
    power = np.array([power.reshape(-1, 20).mean(axis=1) for power, _ in fleet])
    states = np.array([states[10::20] for _, states in fleet])
    assert np.isnan(power).any() and np.nanmin(power) < -1000
    scores = []
    for fold in range(5):
        unseen = (np.arange(20) % 5 == fold)[:, None]
        train, test = ~unseen & ~np.isnan(power), unseen & ~np.isnan(power)
        tree = DecisionTreeClassifier(max_leaf_nodes=32, class_weight="balanced", random_state=0)
        tree.fit(power[train, None], states[train])
        scores.append(balanced_accuracy_score(states[test], tree.predict(power[test, None])))
    print(f"thresholds: {np.mean(scores):.1%} balanced accuracy, folds {min(scores):.1%} to {max(scores):.1%}")
    assert 0.35 < np.mean(scores) < 0.7


def test_a_fault_adds_its_excess_where_its_unit_runs_and_nowhere_else():
    faults = draw_faults([draw_machine(index) for index in range(16)], 16, hours=10)
    assert {fault.unit for fault in faults} == set(FIRST_STATE)
    for index, fault in enumerate(faults):
        healthy, states = simulate_machine(index, hours=10, rate_hz=2)
        faulty, _ = simulate_machine(index, hours=10, rate_hz=2, faults=faults)
        time_s = np.arange(len(states)) / 2
        spell = (fault.start_s <= time_s) & (time_s < fault.end_s)
        running = np.isin(states, [code for code, state in enumerate(STATES) if fault.unit in RUNNING_UNITS[state]])
        np.testing.assert_array_equal(faulty[~(spell & running)], healthy[~(spell & running)])
        first = spell & (states == STATES.index(FIRST_STATE[fault.unit]))
        assert np.nanmean(faulty[first]) / np.nanmean(healthy[first]) - 1 == pytest.approx(fault.excess, abs=0.005)
        assert fault.excess >= 0.15


def test_any_url_is_written_and_replaced():
    out = f"memory://{uuid.uuid4().hex}"
    write_fleet(out, machines=3, hours=1, rate_hz=1, faults=2)
    faults = read(BytesIO(storage.read_bytes(f"{out}/faults.csv")))
    assert (faults.columns, len(faults)) == (["machine", "start", "end", "unit", "excess"], 2)
    write_fleet(out, machines=1, hours=1, rate_hz=1)
    assert storage.exists(f"{out}/logs/m01/2026-01-05.csv")
    assert not storage.exists(f"{out}/faults.csv") and not storage.exists(f"{out}/logs/m02/2026-01-05.csv")


def test_a_second_run_leaves_only_its_own_files_and_the_users(tmp_path):
    again, fresh = tmp_path / "a[1]*", tmp_path / "fresh"
    write_fleet(str(again), machines=2, hours=0.1, rate_hz=1)
    (again / "notes.txt").write_text("mine")
    for out in (again, fresh):
        write_cutters(str(out), tools=1, cuts=2, rows=10)
    assert files(again) == files(fresh)
    assert {path.name for path in again.iterdir()} == {SIMULATED, "c1", "notes.txt"}


def test_files_of_others_are_never_touched(tmp_path):
    theirs, out = tmp_path / "labels.csv", tmp_path / "out"
    theirs.write_text("mine")
    with pytest.raises(UsageError, match="did not write"):
        write_fleet(str(tmp_path), machines=1, hours=0.1)
    with pytest.raises(UsageError, match="is a file"):
        write_cutters(str(theirs))
    storage.write_bytes(f"{out}/{SIMULATED}", json.dumps({"../labels.csv": None}).encode())
    write_cutters(str(out), tools=1, cuts=1, rows=1)
    (out / "labels.csv").write_text("mine too")
    with pytest.raises(UsageError, match=r"labels\.csv was not written"):
        write_fleet(str(out), machines=1, hours=0.1)
    assert (theirs.read_text(), (out / "labels.csv").read_text()) == ("mine", "mine too")


@pytest.mark.parametrize(
    ("write", "options"),
    [
        (write_cutters, {"cuts": 0}),
        (write_cutters, {"seed": -1}),
        (write_fleet, {"machines": 0}),
        (write_fleet, {"hours": float("nan")}),
        (write_fleet, {"rate_hz": 0}),
        (write_fleet, {"machines": 2, "faults": 3}),
        (write_fleet, {"hours": 0.1, "faults": 1}),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, write, options):
    with pytest.raises(UsageError):
        write(str(tmp_path), **options)
    assert not list(tmp_path.iterdir())
