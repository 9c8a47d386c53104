"""Joining a Ray cluster or starting an embedded one, and asking what it can run."""

import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil
import yaml
from pydantic import BaseModel

from millsight.errors import MillsightError, StorageError, UsageError
from millsight.files import storage
from millsight.settings import check

_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DATA_DISABLE_PROGRESS_BARS": "1", "RAY_TRAIN_METRICS_ENABLED": "0"}
_ONE_THREAD = dict.fromkeys(("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**30)}
"""Or glibc hands each large array back to the system, and every step faults its pages in again."""
_FORWARDED = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_REGION", "AWS_DEFAULT_REGION")
"""Never keys: a runtime environment shows in Ray's logs and dashboard."""
_MOST_THREADS = 8
EMBEDDED = "MILLSIGHT_EMBEDDED_RAY"
"""Set in the environment of the embedded Ray's workers."""
NODE_TYPES = "MILLSIGHT_NODE_TYPES"
"""YAML, as in cluster.yaml's ``available_node_types``."""
GPU_SHARE = 0.25
"""Of one GPU, for a scoring task or a small trial."""


def is_at_hand() -> bool:
    """Whether a cluster is named or already joined, so that using Ray costs no start-up of our own."""
    return bool(os.environ.get("RAY_ADDRESS")) or _is_connected()


def _is_connected() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def connect() -> None:
    """Join the cluster in ``RAY_ADDRESS``, which a job has set, or start a private one. Call before importing Ray."""
    embedded = os.environ.get("RAY_ADDRESS", "local") in ("", "local")
    if embedded and not _is_connected():
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on any system, this binds Ray to loopback
    os.environ.update(_QUIET)
    import ray

    if not ray.is_initialized():
        try:
            _start() if embedded else _join()
        except ConnectionError as error:
            raise MillsightError(f"Cannot reach the Ray cluster in RAY_ADDRESS: {error}") from None
        except ray.exceptions.AuthenticationError:
            raise MillsightError(
                "The Ray cluster needs its token. Put it in RAY_AUTH_TOKEN or ~/.ray/auth_token."
            ) from None


def _start() -> None:
    import ray
    from ray._private.node import Node

    loopback = next((name for name in psutil.net_if_addrs() if name in ("lo", "lo0")), "lo")
    inherited = (
        _ONE_THREAD | _KEEP_MEMORY | {EMBEDDED: "1", "GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
    )
    inherited["RAY_TRAIN_ENABLE_PREEMPTION_WATCHER"] = "0"  # one process fewer: nobody reclaims this node
    # Even with no dashboard, the API server asks cloud metadata addresses who it is, and no option leaves it out.
    with patch.object(Node, "start_api_server"), patch.dict(os.environ, inherited):
        ray.init(address="local", include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)


def _join() -> None:
    """Workers get this very code, so they need only the dependencies."""
    if "://" in os.environ["RAY_ADDRESS"]:
        raise UsageError("RAY_ADDRESS is a URL, which takes only jobs. Use `ray job submit`, or HOST:PORT on a node.")
    import ray

    runtime_env = {
        "py_modules": [str(files(package)) for package in ("millsight", "millsight_models")],
        "env_vars": _QUIET
        | _ONE_THREAD
        | _KEEP_MEMORY
        | {name: os.environ[name] for name in _FORWARDED if name in os.environ},
        "excludes": ["__pycache__"],
    }
    with patch.dict(os.environ, RAY_OVERRIDE_JOB_RUNTIME_ENV="1"):
        ray.init(runtime_env=runtime_env, log_to_driver=False, logging_level=logging.ERROR)


def use_threads(count: int) -> None:
    """Let a worker that reserved several CPUs compute on them."""
    if count > 1 or "torch" in sys.modules:
        import torch

        torch.set_num_threads(count)


class _NodeType(BaseModel):
    resources: dict[str, float] = {}
    max_workers: int = 0


class _Scaling(BaseModel):
    available_node_types: dict[str, _NodeType] = {}
    head_node_type: str | None = None


@dataclass(frozen=True)
class Capacity:
    """What the cluster has or can scale to: the resources of each kind of node, and how many there may be."""

    nodes: list[tuple[dict[str, float], int]]

    @classmethod
    def of_cluster(cls) -> "Capacity":
        """Ray does not tell a job what its autoscaler may start. ``ray up`` leaves that in a file; KubeRay does not."""
        connect()
        import ray

        present = cls([(node["Resources"], 1) for node in ray.nodes() if node["Alive"]])
        if EMBEDDED in os.environ or getattr(ray._private.worker.global_worker.node, "head", False):  # a private Ray
            return present
        if text := os.environ.get(NODE_TYPES):
            return cls.of_config({"available_node_types": yaml.safe_load(text)}, where=f"{NODE_TYPES}: ")
        if (launched := Path("~/ray_bootstrap_config.yaml").expanduser()).exists():
            possible = cls.of_config(yaml.safe_load(launched.read_text()), where=f"{launched}: ")
            return possible if possible.total("CPU") else present
        return present

    @classmethod
    def of_config(cls, config: Any, *, where: str) -> "Capacity":
        """From the content of a file like cluster.yaml."""
        scaling = check(_Scaling, config, where=where)
        kinds = scaling.available_node_types.items()
        return cls(
            [(kind.resources, 1 if name == scaling.head_node_type else kind.max_workers) for name, kind in kinds]
        )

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
    """On a cluster of several nodes, refuse a local path that some node cannot see, or a bucket that it cannot read."""
    if not is_at_hand():
        return
    capacity = Capacity.of_cluster()
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    paths = [Path(url) for url in urls if storage.is_local(url)]
    # A node that failed to mount a folder still has it, empty.
    contents = [str(next(path.iterdir(), path)) for path in paths if path.is_dir()]
    here = ray.get_runtime_context().get_node_id()
    look: Any = ray.remote(num_cpus=0)(_look)
    looks = [
        look.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True))
        for node in ray.nodes()
        if node["Alive"] and node["NodeID"] != here
    ]
    if paths and not looks and capacity.total("CPU") and not ray.cluster_resources().get("CPU"):
        looks = [look.options(num_cpus=1)]  # the first worker to come
    for complaint in filter(None, ray.get([each.remote([*urls, *contents]) for each in looks])):
        raise MillsightError(complaint)


def _look(urls: list[str]) -> str | None:
    """The complaint is a value, since Ray would print every node's exception but the first."""
    try:
        require_visible(urls)
        for url in urls:
            storage.exists(url)
    except (MillsightError, StorageError) as error:
        return f"On a worker node: {error}" if isinstance(error, StorageError) else str(error)
    return None


@contextmanager
def interruptible() -> Iterator[None]:
    """Ray Train leaves its own Ctrl-C handler in place when it is done, and that handler may exit with status 0."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit as leaving:
        raise leaving if leaving.code else KeyboardInterrupt from None
    finally:
        if signal.getsignal(signal.SIGINT) is not handler:
            signal.signal(signal.SIGINT, handler)


def data_context() -> None:
    """Keep Ray Data's own reports off the user's terminal."""
    import ray.data

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # `max_retries` has no other spelling
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
