"""Resources on a cluster whose workers are yet to start. Its GPUs are only numbers."""

import sys

import pytest
import yaml

from cluster.rig import cli, error_line, finish, succeed, wait_for
from millsight.artifacts.artifact import Artifact
from millsight.cluster.capacity import NODE_TYPES, Capacity, _usable
from millsight.errors import UsageError

DATASET = "s3://plant/out/wear/dataset"
MIXED = Capacity([({"CPU": 16}, 3), ({"CPU": 8, "GPU": 4}, 2)])
AS_IF_BUILT_FOR_CPUS = """
import importlib.machinery as machinery

class Loader(machinery.SourceFileLoader):
    def exec_module(self, module):
        super().exec_module(module)
        module.cuda = None

class Finder:
    def find_spec(self, name, path, target=None):
        if name == "torch.version":
            spec = machinery.PathFinder.find_spec(name, path)
            spec.loader = Loader(name, spec.origin)
            return spec

__import__("sys").meta_path.insert(0, Finder())
"""
"""A worker whose torch is built for CUDA refuses a GPU that is only a number."""


def test_networks_take_gpus_where_there_are_any():
    assert MIXED.for_workers(8) == {"CPU": 1, "GPU": 1}
    assert MIXED.places(MIXED.share(100, gpu=0.25)) == 16  # eight CPUs a node, not its sixteen quarters, are the limit
    with pytest.raises(UsageError, match=r"9 GPUs at once.* 8\."):
        MIXED.for_workers(9)


@pytest.mark.parametrize(("workers", "cpus"), [(1, 6), (2, 6), (3, 3), (5, 2), (12, 1)])
def test_without_gpus_workers_split_the_cpus_of_whole_nodes(workers, cpus):
    assert Capacity([({"CPU": 6}, 2)]).for_workers(workers) == {"CPU": cpus}


def test_runs_side_by_side_share_the_cpus():
    capacity = Capacity([({"CPU": 16}, 2)])
    assert capacity.places(capacity.for_workers(2, runs=4)) == 8


def test_apples_gpu_is_not_counted():
    assert _usable({"CPU": 8, "GPU": 1, "accelerator_type:M2": 1}).keys() == {"CPU", "accelerator_type:M2"}
    assert "GPU" in _usable({"CPU": 8, "GPU": 1, "accelerator_type:M60": 1})


def once_asked(cluster, driver, *options, env=None):
    """Play the autoscaler: start a worker when the driver's work asks for one. Gives what it asked for."""
    script = """
import os, time
from ray.autoscaler.v2.sdk import get_cluster_status
while True:
    asked = get_cluster_status(os.environ["RAY_ADDRESS"]).resource_demands
    if demands := [*asked.ray_task_actor_demand, *asked.placement_group_demand]:
        break
    time.sleep(0.5)
print([each.bundle for demand in demands for each in demand.bundles_by_count])
"""
    watcher = cluster.drive([sys.executable, "-c", script])
    wait_for(lambda: watcher.poll() is not None or driver.poll() is not None, "a demand")
    assert driver.poll() is None, finish(driver)[0]
    asked = succeed(watcher).splitlines()[-1]
    cluster.add_worker(*options, env=env)
    succeed(driver)
    return asked


@pytest.mark.faults
def test_trials_and_scoring_take_fractions_of_a_gpu_that_is_yet_to_start(no_nodes, plant):
    (site := no_nodes.root / "site").mkdir()
    (site / "sitecustomize.py").write_text(AS_IF_BUILT_FOR_CPUS)
    no_nodes.start_head("--num-cpus=0")
    env, out = {NODE_TYPES: "{gpu: {max_workers: 1, resources: {CPU: 2, GPU: 1}}}"}, "s3://plant/scaled/sweep"
    tune = no_nodes.drive(
        cli("tune", DATASET, out, "--arch=cca-cnn", "--trials=2", "--epochs=60", "--config", plant), env
    )
    asked = once_asked(no_nodes, tune, "--num-cpus=2", "--num-gpus=1", env={"PYTHONPATH": str(site)})
    assert "'GPU': 0.25" in asked
    succeed(no_nodes.drive(cli("score", f"{out}/model", "s3://plant/cutters", "s3://plant/scaled/results"), env))

    def gpus(kind, name):
        found = [each for each in no_nodes.listed(kind) if name in (each.get("class_name") or each.get("name") or "")]
        return {amount for each in found for what, amount in each["required_resources"].items() if what[:3] == "GPU"}

    assert gpus("actors", "RayTrainWorker") == {1}
    assert gpus("tasks", "MapBatches(task)") == {0.25}


@pytest.mark.faults
def test_training_waits_for_the_first_worker(no_nodes, plant):
    no_nodes.start_head("--num-cpus=0")
    kinds = {"available_node_types": {"cpu": {"max_workers": 1, "resources": {"CPU": 2}}}}
    (no_nodes.root / "ray_bootstrap_config.yaml").write_text(yaml.safe_dump(kinds))  # where `ray up` puts it
    train = cli("train", DATASET, "s3://plant/scaled/model", "--arch=cca-cnn", "--epochs=60", "--config", plant)
    assert "can scale to 2" in error_line(no_nodes.drive([*train, "--workers=3"]))
    once_asked(no_nodes, no_nodes.drive([*train, "--workers=2"]), "--num-cpus=2")
    assert len(Artifact.open("s3://plant/scaled/model").manifest.details["training"]["ranks"]) == 2
