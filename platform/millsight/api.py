"""The commands, as Python calls. Keywords are the settings of the plant's file, which they override.

With no folders, a call works on each source that the plant's file names. Imports wait until they are needed, so that
``--help`` is quick.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from millsight.errors import UsageError, plain_errors

if TYPE_CHECKING:
    from millsight.files.stored import Stored
    from millsight.outcome import Outcome
    from millsight.settings import Settings

Folder: TypeAlias = str | Path | None
"""A path or an fsspec URL."""


@plain_errors()
def preprocess(
    task: str | None = None, source: Folder = None, dataset: Folder = None, *, prune: bool = False, **settings: Any
) -> Outcome:
    """Turn raw cuts (``wear``) or power logs (``state``) into a dataset.

    An existing dataset refuses to lose over a tenth of its files, unless ``prune`` is true.
    """
    from millsight.plant import Plant
    from millsight.stages.preprocess import preprocess as run
    from millsight.task import task_named

    if task or source:
        task_named(str(task))
    plant = Plant(settings.pop("config", None))
    outputs = [
        run(
            task or plant.file.sources[name or ""].task,
            at["source"],
            at["dataset"],
            plant.settings(name, settings),
            prune=prune,
        )
        for name, at in plant.calls({"source": source, "dataset": dataset}, task=task)
    ]
    return _outcome(outputs)


@plain_errors()
def train(dataset: Folder = None, model: Folder = None, **settings: Any) -> Outcome:
    """Fit a model, and test it on the groups in ``holdout``. ``start_from`` is the option ``--from``."""
    from millsight.stages.train import train as run

    return _run(run, settings, dataset=dataset, model=model)


@plain_errors()
def evaluate(dataset: Folder = None, out: Folder = None, **settings: Any) -> Outcome:
    """Cross-validate architectures by tool or machine."""
    from millsight.stages.evaluate import evaluate as run

    return _run(run, settings, dataset=dataset, evaluation=out)


@plain_errors()
def tune(dataset: Folder = None, out: Folder = None, **settings: Any) -> Outcome:
    """Search hyperparameters, and refit the winner into ``OUT/model``."""
    from millsight.stages.tune import tune as run

    return _run(run, settings, dataset=dataset, sweep=out)


@plain_errors()
def score(
    model: Folder = None, source: Folder = None, results: Folder = None, *, prune: bool = False, **settings: Any
) -> Outcome:
    """Turn raw files into answers, and add them to the history in ``results``.

    With ``prune``, history that the source no longer holds is removed, within ``since``, ``until`` and ``machine``.
    The model is measured only against ``labels`` given here, never the plant file's.
    """
    from millsight.stages.score import score as run

    options = settings | {"labels": settings.get("labels") or ""}
    task = "state" if any(settings.get(name) for name in ("since", "until", "machine")) else None
    return _run(partial(run, prune=prune), options, task, model=model, source=source, results=results)


@plain_errors()
def label(source: str | Path, labels: str | Path, *, review: bool = False, **settings: Any) -> Outcome:
    """Draft state labels for logs that have none and, with ``review``, write a page for correcting them."""
    from millsight.plant import Plant
    from millsight.stages.label import label as run

    plant = Plant(settings.pop("config", None))
    ((name, at),) = plant.calls({"source": source, "labels": labels})
    own = settings | {"labels": "", "start_from": settings.get("start_from") or ""}  # not the plant file's
    return run(at["source"], at["labels"], plant.settings(name, own), review=review)


@plain_errors()
def report(folder: Folder = None, *, config: Folder = None) -> Outcome:
    """Write ``FOLDER/report.html``."""
    from millsight.files.stored import Stored
    from millsight.outcome import Outcome
    from millsight.plant import Plant
    from millsight.report.page import write_report

    return Outcome(
        files=[write_report(Stored.open(at["results"])) for _, at in Plant(config).calls({"results": folder})]
    )


@plain_errors()
def export(folder: str | Path, out: str | Path) -> Outcome:
    """Write an output's tables as CSV, and a dataset's scalograms as the state paper's images."""
    from millsight.files.storage import absolute
    from millsight.files.stored import Stored
    from millsight.outcome import Outcome
    from millsight.report.export import export as run

    return Outcome(files=run(Stored.open(absolute(folder)), absolute(out)))


@plain_errors()
def inspect(path: str | Path, *, at: str | None = None, **settings: Any) -> Outcome:
    """Say what a raw file, a folder or an output is or, with ``machine`` and ``at``, what a machine was doing."""
    from millsight.plant import Plant
    from millsight.report.inspection import inspect as run

    plant = Plant(settings.pop("config", None))
    ((name, folders),) = plant.calls({"source": path})
    return run(folders["source"], plant.settings(name, settings), at=at)


@plain_errors()
def simulate(kind: Literal["cutters", "fleet"], out: str | Path, **sizes: Any) -> Outcome:
    """Write simulated cutters in PHM2010's format, or a labelled fleet's power logs."""
    from millsight.files.storage import absolute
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
    from millsight.demonstration import demonstrate

    return demonstrate(out, papers=papers)


def _run(
    stage: Callable[..., Stored | Outcome], options: dict[str, Any], task: str | None = None, **folders: Folder
) -> Outcome:
    from millsight.plant import Plant

    plant = Plant(options.pop("config", None))
    calls: list[tuple[dict[str, str], Settings]] = [
        (at, plant.settings(name, options)) for name, at in plant.calls(folders, task=task)
    ]
    return _outcome([stage(*(at[role] for role in folders), settings) for at, settings in calls])


def _outcome(outputs: Sequence[Stored | Outcome]) -> Outcome:
    from millsight.outcome import Outcome

    return sum((each if isinstance(each, Outcome) else Outcome.of(each) for each in outputs), Outcome())
