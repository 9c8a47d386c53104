"""One step of a pipeline: many pieces of work, on Ray Data or on this machine. Finished work is not redone."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Literal

import pyarrow as pa

from millsight.artifacts.artifact import OUTPUT_MARKER
from millsight.artifacts.output import Output
from millsight.artifacts.staging import Result
from millsight.cluster import arrow, connection, internals, local
from millsight.cluster.capacity import Capacity
from millsight.cluster.progress import progress
from millsight.cluster.sharing import require_visible
from millsight.errors import MillsightError
from millsight.tasks.work import Job

MB = 2**20
_LEAST_TASK, _MOST_TASK = 8 * MB, 128 * MB
WORTH_PROCESSES = 2_000 * MB
"""Threads, which take turns at Python code, finish less work than this sooner than processes that have yet to start."""
_WORTH_RAY = 12_000 * MB
"""For each core: about a minute's work. Beside that Ray starts quickly, and it replaces a worker that is lost."""
_RETRIES = 5
"""After a lost worker. Ray's default is to retry for ever."""

type Place = Literal["threads", "processes", "ray"]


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
        place = place_for(pending, networks=networks)
        run = partial(_on_ray, returns=returns, folder=output.folder) if place == "ray" else partial(_here, place=place)
        with progress(title + " on Ray Data" * (place == "ray"), len(pending)) as show:
            done = 0
            for finished in run(work, pending, networks):
                output.journal.remember(finished)
                results |= finished
                show(done := done + len(finished))
    return [result for job in jobs if (result := results[job.key])]


def place_for(jobs: Sequence[Job[Any]], *, networks: bool) -> Place:
    """Where a step runs: on a Ray that is at hand, and otherwise wherever its work repays the start."""
    if connection.is_at_hand():
        return "ray"
    cost = sum(job.cost for job in jobs)
    if len(jobs) < 2 or cost < WORTH_PROCESSES or not local.can_use_processes():
        return "threads"
    lanes = 1 if networks and local.has_gpu() else local.cores()  # only Ray shares a GPU out
    return "ray" if cost >= _WORTH_RAY * lanes else "processes" if lanes > 1 else "threads"


def _here[T, R: Result](
    work: Callable[[list[T]], list[R]], jobs: list[Job[T]], networks: bool, place: Place
) -> Iterator[dict[str, R]]:
    def task(pack: list[Job[T]]) -> dict[str, R]:
        return dict(zip((job.key for job in pack), work([job.item for job in pack]), strict=True))

    if place == "processes":
        return local.in_processes(task, _packs(jobs, local.cores()))
    # A network computes on every core by itself. Other jobs often wait, for storage or for Polars' own threads.
    threads = 1 if networks else local.cores() + 1
    return local.on_threads(task, _packs(jobs, threads), threads)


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
