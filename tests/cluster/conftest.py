import os
import shutil
import subprocess

import pytest
import yaml

import millsight
from cluster.rig import CHECKOUT, Cluster, Proxy, SeaweedFS, require
from millsight.filesystems.s3 import S3


@pytest.fixture(scope="session")
def mounts():
    can_mount = shutil.which("unshare") and subprocess.run(["unshare", "--mount", "true"]).returncode == 0
    require(can_mount, "Linux mount namespaces, and so root")


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    require(shutil.which("weed"), "SeaweedFS's `weed` on PATH")
    server = SeaweedFS(tmp_path_factory.mktemp("s3"))
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in server.env.items():
            patch.setenv(name, value)
        S3.clear_instance_cache()
        try:
            server.start()
            yield server
        finally:
            server.stop()


@pytest.fixture
def proxy(s3, monkeypatch):
    """This process, and those that it starts, reach the bucket through a proxy that fails when it is told to."""
    with Proxy(s3) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        monkeypatch.setattr(S3, "_cache", {})
        yield proxy


@pytest.fixture(scope="session")
def plant(s3, work, cutters):
    """A plant's file in the bucket, whose source, labels, dataset and model are there too."""
    S3().put(str(cutters), "plant/cutters", recursive=True)
    S3().put(str(work / "wear.csv"), "plant/wear.csv")
    settings = {
        "storage": "s3://plant/out",
        "sources": {"wear": {"task": "wear", "path": "cutters", "labels": "wear.csv", "wear_limit_um": 150}},
        "training": {"cca-cnn": {"examples": 100, "epochs": 2}, "forests": {"trees": 10}},
        "search": {"forests": {"min_leaf": {"low": 1, "high": 1000}}},
    }
    S3().pipe_file("plant/millsight.yaml", yaml.safe_dump(settings).encode())
    config = "s3://plant/millsight.yaml"
    millsight.preprocess(config=config)
    millsight.train(config=config, holdout="c6")
    return config


@pytest.fixture
def checkout(tmp_path):
    """A copy of what a user would submit."""
    for name in ("jobs", "models", "platform"):
        shutil.copytree(CHECKOUT / name, tmp_path / "checkout" / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("millsight.yaml", ".gitignore"):
        shutil.copy(CHECKOUT / name, tmp_path / "checkout")
    return tmp_path / "checkout"


@pytest.fixture
def no_nodes(mounts, tmp_path_factory):
    with Cluster(tmp_path_factory.getbasetemp()) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def three_nodes(mounts, s3, tmp_path_factory):
    """As in cluster.yaml, the head does no work."""
    with Cluster(tmp_path_factory.getbasetemp()) as cluster:
        cluster.start_head("--num-cpus=0")
        for _ in range(2):
            cluster.add_worker("--num-cpus=1")
        yield cluster
