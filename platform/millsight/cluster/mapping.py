"""One step of a pipeline: many pieces of work, on Ray Data or on threads. Finished work is recalled, and not redone."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import pyarrow as pa

from millsight.artifacts.artifact import OUTPUT_MARKER
from millsight.artifacts.output import Output
from millsight.artifacts.staging import Result
from millsight.cluster import arrow, connection, internals
from millsight.cluster.capacity import Capacity
from millsight.cluster.progress import progress
from millsight.cluster.sharing import require_visible
from millsight.errors import MillsightError
from millsight.tasks.work import Job

MB = 2**20
_LEAST_TASK, _MOST_TASK = 8 * MB, 128 * MB
WORTH_STARTING_RAY = 12_000 * MB
"""Threads in this process finish less work than this sooner than a Ray that has yet to start."""
_MOST_THREADS = 4
_RETRIES = 5
"""After a lost worker. Ray's default is to retry for ever."""


def map_tasks[T, R: Result](
    work: Callable[[T], R],
    jobs: Sequence[Job[T]],
    returns: type[R],
    output: Output,
    *,
    title: str,
    networks: bool = False,
) -> list[R]:
    """The result of each job. On Ray, jobs that run ``networks`` get part of a GPU, or else several CPUs."""
    return map_batches(lambda items: list(map(work, items)), jobs, returns, output, title=title, networks=networks)


def map_batches[T, R: Result](
    work: Callable[[list[T]], list[R]],
    jobs: Sequence[Job[T]],
    returns: type[R],
    output: Output,
    *,
    title: str,
    networks: bool = False,
) -> list[R]:
    """The same for ``work`` that takes all the items of a task at once."""
    results = {job.key: output.journal.recall(job.key, returns) for job in jobs}
    pending = list({job.key: job for job in jobs if results[job.key] is None}.values())
    if pending:
        is_large = len(pending) > 1 and sum(job.cost for job in pending) >= WORTH_STARTING_RAY
        is_on_ray = is_large or connection.is_at_hand()
        run = partial(_on_ray, returns=returns, folder=output.folder) if is_on_ray else _on_threads
        with progress(title + " on Ray Data" * is_on_ray, len(pending)) as show:
            done = 0
            for finished in run(work, pending, networks):
                output.journal.remember(finished)
                results |= finished
                show(done := done + len(finished))
    return [result for job in jobs if (result := results[job.key])]


def _on_threads[T, R: Result](
    work: Callable[[list[T]], list[R]], jobs: list[Job[T]], networks: bool
) -> Iterator[dict[str, R]]:
    """A network computes on every core by itself. Other jobs often wait, for storage or for Polars' own threads."""

    def task(pack: list[Job[T]]) -> dict[str, R]:
        return dict(zip((job.key for job in pack), work([job.item for job in pack]), strict=True))

    threads = 1 if networks else min((os.cpu_count() or 1) + 1, _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        yield from (pool.map if threads > 1 and len(jobs) > 1 else map)(task, _packs(jobs, threads))


def _on_ray[T, R: Result](
    work: Callable[[list[T]], list[R]], jobs: list[Job[T]], networks: bool, returns: type[R], folder: str
) -> Iterator[dict[str, R]]:
    capacity, kind = Capacity.of_cluster(), type(jobs[0].item)
    import ray.data

    connection.data_context()
    packs = _packs(jobs, max(capacity.total("CPU"), 1))
    need = capacity.for_tasks(len(packs), networks=networks)

    def task(batch: pa.Table) -> pa.Table:
        require_visible([f"{folder}/{OUTPUT_MARKER}"])
        connection.claim_resources(need)
        return pa.table(
            {"key": batch["key"], "result": arrow.to_array(work(arrow.from_array(batch["item"], kind)), returns)}
        )

    def block(pack: list[Job[T]]) -> Any:
        return pa.table({"key": [job.key for job in pack], "item": arrow.to_array([job.item for job in pack], kind)})

    items = ray.data.from_blocks(list(map(block, packs)))
    internals.without_backpressure(items)
    results = items.map_batches(
        task,
        batch_size=1 if "GPU" in need else None,
        batch_format="pyarrow",
        num_cpus=need["CPU"],
        num_gpus=need.get("GPU", 0),
        max_calls=0,  # or each GPU task gets a new process, which loads the model again
        max_retries=_RETRIES,
    )
    try:
        for batch in results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
            yield dict(zip(batch["key"].to_pylist(), arrow.from_array(batch["result"], returns), strict=True))
    except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError) as error:
        raise MillsightError(
            f"A task lost its worker {_RETRIES + 1} times ({type(error).__name__}), as when it runs out of memory. "
            "Finished work is kept for the next run."
        ) from error


def _packs[T](jobs: list[Job[T]], cpus: float) -> list[list[Job[T]]]:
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
