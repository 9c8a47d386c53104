"""Training one network on Ray Train, data-parallel and fed by Ray Data.

Checkpoints are single files in the output's scratch folder, named after all that the training depends on. So they are
written atomically, and a run resumes from no other run's, which Ray Train's own checkpoints do not promise.
"""

import json
import logging
import pickle
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow.fs
import safetensors.numpy

from millsight.arrays import Batch
from millsight.errors import ClusterError, plain_cause
from millsight.files import storage
from millsight.files.output import Record
from millsight.learning.architecture import Examples, Fitted, Session
from millsight.learning.drawing import plan_draws
from millsight.learning.experiment import Experiment
from millsight.learning.model import to_bytes
from millsight.stages import cluster
from millsight.stages.progress import log

CHECKPOINT_EVERY_S = 20.0
CHUNK_BYTES = 2**28
"""A worker keeps a share of the examples up to this size in memory, and streams a larger one in such chunks."""
_RESTARTS = 5


def train_on_ray(experiment: Experiment, scratch: str, show: Callable[[int], None] = lambda epochs: None) -> Record:
    """Run an experiment on ``settings.workers`` workers. ``show`` is told how many epochs are done."""
    need = cluster.Capacity.of_cluster().for_workers(experiment.settings.workers)
    from ray.exceptions import RayError
    from ray.train import TrainingFailedError

    folder = f"{scratch}/{experiment.key}"
    with _watching(f"{folder}/epochs", show), cluster.interruptible():
        # Ray Train's own restarts would repeat a wrong key or a full disk, and reuse examples lost with their node.
        for _ in range(_RESTARTS + 1):
            try:
                _attempt(experiment, folder, need)
                return Record(**json.loads(storage.read_bytes(f"{folder}/result")))
            except (TrainingFailedError, RayError) as error:
                if cause := plain_cause(error):
                    raise cause from None
                failure = error
    last_line = str(failure).strip().splitlines()[-1]
    raise ClusterError(f"Training failed {_RESTARTS + 1} times; a rerun resumes it. {last_line}") from failure


def _attempt(experiment: Experiment, folder: str, need: dict[str, float]) -> None:
    from ray.train import DataConfig, RunConfig, ScalingConfig
    from ray.train.torch import TorchTrainer

    from millsight.stages.rendezvous import Rendezvous

    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    if storage.exists(f"{folder}/checkpoint"):
        log.info("Resuming from a checkpoint")
    workers = experiment.settings.workers
    shards = _shards(experiment, workers)
    chunk_rows = max(1, CHUNK_BYTES * shards[0].count() // shards[0].size_bytes())
    run = _Run(experiment, folder, shards[0].count(), chunk_rows, int(need["CPU"]))
    TorchTrainer(
        lambda: run.on_worker(),
        datasets={str(rank): shard for rank, shard in enumerate(shards)},
        dataset_config=DataConfig(datasets_to_split=[]),
        torch_config=Rendezvous(),
        scaling_config=ScalingConfig(num_workers=workers, use_gpu="GPU" in need, resources_per_worker=need),
        run_config=RunConfig(**ray_storage(folder)),
    ).fit()


def ray_storage(scratch: str) -> dict[str, Any]:
    """Where Ray Train or Tune keeps its own notes. The name is new each time, so Ray never restores, or unpickles."""
    filesystem, path = storage.locate(scratch)
    wrapped = None if storage.is_local(scratch) else pyarrow.fs.PyFileSystem(pyarrow.fs.FSSpecHandler(filesystem))
    return {"name": uuid.uuid4().hex, "storage_path": path, "storage_filesystem": wrapped}


def _shards(experiment: Experiment, workers: int) -> list[Any]:
    """Draw the examples once, into the object store, which spills to disk. Every run deals them out alike."""
    import ray.data

    cluster.data_context()
    fit = experiment.fit
    draws = [{"draw": pickle.dumps(draw)} for draw in plan_draws(fit.dataset, fit.card, fit.groups)]
    examples: ray.data.Dataset = ray.data.from_items(draws, override_num_blocks=len(draws))
    examples.context.execution_options.preserve_order = True
    examples = examples.map_batches(lambda rows: pickle.loads(rows["draw"][0])(), batch_size=None)
    return examples.random_shuffle(seed=fit.card.recipe.seed).split(workers, equal=True)


@dataclass
class _Run:
    experiment: Experiment
    folder: str
    rows: int
    chunk_rows: int
    threads: int
    saved_at: float = 0.0

    def on_worker(self) -> None:
        import ray.train

        cluster.use_threads(self.threads)
        rank, self.saved_at = ray.train.get_context().get_world_rank(), time.monotonic()
        shard = ray.train.get_dataset_shard(str(rank))
        examples = Examples(self.rows, partial(shard.iter_batches, batch_size=self.chunk_rows))
        if self.rows <= self.chunk_rows:
            examples = Examples.held(*examples.chunks())
        session = Session(checkpoint=self._checkpoint(), after_epoch=partial(self._after_epoch, rank))
        fitted = self.experiment.train(examples, session)
        if rank == 0:
            result = asdict(self.experiment.conclude(fitted))
            storage.write_bytes(f"{self.folder}/result", json.dumps(result).encode())

    def _after_epoch(self, rank: int, epochs: int, checkpoint: Callable[[], Fitted]) -> None:
        if rank == 0:
            is_first_of_several = epochs == 1 < self.experiment.fit.card.recipe.epochs
            if is_first_of_several or time.monotonic() - self.saved_at > CHECKPOINT_EVERY_S:
                fitted = checkpoint()
                notes = np.frombuffer(json.dumps(fitted.log).encode(), np.uint8)
                storage.write_bytes(
                    f"{self.folder}/checkpoint", to_bytes(fitted.weights | {"log": notes}), durable=True
                )
                self.saved_at = time.monotonic()
            storage.write_bytes(f"{self.folder}/epochs", str(epochs).encode())

    def _checkpoint(self) -> Fitted | None:
        try:
            arrays: Batch = safetensors.numpy.load(storage.read_bytes(f"{self.folder}/checkpoint"))
        except FileNotFoundError:
            return None
        return Fitted(arrays, json.loads(arrays.pop("log").tobytes()))


@contextmanager
def _watching(url: str, show: Callable[[int], None]) -> Iterator[None]:
    stop = threading.Event()

    def watch() -> None:
        while not stop.wait(1):
            with suppress(Exception):  # it is only a progress bar
                show(int(storage.read_bytes(url)))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        stop.set()
