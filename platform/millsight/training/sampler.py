"""Drawing training examples from a dataset: as many of each class, spread evenly over the tools or machines."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from millsight.arrays import Batch, Floats, Ints, take
from millsight.artifacts.artifact import Artifact, Part, read_parquet
from millsight.config.architectures import SampledConfig
from millsight.errors import MillsightError
from millsight.training.architecture import ModelInfo

_TESTED_OF = 5
"""The leaky split tests on one example in this many."""


@dataclass(frozen=True)
class Sampler:
    dataset: Artifact
    info: ModelInfo[Any]
    groups: list[str]
    is_leaky: bool = False
    """Keep a random fifth of a fixed set of examples for the test, as the state paper does."""

    @cached_property
    def parts(self) -> list[Part]:
        table, groups = self.info.view.table, set(self.groups)
        if not (parts := [part for part in self.dataset.parts(table) if part.group in groups and any(part.classes)]):
            raise MillsightError(f"{self.dataset.folder} has no labelled {table} for {self.info.arch} to train on.")
        return parts

    @property
    def examples(self) -> int:
        """How many there are to train on in an epoch."""
        drawn = self._config.examples * np.count_nonzero(self._shares.any(0))
        return int(drawn - drawn // _TESTED_OF * self.is_leaky)

    def quotas(self, total: int, rng: np.random.Generator) -> Ints:
        """Share out an epoch's examples, by part and class."""
        shares = self._set_quotas if self._is_fixed else self._shares
        return _apportion(shares, _apportion(np.any(shares.T, 1, keepdims=True), np.array([total]), rng)[:, 0], rng)

    def drawer(self, number: int, rows: pl.DataFrame) -> Callable[[Ints, np.random.Generator], Batch]:
        """For the ``rows`` of the part with this number: a function that draws ``quota[c]`` of each class c in turn."""
        if not self._is_fixed:
            return partial(self._from_view, number, rows)
        examples = self._fixed_set(number, rows, is_test=False)
        return lambda quota, rng: take(examples, pick(examples["class"], quota, rng))

    def for_test(self, groups: list[str], *, examples: int) -> Sampler:
        """Its like for other groups, with this many plain examples of each class."""
        config = self.info.config.model_copy(update={"examples": examples, "distinct_examples": None})
        return Sampler(self.dataset, replace(self.info, config=config), groups)

    def fixed_set(self, *, is_test: bool = False) -> Iterator[Batch]:
        """One draw, a part at a time: what an estimator is fitted on, or the leaky split's test."""
        for number in np.flatnonzero(self._set_quotas.any(1)).tolist():
            yield self._fixed_set(number, read_parquet(self.dataset.url(self.parts[number])), is_test=is_test)

    @property
    def _config(self) -> SampledConfig:
        """A model with no ``examples`` has a view that takes every sample, whatever its quota."""
        config = self.info.config
        return config if isinstance(config, SampledConfig) else SampledConfig(seed=config.seed, examples=10**9)

    @property
    def _is_fixed(self) -> bool:
        return self.is_leaky or bool(self._config.distinct_examples)

    @cached_property
    def _group_of_part(self) -> Ints:
        numbers = {group: number for number, group in enumerate(self.groups)}
        return np.array([numbers[part.group or ""] for part in self.parts])

    @cached_property
    def _shares(self) -> Floats:
        """Each part's share of its group's samples of each class. Shape (parts, classes)."""
        counts = np.array([part.classes for part in self.parts], np.float64)
        counts[:, [self.info.all_classes.index(name) for name in self.info.config.classes_left_out]] = 0
        of_group = np.zeros((len(self.groups), counts.shape[1]))
        np.add.at(of_group, self._group_of_part, counts)
        return np.asarray(counts / of_group[self._group_of_part].clip(1))

    @cached_property
    def _set_quotas(self) -> Ints:
        config = self._config
        totals = np.where(self._shares.any(0), config.distinct_examples or config.examples, 0)
        return _apportion(self._shares, totals, np.random.default_rng(config.seed))

    def _fixed_set(self, number: int, rows: pl.DataFrame, *, is_test: bool) -> Batch:
        config, rng = self._config, np.random.default_rng([self._config.seed, number])
        examples = self._from_view(number, rows, self._set_quotas[number], rng)
        if config.has_copies:
            repeats = np.ceil(self._set_quotas[number] * config.examples / (config.distinct_examples or 1)).astype(int)
            copies = self.info.view.copies(self.info)
            originals, versions = np.divmod(pick(examples["class"].repeat(copies), repeats, rng), copies)
            self.info.view.mark_copies(examples := take(examples, originals), versions, rng)
        if not self.is_leaky:
            return examples
        order = rng.permutation(len(examples["y"]))
        firsts = order[np.unique(examples["class"][order], return_index=True)[1]]  # every class stays in training
        tested = order[~np.isin(order, firsts)][: (len(order) + rng.integers(_TESTED_OF)) // _TESTED_OF]
        return take(examples, np.isin(np.arange(len(order)), tested) == is_test)

    def _from_view(self, number: int, rows: pl.DataFrame, quota: Ints, rng: np.random.Generator) -> Batch:
        examples: Batch = self.info.view.draw(rows, self.info, quota, rng)
        y = examples["y"]
        return examples | {
            "class": y if y.ndim == 1 else np.repeat(np.arange(len(quota)), quota),
            "group": np.full(len(y), self._group_of_part[number]),
            "id": (number << 40) + examples["id"].astype(np.int64),
        }


def _apportion(shares: Any, totals: Ints, rng: np.random.Generator) -> Ints:
    """Whole numbers in proportion to each column of ``shares``, which add up to its total.

    Rows are rounded in a random order and from a random start. Or, where most get less than one, the same would always
    get none: every machine's nights, say.
    """
    order = rng.permutation(len(shares))
    running = shares[order].cumsum(0)
    reached = np.floor(totals * (running / running[-1].clip(1e-300)) + rng.random(len(totals))).astype(np.int64)
    quotas: Ints = np.diff(reached, axis=0, prepend=0)[np.argsort(order)]
    return quotas


def pick(labels: Ints, quota: Ints, rng: np.random.Generator) -> Ints:
    """Positions of ``quota[c]`` samples of each class c. None repeats until all of its class are used."""
    picked = [np.empty(0, np.int64)]
    for code, wanted in enumerate(quota):
        candidates = np.flatnonzero(labels == code)
        if len(candidates):
            picked.append(np.resize(rng.choice(candidates, min(wanted, len(candidates)), replace=False), wanted))
    return np.concatenate(picked)
