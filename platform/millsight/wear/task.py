"""The wear task, as the pipelines see it. A unit is one tool."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl
from natsort import natsorted

from millsight.arrays import Ints, Weights, concatenate
from millsight.artifacts.slices import Slice, load
from millsight.config.settings import AnswerSettings, PreprocessSettings, SourceSettings
from millsight.errors import UsageError
from millsight.readers.sources import SourceFile
from millsight.tasks.history import Scoring
from millsight.tasks.work import Arrangement, Probe, Survey, Tables, Transform, WorkItem
from millsight.training.metrics import Tally, confusion
from millsight.training.model import Model
from millsight.vocabulary import STAGES
from millsight.wear.history import records
from millsight.wear.history.recorder import WearRecorder
from millsight.wear.models import novelty, regression
from millsight.wear.models.architectures import ARCHITECTURES
from millsight.wear.models.blending import named, part
from millsight.wear.models.views import Windows
from millsight.wear.signals import cuts, labels, samples
from millsight.wear.signals.cuts import CutInfo, WearTransform
from millsight.wear.signals.labels import Cut
from millsight.wear.signals.tool import History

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
        return cuts.survey(files, PreprocessSettings.of(settings), WearTransform(**fixed) if fixed else None, probe)

    def arrange(
        self,
        source: str,
        files: list[SourceFile],
        slices: list[Slice[CutInfo]],
        settings: SourceSettings,
        fixed: Transform | None,
    ) -> Arrangement:
        transform = WearTransform(**fixed) if fixed else _transform(slices[0].info, settings)
        names = [file.name for file in files if not labels.is_wear_table(file.name)]
        digests = {piece.file: piece.info.digest for piece in slices if not piece.info.cuts}
        by_name, rejects, notes = labels.identify(source, names, digests)
        arranged = Arrangement(transform.model_dump(mode="json"), rejects=rejects, notes=notes)
        arranged.copies = digests.keys() - by_name.keys() - rejects.keys()
        places = [(piece, cut) for piece in slices for cut in _cuts_in(piece, by_name)]
        if not places:
            return arranged
        found = [cut for _, cut in places]
        if settings.labels and not labels.is_wear_table(settings.labels):
            plain, (found, mentioned) = found, labels.from_file(found, settings.labels)
            arranged.counts["labels_without_a_file"] = len(mentioned - set(names))
            arranged.notes += [] if fixed else _renumbering_notes(plain, found)
        elif settings.labels or not fixed:
            found = labels.from_wear_tables(found, settings.labels or source, files)

        tools: dict[str, dict[int, tuple[Slice[CutInfo], Cut]]] = defaultdict(dict)
        for (piece, _), cut in zip(places, found, strict=True):
            if cut.stage < 0:
                cut = replace(cut, stage=labels.stage_of_wear(cut.wear_um, limit_um=transform.wear_limit_um))
            first = tools[cut.tool].setdefault(cut.cut, (piece, cut))[1]
            if first is not cut and cut.in_table:
                arranged.counts["rows_incomplete_or_repeated"] += 1
            elif first is not cut and first.digest == cut.digest:
                arranged.copies.add(cut.file)
            elif first is not cut:
                arranged.rejects[cut.file] = f"is cut {cut.cut} of {cut.tool}, and so is {first.file}"
        for tool in natsorted(tools):
            own = [tools[tool][number] for number in sorted(tools[tool])]
            arranged.units.append(records.unit_of(tool, own))
            arranged.counts.update(tools=1, cuts=len(own), cuts_labelled=sum(cut.stage >= 0 for _, cut in own))
        arranged.counts["files_repeated"] = len(arranged.copies)
        if not fixed:
            start = novelty.latest_start([(min(numbers), max(numbers)) for numbers in tools.values()])
            arranged.transform["latest_start"] = start
        return arranged

    def conflicts(self, unit: WorkItem, transform: Transform) -> dict[str, str]:
        """Two files for one cut are told apart when they are arranged."""
        return {}

    def assemble(self, unit: WorkItem, transform: Transform) -> list[History]:
        distinct = {piece.key: piece for piece in unit.slices}
        loaded = dict(zip(distinct, load(list(distinct.values())), strict=True))
        arrays = [loaded[piece.key] for piece in unit.slices]
        rows, ordered = [cut.row for cut in unit.about], unit.about
        statistics = np.stack([np.atleast_2d(each["statistics"])[row] for each, row in zip(arrays, rows, strict=True)])
        stored = _names(unit.slices[0].info)
        history = History(
            tool=unit.group,
            files=[cut.file for cut in ordered],
            cuts=np.array([cut.cut for cut in ordered]),
            names=list(transform["names"]),
            statistics=statistics[:, [stored.index(name) for name in transform["names"]]],
            windows=[each["windows"] for each in arrays if "windows" in each],
            wear_um=np.array([cut.wear_um for cut in ordered], np.float64),
            stages=np.array([cut.stage for cut in ordered]),
        )
        return [history]

    def store(self, recordings: list[History], transform: Transform) -> dict[str, tuple[pl.DataFrame, Ints]]:
        (history,) = recordings
        counts = np.bincount(history.stages[history.stages >= 0], minlength=len(STAGES))
        return {"samples": (samples.to_table(history), counts)}

    def restore(self, rows: pl.DataFrame, /, transform: Transform) -> list[History]:
        return [samples.from_table(rows, WearTransform(**transform))]

    def differences(self, model: Transform, dataset: Transform) -> list[str]:
        options = {"channels": f"--columns {','.join(model['channels'])}", "window": f"--window {model['window']}"}
        return [option for name, option in options.items() if model[name] != dataset[name]]

    def calibrate(self, recordings: Iterator[History], model: Model) -> Weights:
        histories = [replace(history, windows=[]) for history in recordings]
        method = model.info.view.regression
        weights = regression.fit_regression(histories, method=method, seed=model.info.config.seed) if method else {}
        if method == "counting":  # it reads no signals
            return weights
        return weights | named("familiar", novelty.fit(histories, latest_start=_latest_start(model)))

    def illustrate(self, parts: Callable[[str], Iterator[pl.DataFrame]], model: Model) -> Tables:
        view = model.info.view
        if not isinstance(view, Windows):
            return {}
        from millsight.wear.models.attention import mean_attention

        quota, rng = np.full(len(STAGES), _ATTENDED_SAMPLES), np.random.default_rng(0)
        labelled = (rows for rows in parts("samples") if rows["stage"].count())
        drawn = [view.draw(rows, model.info, quota, rng) for rows in labelled]
        return mean_attention(model, concatenate(drawn))

    def predict(
        self, recordings: list[History], model: Model, settings: AnswerSettings, *, budget: int | None
    ) -> pl.DataFrame:
        (history,), view = recordings, model.info.view
        seen = part("familiar", model.calibration)
        history = novelty.with_baseline(seen, history, latest_start=_latest_start(model))
        foreign = novelty.is_foreign(seen, history)
        probabilities = view.classify(history, model.info, model.classify)
        limit_um = WearTransform(**model.info.transform).limit_um(settings)
        estimates = regression.estimate(
            model.calibration, history, method=view.regression or "counting", limit_um=limit_um
        )
        estimates = estimates.select(pl.when(pl.Series(~foreign)).then(pl.all()).name.keep())
        rows = {
            "file": history.files,
            "tool": history.tool,
            "cut": history.cuts,
            "stage": probabilities.argmax(1),
            "confidence": np.where(foreign, 0, probabilities.max(1)).astype(np.float64),
        }
        truth = {"label": history.stages, "measured_um": pl.Series(history.wear_um, nan_to_null=True)}
        return pl.DataFrame(rows | estimates.to_dict() | truth)

    def answer(
        self, rows: pl.DataFrame, /, transform: Transform, settings: AnswerSettings
    ) -> tuple[pl.DataFrame, Tally]:
        measured = rows.drop_nulls(["measured_um", "wear_um"])
        tally = Tally(
            confusion(rows["label"].to_numpy(), rows["stage"].to_numpy(), classes=len(STAGES)),
            measured_cuts=len(measured),
            wear_error_um=float((measured["wear_um"] - measured["measured_um"]).abs().sum()),
            cuts_with_interval=measured["wear_high_um"].count(),
            covered_cuts=int(
                measured["measured_um"].is_between(measured["wear_low_um"], measured["wear_high_um"]).sum()
            ),
        )
        names = pl.col("stage", "label").replace_strict(dict(enumerate(STAGES)), default=None, return_dtype=pl.String)
        return rows.with_columns(names), tally

    def recorder(self, scoring: Scoring) -> WearRecorder:
        return WearRecorder(self, scoring)


def _latest_start(model: Model) -> int:
    return WearTransform(**model.info.transform).latest_start


def _renumbering_notes(plain: list[Cut], labelled: list[Cut]) -> list[str]:
    changed = [
        f"The labels make {new.file} cut {new.cut}, where its name makes it cut {old.cut}. "
        "Score with labels that number the cuts in the same way, or put those numbers in the file names."
        for old, new in zip(plain, labelled, strict=True)
        if old.cut != new.cut
    ]
    return changed[:1]


def _names(info: CutInfo) -> tuple[str, ...]:
    return info.names or cuts.statistic_names(info.channels)


def _transform(info: CutInfo, settings: SourceSettings) -> WearTransform:
    limit = settings.model_dump(include={"wear_limit_um"}, exclude_none=True)
    return WearTransform(names=_names(info), channels=info.channels, window=info.window, **limit)


def _cuts_in(piece: Slice[CutInfo], by_name: dict[str, Cut]) -> list[Cut]:
    return piece.info.cuts or ([by_name[piece.file]] if piece.file in by_name else [])
