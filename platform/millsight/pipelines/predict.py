"""Answers in memory: the steps of scoring, in this process and with no history."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import polars as pl

from millsight.artifacts.artifact import Artifact
from millsight.artifacts.slices import Slice
from millsight.artifacts.staging import Staging
from millsight.config.settings import ScoreSettings
from millsight.errors import MillsightError
from millsight.filesystems import storage
from millsight.pipelines.catalog import load_model, task_named
from millsight.pipelines.intake import FilePiece, reduce_pieces
from millsight.pipelines.scan import nothing_usable
from millsight.readers.sources import SourceFile, list_source, no_data_files
from millsight.tasks.work import Reader
from millsight.training.model import Model


def load(folder: str) -> Model:
    return load_model(Artifact.open(folder, "model"))


def predict(model: Model, source: str, settings: ScoreSettings) -> pl.DataFrame:
    """The task's main table. With nowhere to list rejects, a file that cannot be used is an error."""
    task, fixed = task_named(model.info.task), model.info.transform
    if not (files := [file for file in list_source(source) if file.url not in settings.skip]):
        raise no_data_files(source)
    _refuse({file.name: file.problem for file in files if file.problem})
    survey = task.survey(files, settings, fixed, lambda some, look: list(map(look, some)))
    with _in_memory() as staging:
        arranged = task.arrange(source, files, list(_slices(survey.reader, survey.files, staging)), settings, fixed)
        _refuse(arranged.rejects)
        groups: dict[str, list[pl.DataFrame]] = {}
        for unit in task.informed(arranged):
            if recordings := task.assemble(unit, arranged.transform):
                groups.setdefault(unit.group, []).append(task.predict(recordings, model, settings, budget=None))
    if not groups:
        raise nothing_usable(source, {})
    return pl.concat(task.answer(pl.concat(own), arranged.transform, settings)[0] for own in groups.values())


def _slices(reader: Reader, files: list[SourceFile], staging: Staging) -> Iterator[Slice[Any]]:
    items = (FilePiece(file, piece) for file in files for piece in reader.pieces(file))
    for number, item in enumerate(items):
        (read,) = reduce_pieces(reader, staging, [item])
        _refuse({item.file.name: read.reason} if read.reason else {})
        for position, each in enumerate(read.slices):
            yield replace(each, file=item.file.name, key=f"{number}.{position}", url=staging.url(read.blob))


def _refuse(rejects: dict[str, str]) -> None:
    if rejects:
        raise MillsightError(f"{min(rejects)} cannot be used: {rejects[min(rejects)]}")


@contextmanager
def _in_memory() -> Iterator[Staging]:
    filesystem, path = storage.locate(folder := f"memory://{uuid.uuid4().hex}")
    try:
        yield Staging(folder)
    finally:
        with suppress(FileNotFoundError):
            filesystem.rm(path, recursive=True)
