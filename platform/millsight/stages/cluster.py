"""Joining a Ray cluster or starting an embedded one, and asking what it can run."""

import logging
import os
import sys
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil

from millsight.errors import MillsightError, UsageError
from millsight.files import storage

_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DATA_DISABLE_PROGRESS_BARS": "1", "RAY_TRAIN_METRICS_ENABLED": "0"}
_ONE_THREAD = dict.fromkeys(("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_FORWARDED = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_REGION", "AWS_DEFAULT_REGION")
"""Never keys: a runtime environment shows in Ray's logs and dashboard."""
_MOST_THREADS = 8
EMBEDDED = "MILLSIGHT_EMBEDDED_RAY"
"""Set in the environment of the embedded Ray's workers."""
GPU_SHARE = 0.25
"""Of one GPU, for a scoring task or a small trial."""


def is_at_hand() -> bool:
    """Whether a cluster is named or already joined, so that using Ray costs no start-up of our own."""
    return bool(os.environ.get("RAY_ADDRESS")) or ("ray" in sys.modules and sys.modules["ray"].is_initialized())


def connect() -> None:
    """Join the cluster in ``RAY_ADDRESS``, which a job has set, or start a private one. Call before importing Ray."""
    embedded = os.environ.get("RAY_ADDRESS", "local") in ("", "local")
    if embedded and not is_at_hand():
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on any system, this binds Ray to loopback
    os.environ.update(_QUIET)
    import ray

    if not ray.is_initialized():
        try:
            _start() if embedded else _join()
        except ConnectionError as error:
            raise MillsightError(f"Cannot reach the Ray cluster in RAY_ADDRESS: {error}") from None


def _start() -> None:
    import ray
    from ray._private.node import Node

    loopback = next((name for name in psutil.net_if_addrs() if name in ("lo", "lo0")), "lo")
    inherited = _ONE_THREAD | {EMBEDDED: "1", "GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
    # Even with no dashboard, the API server asks cloud metadata addresses who it is, and no option leaves it out.
    with patch.object(Node, "start_api_server"), patch.dict(os.environ, inherited):
        ray.init(address="local", include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)


def _join() -> None:
    """Workers get this very code, so they need only the dependencies."""
    import ray

    runtime_env = {
        "py_modules": [str(files(package)) for package in ("millsight", "millsight_models")],
        "env_vars": _QUIET | _ONE_THREAD | {name: os.environ[name] for name in _FORWARDED if name in os.environ},
        "excludes": ["__pycache__"],
    }
    with patch.dict(os.environ, RAY_OVERRIDE_JOB_RUNTIME_ENV="1"):
        ray.init(runtime_env=runtime_env, log_to_driver=False, logging_level=logging.ERROR)


def use_threads(count: int) -> None:
    """Let a worker that reserved several CPUs compute on them."""
    if count > 1 or "torch" in sys.modules:
        import torch

        torch.set_num_threads(count)


@dataclass(frozen=True)
class Capacity:
    """What the cluster has or can scale to: the resources of each kind of node, and how many there may be."""

    nodes: list[tuple[dict[str, float], int]]

    @classmethod
    def of_cluster(cls) -> "Capacity":
        connect()
        import ray
        from ray._private.state import state

        config = state.get_cluster_config()
        groups = config.node_group_configs if config else []
        scalable = [(dict(group.resources), 10**6 if group.max_count < 0 else group.max_count) for group in groups]
        return cls(scalable or [(node["Resources"], 1) for node in ray.nodes() if node["Alive"]])

    def total(self, resource: str) -> float:
        return sum(resources.get(resource, 0) * count for resources, count in self.nodes)

    def places(self, need: dict[str, float]) -> int:
        """How many workers with this need can run at once."""
        return sum(
            count * min(int(resources.get(name, 0) / amount + 1e-9) for name, amount in need.items())
            for resources, count in self.nodes
        )

    def share(self, tasks: int, *, gpu: float) -> dict[str, float]:
        """The resources for each of this many network tasks: ``gpu`` if there is any, or else the CPUs split evenly."""
        if self.total("GPU"):
            return {"CPU": 1, "GPU": gpu}
        return {"CPU": next((cpus for cpus in range(_MOST_THREADS, 1, -1) if self.places({"CPU": cpus}) >= tasks), 1)}

    def for_workers(self, workers: int) -> dict[str, float]:
        """The resources of each worker of one training run. A run that can never be placed is refused."""
        need = self.share(workers, gpu=1)
        if self.places(need) < workers:
            raise UsageError(
                f"--workers {workers} needs {workers} {'GPUs' if 'GPU' in need else 'CPUs'} at once, and this cluster "
                f"has or can scale to {self.places(need)}."
            )
        return need


def require_visible(paths: Iterable[str]) -> None:
    for path in paths:
        if storage.is_local(path) and not storage.exists(path):
            raise MillsightError(
                f"Some nodes of this cluster cannot see {path}. Use an s3:// URL, or a folder that every node mounts."
            )


def require_shared(*urls: str) -> None:
    """On a cluster of several nodes, refuse a local path that some node cannot see."""
    if not (is_at_hand() and (paths := [Path(url) for url in urls if storage.is_local(url)])):
        return
    capacity = Capacity.of_cluster()
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    # A node that failed to mount a folder still has it, empty.
    witnesses = [str(next(path.iterdir(), path) if path.is_dir() else path) for path in paths]
    here = ray.get_runtime_context().get_node_id()
    check: Any = ray.remote(num_cpus=0)(require_visible)
    checks = [
        check.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True))
        for node in ray.nodes()
        if node["Alive"] and node["NodeID"] != here
    ]
    if not checks and capacity.total("CPU") and not ray.cluster_resources().get("CPU"):
        checks = [check.options(num_cpus=1)]  # the first worker to come
    try:
        ray.get([each.remote([*map(str, paths), *witnesses]) for each in checks])
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None


def data_context() -> None:
    """Keep Ray Data's own reports off the user's terminal."""
    import ray.data

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # `max_retries` has no other spelling
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
