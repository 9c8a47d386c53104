import gzip
import io
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from millsight.readers import LogOptions, LogSpan, log_span, read_log

START = datetime(2024, 3, 14, tzinfo=UTC)
TIMES = [START + timedelta(seconds=10 * i) for i in range(9000)]
BERLIN = LogOptions(timezone="Europe/Berlin")


def log(times, spell=datetime.isoformat, header="time"):
    return f"{header},power_w\n" + "".join(f"{spell(time)},5\n" for time in times)


def wall(time, form="%Y-%m-%d %H:%M:%S"):
    return time.astimezone(ZoneInfo("Europe/Berlin")).strftime(form)


def as_read(file):
    times = [time for readings in read_log(file, BERLIN) for time in readings.time_ns.tolist()]
    return min(times), max(times)


@pytest.mark.parametrize("rows", [1, 9000])
@pytest.mark.parametrize("spell", [datetime.isoformat, datetime.timestamp, wall, lambda t: wall(t, "%m/%d/%Y %X")])
def test_the_span_is_what_reading_finds(write, spell, rows):
    file = write(log(TIMES[:rows], spell))
    assert log_span(file, BERLIN) == LogSpan(("m1",), *as_read(file))


@pytest.mark.parametrize("unit", ["ms", "ns", "naive", "epoch"])
def test_parquet_statistics_need_no_order(write, unit):
    times = pl.Series(TIMES[:300]).shuffle(0)
    times = {"naive": times.dt.replace_time_zone(None), "epoch": times.dt.epoch("s")}.get(unit, times)
    times = times.dt.cast_time_unit(unit) if len(unit) == 2 else times
    frame = pl.DataFrame({"machine": "a", "time": times, "power_w": 5})
    frame.write_parquet(stream := io.BytesIO(), row_group_size=50)
    file = write(stream.getvalue())
    assert log_span(file, BERLIN) == LogSpan(None, *as_read(file))
    frame.write_parquet(stream := io.BytesIO(), statistics=False)
    assert log_span(write(stream.getvalue()), BERLIN) == LogSpan(None, None, None)


def test_a_log_that_ends_in_the_repeated_hour_is_covered(write):
    file = write(log([datetime(2024, 10, 27, 1, tzinfo=UTC) + timedelta(seconds=s) for s in range(-9000, 900)], wall))
    span, (first, last) = log_span(file, BERLIN), as_read(file)
    assert span.first_ns is None or span.first_ns <= first <= last <= span.last_ns


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(log(TIMES).encode()),
        log(TIMES).encode("utf-16"),
        log(TIMES[::-1]),
        log(TIMES[:3000] + TIMES[6000:] + TIMES[3000:6000]),
        log(TIMES) + "junk,junk\n" * 5000,
        log(range(9000), str),
        log(TIMES[:9], lambda t: f"01/02/2024 {t:%X}"),
        "power_w\n1\n2\n",
        "time,power_w\n",
    ],
    ids=["gzip", "utf-16", "reversed", "joined", "junk tail", "elapsed", "either way", "no clock", "no rows"],
)
def test_times_that_cannot_be_known_safely(write, content):
    assert log_span(write(content), BERLIN) == LogSpan(("m1",), None, None)


def test_a_machine_column_or_a_bad_head_tells_nothing(write):
    assert log_span(write(log(TIMES, lambda t: f"a,{t}", "machine,time")), BERLIN) == LogSpan(None, None, None)
    assert log_span(write(b""), BERLIN) is None
