"""However a log is cut into pieces and blocks, they add up to the whole."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

import fsspec
import pytest

from millsight.readers import LogOptions, logs, read_log, split_log, streams
from millsight.readers.sources import list_source
from millsight.readers.statuses import read_statuses

SPELLINGS = [datetime.isoformat, datetime.timestamp, lambda time: f"{time:%d.%m.%Y %H:%M:%S.%f}"]


def gathered(file, pieces, **options):
    stretches = [x for piece in pieces for x in read_log(file, LogOptions(**options), piece)]
    rows = [(x.machine, *row) for x in stretches for row in zip(x.time_ns.tolist(), x.values.tolist(), strict=True)]
    return sorted(rows), sum((Counter(x.counts) for x in stretches), Counter())


def untidy_log(chance):
    """A log with jitter, dropouts, swapped and unreadable rows; and the readings that it holds."""
    separator, spell, end = chance.choice(",;\t"), chance.choice(SPELLINGS), chance.choice(["\n", "\r\n"])
    time, lines, readings = datetime(2024, 3, 14, 23, 55, tzinfo=UTC), [], []
    for _ in range(500):
        time += timedelta(milliseconds=chance.choice([990, 1000, 1010, 9000]))
        machine, watts = chance.choice(["Fräse", "b"]), chance.randrange(-400, 40_000) / 4
        cell = f"{watts:.2f}".replace(".", "," if separator == ";" else ".")
        if chance.random() < 0.05:
            cell = chance.choice(["NAN", "INF", "Error", "9.9E+37", ""])
        else:
            readings.append((machine, round(time.timestamp() * 1000) * 10**6, watts))
        line = separator.join([machine, str(spell(time)), cell])
        lines.insert(max(0, len(lines) - chance.choice([0] * 20 + [3])), line + end * chance.choice([1] * 30 + [2]))
    text = "Export" + end + separator.join(["machine", "time", "power_w"]) + end + "".join(lines)
    return text.encode(chance.choice(["utf-8", "utf-8-sig", "cp1252"])), sorted(readings)


@pytest.mark.parametrize("seed", range(25))
def test_pieces_hold_what_was_written(write, monkeypatch, seed):
    chance = random.Random(seed)
    content, readings = untidy_log(chance)
    file = write(content)
    expected = readings, {"rows": 500, "rows_unreadable": 500 - len(readings)}
    assert gathered(file, [None]) == expected

    monkeypatch.setattr(logs, "PIECE_BYTES", chance.randrange(1500, 6000))
    monkeypatch.setattr(streams, "BLOCK_BYTES", chance.randrange(700, 4000))
    assert len(pieces := split_log(file)) > 1
    assert gathered(file, pieces) == expected


def test_a_file_can_be_cut_at_any_byte(write):
    file = write("time,power_w\r\n" + "".join(f"{1710000000 + i},{i}\r\n" for i in range(5)))
    whole = gathered(file, [None])
    for edge in range(len("time,power_w\r\n"), file.size):
        assert gathered(file, [(0, edge), (edge, file.size)]) == whole


def test_pieces_of_a_remote_file(write):
    local = write("time,power_w\n" + "".join(f"{1710000000 + i},{i}\n" for i in range(9000)))
    fsspec.filesystem("memory").pipe_file("/pieces-test/m1/log.csv", Path(local.url).read_bytes())
    (remote,) = list_source("memory://pieces-test")
    assert gathered(remote, [(0, 70_000), (70_000, remote.size)]) == gathered(local, [None])


@pytest.mark.parametrize(
    ("clock", "options"),
    [
        ("time", {"time_column": "elapsed_s"}),
        ("time", {"exclude": ("time", "elapsed_s"), "rate_hz": 1}),
        ("last_changed", {}),
    ],
)
def test_pieces_add_up_where_each_row_rests_on_others(write, monkeypatch, clock, options):
    rows = (f"2024-03-14T12:{i // 5:02}:{i % 5}0Z,{i},{500 + i // 2}\n" for i in range(300))
    file = write(f"{clock},elapsed_s,power_w\n" + "".join(rows))
    monkeypatch.setattr(logs, "PIECE_BYTES", 3000)
    assert len(pieces := split_log(file)) > 1
    assert gathered(file, pieces, **options) == gathered(file, [None], **options)


def test_the_piece_that_reads_a_whole_counter_has_all_its_statuses(write, monkeypatch):
    rows = (f"{1710000000 + i},{i},{'idle' if i < 250 else 'working'}\n" for i in range(300))
    file = write("time,energy_wh,status\n" + "".join(rows))
    monkeypatch.setattr(logs, "PIECE_BYTES", 2000)
    first, *others = (read_statuses(file, LogOptions(), piece, column="status") for piece in split_log(file))
    assert (first["m1"].states, others) == (["idle", "working"], [{}, {}])
