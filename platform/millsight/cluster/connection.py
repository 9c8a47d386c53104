"""Joining a Ray cluster or starting an embedded one."""

import atexit
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

import psutil
import pyarrow.fs

from millsight.cluster import allocator, internals
from millsight.errors import MillsightError, UsageError
from millsight.filesystems import storage

_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DATA_DISABLE_PROGRESS_BARS": "1", "RAY_TRAIN_METRICS_ENABLED": "0"}
_SETTINGS = _QUIET | {
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",  # or a task that asks for no GPU sees them all
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",  # a worker's report waits for the next check
}
ONE_THREAD = dict.fromkeys(("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_FORWARDED = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_REGION", "AWS_DEFAULT_REGION")
"""Never keys: a runtime environment shows in Ray's logs and dashboard."""


def is_at_hand() -> bool:
    """Whether a cluster is named or already joined, so that using Ray costs no start-up of our own."""
    return bool(os.environ.get("RAY_ADDRESS")) or ("ray" in sys.modules and sys.modules["ray"].is_initialized())


def connect() -> None:
    """Join the cluster in ``RAY_ADDRESS``, which a job has set, or start a private one. Call before importing Ray."""
    embedded = os.environ.get("RAY_ADDRESS", "local") in ("", "local")
    os.environ.update(_SETTINGS)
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

    loopback = next((name for name in psutil.net_if_addrs() if name in ("lo", "lo0")), "lo")
    inherited = (
        ONE_THREAD
        | allocator.ENVIRONMENT
        | {internals.EMBEDDED: "1", "GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
    )
    inherited["RAY_TRAIN_ENABLE_PREEMPTION_WATCHER"] = "0"  # one process fewer: nobody reclaims this node
    gpus = None if sys.platform == "linux" else 0  # Ray counts Apple's GPU, which CUDA cannot use
    with internals.loopback_only(), environment(inherited):
        ray.init("local", num_gpus=gpus, include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
    atexit.register(ray.shutdown)  # before Ray's own hook, which waits for those logs


def _join() -> None:
    """Workers get this very code, so they need only the dependencies."""
    if "://" in os.environ["RAY_ADDRESS"]:
        raise UsageError("RAY_ADDRESS is a URL, which takes only jobs. Use `ray job submit`, or HOST:PORT on a node.")
    import ray

    runtime_env = {
        "py_modules": [str(files(package)) for package in ("millsight", "millsight_models")],
        "env_vars": _SETTINGS
        | ONE_THREAD
        | allocator.ENVIRONMENT
        | {name: os.environ[name] for name in _FORWARDED if name in os.environ},
        "excludes": ["__pycache__"],
    }
    with environment({"RAY_OVERRIDE_JOB_RUNTIME_ENV": "1"}):
        ray.init(runtime_env=runtime_env, log_to_driver=False, logging_level=logging.ERROR)


@contextmanager
def environment(values: dict[str, str]) -> Iterator[None]:
    """Set some variables for the processes that start within the block."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


def this_node() -> dict[str, str]:
    """As a ``label_selector``."""
    import ray

    return {"ray.io/node-id": ray.get_runtime_context().get_node_id()}


def for_ray(url: str) -> tuple[str, Any]:
    """A URL as the path and the Arrow filesystem that Ray's libraries take."""
    filesystem, path = storage.locate(url)
    return path, None if storage.is_local(url) else pyarrow.fs.PyFileSystem(pyarrow.fs.FSSpecHandler(filesystem))


def claim_resources(need: dict[str, float]) -> None:
    """Let a worker compute on all the CPUs that it reserved, and make sure that it can use its GPU."""
    if need["CPU"] > 1 or "GPU" in need or "torch" in sys.modules:
        import torch

        torch.set_num_threads(int(need["CPU"]))
        if "GPU" in need and torch.version.cuda and not torch.cuda.is_available():
            raise MillsightError(
                f"A node has a GPU that torch cannot use: it needs an NVIDIA driver for CUDA {torch.version.cuda}. "
                "Upgrade the driver or, to use the CPUs, set CUDA_VISIBLE_DEVICES to nothing where Ray starts."
            )


def data_context() -> None:
    """Keep Ray Data's own reports off the user's terminal, and let a task's error arrive as itself."""
    import ray.data

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.raise_original_map_exception = True
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # `max_retries` has no other spelling
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
