"""One fit and its test: the piece of work that train, evaluate and tune are all made of."""

import time
from dataclasses import dataclass, field, replace
from itertools import starmap
from typing import Any

import polars as pl

from millsight.files.keys import key
from millsight.files.staging import Record, Staging
from millsight.files.stored import Stored
from millsight.learning.architecture import Examples, Fitted, Session
from millsight.learning.fitting import Fit, tally_examples
from millsight.learning.metrics import Tally
from millsight.learning.model import Model
from millsight.settings import ANSWER_SETTINGS, Recipe, Settings, check
from millsight.task import task_named


@dataclass(frozen=True)
class Experiment:
    fit: Fit
    tested: list[str]
    """The groups to test on."""
    settings: Settings
    staging: Staging
    keeps_model: bool = False
    labels: dict[str, str | int] = field(default_factory=dict)
    """If there are any, the test's predictions are kept, with these as their first columns."""
    start: Stored | None = None
    """A model to adapt."""

    @property
    def is_leaky(self) -> bool:
        return self.settings.preset == "paper-leaky"

    @property
    def is_parallel(self) -> bool:
        return self.needs_checkpoints and self.settings.workers > 1

    @property
    def needs_checkpoints(self) -> bool:
        """A network does if it is kept, or large enough for several workers."""
        return self.fit.iterative and not self.is_leaky and (self.keeps_model or self.settings.workers > 1)

    @property
    def key(self) -> str:
        answering = self.settings.model_dump(include={"preset", "workers", *ANSWER_SETTINGS})
        start = self.start and self.start.version
        return key(self.fit.dependencies, self.tested, answering, self.keeps_model, self.labels, start)

    @property
    def protocol(self) -> str:
        """What its score is worth, in words."""
        if self.is_leaky:
            return "LEAKY: a random 80/20 split, with copies of one example on both sides"
        return f"whole {task_named(self.fit.card.task).groups} held out"

    def with_recipe(self, changes: dict[str, Any]) -> "Experiment":
        card = self.fit.card.model_copy(update={"recipe": check(Recipe, self.fit.card.recipe.model_dump() | changes)})
        return replace(self, fit=replace(self.fit, card=card))

    def run(self, session: Session | None = None) -> Record:
        """All of it in this process."""
        examples, leaked = self.fit.split_examples() if self.is_leaky else (self.fit.examples(), None)
        return self.conclude(self.train(examples, session or Session()), leaked)

    def train(self, examples: Examples, session: Session) -> Fitted:
        began = time.perf_counter()
        start = Model.load(self.start).weights if self.start else None
        fitted = self.fit.run(examples, replace(session, start=start))
        return Fitted(fitted.weights, fitted.log | {"train_s": time.perf_counter() - began})

    def conclude(self, fitted: Fitted, leaked: Examples | None = None) -> Record:
        """Calibrate and test, on ``leaked`` if given. The record's facts are the ``tally`` and the training ``log``."""
        began = time.perf_counter()
        needs_calibration = self.keeps_model or self.labels
        model = self.fit.finish(fitted) if needs_calibration else Model(self.fit.card, fitted.weights, {})
        parts = []
        if self.keeps_model:
            parts = [model.save(self.staging), *starmap(self.staging.put_table, self.fit.illustrate(model).items())]
        calibrated = time.perf_counter()
        tally: Tally = {}
        if leaked:
            tally = tally_examples(model, leaked)
        elif self.tested:
            predictions, tally = self.fit.test(model, self.tested, self.settings)
            if self.labels:
                labels = {name: pl.lit(value) for name, value in self.labels.items()}
                parts.append(
                    self.staging.put_table("predictions", predictions.select(**labels).join(predictions, how="cross"))
                )
        times = {"train_s": fitted.log["train_s"] + calibrated - began, "predict_s": time.perf_counter() - calibrated}
        return Record.of(parts, tally=tally, log=fitted.log | times)
