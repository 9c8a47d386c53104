"""Ray's own autoscaler, starting local nodes for a head that has none. Its GPUs are only numbers."""

import pytest
import yaml

from cluster.rig import cli, error_line, succeed
from millsight.errors import UsageError
from millsight.files.stored import Stored
from millsight.stages.cluster import Capacity

MIXED = Capacity([({"CPU": 16}, 3), ({"CPU": 8, "GPU": 4}, 2)])


def test_networks_take_gpus_where_there_are_any():
    assert MIXED.for_workers(8) == {"CPU": 1, "GPU": 1}
    assert MIXED.places(MIXED.share(100, gpu=0.25)) == 16  # eight CPUs a node, not its sixteen quarters, are the limit
    with pytest.raises(UsageError, match=r"9 GPUs at once.* 8\."):
        MIXED.for_workers(9)


@pytest.mark.parametrize(("workers", "cpus"), [(1, 6), (2, 6), (3, 3), (5, 2), (12, 1)])
def test_without_gpus_workers_split_the_cpus_of_whole_nodes(workers, cpus):
    assert Capacity([({"CPU": 6}, 2)]).for_workers(workers) == {"CPU": cpus}


@pytest.fixture
def scaling(no_nodes):
    def start(**resources):
        kinds = {"ray.head.default": ({"CPU": 0}, 0), "worker": (resources, 1)}
        config = {
            "cluster_name": "local",
            "max_workers": 1,
            "provider": {"type": "fake_multinode", "use_node_id_as_ip": True, "disable_node_updaters": True},
            "head_node_type": "ray.head.default",
            "available_node_types": {
                name: {"resources": resources, "max_workers": most, "node_config": {}}
                for name, (resources, most) in kinds.items()
            },
        }
        launched = no_nodes.root / "ray_bootstrap_config.yaml"  # where `ray up` puts it
        launched.write_text(yaml.safe_dump(config))
        head = "f" * 51 + "0" * 5
        env = {"RAY_FAKE_CLUSTER": "1", "RAY_CLOUD_INSTANCE_ID": head, "RAY_NODE_TYPE_NAME": "ray.head.default"}
        no_nodes.start_head(
            "--num-cpus=0", f"--autoscaling-config={launched}", env=env | {"RAY_enable_autoscaler_v2": "1"}
        )
        return no_nodes

    return start


@pytest.mark.faults
def test_training_waits_for_the_first_worker(scaling, plant):
    cluster, out = scaling(CPU=2), "s3://plant/scaled/model"
    train = cli("train", "s3://plant/out/wear/dataset", out, "--arch=cca-cnn", "--config", plant)
    assert "can scale to 2" in error_line(cluster.drive([*train, "--workers=3"]))
    succeed(cluster.drive([*train, "--workers=2"]))
    assert len(Stored.open(out).manifest.details["training"]["ranks"]) == 2


@pytest.mark.faults
def test_trials_and_scoring_take_fractions_of_a_gpu_that_is_yet_to_start(scaling, plant):
    cluster, out = scaling(CPU=2, GPU=1), "s3://plant/scaled/sweep"
    tune = cli("tune", "s3://plant/out/wear/dataset", out, "--arch=cca-cnn", "--trials=2", "--config", plant)
    succeed(cluster.drive(tune))
    succeed(cluster.drive(cli("score", f"{out}/model", "s3://plant/cutters", "s3://plant/scaled/results")))

    def gpus(kind, name):
        found = [each for each in cluster.listed(kind) if name in (each.get("class_name") or each.get("name") or "")]
        return {amount for each in found for what, amount in each["required_resources"].items() if what[:3] == "GPU"}

    assert gpus("actors", "ImplicitFunc") >= {0.25}
    assert gpus("actors", "RayTrainWorker") >= {1}
    assert gpus("tasks", "Map(_task)") == {0.25}
