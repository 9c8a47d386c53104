"""One true signal, in each form that meters and historians give it."""

import bz2
import io
import json
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import h5py
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.io import savemat, wavfile

import millsight
from millsight.errors import UnusableFileError
from millsight.readers import LogOptions, limits, read_cut, read_log
from millsight.readers.machines import machine_of
from millsight.timezones import to_wall, zone_named

START = datetime(2026, 3, 17, 5, tzinfo=UTC)
START_NS = int(START.timestamp()) * 10**9
STEP_S = 10


def true_log(seed=0, rows=1500):
    """Spells of off, idle and work, in whole watts."""
    rng = np.random.default_rng(seed)
    levels = np.repeat(rng.permutation(np.resize([0, 900, 4000, 900, 6000], 30)), rng.integers(55, 120, 30))[:rows]
    watts = (levels * (1 + 0.004 * rng.standard_normal(rows))).round()
    watts[-1] = 77  # so that a log written on change ends here too
    return pl.DataFrame({"time": [START + timedelta(seconds=STEP_S * row) for row in range(rows)], "w": watts})


def kwh_of(log):
    return log["w"].sum() * STEP_S / 3.6e6


WH = pl.col("w") * STEP_S / 3600
TOTAL_KWH = 4711 + (WH.cum_sum() - WH) / 1000


def long_table(log):
    volts = log.select("time", tag=pl.lit("Hall/mill/Voltage"), value=230.0)
    return pl.concat([volts, log.select("time", tag=pl.lit("Hall/mill/Power"), value="w")])


FORMS = {
    "power": (lambda log: log.rename({"w": "power_w"}), {}, 0.001),
    "counter": (lambda log: log.select("time", energy_kwh=TOTAL_KWH.round(4)), {}, 0.002),
    "coarse counter": (lambda log: log.select("time", energy_kwh=(TOTAL_KWH * 10).floor() / 10), {}, 0.101),
    "roll-over": (lambda log: log.select("time", energy_wh=((TOTAL_KWH * 1000 + 6000) % 10_000).round(2)), {}, 0.002),
    "intervals": (lambda log: log.select("time", energy_wh=WH.round(3)), {}, 0.001),
    "on change": (lambda log: log.filter(pl.col("w").diff().ne_missing(0)).rename({"w": "power_w"}), {}, 0.001),
    "long": (long_table, {"unit": "W"}, 0.001),
    "wide": (
        lambda log: log.select("time", feeder_w=pl.col("w") * 2, mill_w="w", u_v=230),
        {"wide": True, "exclude": "feeder"},
        0.001,
    ),
}


@pytest.fixture
def score(tmp_path):
    def run(rows, **options):
        (tmp_path / "logs/mill").mkdir(parents=True, exist_ok=True)
        rows.write_csv(tmp_path / "logs/mill/log.csv")
        return millsight.score("auto", tmp_path / "logs", tmp_path / "results", **options)

    return run


def energy(outcome):
    return dict(outcome.table("machines")["machine", "energy_kwh"].rows())


def said(outcome):
    return " ".join(outcome.manifest.notes)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_energy_and_hours(score, form, seed):
    (written, options, resolution), log = FORMS[form], true_log(seed)
    outcome = score(written(log), **options)
    assert energy(outcome) == {"mill": pytest.approx(kwh_of(log), abs=resolution)}
    (machine,) = outcome.table("machines").to_dicts()
    assert machine["coverage"] == pytest.approx(1)
    assert machine["utilisation"] == pytest.approx((log["w"] > 2000).mean(), abs=0.1 if "coarse" in form else 0.005)
    assert outcome.table("meter_faults").is_empty()


def test_a_counters_gap_keeps_its_energy_and_has_no_state(score, tmp_path):
    log = true_log()
    rows = log.select("time", energy_kwh=TOTAL_KWH.round(4))
    outcome = score(pl.concat([rows[:400], rows[1100:]]), report=True)
    gap = outcome.table("intervals").filter(state="no_data")
    assert gap["start", "end"].rows() == [(log["time"][399], log["time"][1100])]
    assert gap["energy_kwh"][0] == pytest.approx(kwh_of(log[399:1100]), abs=0.001)
    assert (
        energy(outcome)["mill"] == pytest.approx(kwh_of(log), abs=0.002) == outcome.table("shifts")["energy_kwh"].sum()
    )


def test_wild_readings_and_small_falls_of_a_counter_add_nothing(score):
    total = true_log().select(TOTAL_KWH.round(4)).to_series().to_numpy().copy()
    total[[100, 300, 301, 302, 700]] = 4294967.295, 0, 0, 0, total[700] - 0.05
    assert energy(score(true_log().select("time", energy_kwh=total)))["mill"] == pytest.approx(
        kwh_of(true_log()), abs=0.002
    )


@pytest.mark.parametrize(
    ("kwh", "options", "total"),
    [
        (20_000 + np.arange(100.0) - 100 * (np.arange(100) >= 50), {}, 98),
        (np.resize(np.cumsum(np.r_[np.full(8, 0.5), np.full(10, 5.4), np.full(6, 0.5)]), 72), {}, 3 * 61 - 0.5),
        (np.repeat([0.1, 2.0, 0.1], 8), {}, 17.6),
        (np.full(24, 0.5), {"energy": "interval"}, 12),
    ],
)
def test_hourly_energy_that_steps_back_resets_daily_or_is_no_total(score, kwh, options, total):
    hours = pl.DataFrame({"time": [START + timedelta(hours=hour) for hour in range(len(kwh))], "energy_kwh": kwh})
    assert energy(score(hours, **options))["mill"] == pytest.approx(total)


@pytest.mark.parametrize(
    "columns",
    [
        {"name": pl.lit("mill"), "state": pl.int_range(pl.len()) % 3},
        {"quality": 100 - pl.int_range(pl.len()) % 4 / 2},
        {"quality": 0},
    ],
)
def test_other_columns_leave_a_plain_log_as_it_is(score, columns):
    assert energy(score(true_log().select("time", **columns, power_w="w")))["mill"] == pytest.approx(kwh_of(true_log()))


def test_weekly_rows_invent_no_energy(score):
    weeks = pl.DataFrame({"time": [START + timedelta(weeks=n) for n in range(4)], "energy_kwh": [50, 150, 400, 450]})
    outcome = score(weeks, report=True)
    assert energy(outcome)["mill"] == pytest.approx(400)
    assert set(outcome.table("intervals")["state"]) == {"no_data"}


def test_weekly_readings_of_power_are_refused(score):
    with pytest.raises(millsight.MillsightError, match="too few to tell its energy"):
        score(pl.DataFrame({"time": [START + timedelta(weeks=n) for n in range(4)], "power_w": [900, 4000, 0, 900]}))


def test_a_value_holds_until_unavailable_and_a_gap_in_an_even_log_is_an_outage(score):
    rows = [(0, "1000"), (1, "3000"), (2, "unavailable"), (5, "0"), (8, "2000"), (9, "0")]
    history = pl.DataFrame(
        [("sensor.mill_power", state, START + timedelta(hours=hour)) for hour, state in rows],
        ["entity_id", "state", "last_changed"],
        orient="row",
    )
    outcome = score(history, unit="W")
    assert energy(outcome) == {"mill": pytest.approx(6)} and outcome.manifest.counts["hours_held"] == 6
    assert outcome.table("machines")["no_data_hours"][0] == pytest.approx(3)

    even = true_log().rename({"w": "power_w"})
    assert score(pl.concat([even[:400], even[760:]]), prune=True).table("machines")["no_data_hours"][
        0
    ] == pytest.approx(1)


def test_tags_name_machines_and_rows_of_bad_quality_are_no_data(score):
    log = true_log()
    tags = [
        log.select("time", TagName=pl.lit(tag), Value=pl.col("w") * by, Unit=pl.lit(unit))
        for tag, by, unit in (("A1.Power", 1, "W"), ("B2.Power", 0.002, "kW"), ("B2.U", 1, "V"))
    ]
    rows = pl.concat(tags).with_row_index().with_columns(Quality=pl.when(pl.col("index") < 500).then(0).otherwise(192))
    assert energy(score(rows)) == pytest.approx({"A1": kwh_of(log[500:]), "B2": 2 * kwh_of(log)})
    assert list(energy(score(rows, where="tagname=b2.power", prune=True))) == ["mill"]


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        ("time,tag,value\n{t},m_power_l1,1\n{t},m_power_l2,1\n", {}, "--where 'tag=m_power_l1'"),
        ("time,tag,value\n{t},m_voltage,230\n", {}, "none of its tags"),
        ("time,site,tag,value\n" + "{t},a,power,1\n{t},b,power,2\n" * 2, {}, "--machine-column site"),
        ("time,machine,tag,value,unit\n{t},a,power,1,W\n{t},b,power,2,kW\n", {}, "several units"),
        ("time,a_w,b_w\n{t},1,2\n", {}, "--wide"),
        ("time,power_w,voltage\n{t},1,2\n", {"columns": ("power_w", "voltage"), "unit": "W"}, "different quantities"),
        ("time,site,power_w\n{t},a,2\n", {"where": {"site": "b"}}, "leave none of its rows"),
        ("time,power_w\n{t},2\n", {"time_column": "acq"}, "--time-column can name time"),
        ("note\n" * 250 + "time,power_w\n" + "{t},2\n" * 9, {}, f"first {limits.HEAD_LINES} lines"),
    ],
    ids=lambda value: value[-24:] if isinstance(value, str) else "",
)
def test_a_refusal_names_what_settles_it(write, rows, options, cause):
    with pytest.raises(UnusableFileError, match=cause):
        list(read_log(write(rows.format(t=START.isoformat())), LogOptions(**options)))


W = pl.col("w")
ROW = pl.int_range(pl.len())
FAULTS = {
    "glitch": ({"power_w": pl.when(ROW.is_between(700, 705)).then(4294967.295).otherwise(W)}, None),
    "reversed_clamp": ({"power_w": -W}, 1),
    "wrong_unit": ({"power_w": (W + 500) / 1000, "voltage_v": 400, "current_a": (W + 500) / 600}, None),
    "dead_phase": ({"p1_w": W / 3, "p2_w": 0, "p3_w": W / 3}, 2 / 3),
    "reversed_phase": ({"p1_w": W / 3, "p2_w": -W / 3, "p3_w": W / 3}, 1 / 3),
    "stuck_sensor": ({"power_w": pl.when(ROW.is_between(600, 900)).then(4001.5).otherwise(W)}, None),
}


@pytest.mark.parametrize("kind", FAULTS)
def test_a_meters_fault_is_named_and_outlives_its_log(score, tmp_path, kind):
    (columns, share), log = FAULTS[kind], true_log()
    outcome = score(log.select("time", **columns))
    (fault,) = outcome.table("meter_faults").to_dicts()
    assert (fault["machine"], fault["kind"]) == ("mill", kind) and fault["detail"] in said(outcome)
    expected = {
        "wrong_unit": kwh_of(log.with_columns(W + 500)),
        "glitch": kwh_of(log) - kwh_of(log[700:706]),
        "stuck_sensor": kwh_of(log) - kwh_of(log[600:901]),
    }
    assert energy(outcome)["mill"] == pytest.approx(expected.get(kind) or share * kwh_of(log), abs=0.02)
    (tmp_path / "logs/mill/log.csv").unlink()
    (page,) = millsight.score("auto", tmp_path / "logs", tmp_path / "results", report=True).files
    assert fault["detail"].partition(",")[0] in (tmp_path / page).read_text()


def test_an_ordinary_machine_passes_untouched(score):
    inrush = pl.when(ROW % 300 == 0).then(60_000).when(ROW.is_between(1000, 1400)).then(0).otherwise(W)
    log = true_log().with_columns(w=inrush)
    outcome = score(log.rename({"w": "power_w"}))
    assert outcome.table("meter_faults").is_empty() and energy(outcome)["mill"] == pytest.approx(kwh_of(log))


@pytest.mark.parametrize("folder", ["January", "2026_Mar", "backup", "old_2025", "part01", "KW12"])
def test_a_folder_of_a_period_or_of_copies_is_no_machine(write, folder):
    assert [machine_of(write("", name)) for name in (f"mill/{folder}/a.csv", f"{folder}/lathe.csv")] == [
        "mill",
        "lathe",
    ]


def test_files_of_other_kinds_are_counted(score, tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/march.ods").touch()
    outcome = score(true_log().rename({"w": "power_w"}))
    assert outcome.manifest.counts["files_passed_over"] == 1 and "march.ods" in said(outcome)


def parquet(times, metadata=None, **options):
    table = pa.table(times | {"power_w": [1.0, 2.0, 3.0]}, metadata=metadata)
    pq.write_table(table, stream := io.BytesIO(), **options)
    return stream.getvalue()


def workbook(walls):
    rows = pl.DataFrame({"Date": [each.date() for each in walls], "Time": [each.time() for each in walls], "P (W)": 1})
    rows.write_excel(stream := io.BytesIO())
    return stream.getvalue()


def text(header, form, walls):
    return header + "".join(f"\n{each:{form}},1" for each in walls) + "\n"


UTC_WALLS = [datetime(2026, 3, 17, 5, 0, second) for second in range(3)]
WALLS = [each + timedelta(hours=5, minutes=30) for each in UTC_WALLS]
TIMES = {
    "offset": (text("time,power_w", "%F %T", WALLS), "+05:30"),
    "zone in the header": (text("Time (Asia/Kolkata),power_w", "%F %T", WALLS), "Europe/Berlin"),
    "units under a preamble": (
        "a remark\n" * 40 + text("Time (UTC+05:30),Power\ndd/MM/yyyy,W", "%d/%m/%Y %T", WALLS),
        None,
    ),
    "unnamed index": (text(",power_w", "%F %T", WALLS), "+05:30"),
    "INT96": (parquet({"time": UTC_WALLS}, use_deprecated_int96_timestamps=True), "Europe/Berlin"),
    "InfluxDB": (parquet({"time": UTC_WALLS}, {"iox::measurement::name": "meter"}), "Europe/Berlin"),
    "date and time cells": (workbook(WALLS), "+05:30"),
    "bzip2": (bz2.compress(text("time,power_w", "%FT%TZ", UTC_WALLS).encode(), 1), None),
    "nested JSON after a prefix": (
        "".join(
            f"tele/m/SENSOR = {json.dumps({'Time': f'{each:%FT%T}', 'ENERGY': {'Power': 1, 'Voltage': 230}})}\n"
            for each in WALLS
        )
        + 'x = {"Time',
        "+05:30",
    ),
    "JSON after its time": ("".join(f'{each:%F %T} INFO {{"power_w": 1}}\n' for each in WALLS), "+05:30"),
}


@pytest.mark.parametrize("form", TIMES)
def test_times_in_other_places(write, form):
    content, zone = TIMES[form]
    (readings,) = read_log(write(content), LogOptions(timezone=zone))
    assert readings.time_ns.tolist() == [START_NS + second * 10**9 for second in range(3)]


def test_a_parquet_time_of_day_keeps_its_fraction(write):
    times = {"date": [date(2026, 3, 17)] * 3, "time": [time(5, 0, 0, 250_000 * n) for n in range(3)]}
    (readings,) = read_log(write(parquet(times)), LogOptions())
    assert (readings.time_ns - START_NS).tolist() == [0, 250_000_000, 500_000_000]


@pytest.mark.parametrize("level", range(1, 10))
def test_bzip2_of_every_level_meets_the_growth_limit(write, monkeypatch, level):
    monkeypatch.setattr(limits, "EXPANSION_FLOOR_BYTES", 1000)
    bomb = bz2.compress(b"time,power_w\n" + b"2026-03-17 05:00:00,1\n" * 20_000, level)
    with pytest.raises(UnusableFileError, match="expands to over"):
        list(read_log(write(bomb), LogOptions()))


def test_reading_and_reporting_share_one_set_of_zone_rules(write):
    zone = "America/Vancouver"
    walls = [datetime(2026, 12, 1, 12, minute) for minute in range(3)]
    (readings,) = read_log(write(text("time,power_w", "%F %T", walls)), LogOptions(timezone=zone))
    assert readings.time_ns[0] == walls[0].replace(tzinfo=zone_named(zone)).timestamp() * 10**9
    assert to_wall(pl.Series(readings.time_ns), zone).cast(pl.Datetime("ns")).to_list() == walls
    assert isinstance(zone_named(zone), ZoneInfo)


SIGNALS = np.random.default_rng(0).uniform(-1, 1, (200, 3)).astype(np.float32)


def hdf5(stream):
    with h5py.File(stream, "w") as file:
        file["run/forces"], file["rate"] = SIGNALS.T, 1000


def lvm(stream):
    head = "LabVIEW Measurement\t\n***End_of_Header***\t\n\t\n"
    head += "Channels\t3\t\t\t\nSamples\t200\t200\t200\t\n***End_of_Header***\n"
    np.savetxt(
        stream, np.c_[np.arange(200), SIGNALS], "%.8f", "\t", header=head + "X_Value\tx\ty\tz\tComment", comments=""
    )


@pytest.mark.parametrize(
    "save",
    [
        hdf5,
        lvm,
        lambda to: np.save(to, SIGNALS),
        lambda to: savemat(to, {"x": SIGNALS, "fs": 1e3}),
        lambda to: wavfile.write(to, 8000, (SIGNALS * 2**15).astype(np.int16)),
    ],
)
def test_cuts_in_other_formats(write, save):
    save(stream := io.BytesIO())
    np.testing.assert_allclose(read_cut(write(stream.getvalue())).values, SIGNALS.T, atol=1e-4)


def test_a_damaged_offset_is_the_files_fault_and_not_the_storages(write):
    hdf5(stream := io.BytesIO())
    damaged = stream.getvalue()[:48] + (2**62).to_bytes(8, "little") + stream.getvalue()[56:]  # the driver's block
    with pytest.raises(UnusableFileError, match="not a readable HDF5"):
        read_cut(write(damaged))


def test_a_pickled_array_is_refused(write):
    np.save(stream := io.BytesIO(), np.array([{"a": 1}, None]), allow_pickle=True)
    with pytest.raises(UnusableFileError, match="allow_pickle"):
        read_cut(write(stream.getvalue()))
