"""Fitting one model and testing it on other tools or machines: what train, evaluate and tune are all made of."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice, starmap
from typing import Any, Self

import numpy as np
import polars as pl

from millsight.arrays import Batch, Weights, concatenate, take
from millsight.artifacts.artifact import Artifact, Part, read_parquet
from millsight.artifacts.keys import key
from millsight.artifacts.staging import Result, Staging
from millsight.config.checking import check
from millsight.config.settings import AnswerSettings, FitSettings
from millsight.tasks.protocol import Task
from millsight.training import batches, tensorboard
from millsight.training.architecture import Estimator, ModelInfo
from millsight.training.checkpoint import Checkpoint, Report
from millsight.training.log import TrainingLog
from millsight.training.metrics import Tally, add, confusion
from millsight.training.model import Model
from millsight.training.sampler import Sampler

TEST_SAMPLES = 300
"""Of each class: what a slow model is tested on."""
_CURVE_SAMPLES = 100
"""Of each class: what the held-out learning curve is measured on."""
_CALIBRATION_PARTS = 400
_ILLUSTRATED_PARTS = 4


@dataclass(frozen=True)
class Trained(Result):
    tally: Tally
    log: TrainingLog


@dataclass(frozen=True)
class TrainingJob:
    task: Task[Any]
    dataset: Artifact
    info: ModelInfo[Any]
    trained_on: list[str]
    tested_on: list[str]
    settings: FitSettings
    keeps_model: bool = False
    labels: dict[str, str | int] = field(default_factory=dict)
    """If there are any, the test's predictions are kept, with these as their first columns."""
    start: Artifact | None = None
    """A model to adapt."""
    is_measured: bool = False
    """Whether it learns a measured quantity, and is judged by that."""

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler(self.dataset, self.info, self.trained_on, self.settings.preset == "paper-leaky")

    @property
    def workers(self) -> int:
        return self.settings.workers if self.info.architecture.is_network else 1

    @property
    def _is_reported(self) -> bool:
        """Whether more is kept of it than a score, as is not so for a sweep's trial."""
        return self.keeps_model or bool(self.labels)

    @cached_property
    def key(self) -> str:
        settings = self.settings.model_dump(include={"preset", *AnswerSettings.model_fields})
        inputs = self.dataset.version, self.start and self.start.version, self.trained_on, self.tested_on
        return key(self.info.to_json(), inputs, settings, self.workers, self.keeps_model, self.labels)

    @property
    def protocol(self) -> str:
        """What its score is worth, in words."""
        if self.sampler.is_leaky:
            return "LEAKY: a random 80/20 split, with copies of one example on both sides"
        return f"whole {self.task.groups} held out"

    def with_config(self, changes: dict[str, Any]) -> Self:
        config = check(self.info.architecture.config, self.info.config.model_dump() | changes)
        return replace(self, info=replace(self.info, config=config))

    def fit(
        self, load: batches.Loader = batches.load_here, checkpoint: bytes = b"", report: Report | None = None
    ) -> tuple[Weights, TrainingLog]:
        """As one of the workers of a torch process group, if this process is in one."""
        began = time.perf_counter()
        if isinstance(learner := self.info.architecture.learner, Estimator):
            weights, log = learner.fit(concatenate(list(self.sampler.fixed_set())), self.info), TrainingLog()
        else:
            from millsight.training.distributed import rank_and_workers
            from millsight.training.loop import TrainingConfig, train_loop
            from millsight.training.network import on_device

            start, resumed = (
                Model.load(self.start, self.info).weights if self.start else None,
                Checkpoint.from_bytes(checkpoint),
            )
            config = TrainingConfig(self.info, batches.steps_per_epoch(self.sampler), start, self._held_out())
            stream = batches.batches(self.sampler, load, len(resumed.curve), *rank_and_workers(), place=on_device)
            weights, log = train_loop(config, stream, resumed, report)
        return weights, replace(log, train_s=time.perf_counter() - began)

    def conclude(self, staging: Staging, weights: Weights, log: TrainingLog) -> Trained:
        """Calibrate the fitted model, test it, and stage what is to be kept."""
        began, model, parts, tally = time.perf_counter(), Model(self.info, weights, {}), [], Tally()
        if self._is_reported or self.is_measured:
            labelled = self._labelled_parts(self.trained_on)
            some = labelled[:: -(-len(labelled) // _CALIBRATION_PARTS)]
            model.calibration = self.task.calibrate(chain.from_iterable(map(self._recordings, some)), model)
        if self.keeps_model:
            parts = [
                model.save(staging),
                *starmap(staging.put_table, self.task.illustrate(self._tables, model).items()),
            ]
            if log.curve:
                events = tensorboard.events(log.curve)
                parts.append(Part(name=staging.put("tensorboard", events, suffix="tfevents"), size=len(events)))
        calibrated = time.perf_counter()
        if self.sampler.is_leaky:
            tally = add(
                Tally(confusion(each["y"], model.classify(each["x"]).argmax(1), classes=len(self.info.all_classes)))
                for each in self.sampler.fixed_set(is_test=True)
                if len(each["y"])
            )
            if self.tested_on:
                tally = replace(tally, unseen_confusion=self._test(model)[1].confusion)
        elif self.tested_on:
            predictions, tally = self._test(model)
            if self.labels:
                parts.append(
                    staging.put_table(
                        "predictions",
                        pl.DataFrame(self.labels).cast({pl.Int64: pl.Int32}).join(predictions, how="cross"),
                    )
                )
        log = replace(log, train_s=log.train_s + calibrated - began, predict_s=time.perf_counter() - calibrated)
        return Trained(tally, log, parts=parts)

    def _held_out(self) -> Batch | None:
        """Examples for the held-out learning curve, of a model whose curve is kept. Training only looks at them."""
        if not self._is_reported:
            return None
        if self.sampler.is_leaky:
            examples = concatenate(list(self.sampler.fixed_set(is_test=True)))
            return take(examples, np.s_[:: max(1, len(examples["y"]) // (_CURVE_SAMPLES * len(self.info.classes)))])
        if not any(
            part.group in self.tested_on and any(part.classes) for part in self.dataset.parts(self.info.view.table)
        ):
            return None
        drawn = list(self.sampler.for_test(self.tested_on, examples=_CURVE_SAMPLES).fixed_set())
        return concatenate(drawn) if drawn else None

    def _test(self, model: Model) -> tuple[pl.DataFrame, Tally]:
        """Predict the held-out groups just as scoring would: their answers, and the tally against their labels."""
        parts, answers = self._labelled_parts(self.tested_on), []
        budget = -(-TEST_SAMPLES // len(parts))
        for group in self.tested_on:
            own = (self._recordings(part) for part in parts if part.group == group)
            predicted = [self.task.predict(recordings, model, self.settings, budget=budget) for recordings in own]
            answers.append(self.task.answer(pl.concat(predicted), self.info.transform, self.settings))
        tally = add(tally for _, tally in answers)
        for name in self.info.config.classes_left_out:
            tally.confusion[self.info.all_classes.index(name)] = [0] * len(self.info.all_classes)
        if (count := self.info.view.scored_samples) and self._is_reported:
            drawn = self.sampler.for_test(self.tested_on, examples=count * len(self.tested_on)).fixed_set()
            right = np.concatenate([model.classify(each["x"]).argmax(1) == each["y"] for each in drawn])
            tally = replace(tally, samples=len(right), right_samples=int(right.sum()))
        return pl.concat(rows for rows, _ in answers), tally

    def _labelled_parts(self, groups: Sequence[str]) -> list[Part]:
        return [part for part in self.dataset.parts("samples") if part.group in groups and any(part.classes)]

    def _recordings(self, part: Part) -> list[Any]:
        return self.task.restore(read_parquet(self.dataset.url(part)), self.info.transform)

    def _tables(self, table: str) -> Iterator[pl.DataFrame]:
        own = (part for part in self.dataset.parts(table) if part.group in self.trained_on)
        return (read_parquet(self.dataset.url(part)) for part in islice(own, _ILLUSTRATED_PARTS))
