"""The pages of a model and of an evaluation."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import polars as pl
from plotly import graph_objects as go

from millsight.artifacts.artifact import Artifact, Manifest
from millsight.report import accuracy, scalograms
from millsight.report.accuracy import CLASS, GROUP
from millsight.report.blocks import COLOURS, Block, Chart, Charts, Page, Section, Table, Tile
from millsight.report.charts import BLUE, GREY, PALETTE, chart, lanes, text
from millsight.report.wording import count, label, number, percent
from millsight.vocabulary import STAGES

SUBJECT = {"state": "machine states", "wear": "tool wear"}
MOST_CURVES = 8
BY_COUNTING = "counting"
Curve = list[dict[str, float]]
_CURVES = (
    "Dotted lines are the training examples, as augmented. Any solid line is a balanced draw from the test examples. "
    "The model is always the last epoch's, whatever they show."
)


def model_page(stored: Artifact) -> Page:
    manifest, details = stored.manifest, stored.manifest.details
    trained_on = count(len(details["trained_on"]), GROUP[manifest.task])
    return Page(
        title=f"Model of {SUBJECT[manifest.task]}",
        scope=f"{manifest.settings['arch']} · trained on {trained_on}",
        finding=finding(manifest),
        tiles=[
            *accuracy.tiles(details["metrics"], manifest),
            Tile(number(details["training"]["train_s"], "s"), "Training time", f"on {trained_on}"),
        ],
        sections=[
            accuracy.changing_section({manifest.settings["arch"]: details["metrics"]}, manifest),
            accuracy.section(manifest),
            *workings(stored),
        ],
        cautions=manifest.notes,
    )


def finding(manifest: Manifest) -> str:
    """What a model's test came to."""
    if not (scores := manifest.details["metrics"]):
        return f"No labelled {GROUP[manifest.task]} was held out, so there is no score to trust the model by."
    if "wear_mae_um" in scores:
        return f"The model's wear is off by {accuracy.wear_error(scores)} ({accuracy.basis(manifest)})."
    right = percent(scores["accuracy"], 1)
    return f"The model names the right {CLASS[manifest.task]} {right} of the time ({accuracy.basis(manifest)})."


def workings(model: Artifact) -> list[Section]:
    """How a model learnt and what it looks at, as far as its kind has these."""
    sections = []
    if curve := model.manifest.details["training"].get("curve"):
        sections.append(Section("Learning curves", [_CURVES, Charts(_learning({"": curve}))]))
    if model.parts("examples"):
        scales = model.manifest.settings["transform"]["scales"]
        sections.append(scalograms.section(model.table("examples"), scales=scales))
    if model.parts("attention"):
        sections.append(_attention(model.table("attention")))
    return sections


def evaluation_page(stored: Artifact) -> Page:
    manifest, details = stored.manifest, stored.manifest.details
    ranked = sorted(details["comparison"], key=_rank)
    best, basis = ranked[0], accuracy.basis(manifest)
    scores, has_rivals = best["metrics"], sum(each["arch"] != BY_COUNTING for each in ranked) > 1
    claim = (
        f"a wear error of {accuracy.wear_error(scores)}"
        if "wear_mae_um" in scores
        else f"a balanced accuracy of {percent(scores['balanced_accuracy'], 1)}"
    )
    sizes = (len(ranked), "architecture"), (len(details["folds"]), "fold"), (len(details["seeds"]), "seed")
    curves = [drawn for each in ranked if each["curves"] for drawn in _learning(each["curves"], f"{each['arch']}: ")]
    return Page(
        title=f"Evaluation of models of {SUBJECT[manifest.task]}",
        scope=" · ".join(count(*size) for size in sizes),
        finding=f"{best['arch']} {'does best, with' if has_rivals else 'has'} {claim} ({basis}).",
        tiles=[
            *accuracy.tiles(scores, manifest),
            Tile(percent(min(best["by_fold"].values()), 1), "Balanced accuracy in its worst fold", basis),
        ],
        sections=[
            Section("Comparison", _comparison(ranked, basis)),
            accuracy.changing_section({each["arch"]: each["metrics"] for each in ranked}, manifest),
            *(
                Section(f"{each['arch']}, all folds pooled", accuracy.confusion(each["metrics"], manifest))
                for each in ranked
            ),
            Section("Learning curves", [_CURVES, Charts(curves)] if curves else []),
        ],
        cautions=manifest.notes,
    )


def _rank(compared: dict[str, Any]) -> tuple[bool, float, float]:
    """The sort key: wear error, then balanced accuracy. Counting cuts is a baseline, and always comes last."""
    scores = compared["metrics"]
    return compared["arch"] == BY_COUNTING, scores.get("wear_mae_um", float("inf")), -scores["balanced_accuracy"]


def _comparison(ranked: list[dict[str, Any]], basis: str) -> list[Block]:
    def column(values: Sequence[Any], shown: Any) -> list[str]:
        return [shown(value) for value in values] if any(value is not None for value in values) else []

    def share(value: float | None) -> str:
        return percent(value, 1)

    columns = {
        "Architecture": [each["arch"] for each in ranked],
        "Wear error, µm": column([each["metrics"].get("wear_mae_um") for each in ranked], number),
        "Worst tool, µm": column([each["metrics"].get("worst_tool_mae_um") for each in ranked], number),
        "Balanced accuracy, pooled": [share(each["metrics"]["balanced_accuracy"]) for each in ranked],
        "Mean of the folds": [share(each["balanced_accuracy"]) for each in ranked],
        "Spread over seeds": column([each["spread_over_seeds"] for each in ranked], share),
        "Worst fold": [share(min(each["by_fold"].values())) for each in ranked],
        "Single samples": column([each["metrics"].get("sample_accuracy") for each in ranked], share),
        "Held out, no leak": column([each["metrics"].get("held_out_balanced_accuracy") for each in ranked], share),
        "Training, s": [number(each["train_s"]) for each in ranked],
        "Predicting, s": [number(each["predict_s"]) for each in ranked],
    }
    points = [(lane, *fold) for lane, each in enumerate(ranked) for fold in each["by_fold"].items()]
    lane, fold, score = zip(*points, strict=True)
    traces = [
        go.Scatter(
            x=[each["balanced_accuracy"] for each in ranked],
            y=list(range(len(ranked))),
            text=["Mean"] * len(ranked),
            marker={"symbol": "line-ns", "size": 22, "line": {"color": GREY, "width": 2}},
        ),
        go.Scatter(x=score, y=lane, text=list(map(text, fold)), marker={"color": BLUE, "size": 10, "opacity": 0.6}),
    ]
    folds = chart(
        [trace.update(mode="markers", hoverinfo="x+text") for trace in traces],
        f"Balanced accuracy ({basis}). Each dot is a fold, and the stroke is their mean.",
        xaxis={"tickformat": ".1~%"},
        **lanes([each["arch"] for each in ranked], pixels=40),
    )
    return [
        f"Scores{', but for that with no leak' * bool(columns['Held out, no leak'])}: {basis}.",
        Table({name: cells for name, cells in columns.items() if cells}),
        folds,
    ]


def _learning(curves: dict[str, Curve], prefix: str = "") -> list[Chart]:
    """Loss and accuracy by epoch, in a colour for each fold. Format 1 stored only the training loss."""
    charts, first = [], next(iter(curves.values()))
    epochs = {"title": "Epoch"} | ({"dtick": 1} if len(first) < 12 else {})
    for measure, axis in {"loss": {"rangemode": "tozero"}, "accuracy": {"tickformat": ".0%"}}.items():
        traces = [
            go.Scatter(
                x=[point["epoch"] for point in curve],
                y=[point.get(key) for point in curve],
                name=text(f"{fold} {side}".strip()),
                line={"color": colour, "dash": dash},
            )
            for (fold, curve), colour in zip(list(curves.items())[:MOST_CURVES], cycle(PALETTE))
            for key, side, dash in ((measure, "training", "dot"), (f"held_out_{measure}", "test", "solid"))
            if curve[-1].get(key) is not None
        ]
        if traces:
            layout: dict[str, Any] = {
                "showlegend": True,
                "xaxis": epochs,
                "yaxis": {"title": measure.capitalize()} | axis,
            }
            charts.append(chart(traces, f"{prefix}{measure if prefix else measure.capitalize()} by epoch.", **layout))
    return charts


def _attention(weights: pl.DataFrame) -> Section:
    traces = [
        go.Scatter(
            x=own["channel"].to_numpy(),
            y=own["weight"].to_numpy(),
            name=label(stage),
            mode="lines+markers",
            line={"color": COLOURS[stage], "width": 1},
            marker_size=5,
        )
        for stage in STAGES
        if len(own := weights.filter(pl.col("stage") == stage).sort("channel"))
    ]
    lead = (
        "The weight that the network gives each of its feature maps, averaged over training samples of each stage. "
        "Where the stages part, it uses that map differently as the tool wears."
    )
    axes: dict[str, Any] = {"xaxis": {"title": "Feature map"}, "yaxis": {"title": "Weight", "hoverformat": ".3f"}}
    return Section("Attention", [lead, chart(traces, height=320, showlegend=True, hovermode="x unified", **axes)])
