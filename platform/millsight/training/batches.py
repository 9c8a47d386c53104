"""The batches of a training run, the same for any number of workers, and in bounded memory.

An epoch takes the dataset's parts in a random order, and draws fresh examples from each. They pass through a shuffle
buffer, whose examples are cut into as many *lanes* as a batch has places. Each step takes one example from every lane.
A worker owns some of the lanes, and so reads only the parts that lie in those.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl

from millsight.arrays import Batch, Ints
from millsight.artifacts.artifact import read_parquet
from millsight.config.architectures import NetworkConfig
from millsight.training.sampler import Sampler

BUFFER_BYTES = 2**28
"""Over all workers. A second buffer is filled while the first is in use."""


@dataclass(frozen=True)
class Draw:
    """Examples to take from one part."""

    part: int
    quota: Ints
    seed: list[int]
    places: Ints
    """Where each goes in the buffer, or -1 if it is another worker's."""


@dataclass
class ShuffleBuffer:
    """One worker's share of some steps: several epochs of a small dataset, or a stretch of one of a large dataset."""

    sampler: Sampler
    lanes: range
    steps: int = 0
    draws: dict[str, list[Draw]] = field(default_factory=lambda: defaultdict(list))
    """By the URL of their part."""

    def draw(self, url: str, rows: pl.DataFrame) -> Iterator[Batch]:
        """The examples that come from one part's ``rows``, each with its ``place``."""
        drawer = cache(partial(self.sampler.drawer, rows=rows))
        for each in self.draws[url]:
            examples = drawer(each.part)(each.quota, np.random.default_rng(each.seed))
            own = slice(None) if each.places.min() >= 0 else each.places >= 0
            yield {name: examples[name][own] for name in ("x", "y", "id")} | {"place": each.places[own]}

    def fill(self, drawn: Iterable[dict[str, Any]]) -> Batch:
        """From all of its examples in any order, to arrays of the shape (steps, lanes, ...)."""
        columns: Batch = {}
        for examples in drawn:
            places = np.asarray(examples.pop("place"))
            for name, values in ((name, np.asarray(values)) for name, values in examples.items()):
                if name not in columns:
                    columns[name] = np.empty((self.steps * len(self.lanes), *values.shape[1:]), values.dtype)
                columns[name][places] = values
        return {name: values.reshape(self.steps, -1, *values.shape[1:]) for name, values in columns.items()}


Loader = Callable[[ShuffleBuffer], Iterable[dict[str, Any]]]
"""Reads a buffer's parts and draws its examples."""


def load_here(buffer: ShuffleBuffer) -> Iterator[Batch]:
    for url in buffer.draws:
        yield from buffer.draw(url, read_parquet(url))


def steps_per_epoch(sampler: Sampler) -> int:
    """An epoch is a whole number of full batches."""
    config: NetworkConfig = sampler.info.config
    return max(1, round(sampler.examples / config.batch_size))


def batches(
    sampler: Sampler,
    load: Loader,
    first_epoch: int = 0,
    rank: int = 0,
    workers: int = 1,
    *,
    place: Callable[[Batch], dict[str, Any]] = dict,
) -> Iterator[dict[str, Any]]:
    """One worker's share of each step's examples, from an epoch to the end of training.

    ``place`` takes each whole buffer to where it is used, such as a GPU.
    """

    def steps_of(filled: Future[Batch]) -> Iterator[dict[str, Any]]:
        columns = place(filled.result())
        return (dict(zip(columns, step, strict=True)) for step in zip(*columns.values(), strict=True))

    with ThreadPoolExecutor(1) as background:
        ready = None
        for buffer in _buffers(sampler, first_epoch, rank, workers):
            coming = background.submit(buffer.fill, load(buffer))
            if ready:
                yield from steps_of(ready)
            ready = coming
        if ready:
            yield from steps_of(ready)


def _buffers(sampler: Sampler, first_epoch: int, rank: int, workers: int) -> Iterator[ShuffleBuffer]:
    config: NetworkConfig = sampler.info.config
    size, capacity = config.batch_size, max(1, BUFFER_BYTES // (config.batch_size * _example_bytes(sampler)))
    lanes, steps = range(size * rank // workers, size * (rank + 1) // workers), steps_per_epoch(sampler)
    buffer = ShuffleBuffer(sampler, lanes)
    for epoch in range(first_epoch, config.epochs):
        rng = np.random.default_rng([config.seed, epoch])
        parts, classes = _epoch(sampler.quotas(steps * size, rng), rng)
        for stretch in np.array_split(np.arange(steps), math.ceil(steps / capacity)):
            if buffer.steps + len(stretch) > capacity:
                yield buffer
                buffer = ShuffleBuffer(sampler, lanes)
            inside = slice(stretch[0] * size, (stretch[-1] + 1) * size)
            _add(buffer, parts[inside], classes[inside], len(stretch), rng)
    if buffer.steps:
        yield buffer


def _epoch(quotas: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """The part and class of each example. Parts come in a random order, and classes in a random order within each."""
    parts, classes = np.divmod(rng.permutation(np.repeat(np.arange(quotas.size), quotas.ravel())), quotas.shape[1])
    order = np.argsort(rng.permutation(len(quotas))[parts], kind="stable")
    return parts[order], classes[order]


def _add(buffer: ShuffleBuffer, parts: Ints, classes: Ints, steps: int, rng: np.random.Generator) -> None:
    """Cut a stretch of an epoch into lanes, shuffle each lane, and note what the worker must draw for its own."""
    sampler, lanes, lane = buffer.sampler, buffer.lanes, np.arange(len(parts)) // steps
    step = buffer.steps + rng.permuted(np.arange(len(parts)).reshape(-1, steps) % steps, axis=1).ravel()
    places = np.where((lane >= lanes.start) & (lane < lanes.stop), step * len(lanes) + lane - lanes.start, -1)
    seed = int(rng.integers(2**32))
    for own in np.split(np.arange(len(parts)), np.flatnonzero(np.diff(parts)) + 1):
        if places[own].max() >= 0:
            part = sampler.parts[number := int(parts[own[0]])]
            quota, by_class = (
                np.bincount(classes[own], minlength=len(part.classes)),
                own[np.argsort(classes[own], kind="stable")],
            )
            buffer.draws[sampler.dataset.url(part)].append(Draw(number, quota, [seed, number], places[by_class]))
    buffer.steps += steps


def _example_bytes(sampler: Sampler) -> int:
    rng = np.random.default_rng(0)
    quotas = sampler.quotas(1, rng)
    number = int(quotas.any(1).argmax())
    example = sampler.drawer(number, read_parquet(sampler.dataset.url(sampler.parts[number])))(quotas[number], rng)
    return example["x"].nbytes + example["y"].nbytes
