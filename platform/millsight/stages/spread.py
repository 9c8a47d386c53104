"""Doing many pieces of work, on Ray Data or on threads, each at most once: finished work is recalled instead."""

import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from millsight.errors import MillsightError
from millsight.files.output import Output
from millsight.files.sources import OUTPUT_MARKER
from millsight.files.staging import Record
from millsight.stages import cluster
from millsight.stages.capacity import Capacity
from millsight.stages.progress import progress
from millsight.stages.sharing import require_visible
from millsight.task import Job

T = TypeVar("T")
Work = Callable[[list[T]], list[Record]]

MB = 2**20
_LEAST_TASK, _MOST_TASK = 8 * MB, 128 * MB
WORTH_STARTING_RAY = 12_000 * MB
"""Threads in this process finish less work than this sooner than a Ray that has yet to start."""
_MOST_THREADS = 4
_RETRIES = 5
"""After a lost worker. Ray's default is to retry for ever."""


def one_by_one(work: Callable[[T], Record]) -> Work[T]:
    return partial(_each, work)


def _each(work: Callable[[T], Record], items: list[T]) -> list[Record]:
    return [work(item) for item in items]


def spread(
    work: Work[T], jobs: Sequence[Job[T]], output: Output, *, title: str, networks: bool = False
) -> list[Record]:
    """The record of each job. On Ray, jobs that run ``networks`` get part of a GPU, or else several CPUs."""
    records = {job.key: output.journal.recall(job.key) for job in jobs}
    pending = list({job.key: job for job in jobs if records[job.key] is None}.values())
    if pending:
        is_large = len(pending) > 1 and sum(job.cost for job in pending) >= WORTH_STARTING_RAY
        run = partial(_on_ray, output=output) if is_large or cluster.is_at_hand() else _on_threads
        with progress(title, len(pending)) as show:
            done = 0
            for finished in run(work, pending, networks):
                output.journal.remember(finished)
                records |= finished
                show(done := done + len(finished))
    return [record for job in jobs if (record := records[job.key])]


def _on_threads(work: Work[T], jobs: list[Job[T]], networks: bool) -> Iterator[dict[str, Record]]:
    """A network computes on every core by itself. Other jobs often wait, for storage or for Polars' own threads."""
    threads = 1 if networks else min((os.cpu_count() or 1) + 1, _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        yield from (pool.map if threads > 1 and len(jobs) > 1 else map)(partial(_do, work), _packs(jobs, threads))


def _on_ray(work: Work[T], jobs: list[Job[T]], networks: bool, output: Output) -> Iterator[dict[str, Record]]:
    capacity = Capacity.of_cluster()
    import ray.data

    cluster.data_context()
    packs = _packs(jobs, max(capacity.total("CPU"), 1))
    need = capacity.for_tasks(len(packs), networks=networks)
    task = partial(_task, work, f"{output.folder}/{OUTPUT_MARKER}", int(need["CPU"]))
    tasks = ray.data.from_items([{"pack": pickle.dumps(pack)} for pack in packs], override_num_blocks=len(packs))
    # Results are tiny. With backpressure, a worker would idle between tasks until Ray Data's next poll.
    tasks.context.set_config("backpressure_policies.enabled", [])
    # Without `max_calls=0`, Ray gives each GPU task a new process, which would load the model again.
    done = tasks.map(task, num_cpus=need["CPU"], num_gpus=need.get("GPU", 0), max_calls=0, max_retries=_RETRIES)
    try:
        for batch in done.iter_batches(batch_size=None, prefetch_batches=0):
            for result in map(pickle.loads, batch["result"]):
                if isinstance(result, Exception):
                    raise result
                yield result
    except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError) as error:
        raise MillsightError(
            f"A task lost its worker {_RETRIES + 1} times ({type(error).__name__}), as when it runs out of memory. "
            "Finished work is kept for the next run."
        ) from error


def _packs(jobs: list[Job[T]], cpus: float) -> list[list[Job[T]]]:
    """Several tasks for each CPU, within limits that keep a task's overhead and its memory small."""
    size = min(max(int(sum(job.cost for job in jobs) / (4 * cpus)), _LEAST_TASK), _MOST_TASK)
    packs: list[list[Job[T]]] = []
    room = 0
    for job in jobs:
        if job.cost > room or not packs:
            packs.append([])
            room = size
        packs[-1].append(job)
        room -= job.cost
    return packs


def _do(work: Work[T], pack: list[Job[T]]) -> dict[str, Record]:
    return dict(zip((job.key for job in pack), work([job.item for job in pack]), strict=True))


def _task(work: Work[T], marker: str, threads: int, row: dict[str, Any]) -> dict[str, Any]:
    """Failures with a plain cause travel as values, so that Ray neither retries nor wraps them."""
    try:
        require_visible([marker])
        cluster.use_threads(threads)
        return {"result": pickle.dumps(_do(work, pickle.loads(row["pack"])))}
    except (MillsightError, OSError) as error:
        return {"result": pickle.dumps(error)}
