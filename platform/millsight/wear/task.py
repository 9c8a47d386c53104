"""The wear task, as the pipelines see it. A unit is one tool."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Literal, cast

import numpy as np
import polars as pl

from millsight.arrays import Ints, Weights, concatenate
from millsight.artifacts import parts
from millsight.artifacts.artifact import Artifact
from millsight.artifacts.slices import Slice, load
from millsight.config.architectures import WearForestConfig
from millsight.config.settings import AnswerSettings, PreprocessSettings, SourceSettings
from millsight.errors import UsageError
from millsight.readers.sources import SourceFile
from millsight.tasks.history import Scoring
from millsight.tasks.work import Arrangement, Probe, Survey, Tables, Transform, WorkItem
from millsight.training.architecture import Architecture
from millsight.training.metrics import Tally, confusion
from millsight.training.model import Model
from millsight.vocabulary import STAGES
from millsight.wear.answers.estimates import BY_WEAR, WORKINGS, estimates
from millsight.wear.answers.judging import tool_scores
from millsight.wear.arranging import arrange
from millsight.wear.history.recorder import WearRecorder
from millsight.wear.history.records import ToolItem
from millsight.wear.models import novelty, regression
from millsight.wear.models.architectures import ARCHITECTURES
from millsight.wear.models.blending import named
from millsight.wear.models.views import Windows
from millsight.wear.signals import samples
from millsight.wear.signals.cuts import CutInfo, WearTransform
from millsight.wear.signals.labels import is_staged_by_wear, refuse_leak
from millsight.wear.signals.survey import survey
from millsight.wear.signals.tool import History
from millsight.wear.signals.upkeep import Upkeep, of_tools

_ATTENDED_SAMPLES = 64


class Wear:
    name: Literal["wear", "state"] = "wear"
    groups = "tools"
    answers = "cuts"
    architectures = ARCHITECTURES
    paper: tuple[str, ...] = ("cca-cnn", "se-cnn", "cnn")

    def survey(
        self, files: list[SourceFile], settings: SourceSettings, fixed: Transform | None, probe: Probe
    ) -> Survey:
        if settings.since or settings.until or settings.machine:
            raise UsageError(
                "--since, --until and --machine choose among power logs, so leave them out for cuts. To see one tool "
                "alone, give its folder as SOURCE and a new folder for the output."
            )
        return survey(files, PreprocessSettings.of(settings), WearTransform(**fixed) if fixed else None, probe)

    def arrange(
        self,
        source: str,
        files: list[SourceFile],
        slices: list[Slice[CutInfo]],
        settings: SourceSettings,
        fixed: Transform | None,
    ) -> Arrangement:
        return arrange(source, files, slices, settings, WearTransform(**fixed) if fixed else None)

    def informed(self, arranged: Arrangement) -> list[WorkItem]:
        units = cast("list[ToolItem]", arranged.units)
        given = of_tools(arranged.known, [unit.group for unit in units])
        return [replace(unit, upkeep=unit.upkeep.updated(given.get(unit.group, Upkeep()))) for unit in units]

    def conflicts(self, unit: WorkItem, transform: Transform) -> dict[str, str]:
        """Two files for one cut are told apart when they are arranged."""
        return {}

    def assemble(self, unit: WorkItem, transform: Transform) -> list[History]:
        distinct = {piece.key: piece for piece in unit.slices}
        loaded = dict(zip(distinct, load(list(distinct.values())), strict=True))
        arrays = [loaded[piece.key] for piece in unit.slices]
        names, cuts = list(transform["names"]), unit.about
        order = [unit.slices[0].info.statistics.index(name) for name in names] if cuts else []
        rows = [np.atleast_2d(each["statistics"])[cut.row, order] for each, cut in zip(arrays, cuts, strict=True)]
        history = History(
            tool=unit.group,
            files=[cut.file for cut in cuts],
            cuts=np.array([cut.cut for cut in cuts], np.int64),
            names=names,
            statistics=np.array(rows).reshape(-1, len(names)),
            windows=[each["windows"] for each in arrays if "windows" in each],
            wear_um=np.array([cut.wear_um for cut in cuts], np.float64),
            stages=np.array([cut.stage for cut in cuts], np.int64),
            conditions=WearTransform(**transform).conditions,
            upkeep=cast("ToolItem", unit).upkeep,
        )
        return [history]

    def store(self, recordings: list[History], transform: Transform) -> dict[str, tuple[pl.DataFrame, Ints]]:
        (history,) = recordings
        refuse_leak(history)
        counts = np.bincount(history.stages[history.stages >= 0], minlength=len(STAGES))
        return {"samples": (samples.to_table(history), counts)}

    def restore(self, rows: pl.DataFrame, /, transform: Transform) -> list[History]:
        return [samples.from_table(rows, WearTransform(**transform))]

    def differences(self, model: Transform, dataset: Transform) -> list[str]:
        options = {"channels": f"--columns {','.join(model['channels'])}", "window": f"--window {model['window']}"}
        return [option for name, option in options.items() if model[name] != dataset[name]]

    def is_measured(self, dataset: Artifact, architecture: Architecture) -> bool:
        counts = (parts.read(dataset, part, ["wear_um"])["wear_um"].count() for part in dataset.parts("samples"))
        return bool(architecture.view.regression) and any(
            n >= regression.FEWEST_MEASUREMENTS for n in accumulate(counts)
        )

    def calibrate(self, recordings: Iterator[History], model: Model) -> Weights:
        histories = [replace(history, windows=[]) for history in recordings]
        weights: Weights = {}
        transform, config = WearTransform(**model.info.transform), WearForestConfig.of(model.info.config)
        if method := model.info.view.regression:
            weights = regression.fit_regression(histories, method=method, config=config)
        if weights and all(is_staged_by_wear(history, transform.wear_limit_um) for history in histories):
            weights[BY_WEAR] = np.ones(1)
        if method == "counting":  # it reads no signals
            return weights
        return weights | named(novelty.NAME, novelty.fit(histories, latest_start=transform.latest_start))

    def illustrate(self, tables: Callable[[str], Iterator[pl.DataFrame]], /, model: Model) -> Tables:
        view = model.info.view
        if not isinstance(view, Windows):
            return {}
        from millsight.wear.models.attention import mean_attention

        quota, rng = np.full(len(STAGES), _ATTENDED_SAMPLES), np.random.default_rng(0)
        labelled = (rows for rows in tables("samples") if rows["stage"].count())
        drawn = [view.draw(rows, model.info, quota, rng) for rows in labelled]
        return mean_attention(model, concatenate(drawn))

    def predict(
        self, recordings: list[History], model: Model, settings: AnswerSettings, *, budget: int | None
    ) -> pl.DataFrame:
        (history,) = recordings
        return estimates(history, model, limit_um=WearTransform(**model.info.transform).limit_um(settings))

    def answer(
        self, rows: pl.DataFrame, /, transform: Transform, settings: AnswerSettings
    ) -> tuple[pl.DataFrame, Tally]:
        tested = rows.filter(~pl.col("is_given"))
        stages = confusion(tested["label"].to_numpy(), tested["stage"].to_numpy(), classes=len(STAGES))
        names = pl.col("stage", "label").replace_strict(dict(enumerate(STAGES)), default=None, return_dtype=pl.String)
        return rows.with_columns(names).drop(WORKINGS), Tally(stages, tool_scores(rows))

    def recorder(self, scoring: Scoring) -> WearRecorder:
        return WearRecorder(self, scoring)
