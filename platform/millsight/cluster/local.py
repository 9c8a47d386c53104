"""Running tasks on this machine without Ray: on threads, or in a process for each core."""

import copy
import ctypes
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

import fsspec
import psutil

from millsight.cluster import allocator
from millsight.cluster.connection import ONE_THREAD
from millsight.errors import ClusterError, UsageError

_TASK_MEMORY = 2**30
_MEMORY_LIMITS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")
"""A container's, in either version of Linux's control groups."""
_IDLE_S = 20
"""A worker process outlives its step by this long, so that the next step finds its imports done."""


def cores() -> int:
    """How many tasks can run at once: one on each core that this process may use, while each has its memory."""
    import loky

    try:
        usable: int = loky.cpu_count()  # within a container's quota, too
    except ValueError:
        raise UsageError("LOKY_MAX_CPU_COUNT must be a whole number.") from None
    limits = [int(text) for path in _MEMORY_LIMITS if path.exists() and (text := path.read_text().strip()).isdigit()]
    return max(1, min(usable, min([psutil.virtual_memory().total, *limits]) // _TASK_MEMORY))


def has_gpu() -> bool:
    """Torch takes seconds to import, so it is asked only where NVIDIA's driver is installed."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()


def can_use_processes() -> bool:
    """Not in a worker of the caller's own pool, which may start none, nor with ``memory://`` files, which none sees."""
    return not (multiprocessing.current_process().daemon or fsspec.filesystem("memory").store)


def on_threads[T, R](task: Callable[[T], R], items: list[T], threads: int) -> Iterator[R]:
    with ThreadPoolExecutor(threads) as pool:
        yield from (pool.map if threads > 1 and len(items) > 1 else map)(task, items)


def in_processes[T, R](task: Callable[[T], R], items: list[T]) -> Iterator[R]:
    """Results come as they are ready. Unlike ``multiprocessing``, loky does not run the caller's script again."""
    import loky

    environment = {"CUDA_VISIBLE_DEVICES": "", "LOKY_MAX_MEMORY_LEAK_SIZE": str(2 * _TASK_MEMORY)}
    pool = loky.get_reusable_executor(
        cores(),
        timeout=_IDLE_S,
        initializer=_serve,
        initargs=(os.getpid(), copy.deepcopy(fsspec.config.conf)),
        env=os.environ | ONE_THREAD | environment,  # workers with another one are replaced
    )
    try:
        for done in as_completed([pool.submit(task, item) for item in items]):
            yield done.result()
    except BaseException as error:
        pool.shutdown(kill_workers=True)
        if isinstance(error, BrokenProcessPool):
            raise ClusterError(
                "A worker process ended, as when it runs out of memory. Finished work is kept for the next run; "
                "LOKY_MAX_CPU_COUNT sets how many workers it has."
            ) from error
        raise


def _serve(parent: int, storage_options: dict[str, Any]) -> None:
    """Reach storage as the parent does, leave Ctrl-C to it, and end with it even if it is killed."""

    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    fsspec.config.conf.update(storage_options)
    allocator.keep_freed_memory()
    threading.Thread(target=end_with_parent, daemon=True).start()
