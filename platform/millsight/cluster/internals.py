"""All that depends on Ray's private parts, each with its reason. ``tests/cluster/test_internals.py`` holds them."""

import json
import os
import signal
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from typing import Any

from millsight.filesystems import storage

EMBEDDED = "MILLSIGHT_EMBEDDED_RAY"
"""Set in the environment of the embedded Ray's workers, and not in the driver's."""


@contextmanager
def loopback_only() -> Iterator[None]:
    """For starting a private Ray that connects to nothing else.

    Even with no dashboard, the API server asks cloud metadata addresses who it is, and no option leaves it out. The two
    monitors have nothing to do on one node whose logs are not shown.
    """
    from ray._private import ray_constants
    from ray._private.node import Node

    # On any system, this binds Ray to loopback. It is read at import, which a caller may have done already.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"], ray_constants.ENABLE_RAY_CLUSTER = "0", False
    starts = {name: getattr(Node, name) for name in ("start_api_server", "start_monitor", "start_log_monitor")}
    try:
        for name in starts:
            setattr(Node, name, lambda *arguments, **options: None)
        yield
    finally:
        for name, start in starts.items():
            setattr(Node, name, start)


def started_here() -> bool:
    """Whether this process started the Ray that it is on, which then cannot grow. No public call says."""
    return bool(getattr(_node(), "head", False))


def read_parquet_whole() -> None:
    """Make ``read_parquet`` give each file whole, and need no free CPU: training workers may hold them all.

    Its newer reader lists files in tasks that do need one, and the older one samples files in such tasks.
    """
    import ray.data
    from ray.data._internal.datasource import parquet_datasource

    context = ray.data.DataContext.get_current()
    context.use_datasource_v2, context.target_max_block_size = False, None
    parquet_datasource.PARQUET_ENCODING_RATIO_ESTIMATE_MIN_NUM_SAMPLES = 0
    parquet_datasource.PARQUET_ENCODING_RATIO_ESTIMATE_MAX_NUM_SAMPLES = 0


@cache
def stay_warm() -> object:
    """Keep this worker process for the job's later tasks, each of which would wait seconds for a new one's imports.

    Where no CPU is free Ray ends a worker after a second of idling, unless it owns an object.
    """
    import ray

    return ray.put(None)


def without_backpressure(dataset: Any) -> None:
    """For tasks whose results are tiny. With it, a worker idles between tasks until Ray Data's next poll."""
    from ray.data._internal.execution.backpressure_policy import ENABLED_BACKPRESSURE_POLICIES_CONFIG_KEY

    dataset.context.set_config(ENABLED_BACKPRESSURE_POLICIES_CONFIG_KEY, [])


def clear_torn_run(folder: str) -> None:
    """Ray Train rewrites its list of checkpoints in place, and never starts again if a kill tore it."""
    with suppress(FileNotFoundError):
        content = storage.read_bytes(snapshot := f"{folder}/checkpoint_manager_snapshot.json")
        with suppress(ValueError):
            names = (each["checkpoint_dir_name"] for each in json.loads(content)["checkpoint_results"])
            if all(storage.names_under(f"{folder}/{name}") for name in names):
                return
        storage.remove([snapshot])


def torch_config() -> Any:
    """On the embedded Ray, workers meet in a file: torch's own store listens on every interface, for anyone.

    A lone worker has nobody to meet.
    """
    import ray
    from ray.train.torch.config import TorchConfig, _TorchBackend

    class Backend(_TorchBackend):
        def on_start(self, worker_group: Any, backend_config: Any) -> None:
            if (size := len(worker_group)) > 1 and EMBEDDED not in os.environ:
                super().on_start(worker_group, backend_config)
            elif size > 1:
                url = f"file://{_node().get_session_dir_path()}/rendezvous-{uuid.uuid4().hex}"
                backend = "nccl" if worker_group.get_resources_per_worker().get("GPU") else "gloo"
                meeting = backend, url, timedelta(seconds=backend_config.timeout_s), size
                ray.get([worker_group.execute_single_async(rank, _meet, *meeting, rank) for rank in range(size)])

    return type("Rendezvous", (TorchConfig,), {"backend_cls": Backend})()


def fit(trainer: Any) -> Any:
    """``trainer.fit()``, which stops on Ctrl-C as any other command does.

    Ray Train's handler aborts the run and exits, which inside ``ray.get`` ends the whole process with status 1. It is
    also left in place afterwards.
    """
    before, register = signal.getsignal(signal.SIGINT), trainer._register_sigint_handler

    def register_gently(controller: Any) -> None:
        register(controller)
        abort: Any = signal.getsignal(signal.SIGINT)

        def interrupt(*arguments: object) -> None:
            with suppress(SystemExit):
                abort(*arguments)
            raise KeyboardInterrupt

        signal.signal(signal.SIGINT, interrupt)

    trainer._register_sigint_handler = register_gently
    try:
        return trainer.fit()
    finally:
        if signal.getsignal(signal.SIGINT) is not before:
            signal.signal(signal.SIGINT, before)


def _node() -> Any:
    import ray

    return ray._private.worker.global_worker.node


def _meet(*arguments: Any) -> None:
    import torch.distributed

    torch.distributed.init_process_group(*arguments)
