"""From logs to timelines and energy, through the Python calls."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import millsight
from millsight.artifacts.artifact import Artifact
from millsight.state.models import views
from millsight.state.signals import trace
from millsight.state.signals.transform import StateTransform
from millsight.training.model import Model
from millsight.vocabulary import STATES
from training.jobs import plan


@pytest.fixture(scope="module")
def log(fleet):
    """Twenty minutes of the machine that the model never saw, with no rows lost."""
    power = pl.read_csv(fleet / "logs/m04/2026-01-05.csv")["power_w"][:12_000]
    start = datetime(2026, 1, 5, 23, 50, tzinfo=UTC)
    return pl.DataFrame({"time": [start + timedelta(seconds=row / 10) for row in range(12_000)], "power_w": power})


@pytest.fixture
def score(state_model, tmp_path_factory):
    def score(files, model=state_model, **options):
        folder = tmp_path_factory.mktemp("score")
        for name, rows in files.items():
            (folder / "logs" / name).parent.mkdir(parents=True, exist_ok=True)
            rows.write_csv(folder / "logs" / name)
        return millsight.score(model, folder / "logs", folder / "results", **options)

    return score


def joined(outcome):
    """The timeline without the splits at files' ends."""
    spells = outcome.table("intervals").group_by(pl.col("state").rle_id().alias("spell"), maintain_order=True)
    return spells.agg(pl.col("state", "start").first(), pl.col("end").last(), pl.col("energy_kwh").sum())


def test_intervals_cover_the_span_once_and_sum_to_its_energy(score, log):
    kept = pl.concat([log[:3000], log[3600:]])
    outcome = score({"m/a.csv": kept})
    intervals = outcome.table("intervals")
    assert intervals["start"][1:].to_list() == intervals["end"][:-1].to_list()
    assert (intervals["start"][0], intervals["end_s"][-1]) == (log["time"][0], 1200)
    assert intervals.filter(state="no_data")["start_s", "end_s", "energy_kwh"].rows() == [(300, 360, None)]
    assert intervals["energy_kwh"].sum() == pytest.approx(kept["power_w"].sum() / 10 / 3.6e6, rel=1e-5)
    assert outcome.table("daily")["energy_kwh"].sum() == pytest.approx(intervals["energy_kwh"].sum())
    assert outcome.table("daily")["hours"].sum() == pytest.approx(1 / 3)


@pytest.mark.parametrize("seed", range(3))
def test_the_timeline_does_not_depend_on_where_files_end_or_repeat(score, log, seed):
    a, b = sorted(np.random.default_rng(seed).integers(500, 11_500, 2).tolist())
    pieces = {"m/1.csv": log[:a], "m/2.csv": log[a : b + 300], "m/3.csv": log[b:], "m/copy.csv": log[:a]}
    assert_frame_equal(joined(score(pieces)), joined(score({"m/a.csv": log})))


def test_no_spell_is_shorter_than_asked(score, log):
    spells = joined(score({"m/a.csv": log}, min_state_s=2))
    assert (spells["end"] - spells["start"]).min() >= timedelta(seconds=2)


def test_days_are_the_plants_and_cost_follows_the_tariff(score, log):
    days = pl.concat(
        log[:100].with_columns(time=datetime(2026, 3, day, 12, tzinfo=UTC) + (log["time"][:100] - log["time"][0]))
        for day in (28, 30)
    )
    daily = score({"m/a.csv": days}, timezone="Europe/Berlin", tariff={"price_per_kwh": 0.5}).table("daily")
    assert daily.filter(date=date(2026, 3, 29))["hours"].sum() == pytest.approx(23)
    assert daily["cost"].sum() == pytest.approx(daily["energy_kwh"].sum() / 2)
    assert daily["co2_kg"].count() == 0


def test_a_span_reads_only_its_files_and_keeps_its_context(score, log):
    later = log.with_columns(pl.col("time") + timedelta(days=3))
    files = {"m/a.csv": log[:6000], "m/b.csv": log[6000:], "m/c.csv": later, "other/a.csv": log}
    part = score(files, machine="M", since="2026-01-06", until="2026-01-06T00:05")
    assert list(part.manifest.inputs) == ["m/a.csv", "m/b.csv"]
    whole = joined(score({"m/a.csv": log}))
    inside = pl.col("start").is_between(log["time"][6010], log["time"][8990])  # the span's ends cut spells short
    assert len(whole.filter(inside)) > 10
    assert joined(part).filter(inside)["state", "start"].equals(whole.filter(inside)["state", "start"])
    with pytest.raises(millsight.MillsightError, match="no usable log of nonesuch"):
        score(files, machine="m,nonesuch")


def test_files_with_no_clock_are_never_joined(score, log):
    intervals = score({"m/1.csv": log[:900, 1:], "m/2.csv": log[900:1500, 1:]}, rate=10).table("intervals")
    assert intervals["start"].count() == 0
    assert intervals.group_by("file", maintain_order=True).agg(pl.min("start_s"), pl.max("end_s")).rows() == [
        ("m/1.csv", 0, 90),
        ("m/2.csv", 0, 60),
    ]


def test_a_signal_unlike_training_gets_low_confidence(score, log):
    usual = score({"m/a.csv": log}).table("intervals")["confidence"]
    strange = score({"m/a.csv": log.with_columns(pl.col("power_w") * 30 + 50_000)})
    assert usual.median() > 0.5
    assert strange.table("intervals")["confidence"].max() < 0.1
    assert "unsure of 1 machines (m)" in strange.manifest.notes[-1]


def test_a_rate_or_unit_that_the_model_cannot_use_is_refused_by_name(score, log):
    files = {"good/a.csv": log, "slow/a.csv": log[::10], "amps/a.csv": log.rename({"power_w": "current_a"})}
    rejects = score(files).rejects
    assert "1 Hz, and the model needs 10 Hz" in rejects.pop("slow/a.csv")
    assert "in amperes, and the model is in watts" in rejects.pop("amps/a.csv")
    assert rejects == {}


def test_amperes_give_energy_only_with_voltage_and_power_factor(score, log, tmp_path):
    amperes = log.select("time", current_a=pl.col("power_w") / 500)
    (tmp_path / "logs").mkdir()
    amperes.write_csv(tmp_path / "logs/a.csv")
    (tmp_path / "labels.csv").write_text("file,start_s,end_s,state\na.csv,0,60,standby\na.csv,600,700,cutting\n")
    millsight.preprocess("state", tmp_path / "logs", tmp_path / "dataset", labels=tmp_path / "labels.csv")
    millsight.train(tmp_path / "dataset", tmp_path / "model", arch="threshold")
    assert score({"m/a.csv": amperes}, tmp_path / "model").table("intervals")["energy_kwh"].count() == 0
    known = score({"m/a.csv": amperes}, tmp_path / "model", voltage_v=400, power_factor=0.8).table("machines")
    assert known["energy_kwh"].item() == pytest.approx(3**0.5 * 320 * amperes["current_a"].sum() / 36e6, rel=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_each_sample_gets_the_label_of_its_moment(log, tmp_path, seed):
    rng = np.random.default_rng(seed)
    edges = np.sort(rng.choice(12_000, 40, replace=False)).reshape(-1, 2)
    codes, expected = rng.integers(6, size=20), np.full(12_000, -1)
    for (start, stop), code in zip(edges, codes, strict=True):
        expected[start:stop] = code
    local = log["time"].dt.convert_time_zone("Asia/Kolkata").dt.replace_time_zone(None)
    labels = {"machine": "m", "start": local[edges[:, 0]], "end": local[edges[:, 1]], "state": np.array(STATES)[codes]}
    pl.DataFrame(labels).write_csv(tmp_path / "labels.csv")
    (tmp_path / "logs/m").mkdir(parents=True)
    log.write_csv(tmp_path / "logs/m/a.csv")
    call = "state", tmp_path / "logs", tmp_path / "dataset"
    samples = millsight.preprocess(*call, labels=tmp_path / "labels.csv", timezone="Asia/Kolkata").table("samples")
    np.testing.assert_array_equal(np.concatenate(samples["labels"].to_list()), expected)
    np.testing.assert_allclose(np.concatenate(samples["signal"].to_list()), log["power_w"], rtol=1e-6)
    with pytest.raises(millsight.MillsightError, match=r"have no zone.*--timezone"):
        millsight.preprocess(*call, labels=tmp_path / "labels.csv")
    with pytest.raises(millsight.MillsightError, match="Check --timezone"):
        millsight.preprocess(*call, labels=tmp_path / "labels.csv", timezone="UTC")


def test_the_fast_models_tiles_leave_no_seam(state_dataset, monkeypatch):
    dataset = Artifact.open(str(state_dataset))
    fit = plan(state_dataset, "unet", ["m01"], examples=8)
    model = Model(fit.info, fit.fit()[0], {})
    (whole,) = trace.from_table(dataset.table("samples").filter(group="m04"), StateTransform(**fit.info.transform))
    in_one = views.Signal().classify(whole, fit.info, model.classify, budget=None)
    monkeypatch.setattr(views, "_TILE_STEPS", 1024)
    in_tiles = views.Signal().classify(whole, fit.info, model.classify, budget=None)
    np.testing.assert_allclose(in_tiles.confidence, in_one.confidence, atol=1e-4)


def test_a_stray_1970_row_is_dropped_and_counted(score, log):
    stray = log[:1].with_columns(time=datetime(1970, 1, 1, tzinfo=UTC))
    outcome = score({"m/a.csv": pl.concat([log[:50], stray, log[50:2000]])})
    assert outcome.table("daily")["hours"].sum() == pytest.approx(200 / 3600)
    assert [count for name, count in outcome.manifest.counts.items() if name.startswith("rows_")] == [1]


def test_a_second_export_with_a_shifted_clock_changes_nothing_it_overlaps(score, log):
    shifted = log[:11_000].with_columns(pl.col("time") + timedelta(seconds=3.02))
    both = score({"m/a.csv": log, "m/b.csv": shifted})
    assert_frame_equal(joined(both), joined(score({"m/a.csv": log})))
    assert "overlap an earlier one count once: 1" in both.manifest.notes[-1]


def test_two_machines_in_one_folder_are_not_taken_for_one(score, log):
    files = {"hall/lathe.csv": log, "hall/mill.csv": log.with_columns(pl.col("power_w").reverse())}
    with pytest.raises(millsight.MillsightError, match=r"hall/lathe\.csv: is taken for machine hall, as is hall/mill"):
        score(files)
    outcome = score(files | {"saw/a.csv": log})
    assert (list(outcome.rejects), outcome.table("machines")["machine"].to_list()) == (list(files), ["saw"])


def test_each_stretch_keeps_its_own_rate_wherever_files_end(score, log):
    steady = log.with_columns(power_w=3600.0 + pl.int_range(pl.len()) % 2)
    slow, fast = steady[:6000:30], pl.concat([steady[6000:9000], steady[9050:]])
    daily = score({"m/a.csv": pl.concat([slow, fast])}).table("daily")
    assert daily["energy_kwh"].sum() == pytest.approx(1.195, rel=1e-3)
    assert daily.filter(state="no_data")["hours"].sum() == pytest.approx(5 / 3600)


def test_one_slow_machine_in_an_export_is_refused_by_itself(score, log):
    export = pl.concat([log.with_columns(machine=pl.lit("good")), log[::600].with_columns(machine=pl.lit("slow"))])
    outcome = score({"all.csv": export})
    assert list(outcome.rejects) == ["all.csv, machine slow"]
    assert outcome.table("machines")["machine"].to_list() == ["good"]
