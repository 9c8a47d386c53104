"""Joining a Ray cluster or starting an embedded one."""

import atexit
import logging
import os
import sys
import warnings
from importlib.resources import files
from unittest.mock import DEFAULT, patch

import psutil

from millsight.errors import MillsightError, UsageError
from millsight.stages import allocator

_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DATA_DISABLE_PROGRESS_BARS": "1", "RAY_TRAIN_METRICS_ENABLED": "0"}
_ONE_THREAD = dict.fromkeys(("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_FORWARDED = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_REGION", "AWS_DEFAULT_REGION")
"""Never keys: a runtime environment shows in Ray's logs and dashboard."""
EMBEDDED = "MILLSIGHT_EMBEDDED_RAY"
"""Set in the environment of the embedded Ray's workers."""


def is_at_hand() -> bool:
    """Whether a cluster is named or already joined, so that using Ray costs no start-up of our own."""
    return bool(os.environ.get("RAY_ADDRESS")) or ("ray" in sys.modules and sys.modules["ray"].is_initialized())


def connect() -> None:
    """Join the cluster in ``RAY_ADDRESS``, which a job has set, or start a private one. Call before importing Ray."""
    embedded = os.environ.get("RAY_ADDRESS", "local") in ("", "local")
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
    from ray._private import ray_constants
    from ray._private.node import Node

    # On any system, this binds Ray to loopback. It is read at import, which a caller may have done already.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"], ray_constants.ENABLE_RAY_CLUSTER = "0", False
    loopback = next((name for name in psutil.net_if_addrs() if name in ("lo", "lo0")), "lo")
    inherited = (
        _ONE_THREAD
        | allocator.ENVIRONMENT
        | {EMBEDDED: "1", "GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
    )
    inherited["RAY_TRAIN_ENABLE_PREEMPTION_WATCHER"] = "0"  # one process fewer: nobody reclaims this node
    # Even with no dashboard, the API server asks cloud metadata addresses who it is, and no option leaves it out.
    # The two monitors have nothing to do on one node whose logs are not shown.
    unwanted = dict.fromkeys(("start_api_server", "start_monitor", "start_log_monitor"), DEFAULT)
    with patch.multiple(Node, **unwanted), patch.dict(os.environ, inherited):
        ray.init(address="local", include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
    atexit.register(ray.shutdown)  # before Ray's own hook, which waits for those logs


def _join() -> None:
    """Workers get this very code, so they need only the dependencies."""
    if "://" in os.environ["RAY_ADDRESS"]:
        raise UsageError("RAY_ADDRESS is a URL, which takes only jobs. Use `ray job submit`, or HOST:PORT on a node.")
    import ray

    runtime_env = {
        "py_modules": [str(files(package)) for package in ("millsight", "millsight_models")],
        "env_vars": _QUIET
        | _ONE_THREAD
        | allocator.ENVIRONMENT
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


def data_context() -> None:
    """Keep Ray Data's own reports off the user's terminal."""
    import ray.data

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # `max_retries` has no other spelling
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
