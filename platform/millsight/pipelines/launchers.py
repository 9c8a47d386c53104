"""The two ways to run a training job: on Ray Train, fed by Ray Data, or as a plain call where that would end sooner."""

import logging
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.fs

from millsight.arrays import Batch
from millsight.artifacts.artifact import read_part
from millsight.artifacts.output import Output
from millsight.artifacts.staging import Staging
from millsight.cluster import connection, internals
from millsight.cluster.capacity import Capacity
from millsight.cluster.mapping import WORTH_PROCESSES, map_tasks
from millsight.cluster.progress import log, progress
from millsight.errors import ClusterError, MillsightError, plain_cause
from millsight.filesystems import storage
from millsight.tasks.training_job import Trained, TrainingJob
from millsight.tasks.work import Job
from millsight.training.batches import ShuffleBuffer, steps_per_epoch
from millsight.training.checkpoint import FILE, Checkpoint
from millsight.training.log import Epoch

_FIT_COST = WORTH_PROCESSES // 12 + 1
"""Fewer than twelve forests end sooner on threads."""
_BRIEF_STEPS = 100
_RESTARTS = 5


@dataclass(frozen=True)
class _Named:
    job: str


def run_jobs(jobs: list[TrainingJob], output: Output) -> list[Trained]:
    """Each one's result. Jobs with several workers run side by side on Ray Train, and the others one to a task."""
    pending, staging = {job.key: job for job in jobs if not output.journal.recall(job.key, Trained)}, output.staging
    if parallel := [job for job in pending.values() if job.workers > 1]:
        capacity, workers = Capacity.of_cluster(), parallel[0].workers
        need = capacity.for_workers(workers, runs=len(parallel))

        failures: list[Exception] = []

        def train(job: TrainingJob) -> dict[str, Trained]:
            """After a failure no more start, and those under way are seen to their end."""
            try:
                return {} if failures else {job.key: on_ray_train(job, staging, output.scratch(job.key), need)}
            except Exception as error:
                failures.append(error)
                return {}

        with (
            progress("Fitting on Ray Train", len(parallel)) as show,
            ThreadPool(capacity.places(need) // workers) as pool,
        ):
            for done, finished in enumerate(pool.imap_unordered(train, parallel), 1):
                output.journal.remember(finished)
                show(done)
        if failures:
            raise failures[0]

    def fit(item: _Named) -> Trained:
        return pending[item.job].conclude(staging, *pending[item.job].fit())

    networks = sum(job.info.architecture.is_network for job in pending.values())
    if networks > 1:  # these repay starting Ray, which gives each its share of the CPUs or GPUs
        connection.connect()
    tasks = [Job(job.key, _FIT_COST, _Named(job.key)) for job in jobs]
    return map_tasks(fit, tasks, Trained, output, title="Fitting", networks=networks > 0)


def run_job(job: TrainingJob, output: Output) -> Trained:
    """A network keeps checkpoints, from which a rerun resumes. On Ray, a brief fit is one task, as a forest's is."""
    is_on_ray = job.workers > 1 or connection.is_at_hand()
    is_one_task = not job.info.architecture.is_network or (is_on_ray and _is_brief(job))
    if not (is_one_task or output.journal.recall(job.key, Trained)):
        folder = output.scratch(job.key)
        if any(name.endswith(FILE) for name in storage.names_under(folder)):
            log.info("Resuming from a checkpoint")
        with progress(
            f"Training {job.info.arch}{' on Ray Train' * is_on_ray}, epochs", job.info.config.epochs, logs=True
        ) as show:
            if is_on_ray:
                trained = on_ray_train(
                    job, output.staging, folder, Capacity.of_cluster().for_workers(job.workers), show
                )
            else:
                trained = _in_this_process(job, output.staging, f"{folder}/{FILE}", show)
        output.journal.remember({job.key: trained})
    return run_jobs([job], output)[0]


def _is_brief(job: TrainingJob) -> bool:
    """Whether a lone worker would be done long before Ray Train had started its ten processes."""
    steps = job.info.config.epochs * steps_per_epoch(job.sampler)
    return job.workers == 1 and bool(steps * job.info.architecture.cost <= _BRIEF_STEPS)


def _in_this_process(job: TrainingJob, staging: Staging, url: str, show: Callable[[int], None]) -> Trained:
    def report(epoch: Epoch, checkpoint: Checkpoint | None) -> None:
        if checkpoint:
            storage.write_bytes(url, checkpoint.to_bytes(), durable=True)
        show(epoch.epoch)

    return job.conclude(
        staging, *job.fit(checkpoint=storage.read_bytes(url) if storage.exists(url) else b"", report=report)
    )


def on_ray_train(
    job: TrainingJob, staging: Staging, folder: str, need: dict[str, float], show: Callable[[int], None] | None = None
) -> Trained:
    """Ray Train keeps its checkpoints in ``folder``, restarts lost workers from them, and resumes a rerun."""
    from ray.train import CheckpointConfig, FailureConfig, RunConfig, ScalingConfig, TrainingFailedError, UserCallback
    from ray.train.torch import TorchTrainer
    from ray.util.queue import Queue

    epochs: Any = Queue(actor_options={"num_cpus": 0, "label_selector": connection.this_node()}) if show else None

    class Watcher(UserCallback):
        def after_report(self, run_context: Any, metrics: list[dict[str, Any]], checkpoint: Any) -> None:
            if epochs is not None:
                epochs.actor.put_nowait.remote(metrics[0]["epoch"])

        def after_exception(self, run_context: Any, worker_exceptions: dict[int, Exception]) -> None:
            """An error that would only recur ends the run, where ``FailureConfig`` would restart it."""
            if cause := next(filter(None, map(plain_cause, worker_exceptions.values())), None):
                raise cause

    def follow() -> None:
        with suppress(Exception):  # the queue goes when training ends
            while show and epochs is not None:
                show(epochs.get())

    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    internals.clear_torn_run(f"{folder}/run")
    path, filesystem = connection.for_ray(folder)
    trainer = TorchTrainer(
        lambda: _train_on_worker(job, staging, need),  # type: ignore[arg-type]
        torch_config=internals.torch_config(),
        scaling_config=ScalingConfig(num_workers=job.workers, use_gpu="GPU" in need, resources_per_worker=need),
        run_config=RunConfig(
            name="run",
            storage_path=path,
            storage_filesystem=filesystem,
            failure_config=FailureConfig(max_failures=_RESTARTS),
            checkpoint_config=CheckpointConfig(num_to_keep=1),
            callbacks=[Watcher()],  # type: ignore[list-item]
        ),
    )
    threading.Thread(target=follow, daemon=True).start()
    try:
        trained: Trained = internals.fit(trainer).return_value
    except TrainingFailedError as error:
        last_line = str(error).strip().splitlines()[-1]
        raise plain_cause(error) or ClusterError(
            f"Training failed {_RESTARTS + 1} times; a rerun resumes it. {last_line}"
        ) from None
    finally:
        if epochs is not None:
            epochs.shutdown(force=True)
    return trained


def _train_on_worker(job: TrainingJob, staging: Staging, need: dict[str, float]) -> Trained | None:
    import ray.train

    def report(epoch: Epoch, checkpoint: Checkpoint | None) -> None:
        with tempfile.TemporaryDirectory() as folder:
            if checkpoint:
                Path(folder, FILE).write_bytes(checkpoint.to_bytes())
            ray.train.report(asdict(epoch), checkpoint and ray.train.Checkpoint.from_directory(folder))

    try:
        connection.claim_resources(need)
        saved = b""
        if checkpoint := ray.train.get_checkpoint():
            with checkpoint.as_directory() as folder:
                saved = Path(folder, FILE).read_bytes()
        fitted = job.fit(partial(_load_with_ray_data, readers=4 if "GPU" in need else 1), saved, report)
        return job.conclude(staging, *fitted) if ray.train.get_context().get_world_rank() == 0 else None
    except Exception as error:
        if plain_cause(error) or _is_lost_peer(error):
            raise
        where = traceback.extract_tb(error.__traceback__)[-1]
        cause = traceback.format_exception_only(error)[0].strip().splitlines()[0]
        raise MillsightError(f"Training failed in {where.filename}, line {where.lineno}. {cause}") from error


def _load_with_ray_data(buffer: ShuffleBuffer, readers: int = 1) -> Iterator[dict[str, Any]]:
    """A worker's next examples, drawn on its own node and on the CPUs that it holds.

    Each worker reads only its own parts. ``TorchTrainer(datasets=...)`` would deal rows out as they arrive, so
    the steps would depend on the number of workers, and a resumed run would take others.
    """
    import ray.data

    connection.data_context()
    internals.read_parquet_whole()
    urls = {storage.locate(url)[1]: url for url in buffer.draws}
    filesystem = pyarrow.fs.PyFileSystem(_CheckedParts(urls))
    here: dict[str, Any] = {"num_cpus": 0, "label_selector": connection.this_node(), "concurrency": readers}

    def draw(rows: pa.Table) -> Iterator[Batch]:
        internals.stay_warm()
        for (path,), own in pl.DataFrame(rows).partition_by("path", as_dict=True, include_key=False).items():
            yield from buffer.draw(urls[path], own)

    parts = ray.data.read_parquet(
        list(urls), filesystem=filesystem, include_paths=True, partitioning=None, override_num_blocks=len(urls), **here
    )
    examples = parts.map_batches(draw, batch_size=None, batch_format="pyarrow", **here)
    yield from examples.iter_torch_batches(batch_size=None, device="cpu")


class _CheckedParts(pyarrow.fs.FSSpecHandler):  # type: ignore[misc]
    """Opens a part only if it has the content that it is named after."""

    def __init__(self, urls: dict[str, str]) -> None:
        super().__init__(storage.locate(next(iter(urls.values())))[0])
        self.urls = urls

    def open_input_file(self, path: str) -> pa.NativeFile:
        return pa.BufferReader(read_part(self.urls[path]))


def _is_lost_peer(error: Exception) -> bool:
    """Gloo and NCCL report a worker that has died as a ``RuntimeError``, and Ray as an error with no other cause."""
    is_rays = type(error).__module__ == "ray.exceptions" and getattr(error, "cause", None) is None
    return is_rays or (isinstance(error, RuntimeError) and any(name in str(error) for name in ("gloo", "NCCL")))
