"""A sweep's page: its trials, and its winner."""

from typing import Any

import polars as pl
from plotly import graph_objects as go

from millsight.artifacts.artifact import Artifact
from millsight.report import accuracy, models
from millsight.report.blocks import Block, Chart, Charts, Facts, Page, Section, Table, Tile
from millsight.report.charts import BLUE, RED, chart, text
from millsight.report.wording import count, label, number, percent

MOST_LISTED = 1000
_ACCURACY, _WEAR = "balanced_accuracy", "wear_mae_um"


def page(stored: Artifact) -> Page:
    manifest, winner = stored.manifest, stored.manifest.details["winner"]
    every = stored.table("trials")
    trials = every.filter(pl.col("search") == every["search"][0])  # the search that chose the saved model
    flattered = f"{manifest.origin} data; the folds that chose it, which flatters it"
    return Page(
        title=f"Search for a model of {models.SUBJECT[manifest.task]}",
        scope=f"{manifest.settings['arch']} · {count(len(every), 'trial')}",
        finding=models.finding(manifest),
        tiles=[
            *accuracy.tiles(manifest.details["metrics"], manifest),
            Tile(accuracy.of_winner(winner), "Winner's score in the search", flattered),
        ],
        sections=[
            Section("The winner", [Facts({label(name): _value(value) for name, value in winner["config"].items()})]),
            Section("Trials", _trials(trials, manifest.settings["space"], manifest.origin)),
            accuracy.section(manifest),
            *models.workings(Artifact.open(f"{stored.folder}/model", "model")),
        ],
        cautions=manifest.notes,
    )


def _trials(trials: pl.DataFrame, space: dict[str, Any], origin: str) -> list[Block]:
    is_complete = pl.col("status") == "complete"
    score = _WEAR if _WEAR in trials else _ACCURACY
    best_first = trials.sort(
        is_complete, score, descending=[True, score == _ACCURACY], nulls_last=True, maintain_order=True
    )
    ranked = best_first.head(MOST_LISTED)
    columns = {
        "Trial": [str(trial) for trial in ranked["trial"]],
        "Status": list(ranked["status"]),
        **{label(name): [_value(value) for value in ranked[name]] for name in space},
        **({"Wear error, µm": list(map(number, ranked[_WEAR]))} if score == _WEAR else {}),
        "Balanced accuracy": [percent(share, 1) for share in ranked[_ACCURACY]],
    }
    lead = (
        f"{'Wear error in µm' if score == _WEAR else 'Balanced accuracy'} over the search's own folds ({origin} data). "
        "The winner is red. A hollow trial was stopped early, and has its first folds only."
    )
    scored = ranked.filter(~pl.col("status").str.starts_with("failed")).reverse()
    charts = [_against(scored, score, name, values) for name, values in {"trial": {}, **space}.items()]
    return [lead, Charts(charts), Table(columns, 2)]


def _against(ranked: pl.DataFrame, score: str, name: str, values: Any) -> Chart:
    """The winner comes last, to be drawn on top. ``values`` is the setting's range, or its list of choices."""
    if isinstance(values, list):
        choices = [text(_value(value)) for value in values]
        x, axis = [text(_value(value)) for value in ranked[name]], {"type": "category", "categoryarray": choices}
    else:
        x, axis = list(ranked[name]), {"type": "log", "minorloglabels": "complete"} if values.get("log") else {}
    marker = {
        "size": 9,
        "color": [*[BLUE] * (len(ranked) - 1), RED],
        "symbol": ["circle" if status == "complete" else "circle-open" for status in ranked["status"]],
    }
    names = [f"Trial {trial}" for trial in ranked["trial"]]
    points = go.Scatter(x=x, y=list(ranked[score]), text=names, mode="markers", marker=marker, hoverinfo="x+y+text")
    scale = {"tickformat": ".1~%"} if score == _ACCURACY else {"title": "µm"}
    return chart([points], height=220, xaxis=axis | {"title": label(name)}, yaxis=scale)


def _value(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
