"""Running tasks on this machine without Ray: on threads, or in a process for each core."""

import ctypes
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from functools import cache

import fsspec
import psutil

from millsight.cluster import allocator
from millsight.cluster.connection import ONE_THREAD
from millsight.errors import ClusterError

_TASK_MEMORY = 2**30
_IDLE_S = 20
"""A worker process outlives its step by this long, so that the next step finds its imports done."""


@cache
def cores() -> int:
    """How many tasks can run at once: one on each core that this process may use, while each has its memory."""
    import loky

    usable: int = loky.cpu_count()  # within a container's quota, too
    return max(1, min(usable, psutil.virtual_memory().total // _TASK_MEMORY))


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
        initargs=(os.getpid(),),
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


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""

    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    allocator.keep_freed_memory()
    threading.Thread(target=end_with_parent, daemon=True).start()
