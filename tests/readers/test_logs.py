import io
import random
import unicodedata
from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

import millsight
from millsight.errors import UnusableFileError, UsageError
from millsight.readers import LogOptions, describe, logs, read_log, split_log, streams
from millsight.readers.sources import source_file

START = datetime(2024, 3, 14, 12, 59, 50, tzinfo=UTC)
TIMES = [START + timedelta(seconds=1.25 * i) for i in range(20)]
BERLIN = ZoneInfo("Europe/Berlin")


def ns(times):
    return [round(time.timestamp() * 1000) * 10**6 for time in times]


def table(header, rows):
    return "".join(f"{line}\n" for line in [header, *rows])


def one(file, **options):
    (readings,) = read_log(file, LogOptions(**options))
    return readings


def gathered(file, pieces=(None,), **options):
    stretches = [x for piece in pieces for x in read_log(file, LogOptions(**options), piece)]
    rows = sorted(
        (x.machine, *row) for x in stretches for row in zip(x.time_ns.tolist(), x.values.tolist(), strict=True)
    )
    return rows, sum((Counter(x.counts) for x in stretches), Counter())


@pytest.mark.parametrize(
    ("header", "spell"),
    [
        ("time", datetime.isoformat),
        ("time", lambda t: t.astimezone(BERLIN).isoformat()),
        ("time", lambda t: t.astimezone(BERLIN).strftime("%Y-%m-%d %H:%M:%S.%f %z")),
        ("time", lambda t: f"{t:%Y-%m-%d %H:%M:%S.%f} UTC"),
        ("time", lambda t: t.isoformat() if t.second % 2 else f"{t:%Y-%m-%d %H:%M:%S.%f}"),
        ("when", lambda t: f"{t:%Y/%m/%d %H:%M:%S.%f}"),
        ("time", lambda t: f"{t:%Y%m%dT%H%M%S.%f}Z"),
        ("Zeit", lambda t: f'"{t:%d.%m.%Y %H:%M:%S,%f}"'),
        ("time", lambda t: f"{t:%d/%m/%Y %H:%M:%S.%f}"),
        ("time", lambda t: f"{t:%m/%d/%Y %H:%M:%S.%f}"),
        ("time", lambda t: t.isoformat() if t.second % 2 else f"{t:%d.%m.%Y %H:%M:%S.%f}"),
        ("time", lambda t: f"{t.month}/{t.day}/{t:%y} {t.hour % 12 or 12}:{t:%M:%S.%f} pm"),
        ("time", lambda t: f"{t:%d-%b-%Y %H:%M:%S.%f}"),
        ("time", lambda t: f'"{t:%b %d, %Y %I:%M:%S.%f %p}"'),
        ("timestamp", datetime.timestamp),
        ("ts", lambda t: int(t.timestamp() * 1000)),
        ("datetime", lambda t: t.timestamp() / 86400 + 25569),
        ("Date,Time", lambda t: f"{t:%m/%d/%Y,%I:%M:%S.%f %p}"),
        ("Date,Time,Millisecond", lambda t: f"{t:%Y/%m/%d,%H:%M:%S},{t.microsecond // 1000}"),
        ("time", lambda t: t.timestamp() * 1e6),
        ('"Date Time, GMT+05:30"', lambda t: f"{t + timedelta(hours=5.5):%m/%d/%y %I:%M:%S.%f %p}"),
        ("Time (UTC-5)", lambda t: f"{t - timedelta(hours=5):%Y-%m-%d %H:%M:%S.%f}"),
        ("time,ms", lambda t: f"{t.isoformat()},{123456 + t.second}"),
        ("exported,elapsed,time", lambda t: f"2025-01-01 00:00:00,{t.second},{t.isoformat()}"),
    ],
)
def test_spellings_of_time(write, header, spell):
    readings = one(write(table(f"{header},power_w", [f"{spell(time)},5" for time in TIMES])))
    assert readings.clocked
    assert readings.time_ns.tolist() == ns(TIMES)


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("t", [7, 7.5, 8]),
        ("Time (ms)", [0, 500, 1000]),
        ("Time [µs]", [0, 500000, 1000000]),
        ("time", ["23:59:59.5", "00:00:00", "00:00:00.5"]),
    ],
)
def test_time_without_a_date_counts_from_the_start(write, header, cells):
    readings = one(write(table(f"{header},power_w", [f"{cell},5" for cell in cells])))
    assert (readings.clocked, readings.time_ns.tolist()) == (False, [0, 5 * 10**8, 10**9])


def test_without_a_clock_an_unreadable_row_keeps_its_place(write):
    file = write("power_w\n1\nError\n3\n4\n")
    assert one(file, rate_hz=2).time_ns.tolist() == [0, 10**9, 15 * 10**8]
    with pytest.raises(UnusableFileError, match="--rate"):
        one(file)


def test_day_and_month_are_settled_or_asked_for(write):
    text = table("time,power_w", ["01/02/2024 23:59:58,1", "01/02/2024 23:59:59,1"])

    def month(file, **options):
        return datetime.fromtimestamp(one(file, **options).time_ns[0] // 10**9, UTC).month

    with pytest.raises(UnusableFileError, match="--date-order"):
        one(write(text))
    assert "--date-order" in describe(write(text), LogOptions())["problem"]
    assert month(write(text), date_order="month-first") == 1
    assert month(write(text + "02/02/2024 00:00:00,1\n")) == 2
    assert month(write(text + "01/03/2024 00:00:00,1\n")) == 1
    assert month(write(text, "m1/2024-02-01.csv")) == 2
    with pytest.raises(UnusableFileError, match="day or the year"):
        one(write("time,power_w\n24/01/15 10:00:00,1\n"))


def autumn(step_s=60):
    return [datetime(2024, 10, 26, 22, tzinfo=UTC) + timedelta(seconds=s) for s in range(0, 6 * 3600, step_s)]


def local(times):
    return [f"{time.astimezone(BERLIN):%Y-%m-%d %H:%M:%S},{i}" for i, time in enumerate(times)]


@pytest.mark.parametrize("arrange", [list, reversed, lambda rows: sorted(rows, key=lambda row: row[:19])])
@pytest.mark.parametrize("step_s", [60, 900, 3600])
def test_the_repeated_hour(write, arrange, step_s):
    times = autumn(step_s)
    rows, _ = gathered(write(table("time,power_w", arrange(local(times)))), timezone="Europe/Berlin")
    assert rows == [("m1", time, i) for i, time in enumerate(ns(times))]


def test_daylight_saving_needs_the_right_zone(write):
    with pytest.raises(UnusableFileError, match=r"repeats an hour.*--timezone"):
        one(write(table("time,power_w", local(autumn()))))
    with pytest.raises(UnusableFileError, match="does not exist in Europe/Berlin"):
        one(write("time,power_w\n2024-03-31 02:30:00,1\n"), timezone="Europe/Berlin")
    assert "taken as UTC" in one(write("time,power_w\n2024-03-31 02:30:00,1\n")).notes[0]
    assert one(write("time_utc,power_w\n2024-01-01 00:00:00,1\n"), timezone="Asia/Tokyo").time_ns[0] == 1704067200e9


@pytest.mark.parametrize(
    ("header", "cells", "value", "unit"),
    [
        ("P(kW)", "2", 2000, "W"),
        ("Power [W]", "2", 2, "W"),
        ("ActivePowerkW", "2", 2000, "W"),
        ("powerKW", "2", 2000, "W"),
        ("PowerW", "2", 2, "W"),
        ("Power (mW)", "2000", 2, "W"),
        ("Power (MW)", "2", 2e6, "W"),
        ("power_mw", "2", 2, ""),
        ("power\n,kW", "2", 2000, "W"),
        ("power", "2", 2, ""),
        ("power_kw\n,-", "2", 2000, "W"),
        ("Power (0.1 kW)", "2", 2, ""),
        ("Power (W x1000)", "2", 2, ""),
        ("Irradiance (W/m2),Current (A)", "7,2", 2, "A"),
        ("PowerP_A_avg,PowerP_B_avg,PowerP_C_avg,PowerP_Total_avg,PowerS_Total_avg", "1,2,3,7,9", 7, ""),
        ("voltage_v,current_a,power_factor,reactive_power_kvar,power_w,energy_kwh", "230,1,0.9,3,5,9", 5, "W"),
        ("P1 (W),P2 (W),P3 (kW)", "1,2,3", 3003, "W"),
        ("power_a_kw,power_b_kw,power_c_kw", "1,2,3", 6000, "W"),
        ("power_u,power_v,power_w", "1,2,3", 6, ""),
        ("power_l1_w,power_l2_w,power_l3_w,power_w", "1,2,3,7", 7, "W"),
        ("p_l1_w,p_l2_w,p_l3_w,p_total_w", "1,2,3,7", 7, "W"),
        ("power_min_w,power_avg_w,power_max_w", "1,2,3", 2, "W"),
        ("current_a", "2", 2, "A"),
        ("current_a,current_b,current_c", "1,2,3", 2, ""),
        ("I1 (A),I2 (A),I3 (A)", "1,2,3", 2, "A"),
        ("IL1 [A],IL2 [A],IL3 [A],Current N [A],Total current [A]", "1,2,3,0,6", 2, "A"),
        ("p_l1_w,p_l2_w,p_l3_w,p_total_w", "1,2,3,NAN", 6, "W"),
    ],
)
def test_the_column_and_its_unit(write, header, cells, value, unit):
    readings = one(write(table(f"time,{header}", [f"{time.isoformat()},{cells}" for time in TIMES])))
    assert (readings.values.tolist(), readings.unit) == ([value] * len(TIMES), unit)


@pytest.mark.parametrize(
    "header",
    [
        "spindle_w,pump_w,feed_w",
        "machine_1_kw,machine_2_kw,machine_3_kw",
        "power_w,power_w,x",
        "a,b,c",
        "power_kw,spindle_power_total_kw,x",
    ],
)
def test_no_obvious_column_asks_for_one(write, header):
    with pytest.raises(UnusableFileError, match="--columns"):
        one(write(f"time,{header}\n0,1,2,3\n1,1,2,3\n"))


def test_named_columns_are_summed_in_the_given_unit(write):
    file = write("time,Left,Right\n0,1,2\n1,1,NAN\n")
    readings = one(file, columns=("left", "RIGHT"), unit="kw")
    assert (readings.values.tolist(), readings.unit, readings.column) == ([3000], "W", "left + right")
    with pytest.raises(UnusableFileError, match="no column 'middle'"):
        one(file, columns=("middle",))


def test_named_currents_are_phases_and_give_the_line_current(write):
    readings = one(write("time,red,yellow,blue\n0,9,10,11\n"), columns=("red", "yellow", "blue"), unit="A")
    assert (readings.values.tolist(), readings.unit, readings.column) == ([10], "A", "mean of red, yellow, blue")
    assert "sum of phases" in one(write("time,Total current (A)\n0,30\n")).notes[0]


def test_each_cell_may_carry_its_own_unit(write):
    readings = one(write("Time,Power\n0,950 W\n1,1.25 kW\n2,3 A\n3,-2 W\n"))
    assert (readings.values.tolist(), readings.unit) == ([950, 1250, -2], "W")
    assert readings.counts == {"rows": 4, "rows_unreadable": 1}


@pytest.mark.parametrize("header", ["energy_kwh", "Energy (kW h)", "Energy [kW·h]", "energy\n,kW·h"])
def test_a_counter_gives_its_twins_power(write, header):
    rows = [f"{1710000000 + 60 * i},{500 + i / 10}" for i in range(9)]
    assert one(write(table(f"time,{header}", rows))).values.tolist() == pytest.approx([6000] * 8)


@pytest.mark.parametrize(
    ("header", "row", "cause"),
    [
        ("time,energy", "{i},{i}", "no unit.*--unit"),
        ("time,power_w", "{i},Error", "none of its 40 rows"),
        ("time,power_w", "{i},4e30", "no sensor measures"),
        ("time,power_w", "1970-01-01T00:00:{i:02}Z,1", "clock may never have been set"),
        ("time,power_w", "00:{i:02}.0,1", "lacks its hours"),
        ("elapsed,power_w", "00:{i:02},1", "lacks its hours"),
        ("time,power_w", "1.71042E+12,{i}", "spreadsheet has rounded"),
        ("time,power_w", "45000.{i:03},1", "seconds or a spreadsheet's date"),
        ("hour,minute,second,power_w", "10,0,{i},1", "--rate"),
        ("time_s,power_w", "{again},{i}", "same times again"),
        ("time,device_id,power_w", "{i},{half},1", "mixes '0' and '1' in device_id"),
        ("machine,time,quantity,value", "m,{pair},q{side},{i}", "told apart by quantity"),
    ],
)
def test_what_would_be_misread_is_refused(write, header, row, cause):
    rows = [row.format(i=i, again=i % 20, half=i // 20, pair=i // 2, side=i % 2) for i in range(40)]
    with pytest.raises(UnusableFileError, match=cause):
        one(write(table(header, rows)))


@pytest.mark.parametrize(("watts", "is_noted"), [(750, True), (0, False)])
def test_a_stuck_sensor_is_noted_and_a_machine_that_is_off_is_not(write, watts, is_noted):
    notes = one(write(table("time,power_w", [f"{i},{watts}" for i in range(1000)]))).notes
    assert any("stuck" in note for note in notes) == is_noted


def test_one_export_of_machines_at_different_rates_equals_their_own_files(write):
    rows = {"Fräse": [f"{1710000000 + i / 4},{i}" for i in range(40)], "b": [f"{1710000000 + i},7" for i in range(10)]}
    apart = [row for m in rows for row in gathered(write(table("time,power_w", rows[m]), f"{m}/a.csv"))[0]]
    export = [f"{unicodedata.normalize('NFD', m)},{row}" for m in rows for row in rows[m]]
    random.Random(0).shuffle(export)
    assert gathered(write(table("Machine,time,power_w", export))) == (apart, {"rows": 50})


@pytest.mark.parametrize("options", [{"unit": "hp"}, {"timezone": "Mars"}, {"rate": 0}, {"date_order": "x"}])
def test_wrong_options(tmp_path, options):
    (tmp_path / "log.csv").touch()
    with pytest.raises(UsageError, match=next(iter(options))):
        millsight.inspect(tmp_path / "log.csv", **options)


def test_a_counter_gives_power_across_a_reset_and_a_glitch(write):
    kwh = [900000.0, 900000.1, 0, 900000.3, 900000.4, 0.0, 0.2]
    readings = one(write(table("time,energy_kwh", [f"{1710000000 + 60 * i},{x}" for i, x in enumerate(kwh)])))
    assert readings.values.tolist() == pytest.approx([6000] * 6)
    assert readings.counts == {"rows": 7, "rows_counter_reset": 2}


def test_every_lost_row_is_counted(write):
    rows = [f"{time.isoformat()},{i}.50" for i, time in enumerate(TIMES)]
    late = (START + timedelta(minutes=5)).isoformat()
    bad = [f"{late},{cell}" for cell in ("NAN", "INF", "Error", "9.9E+37", "9.91E+37", "", "1,2", "-9999")]
    text = table("time,power_w", [*bad, "1970-01-01T00:00:00Z,1", "junk,1", rows[3], rows[4], *rows[::-1]])
    readings = one(write(f"{text}{late},1"))
    assert (readings.time_ns.tolist(), readings.values.tolist()) == (ns(TIMES), [i + 0.5 for i in range(20)])
    lost = {"rows_unreadable": 9, "rows_implausible_time": 1, "rows_repeated": 2, "rows_cut_short": 1}
    assert readings.counts == {"rows": 33, **lost}


def test_interleaved_devices_are_not_averaged(write):
    with pytest.raises(UnusableFileError, match="told apart by meter"):
        one(write(table("time,meter,power_w", [f"{i // 2},{'ab'[i % 2]},{i}" for i in range(20)])))


@pytest.mark.parametrize(
    ("name", "machine"),
    [
        ("site=a/machine=mill%201/date=2024-01-01/part-0.csv", "mill 1"),
        ("logs/m1/2024/03/14/a.csv", "m1"),
        ("2024-03-14/07/a.csv", "07"),
        ("hall_a/m1/raw/a.csv", "hall_a/m1"),
        ("mill_2_2024-03-14.csv.gz", "mill_2"),
    ],
)
def test_the_machine_comes_from_the_path(write, name, machine):
    assert one(write("time,power_w\n0,1\n", name)).machine == machine


def test_a_dated_file_read_alone_takes_its_folders_name(write):
    assert one(source_file(write("time,power_w\n0,1\n", "m7/2024-03-14.csv").url)).machine == "m7"


def test_the_second_yokogawa_dialect(write):
    preamble = ["Model,WT1800", *(f"Setting {i},{i},On" for i in range(19)), ""]
    header = "Store No.,Date,Time,Millisecond,Urms-1-Total,P-1-Total,P-2-Total,P-3-Total,P-SigmaA-Total,P-SigmaB-Total"
    rows = [f"{i},2024/03/14,10:00:0{i},50,230,1,2,3,{'Error' if i == 1 else '1.5E+03'},Error" for i in range(4)]
    readings = one(write("\r\n".join([*preamble, header, *rows, ""])))
    assert (readings.values.tolist(), readings.unit, readings.column) == ([1500] * 3, "W", "p_sigmaa_total")
    assert readings.time_ns[0] == 1710410400_050_000_000


def test_the_real_yokogawa_export(real_data):
    file = source_file(str(real_data / "meters/yokogawa.CSV"))
    with pytest.raises(UnusableFileError, match=r"P-SIGMA, P-SIGMB\).*--columns P-SIGMA"):
        one(file)
    readings = one(file, columns=("P-SIGMA",))
    assert (readings.values[0], readings.unit, readings.time_ns[0] % 10**9) == (519871, "W", 347 * 10**6)


def test_tdms(write):
    nptdms = pytest.importorskip("nptdms")
    properties = {"wf_increment": 1.25, "wf_start_time": np.datetime64("2024-03-14T12:59:50"), "unit_string": "kW"}
    with nptdms.TdmsWriter(stream := io.BytesIO()) as writer:
        writer.write_segment([nptdms.ChannelObject("Meter", "Power", np.arange(20.0), properties)])
    readings = one(write(stream.getvalue()), timezone="Asia/Tokyo")
    assert (readings.time_ns.tolist(), readings.values[3], readings.unit) == (ns(TIMES), 3000, "W")


@pytest.mark.parametrize("seed", range(8))
def test_pieces_and_blocks_together_equal_the_whole(write, monkeypatch, seed):
    chance = random.Random(seed)
    times = autumn(120)
    stamp = "%d/%m/%Y %H:%M:%S" if seed % 2 else "%Y-%m-%d %H:%M:%S"
    rows = [(m, time.astimezone(BERLIN).strftime(stamp), i * i) for i, time in enumerate(times) for m in "ab"]
    if seed % 3 == 0:
        rows.sort(key=lambda row: row[0])
    frame = pl.DataFrame(rows, ["machine", "time", "energy_wh" if seed == 5 else "power_w"], orient="row")
    frame.write_parquet(stream := io.BytesIO(), row_group_size=50)
    file = write(stream.getvalue() if seed == 4 else "Title\n" + frame.write_csv(line_terminator="\r\n"))
    whole = gathered(file, timezone="Europe/Berlin")
    assert whole[1] == {"rows": len(rows)}
    assert split_log(file) == [None]

    monkeypatch.setattr(logs, "PIECE_BYTES", chance.randrange(900, 2000))
    monkeypatch.setattr(streams, "BLOCK_BYTES", chance.randrange(1500, 4000))
    pieces = split_log(file)
    assert len(pieces) > 1
    assert gathered(file, pieces, timezone="Europe/Berlin") == whole
    with pytest.raises(UnusableFileError, match="repeats an hour"):
        gathered(file, pieces)


def test_a_step_back_between_two_pieces_is_seen(write):
    text = table("time,power_w", local(autumn()))
    edge = text.rindex("2024-10-27 02:00:00")
    with pytest.raises(UnusableFileError, match="repeats an hour"):
        gathered(write(text), [(edge, len(text))])


@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-16", "\r\n"), ("cp1252", "\r")])
def test_a_long_log_streams_and_a_late_date_settles_its_order(write, monkeypatch, encoding, end):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 30_001)
    times = [datetime(2024, 3, 12, 21, tzinfo=UTC) + timedelta(seconds=2 * i) for i in range(6000)]
    text = table("machine,time,power_w", [f"Fräse,{time:%d/%m/%Y %H:%M:%S},{i}" for i, time in enumerate(times)])
    rows, counts = gathered(write(text.replace("\n", end).encode(encoding)))
    assert (rows, counts) == ([("Fräse", time, i) for i, time in enumerate(ns(times))], {"rows": 6000})


def test_describe(write):
    file = write(table("time;P (kW)", [f"{1710000000 + s};1,5" for s in (*range(10), 100, 101)]))
    entries = describe(file, LogOptions())
    assert entries["dialect"] == "semicolons, decimal comma"
    assert (entries["column"], entries["rate"], entries["range"]) == ("p_kw", "1 Hz", "1500 to 1500")
    assert entries["span"] == "2024-03-09 16:00:00 to 2024-03-09 16:01:41 UTC"
    assert entries["gaps"] == "1 over 5 periods, the longest 91 s"


def test_describe_heeds_exclude(write):
    log = write(table("date_time,ts,power_w", [f"01/02/2024 10:00:0{s},{1710000000 + s},5" for s in range(9)]))
    entries = describe(log, LogOptions(exclude=("date_time",)))
    assert (entries["time"], entries.get("problem")) == ("ts: seconds since 1970", None)
    cut = write(table("force,dead", [f"{s},0" for s in range(9)]))
    entries = describe(cut, LogOptions(exclude=("dead",)))
    assert (entries["channels"], entries.get("problem")) == ("force", None)
