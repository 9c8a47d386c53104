"""The files that launch a cluster, as far as they can be checked without a cloud."""

import copy
import re
import shlex
from importlib.metadata import version

import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from cluster.rig import CHECKOUT
from millsight.stages.capacity import NODE_TYPES, Capacity


class Template(yaml.SafeLoader):
    """CloudFormation's `!Ref x` reads as `x`."""


Template.add_multi_constructor("!", lambda loader, _, node: loader.construct_scalar(node))


def load(name):
    return yaml.load((CHECKOUT / name).read_text(), Template)


@pytest.fixture(scope="module")
def aws():
    """With Ray's defaults filled in, as they are the danger."""
    return prepare_config(load("cluster.yaml"))


@pytest.fixture(scope="module")
def stack():
    return {name: resource["Properties"] for name, resource in load("deploy/aws.yaml")["Resources"].items()}


def test_the_cluster_file_is_valid_and_scales_from_a_head_alone(aws):
    validate_config(copy.deepcopy(aws))
    assert all((CHECKOUT / local).exists() for local in aws["file_mounts"].values())
    kinds = aws["available_node_types"]
    assert not any(kind["min_workers"] for kind in kinds.values())
    assert sum(kind["max_workers"] for kind in kinds.values()) == aws["max_workers"]
    assert kinds["cpu"]["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}
    capacity = Capacity.of_config(aws, where="")
    assert (capacity.total("CPU"), capacity.total("GPU")) == (416, 8)
    assert capacity.for_workers(8) == {"CPU": 1, "GPU": 1}


def test_nodes_install_only_pinned_versions(aws):
    commands = [
        *aws["head_setup_commands"],
        *aws["worker_setup_commands"],
        (CHECKOUT / "deploy/Dockerfile").read_text(),
    ]
    installs = re.findall(r"pip install [^&\n]*", "\n".join(commands))
    assert installs
    assert all("==" in install or "-c constraints.txt" in install for install in installs)
    assert load("deploy/rayjob.yaml")["spec"]["rayClusterSpec"]["rayVersion"] == version("ray")


def test_nothing_is_open_to_the_world(aws, stack):
    assert aws["auth_mode"] == "token"
    assert aws["provider"]["use_internal_ips"]
    assert "--dashboard-host=127.0.0.1" in aws["head_start_ray_commands"][-1]
    profiles = {stack[name]["InstanceProfileName"] for name in ("HeadProfile", "WorkerProfile")}
    for kind in aws["available_node_types"].values():  # Ray fills in what is missing with open rules and full rights
        assert kind["node_config"]["SecurityGroupIds"]
        assert kind["node_config"]["IamInstanceProfile"]["Name"] in profiles
    for rule in (*stack["Nodes"]["SecurityGroupIngress"], stack["BetweenNodes"]):
        assert "SourceSecurityGroupId" in rule


def test_roles_change_only_outputs_and_this_cluster(aws, stack):
    assert "Policies" not in stack["WorkerRole"]
    for policy in (stack["Data"], *stack["HeadRole"]["Policies"]):
        for statement in policy["PolicyDocument"]["Statement"]:
            for action in statement["Action"]:
                assert "*" not in action
                assert statement["Resource"] != "*" or action.startswith("ec2:Describe")
                if action in ("s3:PutObject", "s3:DeleteObject"):
                    assert statement["Resource"].endswith("${OutputPrefix}/*")
                if action == "ec2:TerminateInstances":
                    assert list(statement["Condition"]["StringEquals"].values()) == [aws["cluster_name"]]


def test_the_rayjob_tells_its_job_how_far_it_can_scale():
    job = load("deploy/rayjob.yaml")["spec"]
    assert job["rayClusterSpec"]["authOptions"] == {"mode": "token"}
    assert (CHECKOUT / shlex.split(job["entrypoint"])[1].removeprefix("/opt/millsight/")).exists()
    told = yaml.safe_load(yaml.safe_load(job["runtimeEnvYAML"])["env_vars"][NODE_TYPES])
    groups = []
    for group in job["rayClusterSpec"]["workerGroupSpecs"]:
        limits = group["template"]["spec"]["containers"][0]["resources"]["limits"]
        resources = {"CPU": limits["cpu"], "GPU": limits.get("nvidia.com/gpu")}
        groups.append(({name: amount for name, amount in resources.items() if amount}, group["maxReplicas"]))
    assert Capacity.of_config({"available_node_types": told}, where="") == Capacity(groups)
