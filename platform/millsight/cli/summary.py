"""Printing an outcome for a person."""

from collections.abc import Iterable, Iterator
from typing import Any

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table

from millsight.artifacts.artifact import Artifact, Manifest
from millsight.outcome import Outcome
from millsight.readers.names import listed
from millsight.report import accuracy
from millsight.report.wording import number

_MOST_ROWS = 10
_SHARES = ("utilisation", "coverage", "availability")
_MACHINE_COLUMNS = ["machine", "logged_hours", *_SHARES, "energy_kwh", "non_cutting_energy_kwh"]


def show(outcome: Outcome) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    for block in _blocks(outcome):
        console.print(block, soft_wrap=isinstance(block, str))


def _blocks(outcome: Outcome) -> Iterator[RenderableType]:
    for stored in outcome.outputs:
        yield from _output(stored)
        yield ""
    for facts in outcome.facts:
        yield _grid(facts)
        yield ""
    yield from (f"Rejected {file}: {reason}" for file, reason in list(outcome.rejects.items())[:_MOST_ROWS])
    if len(outcome.rejects) > _MOST_ROWS:
        yield f"Rejected {len(outcome.rejects):,} files in all."
    yield from outcome.notes
    yield from (f"Wrote {file}" for file in outcome.files)


def _output(stored: Artifact) -> Iterator[RenderableType]:
    manifest, details = stored.manifest, stored.manifest.details
    yield f"{manifest.task.capitalize()} {manifest.kind} of {manifest.origin} data: {stored.folder}"
    facts = {name.replace("_", " "): f"{count:,}" for name, count in manifest.counts.items()}
    if arch := details.get("arch") or manifest.settings.get("arch"):
        facts["architecture"] = arch
    facts |= {
        name.replace("_", " "): ", ".join(details[name]) for name in ("trained_on", "held_out") if details.get(name)
    }
    if manifest.kind == "dataset":
        shown = {name: manifest.settings.get(name) for name in ("rate_hz", "unit", "window", "channels")}
        facts |= {name: ", ".join(v) if isinstance(v, list) else str(v) for name, v in shown.items() if v}
    if winner := details.get("winner"):
        facts["winner"] = ", ".join(f"{name} {_cell(value)}" for name, value in winner["config"].items())
        facts["its score on the search's folds"] = f"{accuracy.of_winner(winner)}, which flatters it"
    if facts:
        yield _grid(facts)
    if manifest.kind == "results":
        yield from _answers(stored)
    if "comparison" in details:
        yield from _comparison(manifest)
    elif details.get("metrics"):
        yield from _metrics(details["metrics"], accuracy.basis(manifest))
    yield from manifest.notes


def _answers(stored: Artifact) -> Iterator[RenderableType]:
    name, shown = {
        "wear": ("tools", ["tool", "cut", "stage", "wear_um", "cuts_left", "last_measured_um", "limit_um", "action"]),
        "state": ("machines", _MACHINE_COLUMNS),
    }[stored.manifest.task]
    rows = stored.table(name)
    columns = [
        column for column in shown if column in rows.columns and (column != "last_measured_um" or rows[column].count())
    ]
    cells = (
        [(_percent if column in _SHARES else _cell)(row[column]) for column in columns]
        for row in rows.head(_MOST_ROWS).to_dicts()
    )
    yield _table(columns, cells)
    if len(rows) > _MOST_ROWS:
        yield f"The first {_MOST_ROWS} of {len(rows):,} {name}."
    if "measure_next" in rows and rows["measure_next"].any():
        yield f"Most worth measuring next: {rows.filter('measure_next')['tool'][0]}."
    if "extrapolated" in rows and rows["extrapolated"].any():
        beyond = listed(rows.filter("extrapolated")["tool"].to_list(), most=_MOST_ROWS)
        yield f"The estimates of {beyond} are extrapolations: their wear, signals or conditions lie outside training's."
    if alerts := sum(part.rows for part in stored.parts("alerts")):
        yield f"Alerts: {alerts:,}."


def _metrics(scores: dict[str, Any], about: str) -> Iterator[RenderableType]:
    if "wear_mae_um" in scores:
        covered = _percent(scores["wear_coverage"]) or "nothing: they need two training tools"
        yield f"Wear error {accuracy.wear_error(scores)}; 90% intervals cover {covered} ({about})"
        yield from _changing({"the model": scores})
    yield f"Accuracy {scores['accuracy']:.1%}, balanced accuracy {scores['balanced_accuracy']:.1%} ({about})"
    if "sample_accuracy" in scores:
        yield f"On single samples, equally many of each stage: {scores['sample_accuracy']:.1%}"
    if "held_out_balanced_accuracy" in scores:
        yield f"Without the leak, on those held out: balanced accuracy {scores['held_out_balanced_accuracy']:.1%}"
    rows = zip(scores["classes"], scores["confusion"], scores["precision"], scores["recall"], strict=True)
    yield _table(
        ["true \\ predicted", *scores["classes"], "precision", "recall"],
        (
            [name, *map(_cell, counts), _percent(precision), _percent(recall)]
            for name, counts, precision, recall in rows
        ),
    )


def _comparison(manifest: Manifest) -> Iterator[RenderableType]:
    details = manifest.details
    about = f"{accuracy.basis(manifest)}; seeds: {len(details['seeds'])}"
    if wear := {each["arch"]: each["metrics"] for each in details["comparison"] if "wear_mae_um" in each["metrics"]}:
        yield f"Wear error, pooled over cuts ({about})"
        shown = {"wear_mae_um": "MAE µm", "worst_tool": "worst tool", "worst_tool_mae_um": "its MAE µm"}
        yield _table(
            ["arch", *shown.values(), "90% intervals cover"],
            (
                [arch, *(_cell(own.get(key)) for key in shown), _percent(own["wear_coverage"])]
                for arch, own in wear.items()
            ),
        )
        yield from _changing(wear)
    yield f"Balanced accuracy ({about})"
    rows = [
        {"arch": each["arch"], "pooled": _percent(each["metrics"]["balanced_accuracy"])}
        | {fold: _percent(score) for fold, score in each["by_fold"].items()}
        | {
            "mean": _percent(each["balanced_accuracy"]),
            "± seeds": _percent(each["spread_over_seeds"]),
            "single samples": _percent(each["metrics"].get("sample_accuracy")),
            "held out, no leak": _percent(each["metrics"].get("held_out_balanced_accuracy")),
            "train s": _cell(each["train_s"]),
            "predict s": _cell(each["predict_s"]),
        }
        for each in details["comparison"]
    ]
    columns = [name for name in rows[0] if any(row[name] for row in rows)]
    yield _table(columns, ([row[name] for name in columns] for row in rows))


def _changing(scores: dict[str, dict[str, Any]]) -> Iterator[Table]:
    if columns := accuracy.changing(scores):
        yield _table(list(columns), zip(*columns.values(), strict=True))


def _grid(facts: dict[str, str]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in facts.items():
        grid.add_row(f"  {name}", value)
    return grid


def _table(columns: list[str], rows: Iterable[Iterable[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    for position, name in enumerate(columns):
        table.add_column(name, justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def _cell(value: object) -> str:
    if isinstance(value, float | int) and not isinstance(value, bool):
        return number(value)
    return "" if value is None else str(value)
