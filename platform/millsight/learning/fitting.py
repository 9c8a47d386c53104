"""Fitting a model on some of a dataset's groups and testing it on others, in one process."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl
from natsort import natsorted

from millsight.errors import MillsightError
from millsight.files.stored import Part, Stored, read_parquet
from millsight.learning.architecture import Architecture, Card, Examples, Fitted, Session
from millsight.learning.drawing import plan_draws
from millsight.learning.learners import concatenate
from millsight.learning.metrics import Tally, add, confusion
from millsight.learning.model import Model, architecture_named
from millsight.settings import Recipe, Settings
from millsight.task import Tables, task_named

TEST_SAMPLES = 300
"""Of each class: what a slow model is tested on."""
_CALIBRATION_PARTS = 400
_ILLUSTRATED_PARTS = 4


def labelled_groups(dataset: Stored) -> list[str]:
    groups = natsorted({part.group or "" for part in dataset.parts("samples") if any(part.classes)})
    if not groups:
        raise MillsightError(f"{dataset.folder} has no labels. Preprocess it with --labels.")
    return groups


def _labelled_parts(dataset: Stored, groups: Sequence[str]) -> list[Part]:
    return [part for part in dataset.parts("samples") if part.group in groups and any(part.classes)]


def _recordings(dataset: Stored, part: Part) -> list[Any]:
    return task_named(dataset.manifest.task).restore(read_parquet(dataset.url(part)), dataset.manifest.settings)


@dataclass(frozen=True)
class Fit:
    """One model to fit."""

    dataset: Stored
    card: Card
    groups: list[str]

    @classmethod
    def plan(
        cls, dataset: Stored, arch: str, recipe: Recipe, groups: list[str], *, classes: tuple[str, ...] = ()
    ) -> "Fit":
        """The model knows the classes in its labels, or ``classes`` if it starts from one that knows those."""
        manifest = dataset.manifest
        counts = np.sum([part.classes for part in _labelled_parts(dataset, groups)], axis=0)
        present = tuple(name for name, count in zip(task_named(manifest.task).classes, counts, strict=True) if count)
        classes = classes or present
        if new := [name for name in present if name not in classes]:
            raise MillsightError(f"The labels have {', '.join(new)}, which the model does not know. Train a new one.")
        if len(classes) < 2:
            raise MillsightError(
                f"Every label of {', '.join(groups)} is {classes[0]}, and a model needs two classes."
                + (" Set a wear limit that suits these tools, with --wear-limit-um." * (manifest.task == "wear"))
            )
        card = Card(
            task=manifest.task, arch=arch.partition(":")[0], classes=classes, recipe=recipe, transform=manifest.settings
        )
        architecture_named(card.task, card.arch).view.check(card)
        lean = Stored(dataset.folder, manifest.model_copy(update={"inputs": {}}))  # it travels to every worker
        return cls(lean, card, groups)

    @property
    def dependencies(self) -> tuple[object, ...]:
        return self.card, self.groups, self.dataset.version

    @property
    def architecture(self) -> Architecture:
        return architecture_named(self.card.task, self.card.arch)

    @property
    def iterative(self) -> bool:
        return self.architecture.learner.iterative

    def examples(self) -> Examples:
        return Examples.held(concatenate([draw() for draw in plan_draws(self.dataset, self.card, self.groups)]))

    def example_bytes(self) -> int:
        """The size of all of a network's examples, judged by the first draw."""
        x = plan_draws(self.dataset, self.card, self.groups)[0]()["x"]
        return x.itemsize * math.prod(x.shape[1:]) * self.card.recipe.examples * len(self.card.classes)

    def run(self, examples: Examples, session: Session) -> Fitted:
        return self.architecture.learner.fit(examples, self.card, session)

    def finish(self, fitted: Fitted) -> Model:
        """Add the task's calibration to a fitted classifier."""
        model = Model(self.card, fitted.weights, {})
        parts = _labelled_parts(self.dataset, self.groups)
        spread = parts[:: -(-len(parts) // _CALIBRATION_PARTS)]
        recordings: Iterator[Any] = chain.from_iterable(_recordings(self.dataset, part) for part in spread)
        model.calibration = task_named(self.card.task).calibrate(recordings, model)
        return model

    def illustrate(self, model: Model) -> Tables:
        def parts(table: str) -> Iterator[pl.DataFrame]:
            own = (part for part in self.dataset.parts(table) if part.group in self.groups)
            return (read_parquet(self.dataset.url(part)) for part in islice(own, _ILLUSTRATED_PARTS))

        return task_named(self.card.task).illustrate(parts, model)

    def test(self, model: Model, groups: Sequence[str], settings: Settings) -> tuple[pl.DataFrame, Tally]:
        """Predict other groups just as scoring would: their answers, and the tally against their labels."""
        task, parts = task_named(self.card.task), _labelled_parts(self.dataset, groups)
        budget = -(-TEST_SAMPLES // len(parts))
        answers, tallies = [], []
        for group in groups:
            own = (_recordings(self.dataset, part) for part in parts if part.group == group)
            predicted = [task.predict(recordings, model, settings, budget=budget) for recordings in own]
            rows, tally = task.answer(pl.concat(predicted), self.card.transform, settings)
            answers.append(rows)
            tallies.append(tally)
        return pl.concat(answers), add(tallies)

    def split_examples(self) -> tuple[Examples, Examples]:
        """The state paper's random 80/20 split, which puts copies of one example on both sides."""
        (batch,) = self.examples().chunks()
        rows = np.random.default_rng(self.card.recipe.seed).permutation(len(batch["y"]))
        train, test = (
            {name: array[side] for name, array in batch.items()} for side in np.split(rows, [len(rows) * 4 // 5])
        )
        return Examples.held(train), Examples.held(test)


def tally_examples(model: Model, examples: Examples) -> Tally:
    classes = len(task_named(model.card.task).classes)
    return add(
        {"confusion": confusion(chunk["y"], model.classify(chunk["x"]).argmax(1), classes=classes)}
        for chunk in examples.chunks()
    )
