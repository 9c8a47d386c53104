"""Claiming, leasing and committing an output folder."""

import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import polars as pl
import pytest

from millsight.artifacts import lease
from millsight.artifacts.artifact import Artifact, Manifest
from millsight.artifacts.output import claim
from millsight.artifacts.staging import Result
from millsight.errors import MillsightError
from millsight.filesystems import storage


@pytest.fixture(autouse=True)
def short_leases(monkeypatch):
    monkeypatch.setattr(lease, "HEARTBEAT_S", 0.05)
    monkeypatch.setattr(lease, "SILENCE_S", 1.0)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def stage(output, **tables):
    return [output.staging.put_table(name, pl.DataFrame({"x": [x]})) for name, xs in tables.items() for x in xs]


def commit(output, parts, kind="dataset", **fields):
    return output.commit(Manifest(kind=kind, task="wear", origin="simulated", parts=parts, **fields))


def write(folder, kind="dataset", notes=(), **tables):
    with claim(str(folder), kind) as output:
        return commit(output, stage(output, **tables), kind, notes=list(notes))


def by_manifest(folder):
    return sorted(Artifact.open(str(folder)).table("samples")["x"])


def by_plain_reader(folder):
    return sorted(pl.read_parquet(folder / "**" / "*.parquet")["x"])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def holder(out):
    """Another process that holds the folder."""
    script = f"""
from millsight.artifacts import lease, output
lease.HEARTBEAT_S = 0.05
with output.claim({str(out)!r}, "dataset"):
    input("held\\n")
"""
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"held\n"
        yield process
        process.kill()


@pytest.mark.parametrize("name", ["notes.txt", "deep/er/notes.txt", "manifest.json", "_work/notes.txt"])
def test_a_foreign_folder_is_left_untouched(out, name):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text('{"name": "an app"}')
    before = contents(out)
    with pytest.raises(MillsightError, match="is not Millsight's"):
        write(out, samples=[1])
    assert contents(out) == before


def test_a_file_is_no_folder(out):
    out.write_text("mine")
    with pytest.raises(MillsightError, match="is a file"):
        write(out, samples=[1])
    assert out.read_text() == "mine"


def test_another_kind_of_output_is_refused_finished_or_not(out, tmp_path):
    write(out, samples=[1])
    with pytest.raises(MillsightError, match="dataset, where its model is needed"):
        write(out, "model")
    with claim(str(tmp_path / "unfinished"), "dataset") as output:
        output.journal.remember({"work": Result(parts=stage(output, samples=[1]))})
    with pytest.raises(MillsightError, match="unfinished dataset"):
        write(tmp_path / "unfinished", "model")


def test_a_folder_in_which_no_work_was_done_is_free_for_another_kind(out):
    with claim(str(out), "dataset"):
        pass
    assert write(out, "model").manifest.kind == "model"


def test_a_newer_format_is_refused_by_name(out):
    write(out, samples=[1])
    (out / "manifest.json").write_text(json.dumps({"format_version": 3, "laid out": "otherwise"}))
    before = contents(out)
    for use in (by_manifest, write):
        with pytest.raises(MillsightError, match=r"format version 3.*Upgrade"):
            use(out)
    assert contents(out) == before


def test_a_manifest_cannot_point_outside_its_folder(out):
    write(out, samples=[1])
    manifest = out / "manifest.json"
    manifest.write_text(manifest.read_text().replace("samples/", "../samples/"))
    with pytest.raises(MillsightError, match="damaged"):
        by_manifest(out)


def test_an_unfinished_output_is_never_taken_for_whole(out):
    with claim(str(out), "dataset") as output:
        stage(output, samples=[1])
    with pytest.raises(MillsightError, match="no finished"):
        by_manifest(out)
    assert not list(out.rglob("*.parquet"))


def test_table_folders_hold_exactly_the_last_version(out):
    write(out, samples=[1, 2], alerts=[9])
    (out / "notes.txt").write_text("mine")
    (out / f".{'0' * 32}.tmp").write_text("half a manifest")
    write(out, samples=[2, 3])
    assert by_manifest(out) == by_plain_reader(out) == [2, 3]
    assert {path.name for path in out.iterdir()} == {".millsight", "_work", "manifest.json", "notes.txt", "samples"}
    assert not list(out.rglob("*.staged"))


def test_an_output_inside_another_is_left_alone(out):
    with claim(str(out), "sweep") as output:
        write(out / "model", "model", samples=[1])
        commit(output, [], "sweep")
    assert by_manifest(out / "model") == [1]


@pytest.mark.parametrize(
    ("change", "kept"), [({"samples": [1, 2]}, True), ({"samples": [1]}, False), ({"notes": ["new"]}, False)]
)
def test_a_report_lasts_as_long_as_its_version(out, change, kept):
    write(out, samples=[1, 2])
    (out / "report.html").touch()
    write(out, **{"samples": [1, 2]} | change)
    assert (out / "report.html").exists() == kept


def test_a_failure_at_any_write_leaves_one_whole_version(tmp_path, monkeypatch):
    allowed = [float("inf")]

    def failing(call):
        def wrapper(*arguments, **options):
            if threading.current_thread() is threading.main_thread():
                if allowed[0] < 1:
                    raise OSError("failed")
                allowed[0] -= 1
            return call(*arguments, **options)

        return wrapper

    for name in ("write_bytes", "create", "move", "remove"):
        monkeypatch.setattr(storage, name, failing(getattr(storage, name)))
    seen = []
    for writes in range(12):
        out = tmp_path / str(writes)
        write(out, samples=[1, 2])
        allowed[0] = writes
        with suppress(OSError):
            write(out, samples=[2, 3])
        allowed[0] = float("inf")
        seen.append(by_manifest(out))
        write(out, samples=[3, 4])
        assert by_manifest(out) == by_plain_reader(out) == [3, 4]
    assert seen == sorted(seen)
    assert set(map(tuple, seen)) == {(1, 2), (2, 3)}


def test_finished_work_is_recalled_until_a_run_has_no_use_for_it(out):
    with claim(str(out), "dataset") as output:
        output.journal.remember({name: Result(parts=stage(output, samples=[x])) for name, x in (("a", 1), ("b", 2))})
    with claim(str(out), "dataset") as output:
        commit(output, output.journal.recall("a", Result).parts)
    assert by_plain_reader(out) == [1]
    with claim(str(out), "dataset") as output:
        assert output.journal.recall("a", Result)
        assert output.journal.recall("b", Result) is None


@pytest.mark.parametrize("lost", ["*.staged", "journal/*.json"])
def test_work_whose_files_are_lost_is_done_again(out, lost):
    with claim(str(out), "dataset") as output:
        output.journal.remember({"a": Result(parts=stage(output, samples=[1]))})
    (path,) = out.rglob(lost)
    path.unlink() if path.suffix == ".staged" else path.write_text('{"a": {"fa')
    with claim(str(out), "dataset") as output:
        assert output.journal.recall("a", Result) is None


def test_a_second_run_is_refused_until_the_first_is_killed(out, holder, monkeypatch):
    monkeypatch.setattr(lease, "SILENCE_S", 3600)
    with pytest.raises(MillsightError, match="Another run"):
        write(out, samples=[1])
    holder.kill()
    holder.wait()
    write(out, samples=[1])
    assert by_manifest(out) == [1]


def test_a_silent_run_is_taken_for_dead(out, holder):
    holder.send_signal(signal.SIGSTOP)
    write(out, samples=[1])
    assert by_manifest(out) == [1]


@pytest.mark.parametrize("read_staged", [False, True])
def test_a_run_that_stalled_and_lost_the_folder_changes_nothing(out, monkeypatch, read_staged):
    monkeypatch.setattr(lease, "HEARTBEAT_S", 4)
    monkeypatch.setattr(lease, "SILENCE_S", 0)
    with pytest.raises(MillsightError, match="Another run"), claim(str(out), "dataset") as stalled:
        parts = stage(stalled, samples=[1])
        write(out, samples=[2])
        if read_staged:
            storage.read_bytes(stalled.url(parts[0].name))
        commit(stalled, parts)
    assert by_manifest(out) == by_plain_reader(out) == [2]


def test_runs_that_start_together_never_overlap(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "SILENCE_S", 3600)
    for attempt in range(10):
        folder, together, inside = tmp_path / str(attempt), threading.Barrier(6), threading.Lock()

        def run(x, folder=folder, together=together, inside=inside):
            together.wait()
            try:
                with claim(str(folder), "dataset") as output:
                    assert inside.acquire(blocking=False)
                    commit(output, stage(output, samples=[x]))
                    inside.release()
                return [x]
            except MillsightError as error:
                assert "Another run" in str(error)

        with ThreadPoolExecutor(6) as pool:
            winners = list(pool.map(run, range(6)))
        assert by_manifest(folder) == by_plain_reader(folder)
        assert by_manifest(folder) in winners
