"""The commands, as Python calls. Keywords are the settings of the plant's file, which they override.

With no folders, a call works on each source that the plant's file names. Imports wait until they are needed, so that
``--help`` is quick.
"""

from __future__ import annotations  # or `inspect.signature` would need the names that load lazily

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import wraps
from inspect import signature
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from millsight.errors import UsageError, plain_errors

if TYPE_CHECKING:
    import polars as pl
    from pydantic import BaseModel

    from millsight.artifacts.artifact import Artifact
    from millsight.config.settings import FitSettings
    from millsight.outcome import Outcome
    from millsight.training.model import Model

type Folder = str | Path | None
"""A path or an fsspec URL."""


class Table(Protocol):
    """A pandas, Polars or Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


def _taking_tables[**P, R](command: Callable[P, R]) -> Callable[P, R]:
    """Let a table in memory stand for any file that the command reads."""

    @wraps(command)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        with ExitStack() as files:

            def as_path(name: str, value: Any) -> Any:
                if not hasattr(value, "__arrow_c_stream__") and not hasattr(value, "collect_schema"):
                    if name in _READ and not isinstance(value, str | PathLike | None):
                        raise UsageError(f"{name} must be a path, or a pandas, Polars or Arrow table.")
                    return value
                if name not in _READ or (name, command.__name__) == ("labels", "label"):
                    raise UsageError(f"{name} cannot be a table.")
                from millsight.readers.frames import as_file

                return files.enter_context(as_file(value, _READ[name]))

            bound = signature(command).bind(*arguments, **keywords)
            paths = list(map(as_path, bound.arguments, arguments, strict=False))
            return command(*paths, **{name: as_path(name, value) for name, value in keywords.items()})

    return call


_READ = {"source": "table", "path": "table", "start_from": "labels"} | {
    name: name for name in ("labels", "measurements", "tool_changes")
}
"""The parameters that name a file to read, with what a table in its place is called."""


@plain_errors()
@_taking_tables
def preprocess(
    task: str | None = None,
    source: Folder | Table = None,
    dataset: Folder = None,
    *,
    prune: bool = False,
    **settings: Any,
) -> Outcome:
    """Turn raw cuts (``wear``) or power logs (``state``) into a dataset.

    An existing dataset refuses to lose over a tenth of its files, unless ``prune`` is true.
    """
    from millsight.config.settings import PreprocessSettings
    from millsight.pipelines.catalog import refuse_unused, task_named
    from millsight.pipelines.preprocess import preprocess as run

    if task or source:
        task_named(str(task))
    calls = _calls(PreprocessSettings, settings, task, source=source, dataset=dataset)
    refuse_unused(_given(settings), {task or each.task for each in calls})
    return _outcome(
        [run(task or each.task, each.at["source"], each.at["dataset"], each.settings, prune=prune) for each in calls]
    )


@plain_errors()
def train(dataset: Folder = None, model: Folder = None, **settings: Any) -> Outcome:
    """Fit a model, and test it on the groups in ``holdout``. ``start_from`` is the option ``--from``."""
    from millsight.config.settings import TrainSettings
    from millsight.pipelines.train import train as run

    return _fit(run, TrainSettings, settings, dataset=dataset, model=model)


@plain_errors()
def evaluate(dataset: Folder = None, out: Folder = None, **settings: Any) -> Outcome:
    """Cross-validate architectures by tool or machine."""
    from millsight.config.settings import EvaluateSettings
    from millsight.pipelines.evaluate import evaluate as run

    return _fit(run, EvaluateSettings, settings, dataset=dataset, evaluation=out)


@plain_errors()
def tune(dataset: Folder = None, out: Folder = None, **settings: Any) -> Outcome:
    """Search hyperparameters, and refit the winner into ``OUT/model``."""
    from millsight.config.settings import TuneSettings
    from millsight.pipelines.tune import tune as run

    return _fit(run, TuneSettings, settings, dataset=dataset, sweep=out)


@plain_errors()
@_taking_tables
def score(
    model: Folder = None,
    source: Folder | Table = None,
    results: Folder = None,
    *,
    prune: bool = False,
    report: bool | None = None,
    **settings: Any,
) -> Outcome:
    """Turn raw files into answers, and add them to the history in ``results``. ``report`` writes its page too.

    The model ``"auto"`` is built in, and needs no labels: it tells off, idle and working from power logs.
    With ``prune``, history that the source no longer holds is removed, within ``since``, ``until`` and ``machine``.
    The model is measured only against ``labels`` or a ``status_column`` given here, never the plant file's.
    """
    from millsight.artifacts.artifact import Artifact
    from millsight.config.settings import ScoreSettings
    from millsight.pipelines.catalog import refuse_unused
    from millsight.pipelines.score import score as run
    from millsight.vocabulary import AUTO

    options = _only_given_labels(settings) | {"report": report}
    is_auto = model == AUTO
    task = "state" if is_auto or any(settings.get(name) for name in ("since", "until", "machine")) else None
    calls = _calls(
        ScoreSettings, options, task, **({} if is_auto else {"model": model}), source=source, results=results
    )
    tasks: set[str] = (
        {"state"} if is_auto else {Artifact.open(each.at["model"], "model").manifest.task for each in calls}
    )
    refuse_unused(_given(settings), tasks)
    return _outcome(
        [
            run(
                AUTO if is_auto else each.at["model"], each.at["source"], each.at["results"], each.settings, prune=prune
            )
            for each in calls
        ]
    )


@plain_errors()
@_taking_tables
def label(source: str | Path | Table, labels: str | Path, *, review: bool = False, **settings: Any) -> Outcome:
    """Draft state labels for logs that have none and, with ``review``, write a page for correcting them."""
    from millsight.config.settings import LabelSettings
    from millsight.pipelines.label import label as run

    own = settings | {
        "labels": "",
        "status_column": "",
        "start_from": settings.get("start_from") or "",
    }  # not the plant file's
    (call,) = _calls(LabelSettings, own, None, source=source, labels=labels)
    return run(call.at["source"], call.at["labels"], call.settings, review=review)


@plain_errors()
def report(folder: Folder = None, *, since: object = None, until: object = None, config: Folder = None) -> Outcome:
    """Write ``FOLDER/report.html``.

    For a fleet's results, ``since`` and ``until`` choose a period, which is shown beside the one before it. They are
    dates or times, or their ISO 8601 text, in the plant's zone.
    """
    from millsight.artifacts.artifact import Artifact
    from millsight.config.plant import Plant
    from millsight.outcome import Outcome
    from millsight.report.page import write_report

    period = {name: str(moment) for name, moment in (("since", since), ("until", until)) if moment}
    calls = Plant(config).calls({"results": folder}, task="state" if period else None)
    return Outcome(files=[write_report(Artifact.open(at["results"]), **period) for _, at in calls])


@plain_errors()
def export(folder: str | Path, out: str | Path) -> Outcome:
    """Write an output's tables as CSV, and a dataset's scalograms as the state paper's images."""
    from millsight.artifacts.artifact import Artifact
    from millsight.filesystems.storage import absolute
    from millsight.outcome import Outcome
    from millsight.report.export import export as run

    return Outcome(files=run(Artifact.open(absolute(folder)), absolute(out)))


@plain_errors()
@_taking_tables
def inspect(path: str | Path | Table, *, at: str | None = None, **settings: Any) -> Outcome:
    """Say what a raw file, a folder or an output is or, with ``machine`` and ``at``, what a machine was doing."""
    from millsight.config.settings import InspectSettings
    from millsight.report.inspection import inspect as run

    (call,) = _calls(InspectSettings, settings, None, source=path)
    return run(call.at["source"], call.settings, at=at, given=set(_given(settings)))


@plain_errors()
def simulate(kind: Literal["cutters", "fleet"], out: str | Path, **sizes: Any) -> Outcome:
    """Write simulated cutters in PHM2010's format, or a labelled fleet's power logs."""
    from millsight.filesystems.storage import absolute
    from millsight.outcome import Outcome
    from millsight.simulate.cutters import write_cutters
    from millsight.simulate.fleet import write_fleet

    if kind not in ("cutters", "fleet"):
        raise UsageError(f"Simulate cutters or a fleet, not {kind!r}.")
    (write_cutters if kind == "cutters" else write_fleet)(absolute(out), **sizes)
    return Outcome(files=[absolute(out)])


@plain_errors()
def demo(out: str | Path = "demo", *, papers: bool = False) -> Outcome:
    """Simulate both kinds of data, and take each to a report. ``papers`` trains the two papers' networks."""
    from millsight.pipelines.demo import demonstrate

    return demonstrate(out, papers=papers)


@plain_errors()
def load(model: str | Path) -> Predictor:
    """Open a trained model, to answer from tables in memory."""
    from millsight.filesystems.storage import absolute
    from millsight.pipelines.predict import load as run

    return Predictor(run(absolute(model)))


@dataclass(frozen=True)
class Predictor:
    """What ``load`` gives."""

    _model: Model = field(repr=False)

    @plain_errors()
    @_taking_tables
    def predict(self, source: str | Path | Table, **settings: Any) -> pl.DataFrame:
        """The rows of ``cuts`` or ``intervals`` that ``score`` would give for this source alone. Nothing is kept.

        Keywords are those of ``score``, such as ``measurements``.
        """
        from millsight.config.settings import ScoreSettings
        from millsight.pipelines.catalog import refuse_unused
        from millsight.pipelines.predict import predict as run

        refuse_unused(_given(settings), {self._model.info.task})
        (call,) = _calls(ScoreSettings, _only_given_labels(settings), None, source=source)
        return run(self._model, call.at["source"], call.settings)


@dataclass(frozen=True)
class _Call[S: "BaseModel"]:
    """A command's work on one source."""

    at: dict[str, str]
    """Its folders, by their roles."""
    settings: S
    task: str
    """Empty unless the plant's file names the source."""


def _calls[S: "BaseModel"](
    kind: type[S], options: dict[str, Any], task: str | None, /, **folders: Any
) -> list[_Call[S]]:
    from millsight.config.plant import Plant

    plant = Plant(options.get("config"))
    return [
        _Call(
            at,
            plant.settings(kind, name, _given(options)),
            plant.file.sources[name].task if name else "",
        )
        for name, at in plant.calls(folders, task=task)
    ]


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and name != "config"}


def _only_given_labels(options: dict[str, Any]) -> dict[str, Any]:
    """The plant file's labels are for training."""
    return options | {name: options.get(name) or "" for name in ("labels", "status_column")}


def _fit(
    pipeline: Callable[..., Artifact], kind: type[FitSettings], options: dict[str, Any], **folders: Folder
) -> Outcome:
    from millsight.pipelines.catalog import refuse_unused_in_fitting

    calls = _calls(kind, options, None, **folders)
    refuse_unused_in_fitting(_given(options), [(each.at["dataset"], each.settings) for each in calls])
    return _outcome([pipeline(*(each.at[role] for role in folders), each.settings) for each in calls])


def _outcome(outputs: Sequence[Artifact | Outcome]) -> Outcome:
    from millsight.outcome import Outcome

    return sum((each if isinstance(each, Outcome) else Outcome.of(each) for each in outputs), Outcome())
