"""Training one network on Ray Train, data-parallel and fed by Ray Data."""

import json
import logging
import pickle
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import pyarrow.fs

from millsight.errors import ClusterError, plain_cause
from millsight.files import storage
from millsight.files.staging import Record
from millsight.learning.architecture import Examples, Session
from millsight.learning.checkpoints import checkpointed, load_checkpoint
from millsight.learning.drawing import plan_draws
from millsight.learning.experiment import Experiment
from millsight.stages import cluster
from millsight.stages.capacity import Capacity

CHUNK_BYTES = 2**28
"""One process keeps examples up to this size in memory. Ray Data streams more than that, in such chunks."""
_RESTARTS = 5


def train_on_ray(experiment: Experiment, folder: str, show: Callable[[int], None] = lambda epochs: None) -> Record:
    """Run an experiment on ``settings.workers`` workers. ``folder`` is its own; ``show`` is told the epochs done."""
    need = Capacity.of_cluster().for_workers(experiment.settings.workers)
    from ray.exceptions import RayError
    from ray.train import TrainingFailedError

    with _watching(f"{folder}/epochs", show):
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

    from millsight.stages.rendezvous import Rendezvous
    from millsight.stages.trainer import Trainer

    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    workers = experiment.settings.workers
    shards = _shards(experiment, workers)
    chunk_rows = max(1, CHUNK_BYTES * shards[0].count() // shards[0].size_bytes())
    run = _Run(experiment, folder, shards[0].count(), chunk_rows, int(need["CPU"]))
    Trainer(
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

    def on_worker(self) -> None:
        import ray.train

        cluster.use_threads(self.threads)
        rank = ray.train.get_context().get_world_rank()
        shard = ray.train.get_dataset_shard(str(rank))
        examples = Examples(self.rows, partial(shard.iter_batches, batch_size=self.chunk_rows))
        if self.rows <= self.chunk_rows:
            examples = Examples.held(*examples.chunks())
        if rank:
            self.experiment.train(examples, Session(checkpoint=load_checkpoint(self.folder)))
            return
        session = checkpointed(self.folder, epochs=self.experiment.fit.card.recipe.epochs, show=self._show)
        record = self.experiment.conclude(self.experiment.train(examples, session))
        storage.write_bytes(f"{self.folder}/result", json.dumps(asdict(record)).encode())

    def _show(self, epochs: int) -> None:
        storage.write_bytes(f"{self.folder}/epochs", str(epochs).encode())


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
