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
from millsight.files.slices import Slice, load
from millsight.files.sources import SourceFile
from millsight.history import Scoring
from millsight.learning.learners import concatenate
from millsight.learning.metrics import confusion
from millsight.learning.model import Model
from millsight.settings import Settings
from millsight.task import Arrangement, Probe, Survey, Tables, Transform, Unit
from millsight.vocabulary import STAGES
from millsight.wear import cuts, familiar, gauge, labels, records, samples
from millsight.wear.architectures import ARCHITECTURES
from millsight.wear.blending import named, part
from millsight.wear.cuts import WearTransform
from millsight.wear.history import History
from millsight.wear.labels import Cut
from millsight.wear.recorder import WearRecorder
from millsight.wear.views import Windows

_ATTENDED_SAMPLES = 64


class Wear:
    classes: tuple[str, ...] = STAGES
    groups = "tools"
    answers = "cuts"
    architectures = ARCHITECTURES
    paper: tuple[str, ...] = ("cca-cnn", "se-cnn", "cnn")

    def survey(self, files: list[SourceFile], settings: Settings, fixed: Transform | None, probe: Probe) -> Survey:
        if settings.since or settings.until or settings.machine:
            raise UsageError(
                "--since, --until and --machine choose among power logs, so leave them out for cuts. To see one tool "
                "alone, give its folder as SOURCE and a new folder for the output."
            )
        return cuts.survey(files, settings, WearTransform(**fixed) if fixed else None, probe)

    def arrange(
        self, source: str, files: list[SourceFile], slices: list[Slice], settings: Settings, fixed: Transform | None
    ) -> Arrangement:
        transform = WearTransform(**fixed) if fixed else _transform(slices[0], settings)
        names = [file.name for file in files if not labels.is_wear_table(file.name)]
        digests = {piece.file: piece.facts["digest"] for piece in slices if "cuts" not in piece.facts}
        by_name, rejects, notes = labels.identify(source, names, digests)
        arranged = Arrangement(transform.model_dump(mode="json"), rejects=rejects, notes=notes)
        arranged.copies = digests.keys() - by_name.keys() - rejects.keys()
        places = [(piece, row, cut) for piece in slices for row, cut in enumerate(_cuts_in(piece, by_name))]
        if not places:
            return arranged
        found = [cut for _, _, cut in places]
        if settings.labels and not labels.is_wear_table(settings.labels):
            plain, (found, mentioned) = found, labels.from_file(found, settings.labels)
            arranged.counts["labels_without_a_file"] = len(mentioned - set(names))
            arranged.notes += [] if fixed else _renumbering_notes(plain, found)
        elif settings.labels or not fixed:
            found = labels.from_wear_tables(found, settings.labels or source, files)

        tools: dict[str, dict[int, tuple[Slice, int, Cut]]] = defaultdict(dict)
        for (piece, row, _), cut in zip(places, found, strict=True):
            if cut.stage < 0:
                cut = replace(cut, stage=labels.stage_of_wear(cut.wear_um, limit_um=transform.wear_limit_um))
            first = tools[cut.tool].setdefault(cut.cut, (piece, row, cut))[2]
            if first is not cut and "cuts" in piece.facts:
                arranged.counts["rows_incomplete_or_repeated"] += 1
            elif first is not cut and first.digest == cut.digest:
                arranged.copies.add(cut.file)
            elif first is not cut:
                arranged.rejects[cut.file] = f"is cut {cut.cut} of {cut.tool}, and so is {first.file}"
        for tool in natsorted(tools):
            own = [tools[tool][number] for number in sorted(tools[tool])]
            arranged.units.append(records.unit_of(tool, own))
            arranged.counts.update(tools=1, cuts=len(own), cuts_labelled=sum(cut.stage >= 0 for _, _, cut in own))
        arranged.counts["files_repeated"] = len(arranged.copies)
        if not fixed:
            start = familiar.latest_start([(min(numbers), max(numbers)) for numbers in tools.values()])
            arranged.transform["latest_start"] = start
        return arranged

    def conflicts(self, unit: Unit, transform: Transform) -> dict[str, str]:
        """Two files for one cut are told apart when they are arranged."""
        return {}

    def assemble(self, unit: Unit, transform: Transform) -> list[History]:
        distinct = {piece.key: piece for piece in unit.slices}
        loaded = dict(zip(distinct, load(list(distinct.values())), strict=True))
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
        histories = [replace(history, windows=[]) for history in recordings]
        method = model.architecture.view.gauge
        weights = gauge.fit_gauge(histories, method=method, seed=model.card.recipe.seed) if method else {}
        if method == "counting":  # it reads no signals
            return weights
        return weights | named("familiar", familiar.fit(histories, latest_start=_latest_start(model)))

    def illustrate(self, parts: Callable[[str], Iterator[pl.DataFrame]], model: Model) -> Tables:
        view = model.architecture.view
        if not isinstance(view, Windows):
            return {}
        from millsight.wear.attention import mean_attention

        quota, rng = np.full(len(STAGES), _ATTENDED_SAMPLES), np.random.default_rng(0)
        labelled = (rows for rows in parts("samples") if rows["stage"].count())
        drawn = [view.draw(rows, model.card, quota, rng) for rows in labelled]
        return mean_attention(model, concatenate(drawn))

    def predict(
        self, recordings: list[History], model: Model, settings: Settings, *, budget: int | None
    ) -> pl.DataFrame:
        (history,), view = recordings, model.architecture.view
        seen = part("familiar", model.calibration)
        history = familiar.with_baseline(seen, history, latest_start=_latest_start(model))
        foreign = familiar.is_foreign(seen, history)
        probabilities = view.classify(history, model.card, model.classify)
        limit_um = WearTransform(**model.card.transform).limit_um(settings)
        estimates = gauge.estimate(model.calibration, history, method=view.gauge or "counting", limit_um=limit_um)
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
        self, rows: pl.DataFrame, /, transform: Transform, settings: Settings
    ) -> tuple[pl.DataFrame, dict[str, Any]]:
        measured = rows.drop_nulls(["measured_um", "wear_um"])
        tally = {
            "confusion": confusion(rows["label"].to_numpy(), rows["stage"].to_numpy(), classes=len(STAGES)),
            "measured_cuts": len(measured),
            "wear_error_um": (measured["wear_um"] - measured["measured_um"]).abs().sum(),
            "cuts_with_interval": measured["wear_high_um"].count(),
            "covered_cuts": measured["measured_um"].is_between(measured["wear_low_um"], measured["wear_high_um"]).sum(),
        }
        names = pl.col("stage", "label").replace_strict(dict(enumerate(STAGES)), default=None, return_dtype=pl.String)
        return rows.with_columns(names), tally

    def recorder(self, scoring: Scoring) -> WearRecorder:
        return WearRecorder(self, scoring)


def _latest_start(model: Model) -> int:
    return WearTransform(**model.card.transform).latest_start


def _renumbering_notes(plain: list[Cut], labelled: list[Cut]) -> list[str]:
    changed = [
        f"The labels make {new.file} cut {new.cut}, where its name makes it cut {old.cut}. "
        "Score with labels that number the cuts in the same way, or put those numbers in the file names."
        for old, new in zip(plain, labelled, strict=True)
        if old.cut != new.cut
    ]
    return changed[:1]


def _channels(piece: Slice) -> tuple[str, ...]:
    return tuple(piece.facts.get("channels", ()))


def _names(piece: Slice) -> tuple[str, ...]:
    return tuple(piece.facts.get("names") or cuts.statistic_names(_channels(piece)))


def _transform(piece: Slice, settings: Settings) -> WearTransform:
    limit = settings.model_dump(include={"wear_limit_um"}, exclude_none=True)
    return WearTransform(names=_names(piece), channels=_channels(piece), window=piece.facts.get("window", 0), **limit)


def _cuts_in(piece: Slice, by_name: dict[str, Cut]) -> list[Cut]:
    if "cuts" not in piece.facts:
        return [by_name[piece.file]] if piece.file in by_name else []
    numbers = piece.facts["cuts"]
    wear = piece.facts.get("wear_um", [None] * len(numbers))
    rows = zip(numbers, wear, piece.facts["digests"], strict=True)
    tool = piece.facts["tool"]
    return [Cut(piece.file, tool, cut, wear_um, digest=digest, in_table=True) for cut, wear_um, digest in rows]


TASK = Wear()
