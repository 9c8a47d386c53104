"""Where a step runs when no Ray is at hand, and the worker processes of this machine."""

import multiprocessing
import os
import signal
import sys

import fsspec
import psutil
import pytest
from polars.testing import assert_frame_equal

import millsight
from cluster.rig import finish, start, succeed, wait_for
from millsight.cluster import local, mapping
from millsight.errors import ClusterError, UsageError
from millsight.tasks.work import Job

GB = 1000 * mapping.MB


@pytest.fixture(autouse=True)
def no_files_in_memory(monkeypatch):
    monkeypatch.setattr(type(fsspec.filesystem("memory")), "store", {})


@pytest.fixture
def in_processes(monkeypatch):
    monkeypatch.setattr(local, "cores", lambda: 2)
    monkeypatch.setattr(mapping, "WORTH_PROCESSES", 0)


def place_of(gigabytes, *, jobs=100, networks=False):
    return mapping.place_for([Job(str(n), gigabytes * GB // jobs, None) for n in range(jobs)], networks=networks)


@pytest.mark.parametrize(
    ("cores", "gigabytes", "place"),
    [
        (1, 10, "threads"),
        (2, 1, "threads"),
        (2, 10, "processes"),
        (2, 30, "ray"),
        (16, 30, "processes"),
        (16, 200, "ray"),
    ],
)
def test_the_place_follows_from_the_work_and_the_cores(monkeypatch, cores, gigabytes, place):
    monkeypatch.setattr(local, "cores", lambda: cores)
    assert place_of(gigabytes) == place
    assert place_of(gigabytes, jobs=1) == "threads"


def test_a_network_stays_with_the_gpu(monkeypatch):
    monkeypatch.setattr(local, "cores", lambda: 16)
    monkeypatch.setattr(local, "has_gpu", lambda: True)
    assert [place_of(gigabytes, networks=True) for gigabytes in (10, 30)] == ["threads", "ray"]


@pytest.mark.usefixtures("in_processes")
def test_work_stays_here_where_no_other_process_can_take_it(monkeypatch):
    assert place_of(10) == "processes"
    with monkeypatch.context() as patch:
        patch.setattr(multiprocessing.current_process(), "daemon", True)
        assert place_of(10) == "threads"
    fsspec.filesystem("memory").pipe("cut.csv", b"1")
    assert place_of(10) == place_of(100) == "threads"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit a process to some cores")
def test_cores_are_those_that_the_process_may_use():
    one = {min(os.sched_getaffinity(0))}
    script = f"import os; os.sched_setaffinity(0, {one}); from millsight.cluster.local import cores; print(cores())"
    assert succeed(start([sys.executable, "-c", script])) == "1\n"


def test_cores_follow_a_containers_memory_and_the_variable(monkeypatch, tmp_path):
    monkeypatch.setattr(local, "_MEMORY_LIMITS", [limit := tmp_path / "memory.max"])
    limit.write_text("max\n")
    assert local.cores() >= 1
    limit.write_text(f"{1500 * mapping.MB}\n")
    assert local.cores() == 1
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "")
    with pytest.raises(UsageError, match="whole number"):
        local.cores()


def test_workers_get_the_storage_options_that_were_set_in_python(monkeypatch):
    for key in ("first", "second"):
        monkeypatch.setitem(fsspec.config.conf, "sftp", {"username": key})
        assert list(local.in_processes(lambda name: fsspec.config.conf[name], ["sftp"])) == [{"username": key}]


def test_processes_give_what_threads_do(request, cutters, work, wear_dataset, fleet, state_model, tmp_path):
    def outputs(folder):
        return [
            millsight.preprocess("wear", cutters, folder / "a", labels=work / "wear.csv").table("samples"),
            millsight.score(state_model, fleet / "logs", folder / "b").table("intervals"),
            millsight.score("auto", fleet / "logs", folder / "c").table("stops"),
            millsight.evaluate(wear_dataset, folder / "d", training={"forests": {"trees": 5}}).table("predictions"),
        ]

    on_threads = outputs(tmp_path / "threads")
    request.getfixturevalue("in_processes")
    for ours, theirs in zip(outputs(tmp_path / "processes"), on_threads, strict=True):
        assert_frame_equal(ours, theirs)
    assert sum("LokyProcess" in " ".join(child.cmdline()) for child in psutil.Process().children()) == 2


@pytest.mark.usefixtures("in_processes")
def test_a_failure_arrives_as_itself_and_a_lost_worker_as_a_sentence():
    def refuse(number):
        raise UsageError(f"Not {number}.")

    with pytest.raises(UsageError, match="Not 7"):
        list(local.in_processes(refuse, [7]))
    with pytest.raises(ClusterError, match="A worker process ended"):
        list(local.in_processes(lambda _: os.kill(os.getpid(), signal.SIGKILL), [1, 2]))
    assert sorted(local.in_processes(abs, [-1, -2])) == [1, 2]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_workers_end_with_a_script_that_they_do_not_run_again(tmp_path, stop):
    (script := tmp_path / "script.py").write_text(
        "import os, pathlib, signal, time\n"
        "from millsight.cluster import local\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "print('begun', flush=True)\n"
        "list(local.in_processes(lambda _: pathlib.Path(f'{os.getpid()}.pid').touch() or time.sleep(600), [1]))\n"
    )
    run = start([sys.executable, script], cwd=tmp_path)
    worker = psutil.Process(int(wait_for(lambda: next(tmp_path.glob("*.pid"), None), "a worker").stem))
    run.send_signal(stop)
    assert finish(run)[0].count("begun") == 1
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE
