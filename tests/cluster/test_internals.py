"""What we take from Ray's private parts is still there, and still does what we need."""

import os
import signal
import time

import psutil
import pytest
import ray
from ray.util import placement_group, remove_placement_group

from millsight.cluster import connection, internals

pytestmark = pytest.mark.usefixtures("on_ray")


def test_the_private_ray_is_ours_and_has_no_api_server():
    assert internals.started_here()
    assert set(internals._node().all_processes) == {"gcs_server", "raylet"} | set(internals._node().all_processes) & {
        "reaper"
    }


@pytest.fixture
def no_free_cpu():
    ray.get((held := placement_group([{"CPU": ray.cluster_resources()["CPU"]}])).ready())
    yield
    remove_placement_group(held)


def test_parquet_is_read_while_every_cpu_is_held(wear_dataset, no_free_cpu):
    with ray.data.DataContext.current(ray.data.DataContext.get_current().copy()):
        connection.data_context()
        internals.read_parquet_whole()
        internals.without_backpressure(rows := ray.data.read_parquet(str(wear_dataset / "samples"), num_cpus=0))
        assert len(rows.take_all()) == 120


def test_a_reader_outlives_a_pause_while_every_cpu_is_held(no_free_cpu):
    pid = ray.remote(num_cpus=0)(lambda: (internals.stay_warm(), os.getpid())[1])
    first = ray.get(pid.remote())
    time.sleep(3)
    assert psutil.pid_exists(first)


def test_a_torn_run_starts_again_its_workers_meet_in_a_file_and_ctrl_c_is_given_back(tmp_path):
    import torch.distributed as dist
    from ray.train import RunConfig, ScalingConfig
    from ray.train.torch import TorchTrainer

    (tmp_path / "run").mkdir()
    (tmp_path / "run/checkpoint_manager_snapshot.json").touch()
    internals.clear_torn_run(str(tmp_path / "run"))
    handler = signal.getsignal(signal.SIGINT)
    trainer = TorchTrainer(
        lambda: (dist.get_world_size(), "MASTER_PORT" in os.environ),
        torch_config=internals.torch_config(),
        scaling_config=ScalingConfig(num_workers=2, resources_per_worker={"CPU": 0.5}),
        run_config=RunConfig(name="run", storage_path=str(tmp_path)),
    )
    assert internals.fit(trainer).return_value == (2, False)
    assert signal.getsignal(signal.SIGINT) is handler
