"""The Ray that a command starts for itself."""

import ipaddress
import re
import shutil
import signal
import sys

import pytest

from cluster.rig import cli, error_line, finish, mounted, require, start, succeed, wait_for


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@pytest.mark.faults
@pytest.mark.parametrize(("address", "imported"), [(None, "sys"), ("local", "sys"), (None, "ray")])
def test_two_workers_train_on_loopback_alone(wear_dataset, tmp_path, address, imported):
    require(shutil.which("strace"), "strace")
    config, trace = tmp_path / "millsight.yaml", tmp_path / "trace"
    config.write_text("training: {cca-cnn: {examples: 50, epochs: 2}}")
    command = [sys.executable, "-c", f"import {imported}, millsight.cli; millsight.cli.main()", "train"]
    command += [wear_dataset, tmp_path / "model", "--arch=cca-cnn", "--workers=2", "--config", config]
    tracing = ["strace", "--seccomp-bpf", "-fqq", "-yy", "-e", "trace=connect,listen", "-o", trace]
    unset = dict.fromkeys(("GLOO_SOCKET_IFNAME", "RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"))
    succeed(start([*tracing, *command], env=unset | {"RAY_ADDRESS": address}))

    calls = trace.read_text()
    listening = re.findall(r"listen\(\d+<TCP(?:v6)?:\[\[?(.+?)\]?:\d+\]>", calls)
    reached = re.findall(r'connect\(.*(?:inet_addr\(|AF_INET6, )"(.+?)"', calls)
    assert listening and reached
    assert {address for address in listening + reached if not is_loopback(address)} == set()


@pytest.mark.faults
@pytest.mark.parametrize("stage", ["preprocess", "train"])
def test_a_worker_that_fills_the_disk_ends_the_run_with_one_line(mounts, cutters, wear_dataset, tmp_path, stage):
    arguments = {"preprocess": ["wear", cutters], "train": ["--arch=cca-cnn", "--epochs=3", wear_dataset]}[stage]
    small = [("-t", "tmpfs", "-o", "size=128k", "none", tmp_path)]
    run = start(mounted(small, cli(stage, *arguments, tmp_path / "out")), env={"RAY_ADDRESS": "local"})
    assert f"The disk is full, writing {tmp_path}/out/" in error_line(run)


@pytest.mark.faults
def test_ctrl_c_stops_training_and_is_no_success(wear_dataset, tmp_path):
    command = cli("train", wear_dataset, tmp_path, "--arch=cca-cnn", "--epochs=10000")
    run = start(command, env={"RAY_ADDRESS": "local"}, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for(lambda: any(tmp_path.rglob("checkpoint.safetensors")) or run.poll() is not None, "a checkpoint")
    run.send_signal(signal.SIGINT)
    printed, status = finish(run)
    assert status == 130, printed
    assert "Traceback" not in printed
