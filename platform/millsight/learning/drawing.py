"""Drawing balanced training examples from a dataset: as many of each class, spread evenly over the groups."""

from dataclasses import dataclass

import numpy as np

from millsight.arrays import Batch, Ints
from millsight.errors import MillsightError
from millsight.files.stored import Stored, read_parquet
from millsight.learning.architecture import Card
from millsight.learning.model import architecture_named


@dataclass(frozen=True)
class Draw:
    """The examples to take from one part of a dataset."""

    url: str
    number: int
    group: int
    quota: Ints
    card: Card

    def __call__(self) -> Batch:
        recipe, view = self.card.recipe, architecture_named(self.card.task, self.card.arch).view
        rng = np.random.default_rng([recipe.seed, self.number])
        batch: Batch = view.draw(read_parquet(self.url), self.card, self.quota, rng)
        rows = np.arange(len(batch["y"]))
        if recipe.distinct_examples:
            rows = np.resize(rng.permutation(rows), round(len(rows) * recipe.examples / recipe.distinct_examples))
            batch = {name: array[rows] for name, array in batch.items()}
        return batch | {"group": np.full(len(rows), self.group), "id": (self.number << 32) + rows}


def plan_draws(dataset: Stored, card: Card, groups: list[str]) -> list[Draw]:
    table = architecture_named(card.task, card.arch).view.table
    parts = [part for part in dataset.parts(table) if part.group in groups and any(part.classes)]
    if not parts:
        raise MillsightError(f"{dataset.folder} has no labelled {table} for {card.arch} to train on.")
    group = np.array([groups.index(part.group or "") for part in parts])
    counts = np.array([part.classes for part in parts], np.float64)
    of_group = np.zeros((len(groups), counts.shape[1]))
    np.add.at(of_group, group, counts)
    share = counts / of_group[group].clip(1)
    wanted = card.recipe.distinct_examples or card.recipe.examples
    running_total = np.round(wanted * share.cumsum(0) / share.sum(0).clip(1)).astype(np.int64)
    quotas = np.diff(running_total, axis=0, prepend=0)
    return [
        Draw(dataset.url(part), number, int(group[number]), quotas[number], card)
        for number, part in enumerate(parts)
        if quotas[number].any()
    ]


def pick(labels: Ints, quota: Ints, rng: np.random.Generator) -> Ints:
    """Positions of ``quota[c]`` samples of each class c. None repeats until all of its class are used."""
    picked = [np.empty(0, np.int64)]
    for code, wanted in enumerate(quota):
        candidates = np.flatnonzero(labels == code)
        if len(candidates):
            picked.append(np.resize(rng.choice(candidates, min(wanted, len(candidates)), replace=False), wanted))
    return np.concatenate(picked)
