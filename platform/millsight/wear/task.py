"""The wear task, as the stages see it. A unit is one tool."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from natsort import natsorted

from millsight.arrays import Ints, Weights
from millsight.errors import UsageError
from millsight.files.slices import Slice
from millsight.files.sources import SourceFile
from millsight.learning.learners import concatenate
from millsight.learning.metrics import confusion
from millsight.learning.model import Model
from millsight.settings import Settings
from millsight.task import Arrangement, Probe, Survey, Tables, Transform, Unit
from millsight.vocabulary import STAGES
from millsight.wear import cuts, gauge, labels, life, samples
from millsight.wear.architectures import ARCHITECTURES
from millsight.wear.cuts import WearTransform
from millsight.wear.history import History
from millsight.wear.labels import Cut
from millsight.wear.views import Windows

_CUT_COST = 50_000
_ATTENDED_SAMPLES = 64


class Wear:
    classes: tuple[str, ...] = STAGES
    groups = "tools"
    answers = "cuts"
    architectures = ARCHITECTURES
    paper: tuple[str, ...] = ("cca-cnn", "se-cnn", "cnn")

    def survey(self, files: list[SourceFile], settings: Settings, fixed: Transform | None, probe: Probe) -> Survey:
        if settings.since or settings.until or settings.machine:
            raise UsageError("--since, --until and --machine choose among power logs. For cuts, name a tool's folder.")
        return cuts.survey(files, settings, WearTransform(**fixed) if fixed else None, probe)

    def arrange(
        self, source: str, files: list[SourceFile], slices: list[Slice], settings: Settings, fixed: Transform | None
    ) -> Arrangement:
        transform = WearTransform(**fixed) if fixed else _transform(slices[0], settings)
        arranged = Arrangement(transform.model_dump(mode="json"))
        named = labels.identify(source, [file.name for file in files if not labels.is_wear_table(file.name)])
        places = [(piece, row, cut) for piece in slices for row, cut in enumerate(_cuts_in(piece, named))]
        found = [cut for _, _, cut in places]
        if settings.labels and not labels.is_wear_table(settings.labels):
            found, mentioned = labels.from_file(found, settings.labels)
            arranged.counts["labels_without_a_file"] = len(mentioned - named.keys())
        elif settings.labels or not fixed:
            found = labels.from_wear_tables(found, settings.labels or source, files)

        tools: dict[str, dict[int, tuple[Slice, int, Cut]]] = defaultdict(dict)
        for (piece, row, _), cut in zip(places, found, strict=True):
            if cut.stage < 0:
                cut = replace(cut, stage=labels.stage_of_wear(cut.wear_um, limit_um=transform.wear_limit_um))
            first = tools[cut.tool].setdefault(cut.cut, (piece, row, cut))[2]
            if first is not cut and "cuts" in piece.facts:
                arranged.counts["rows_incomplete_or_repeated"] += 1
            elif first is not cut:
                arranged.rejects[cut.file] = f"is cut {cut.cut} of {cut.tool}, and so is {first.file}"
        for tool in natsorted(tools):
            pieces, rows, ordered = zip(*(tools[tool][number] for number in sorted(tools[tool])), strict=True)
            arranged.units.append(
                Unit(tool, list(pieces), list(zip(rows, ordered, strict=True)), _CUT_COST * len(rows))
            )
            arranged.counts.update(tools=1, cuts=len(rows), cuts_labelled=sum(cut.stage >= 0 for cut in ordered))
        return arranged

    def assemble(self, unit: Unit, transform: Transform) -> list[History]:
        loaded = {key: piece.load() for key, piece in {piece.key: piece for piece in unit.slices}.items()}
        arrays = [loaded[piece.key] for piece in unit.slices]
        rows, ordered = zip(*unit.about, strict=True)
        statistics = np.stack([np.atleast_2d(each["statistics"])[row] for each, row in zip(arrays, rows, strict=True)])
        stored = _names(unit.slices[0])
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
        if not (method := model.architecture.view.gauge):
            return {}
        histories = [replace(history, windows=[]) for history in recordings]
        limit_um = model.card.transform["wear_limit_um"]
        return gauge.fit_gauge(histories, method=method, limit_um=limit_um, seed=model.card.recipe.seed)

    def illustrate(self, parts: Callable[[str], Iterator[pl.DataFrame]], model: Model) -> Tables:
        view = model.architecture.view
        if not isinstance(view, Windows):
            return {}
        from millsight.wear.attention import mean_attention

        quota, rng = np.full(len(STAGES), _ATTENDED_SAMPLES), np.random.default_rng(0)
        labelled = (rows for rows in parts("samples") if rows["stage"].count())
        drawn = [view.draw(rows, model.card, quota, rng) for rows in labelled]
        return mean_attention(model, concatenate(drawn))

    def predict(self, recordings: list[History], model: Model, settings: Settings, *, budget: int | None) -> Tables:
        (history,), view = recordings, model.architecture.view
        probabilities = view.classify(history, model.card, model.classify)
        limit_um = _limit(model.card.transform, settings)
        estimates = gauge.estimate(model.calibration, history, method=view.gauge or "counting", limit_um=limit_um)
        rows = {
            "file": history.files,
            "tool": history.tool,
            "cut": history.cuts,
            "stage": probabilities.argmax(1),
            "confidence": probabilities.max(1).astype(np.float64),
        }
        truth = {"label": history.stages, "measured_um": pl.Series(history.wear_um, nan_to_null=True)}
        return {"cuts": pl.DataFrame(rows | estimates.to_dict() | truth)}

    def answer(self, predictions: Tables, transform: Transform, settings: Settings) -> tuple[Tables, dict[str, Any]]:
        rows = predictions["cuts"]
        measured = rows.drop_nulls(["measured_um", "wear_um"])
        tally = {
            "confusion": confusion(rows["label"].to_numpy(), rows["stage"].to_numpy(), classes=len(STAGES)),
            "measured_cuts": len(measured),
            "wear_error_um": (measured["wear_um"] - measured["measured_um"]).abs().sum(),
            "covered_cuts": measured["measured_um"].is_between(measured["wear_low_um"], measured["wear_high_um"]).sum(),
        }
        names = pl.col("stage", "label").replace_strict(dict(enumerate(STAGES)), default=None, return_dtype=pl.String)
        return {"cuts": rows.with_columns(names)}, tally

    def conclude(self, table: Callable[[str], pl.DataFrame], transform: Transform, settings: Settings) -> Tables:
        return {"tools": life.tool_table(table("cuts"), limit_um=_limit(transform, settings))}


def _limit(transform: Transform, settings: Settings) -> float:
    return settings.wear_limit_um or float(transform["wear_limit_um"])


def _channels(piece: Slice) -> tuple[str, ...]:
    return tuple(piece.facts.get("channels", ()))


def _names(piece: Slice) -> tuple[str, ...]:
    return tuple(piece.facts.get("names") or cuts.statistic_names(_channels(piece)))


def _transform(piece: Slice, settings: Settings) -> WearTransform:
    limit = settings.model_dump(include={"wear_limit_um"}, exclude_none=True)
    return WearTransform(names=_names(piece), channels=_channels(piece), window=piece.facts.get("window", 0), **limit)


def _cuts_in(piece: Slice, named: dict[str, Cut]) -> list[Cut]:
    if "cuts" not in piece.facts:
        return [named[piece.file]]
    numbers = piece.facts["cuts"]
    wear = piece.facts.get("wear_um", [None] * len(numbers))
    return [Cut(piece.file, piece.facts["tool"], *cut) for cut in zip(numbers, wear, strict=True)]


TASK = Wear()
