"""S3 that fails for a while, or that does what it is asked and then answers with an error."""

import math
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cluster.rig import cli, error_line, start, succeed, wait_for
from millsight.artifacts import lease
from millsight.artifacts.artifact import Artifact, Manifest
from millsight.artifacts.output import claim
from millsight.errors import MillsightError, StorageError
from millsight.filesystems import s3 as client
from millsight.filesystems import storage
from millsight.filesystems.s3 import S3

CONTENT = bytes(range(256)) * 400
DOWN, LOST = "503 ServiceUnavailable", "done, 500 InternalError"


@pytest.fixture
def folder(proxy, tmp_path_factory):
    return f"s3://plant/outages/{tmp_path_factory.mktemp('case').name}"


@pytest.fixture
def hasty(monkeypatch):
    monkeypatch.setattr(client, "_FIRST_PAUSE_S", 0.005)
    monkeypatch.setattr(client, "_LONGEST_PAUSE_S", 0.02)
    monkeypatch.setattr(lease, "HEARTBEAT_S", 0.05)


def commit(output, x):
    parts = [output.staging.put_table("samples", pl.DataFrame({"x": [x]}))]
    output.commit(Manifest(kind="dataset", task="wear", origin="simulated", parts=parts))


def committed(folder):
    return Artifact.open(folder).table("samples")["x"].item()


def stream(url, content):
    """In two parts."""
    filesystem, path = storage.locate(url)
    with filesystem.open(path, "wb", block_size=5 * 2**20) as file:
        file.write(content[: 5 * 2**20])
        file.write(content[5 * 2**20 :])


@pytest.mark.parametrize("fault", ["500 InternalError", "503 SlowDown", "429 TooManyRequests", "reset"])
def test_each_kind_of_request_is_tried_again(proxy, folder, hasty, fault):
    proxy.fault = lambda request: fault if proxy.seen.count(request) % 2 else None
    storage.create(f"{folder}/a", CONTENT)
    storage.write_bytes(f"{folder}/b", b"b")
    storage.move([(f"{folder}/a", f"{folder}/c")])
    assert storage.names_under(folder) == ["b", "c"]
    assert storage.read_bytes(f"{folder}/c") == CONTENT


def test_an_answer_that_is_cut_off_is_read_again(proxy, folder, hasty):
    storage.write_bytes(f"{folder}/a", CONTENT)
    proxy.fault = lambda request: "cut" if request.startswith("GET") and proxy.seen.count(request) % 4 else None
    assert storage.read_bytes(f"{folder}/a") == CONTENT
    assert storage.read_bytes(f"{folder}/a", 10, 5000) == CONTENT[10:5000]
    with S3().open(f"{folder}/a") as file:
        assert file.read() == CONTENT
    assert storage.names_under(folder) == ["a"]


@pytest.mark.parametrize(
    ("url", "fault", "told"),
    [
        ("s3://plant/absent", None, "No such file"),
        ("s3://absent/a", None, "has no bucket"),
        ("s3://plant/ready", "403 SignatureDoesNotMatch", "refused the key"),
        ("s3://plant/ready", "501 NotImplemented", "As the test asked"),
    ],
)
def test_what_cannot_get_better_is_tried_once(proxy, url, fault, told):
    proxy.fault = lambda request: fault
    with pytest.raises(OSError, match=told):
        storage.read_bytes(url)
    assert len(proxy.seen) == 1


@pytest.mark.parametrize("tries", [1, 7])
def test_aws_max_attempts_takes_the_place_of_the_time_limit(proxy, hasty, monkeypatch, tries):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", str(tries))
    monkeypatch.setattr(client, "PATIENCE_S", 0)
    proxy.fault = lambda request: DOWN
    with pytest.raises(StorageError, match=r"s3://plant/ready \(ServiceUnavailable\)"):
        storage.read_bytes("s3://plant/ready")
    assert len(proxy.seen) == tries


def test_a_long_outage_is_waited_for_once_and_a_rerun_starts_at_once(proxy, folder, hasty, monkeypatch):
    monkeypatch.setattr(client, "PATIENCE_S", 1.0)
    with pytest.raises(StorageError, match="a rerun resumes"), claim(folder, "dataset"):
        began = proxy.fail_for(math.inf, DOWN)
        storage.remove([f"{folder}/{number}" for number in range(200)])
    assert time.monotonic() - began[0] >= client.PATIENCE_S
    assert len({request for request in proxy.seen if request.startswith("DELETE")}) <= 16
    with pytest.raises(StorageError):
        storage.read_bytes(f"{folder}/later")
    assert sum(request.endswith("/later") for request in proxy.seen) == 1

    proxy.fault = lambda request: None
    with claim(folder, "dataset") as output:
        commit(output, 1)
    assert committed(folder) == 1
    assert time.monotonic() - began[0] < lease.SILENCE_S / 2


def test_a_server_that_never_answers_is_not_waited_for_again(proxy, hasty, monkeypatch):
    monkeypatch.setattr(client, "PATIENCE_S", 0.5)
    monkeypatch.setattr(client, "_LONGEST_PAUSE_S", 0.1)
    monkeypatch.setattr(S3, "read_timeout", 0.3)
    proxy.fault = lambda request: "hang"
    for name in ("first", "second"):
        with pytest.raises(StorageError, match=f"Cannot reach .* for s3://plant/{name}"):
            storage.read_bytes(f"s3://plant/{name}")
    assert "GET /plant/second" not in proxy.seen
    monkeypatch.setattr(client, "_LONGEST_PAUSE_S", 2)
    proxy.fault = lambda request: None
    assert storage.read_bytes("s3://plant/ready") == b"." * 4096


@pytest.mark.parametrize(
    "faults", [[LOST], [LOST, "409 ConditionalRequestConflict"], ["409 ConditionalRequestConflict"]]
)
def test_a_run_is_not_locked_out_by_its_own_lease(proxy, folder, hasty, faults):
    unused = proxy.fail("PUT .*/leases/1", *faults)
    with claim(folder, "dataset") as output:
        commit(output, 1)
    assert (committed(folder), unused) == (1, [])


def test_an_equal_object_of_another_writer_is_not_taken_for_ones_own(proxy, folder, hasty):
    storage.create(f"{folder}/a", b"same")
    proxy.fail("PUT", LOST)
    with pytest.raises(FileExistsError):
        storage.create(f"{folder}/a", b"same")


@pytest.mark.parametrize(
    ("method", "faults"),
    [("PUT", [LOST]), ("PUT", ["200 InternalError"]), ("DELETE", [LOST]), ("DELETE", [LOST, "404 NoSuchKey"])],
)
def test_a_move_survives_a_wrong_answer(proxy, folder, hasty, method, faults):
    storage.write_bytes(f"{folder}/a", CONTENT)
    unused = proxy.fail(method, *faults)
    storage.move([(f"{folder}/a", f"{folder}/b")])
    assert (storage.names_under(folder), storage.read_bytes(f"{folder}/b"), unused) == (["b"], CONTENT, [])


@pytest.mark.parametrize(
    ("step", "faults"),
    [
        (r"POST .*\?uploads", [LOST]),
        ("PUT .*partNumber", [LOST]),
        ("POST .*uploadId", [LOST]),
        ("POST .*uploadId", [LOST, "404 NoSuchUpload"]),
    ],
)
def test_an_upload_in_parts_survives_a_lost_answer(proxy, folder, hasty, step, faults):
    unused = proxy.fail(step, *faults)
    stream(f"{folder}/a", CONTENT * 60)
    assert (storage.read_bytes(f"{folder}/a") == CONTENT * 60, unused) == (True, [])


def test_an_upload_that_was_dropped_is_not_taken_for_done(proxy, folder, hasty):
    stream(f"{folder}/a", CONTENT * 60)
    proxy.fail("POST .*uploadId", DOWN, "404 NoSuchUpload")
    with pytest.raises(StorageError, match="As the test asked"):
        stream(f"{folder}/a", CONTENT[::-1] * 60)


def test_an_outage_is_not_taken_for_the_holders_silence(proxy, folder, hasty, monkeypatch):
    monkeypatch.setattr(lease, "SILENCE_S", 1.0)
    polls = []

    def fault(request):
        """The holder's heartbeat is the last thing to come back."""
        if request.endswith("/leases/1") and request.startswith("GET"):
            polls.append(request)
            time.sleep(1.1 if len(polls) == 2 else 0)
        return DOWN if request.startswith("PUT") and request.endswith("/leases/1") and len(polls) < 4 else None

    with claim(folder, "dataset") as output:
        proxy.fault = fault
        with pytest.raises(MillsightError, match="Another run"), claim(folder, "dataset"):
            pass
        commit(output, 1)
    assert committed(folder) == 1


SECOND_RUN = """
import sys
import polars as pl
from millsight.artifacts import lease
from millsight.artifacts.output import claim
from millsight.artifacts.artifact import Manifest

lease.HEARTBEAT_S, lease.SILENCE_S = 0.05, float(sys.argv[2])
with claim(sys.argv[1], "dataset") as output:
    parts = [output.staging.put_table("samples", pl.DataFrame({"x": [2]}))]
    output.commit(Manifest(kind="dataset", task="wear", origin="simulated", parts=parts))
"""


def test_a_run_that_was_cut_off_in_its_commit_leaves_the_next_ones_alone(s3, proxy, folder, hasty, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "100000")

    def first_run():
        with claim(folder, "dataset") as output:
            commit(output, 1)

    began = proxy.fail_for(math.inf, DOWN, "PUT .*/manifest.json")
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(first_run)
        try:
            wait_for(lambda: began, "the first run's commit")
            succeed(start([sys.executable, "-c", SECOND_RUN, folder, 0.1], env=s3.env))
        finally:
            proxy.fault = lambda request: None
        with pytest.raises(MillsightError, match="Another run"):
            first.result()
    assert committed(folder) == 2


@pytest.mark.faults
@pytest.mark.parametrize("fault", [DOWN, "reset", "hang"])
def test_a_command_rides_out_30_seconds_and_keeps_its_output(s3, plant, proxy, folder, fault):
    command = cli("preprocess", "wear", "s3://plant/cutters", folder, "--config", plant)
    began = proxy.fail_for(30, fault, r"PUT .*\.staged")
    first = start(command)
    wait_for(lambda: began, "the first write")
    assert "Another run" in error_line(start(command, env=s3.env))  # the outage is the first run's alone
    succeed(first)
    assert_frame_equal(
        Artifact.open(folder).table("samples"), Artifact.open("s3://plant/out/wear/dataset").table("samples")
    )


@pytest.mark.faults
def test_a_server_that_is_killed_and_started_again_is_waited_for(s3):
    s3.stop()
    restart = threading.Timer(10, s3.start)
    restart.start()
    try:
        storage.write_bytes("s3://plant/after-a-restart", CONTENT)
    finally:
        restart.join()
    assert storage.read_bytes("s3://plant/after-a-restart") == CONTENT


@pytest.mark.faults
@pytest.mark.parametrize(
    ("arguments", "fault", "at", "limit_s"),
    [
        (["preprocess", "wear", "s3://plant/cutters"], DOWN, "GET .*/c_4_001", 45),
        (["preprocess", "wear", "s3://plant/cutters"], "hang", "GET .*/c_4_001", 70),
        (
            ["train", "--arch=cca-cnn", "--workers=2", "s3://plant/out/wear/dataset"],
            DOWN,
            "PUT .*/checkpoint.safetensors",
            80,  # after the worker's upload, Ray Train's controller also tries to reach its list of checkpoints
        ),
        (["tune", "--trials=6", "s3://plant/out/wear/dataset"], DOWN, "PUT .*/journal/", 55),
    ],
)
def test_a_command_ends_soon_after_30_seconds_with_one_message(plant, proxy, folder, arguments, fault, at, limit_s):
    began = proxy.fail_for(math.inf, fault, at)
    line = error_line(start(cli(*arguments, folder, "--config", plant)))
    print(f"{arguments[0]}, {fault}: ended {(took := time.monotonic() - began[0]):.1f} s into the outage. {line}")
    assert line.endswith("a rerun resumes.")
    assert 30 <= took < limit_s
