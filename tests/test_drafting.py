"""Drafting labels: the method on arrays, and the `label` pipeline."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from millsight.config.settings import LabelSettings, PreprocessSettings
from millsight.errors import MillsightError, UsageError
from millsight.pipelines.label import ADAPTING, drafter, label
from millsight.pipelines.pretrain import pretrain
from millsight.simulate.fleet import simulate_machine, write_fleet
from millsight.state.answers.predicting import by_model
from millsight.state.drafting import sheet, stretches
from millsight.state.drafting.draft import LEAST_CONFIDENCE, SHIPPED, draft, sample_readings
from millsight.state.models import drafter as view
from millsight.state.models.ratios import Scale, describe
from millsight.state.signals.labels import read_labels
from millsight.state.signals.trace import Span, Trace
from millsight.state.signals.transform import StateTransform
from millsight.vocabulary import CUTTING, OFF, STATES, UNLABELLED

NASA = Path(__file__).parents[2] / "shared/data/nasa-milling"


def transform_at(rate_hz):
    return StateTransform.derive(PreprocessSettings(), rate_hz=rate_hz, unit="W")


def trace_of(signal):
    return Trace("m01", True, 0, signal, np.full(len(signal), UNLABELLED), [Span("log.csv", 0, 0, len(signal))])


def draft_machine(traces, transform):
    model = drafter(SHIPPED, transform.model_dump(), {"m01": Scale.fit(sample_readings(traces))})
    return pl.concat([draft(by_model(trace, model, transform)) for trace in traces])


def states_at(rows, times_ns):
    row = np.searchsorted(rows["start_ns"], times_ns, side="right") - 1
    is_inside = (row >= 0) & (times_ns < rows["end_ns"].to_numpy()[row])
    return np.where(
        is_inside, rows["state"].cast(pl.Enum(STATES)).to_physical().to_numpy().astype(int)[row], UNLABELLED
    )


def drafted(signal, rate_hz=20):
    rows = draft_machine([trace_of(signal)], transform_at(rate_hz))
    return states_at(rows, (np.arange(len(signal)) + 0.5) * 1e9 / rate_hz)


def balanced(truth, states):
    """Time that is left out counts as wrong."""
    return np.mean([np.mean(states[truth == state] == state) for state in np.unique(truth)])


@pytest.mark.parametrize(("rate_hz", "least"), [(1, 0.82), (20, 0.85), (250, 0.85)])
def test_six_states_of_simulated_machines(rate_hz, least):
    logs = [simulate_machine(index, hours=0.5, rate_hz=rate_hz, seed=7) for index in range(6)]
    truth = np.concatenate([states[~np.isnan(power)] for power, states in logs])
    assert balanced(truth, np.concatenate([drafted(power, rate_hz)[~np.isnan(power)] for power, _ in logs])) > least


@pytest.mark.skipif(not NASA.exists(), reason="needs the NASA runs")
def test_cutting_in_the_real_nasa_runs(tmp_path):
    settings = LabelSettings(columns="current_dc", rate=250)
    label(str(NASA / "signals"), str(tmp_path / "labels.csv"), settings, review=False)
    drafts, times = sheet.read(str(tmp_path / "labels.csv"), settings), np.arange(0, 40e9, 5e7)
    pairs = [
        (states_at(known, times), states_at(drafts.filter(file=file), times))
        for (file,), known in sheet.read(str(NASA / "states.csv"), settings).group_by("file")
    ]
    truth, states = np.concatenate(pairs, axis=1)
    is_cutting = np.where(states == UNLABELLED, UNLABELLED, states == CUTTING)
    assert balanced(truth[truth >= 0] == CUTTING, is_cutting[truth >= 0]) > 0.97


@pytest.mark.parametrize("gain", [1e-4, 1e3, -1])
def test_the_unit_and_sign_of_the_signal_do_not_matter(gain):
    power, _ = simulate_machine(0, hours=0.3)
    assert np.mean(drafted(power * gain) == drafted(power)) > 0.999


def test_gaps_and_doubtful_time_are_left_out_and_confidence_tells_right_from_wrong():
    power, truth = simulate_machine(1, hours=1)
    power[20_000:22_000] = np.nan
    rows, states = draft_machine([trace_of(power)], transform_at(20)), drafted(power)
    assert (states[np.isnan(power)] == UNLABELLED).all() and (states[~np.isnan(power)] == UNLABELLED).any()
    assert rows["confidence"].min() >= LEAST_CONFIDENCE
    sure = states_at(rows.filter(pl.col("confidence") > 0.9), (np.arange(len(power)) + 0.5) * 5e7) >= 0
    assert np.mean((states == truth)[sure]) > max(0.95, np.mean((states == truth)[~sure & (states >= 0)]) + 0.05)


def test_a_machine_that_is_never_off_or_nearly_always():
    power, truth = simulate_machine(2, hours=0.5)
    on = slice(np.argmax(truth == CUTTING), None)
    assert OFF not in truth[on] and OFF not in drafted(power[on])
    night = np.resize(power[:1000], 20 * len(power))
    states = drafted(np.append(night, power))
    assert np.mean(states[: len(night)] == OFF) > 0.99 and np.mean(states[len(night) :] == drafted(power)) > 0.9


def test_a_coarse_meter_and_one_with_no_noise():
    power, truth = simulate_machine(3, hours=1)
    assert balanced(truth, drafted((power / 100).round())) > 0.75
    operation = [(2, 30, 800), (3, 10, 1400), *[(4, 5, 1700), (5, 15, 2900)] * 3, (4, 5, 1700), (3, 4, 1400)]
    states, seconds, levels = np.array([(0, 60, 0), (1, 15, 400), *operation * 5]).T
    assert np.mean(drafted(levels.repeat(seconds * 20).astype(float)) == states.repeat(seconds * 20)) > 0.9


@pytest.mark.parametrize("value", [0.0, 950.0])
def test_a_flat_line_is_never_taken_for_cutting(value):
    assert set(drafted(np.full(20 * 600, value))) <= {OFF, STATES.index("standby"), UNLABELLED}


@pytest.mark.parametrize("signal", [[1.0], [1.0, 2.0], [np.nan, 3.0, np.nan], [np.nan, np.nan]])
def test_a_scrap_of_signal_gives_no_labels(signal):
    assert draft_machine([trace_of(np.array(signal))], transform_at(20)).is_empty()


def test_tiles_leave_no_seam(monkeypatch):
    power, _ = simulate_machine(0, hours=0.3)
    features = describe(power, Scale.fit(power[~np.isnan(power)]), rate_hz=20)
    classify = drafter(SHIPPED, {}, {}).classify
    whole = view.probabilities(features, classify)
    monkeypatch.setattr(view, "_TILE_STEPS", 512)
    np.testing.assert_allclose(view.probabilities(features, classify), whole, atol=1e-4)


def test_pretraining_writes_a_model_like_the_shipped_one(tmp_path):
    pretrain(str(tmp_path / "work"), str(tmp_path / "model"), machines=20, examples=4)
    new, shipped = (drafter(folder, {}, {}) for folder in (str(tmp_path / "model"), SHIPPED))
    assert new.info.classes == shipped.info.classes == STATES
    assert {name: each.shape for name, each in new.weights.items()} == {
        name: each.shape for name, each in shipped.weights.items()
    }


def listed(signal, rate_hz, checked_s=(), meter_period_ns=0):
    rows = [("m01", None, start * 10**9, end * 10**9, "off", None, False) for start, end in checked_s]
    tracks = sheet.Tracks(pl.DataFrame(rows, sheet.SCHEMA, orient="row"))
    found = stretches.stretches_of(trace_of(signal), tracks, transform_at(rate_hz), meter_period_ns=meter_period_ns)
    return stretches.to_list(found)


def test_stretches_are_bounded_and_keep_spikes():
    signal = np.ones(250 * 3600, np.float32)
    signal[250 * 30 :: 250 * 60] = 9
    found = listed(signal, 250)
    assert len(found) == stretches.PER_MACHINE and max(len(each.signal) for each in found) <= 2000
    assert {(each.signal == 9).sum() for each in found} == {1}


def test_a_slow_meter_has_longer_stretches_and_equal_doubts_are_spread_over_the_log():
    found = listed(np.ones(86_400 * 2), 0.2, meter_period_ns=300 * 10**9)
    assert {each.end_ms - each.start_ms for each in found} == {3_600_000}
    assert len({each.start_ms // 86_400_000 for each in found}) >= 8


def test_a_long_checked_period_crowds_out_neither_doubts_nor_a_single_check(monkeypatch):
    monkeypatch.setattr(stretches, "CHECKED_PER_PAGE", 3)
    found = listed(np.ones(20_000), 1, [(0, 7200), (9000, 9060), (12_000, 12_030)])
    assert [each.start_ms for each in found if each.checked] == [0, 60_000, 9_000_000]
    assert sum(not each.checked for each in found) == stretches.PER_MACHINE


@pytest.fixture
def logs(tmp_path):
    write_fleet(str(tmp_path / "fleet"), machines=2, hours=0.2, rate_hz=10)
    return tmp_path / "fleet/logs"


def test_the_command_writes_marked_labels_and_nothing_else(logs):
    (logs / "m01/broken.csv").write_text("no,log\n")
    outcome = label(str(logs), str(logs / "labels.csv"), LabelSettings(), review=False)
    assert outcome.files == [str(logs / "labels.csv")] and list(outcome.rejects) == ["m01/broken.csv"]
    assert sorted(path.name for path in logs.iterdir()) == ["labels.csv", "m01", "m02"]
    rows = pl.read_csv(logs / "labels.csv")
    assert rows.columns == ["machine", "start", "end", "state", "confidence", "labelled_by"]
    assert set(rows["labelled_by"]) == {"model"} and set(rows["machine"]) == {"m01", "m02"}


def test_no_file_of_the_users_is_overwritten(logs):
    own, page = logs.parent / "labels.csv", logs.parent / "labels.html"
    before = own.read_bytes()
    with pytest.raises(UsageError, match="may hold corrections"):
        label(str(logs), str(own), LabelSettings(), review=False)
    for _ in range(2):
        assert label(str(logs), str(own), LabelSettings(), review=True).files == [str(page)]
    page.write_text("<p>Notes</p>")
    with pytest.raises(MillsightError, match="not a review page"):
        label(str(logs), str(own), LabelSettings(), review=True)
    assert own.read_bytes() == before and page.read_text() == "<p>Notes</p>"


def test_a_second_draft_keeps_checked_rows_and_learns_their_habits(logs, monkeypatch):
    """Here someone counts air moves as cutting, in the first half of each log."""
    monkeypatch.setitem(ADAPTING, "examples", 160)
    first, second = str(logs.parent / "first.csv"), str(logs.parent / "second.csv")
    rows = sheet.read(str(logs.parent / "labels.csv"), LabelSettings())
    middle = rows["start_ns"].min() + 450 * 10**9
    checked = rows.filter(pl.col("end_ns") < middle).with_columns(pl.col("state").replace("air_cutting", "cutting"))
    Path(first).write_bytes(sheet.to_csv(checked))
    label(str(logs), second, LabelSettings(start_from=first), review=False)

    drafts = sheet.read(second, LabelSettings())
    assert drafts.filter(~pl.col("drafted")).equals(checked)
    moves = rows.filter(pl.col("start_ns") > middle, state="air_cutting", machine="m01")
    middles = ((moves["start_ns"] + moves["end_ns"]) // 2).to_numpy()
    assert np.mean(states_at(drafts.filter(machine="m01"), middles) == CUTTING) > 0.5

    Path(first).write_bytes(sheet.to_csv(drafts.filter("drafted")))
    with pytest.raises(MillsightError, match="no checked rows"):
        label(str(logs), str(logs.parent / "third.csv"), LabelSettings(start_from=first), review=False)


def test_time_that_a_person_left_out_is_not_drafted_again_and_no_other_gap_is_kept(logs):
    first, second = logs.parent / "first.csv", str(logs.parent / "second.csv")
    first.write_text(
        "machine,start,end,state,labelled_by\n"
        "m01,2026-01-05T06:04:00Z,2026-01-05T06:06:00Z,no_data,user\n"
        "m02,2026-01-05T06:04:00Z,2026-01-05T06:06:00Z,no_data,\n"
        "m02,,,unavailable,\n"
    )
    outcome = label(str(logs), second, LabelSettings(start_from=str(first)), review=False)
    (start_ns, end_ns), *others = sheet.read(str(first), LabelSettings()).select("start_ns", "end_ns").rows()
    labels = read_labels(second, LabelSettings()).filter(pl.col("start_ns") < end_ns, pl.col("end_ns") > start_ns)
    assert not others and set(labels["machine"]) == {"m02"} and "no_data" not in outcome.facts[0]
    assert (
        sheet.read(second, LabelSettings()).filter(~pl.col("drafted")).equals(sheet.read(str(first), LabelSettings()))
    )


def test_labels_that_are_no_csv_are_refused(tmp_path):
    write_fleet(str(tmp_path / "fleet"), machines=1, hours=2, rate_hz=1 / 60)
    with pytest.raises(UsageError, match=r"ends in \.csv"):
        label(str(tmp_path / "fleet/logs"), str(tmp_path / "labels.html"), LabelSettings(), review=True)
    assert [path.name for path in tmp_path.iterdir()] == ["fleet"]
