"""The files that launch a cluster, as far as they can be checked without a cloud."""

import copy
import fcntl
import os
import re
import shlex
import shutil
import subprocess
from importlib.metadata import version

import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from cluster.rig import CHECKOUT, finish, require, start
from millsight.cluster.capacity import NODE_TYPES, Capacity


class Template(yaml.SafeLoader):
    """CloudFormation's `!Ref x` reads as `x`, and its `!Not [x]` as `{"Not": [x]}`."""

    def function(self, name, node):
        return self.construct_scalar(node) if node.id == "scalar" else {name: self.construct_sequence(node)}


Template.add_multi_constructor("!", Template.function)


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
    for policy in (stack["Data"], stack["Encryption"], *stack["HeadRole"]["Policies"]):
        for statement in policy["PolicyDocument"]["Statement"]:
            for action in statement["Action"]:
                assert "*" not in action
                assert statement["Resource"] != "*" or action.startswith("ec2:Describe")
                if action in ("s3:PutObject", "s3:DeleteObject"):
                    assert statement["Resource"].endswith("${OutputPrefix}/*")
                if action == "ec2:TerminateInstances":
                    assert list(statement["Condition"]["StringEquals"].values()) == [aws["cluster_name"]]


def test_both_roles_may_use_a_kms_key_only_if_one_is_named(stack):
    template = load("deploy/aws.yaml")
    parameter, key = template["Parameters"]["KmsKeyArn"], "arn:aws:kms:us-west-2:111122223333:key/1234abcd-12ab"
    values = [parameter["Default"], key, key.replace("key/", "alias/"), "*"]
    assert [value for value in values if re.fullmatch(parameter["AllowedPattern"], value)] == ["", key]
    condition = template["Conditions"][template["Resources"]["Encryption"]["Condition"]]
    assert condition == {"Not": [{"Equals": ["KmsKeyArn", ""]}]}
    assert stack["Encryption"]["Roles"] == ["HeadRole", "WorkerRole"]
    (grant,) = stack["Encryption"]["PolicyDocument"]["Statement"]
    assert (grant["Action"], grant["Resource"]) == (["kms:Decrypt", "kms:GenerateDataKey"], "KmsKeyArn")


def with_programs(folder, **scripts):
    """An environment in which these shell scripts stand in for the programs of their names."""
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


@pytest.mark.parametrize("lock", ["lists/lock", "lock-frontend"])
def test_setup_waits_for_the_images_own_package_updates(aws, tmp_path, lock):
    """The real apt, with no sources, on a system of its own that already has the package."""
    require(shutil.which("apt-get"), "apt")
    for folder in ("lists/partial", "archives/partial", "apt.conf.d", "sources.list.d", "preferences.d"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "status").write_text(
        "Package: python3-venv\nStatus: install ok installed\nVersion: 1\nArchitecture: all\n"
    )
    folders = "".join(f'Dir::{name} "{tmp_path}";' for name in ("Etc", "State", "Cache", "Log"))
    (tmp_path / "apt.conf").write_text(f'{folders} Dir::State::status "{tmp_path}/status";')
    env = with_programs(tmp_path, sudo='exec env "$@"', sleep="read _") | {"APT_CONFIG": str(tmp_path / "apt.conf")}
    (command,) = [command for command in aws["worker_setup_commands"] if "apt-get" in command]
    with (tmp_path / lock).open("w") as held:
        fcntl.lockf(held, fcntl.LOCK_EX)
        setup = start(["bash", "-c", f"({command})"], env=env, stdin=subprocess.PIPE)
        assert f"Could not get lock {tmp_path / lock}" in setup.stdout.readline()
    assert finish(setup)[1] == 0


@pytest.mark.parametrize(("status", "succeeds"), [(0, True), (1, False), (2, False), (3, True), (137, False)])
def test_the_rayjob_is_not_run_again_for_rejected_files(tmp_path, status, succeeds):
    """KubeRay pastes the entrypoint into a shell line. `ray job submit` joins those words for another shell."""
    entrypoint = load("deploy/rayjob.yaml")["spec"]["entrypoint"]
    words, _ = finish(start(["bash", "-c", f"printf '%s\\n' {entrypoint} ;"]))
    job = start(["sh", "-c", shlex.join(words.splitlines())], env=with_programs(tmp_path, python=f"exit {status}"))
    assert (finish(job)[1] == 0) == succeeds


def test_the_rayjob_tells_its_job_how_far_it_can_scale():
    job = load("deploy/rayjob.yaml")["spec"]
    assert job["rayClusterSpec"]["authOptions"] == {"mode": "token"}
    assert (CHECKOUT / re.search(r"/opt/millsight/(\S+)", job["entrypoint"])[1]).exists()
    told = yaml.safe_load(yaml.safe_load(job["runtimeEnvYAML"])["env_vars"][NODE_TYPES])
    groups = []
    for group in job["rayClusterSpec"]["workerGroupSpecs"]:
        limits = group["template"]["spec"]["containers"][0]["resources"]["limits"]
        resources = {"CPU": limits["cpu"], "GPU": limits.get("nvidia.com/gpu")}
        groups.append(({name: amount for name, amount in resources.items() if amount}, group["maxReplicas"]))
    assert Capacity.of_config({"available_node_types": told}, where="") == Capacity(groups)
