"""Scores, each with the origin of its data and how it was tested."""

from typing import Any

from millsight.artifacts.artifact import Manifest
from millsight.report.blocks import Block, Section, Shaded, Table, Tile
from millsight.report.wording import fixed, label, number, percent

Scores = dict[str, Any]
"""As ``training.metrics`` gives them. Empty where there were no labels."""

CLASS = {"state": "state", "wear": "stage"}
GROUP = {"state": "machine", "wear": "tool"}


def basis(manifest: Manifest) -> str:
    """Where a score's data came from and how it was tested, to show beside the score."""
    return f"{manifest.origin} data; {manifest.details['protocol']}"


def tiles(scores: Scores, manifest: Manifest) -> list[Tile]:
    names = {"balanced_accuracy": "Balanced accuracy", "accuracy": "Accuracy"} if scores else {}
    shown = [Tile(percent(scores[key], 1), name, basis(manifest)) for key, name in names.items()]
    further = further_tiles(scores, manifest)
    return further + shown if "wear_mae_um" in scores else shown + further


def of_winner(winner: dict[str, Any]) -> str:
    """The score by which a search chose its winner: the wear error, or else the balanced accuracy."""
    error_um = winner.get("wear_mae_um")
    return f"{percent(winner['score'], 1)} balanced" if error_um is None else number(error_um, "µm")


def wear_error(scores: Scores) -> str:
    """The mean error in words, and the worst tool's, which format 1 did not store."""
    pooled = f"{number(scores['wear_mae_um'], 'µm')} on average over all cuts"
    if "worst_tool" not in scores:
        return pooled
    return f"{pooled}, and {number(scores['worst_tool_mae_um'], 'µm')} on the worst tool, {scores['worst_tool']}"


def changing(scores: dict[str, Scores]) -> dict[str, list[str]]:
    """The columns of a table of what each rule for changing tools costs, from the scores of each architecture."""
    known = {arch: each["changing"] for arch, each in scores.items() if "changing" in each}
    if not known:
        return {}
    rules = {f"At the limit, by {arch}": each["by_estimate"] for arch, each in known.items()}
    rules["After a fixed count of cuts"] = next(iter(known.values()))["by_count"]
    return {
        "Changing tools": list(rules),
        "Cuts past the limit, a tool": [fixed(each["cuts_past_the_limit"], 1) for each in rules.values()],
        "Life thrown away": [percent(each["life_thrown_away"], 1) for each in rules.values()],
    }


def changing_section(scores: dict[str, Scores], manifest: Manifest) -> Section:
    lead = (
        f"What it would have cost to change each tool by each rule ({basis(manifest)}). The fixed count is the "
        "training tools' median life. Only recorded cuts count, so these are the least that it would have cost."
    )
    return Section("The decision", [lead, Table(columns)] if (columns := changing(scores)) else [])


def further_tiles(scores: Scores, manifest: Manifest) -> list[Tile]:
    shown = []
    if "held_out_balanced_accuracy" in scores:
        held_out = f"{manifest.origin} data; whole {GROUP[manifest.task]}s held out"
        shown.append(Tile(percent(scores["held_out_balanced_accuracy"], 1), "Without the leak", held_out))
    if "wear_mae_um" in scores:
        shown.append(Tile(number(scores["wear_mae_um"], "µm"), "Mean wear error", basis(manifest)))
    if "worst_tool" in scores:
        shown.append(
            Tile(number(scores["worst_tool_mae_um"], "µm"), "On the worst tool", f"which is {scores['worst_tool']}")
        )
    if scores.get("wear_coverage") is not None:  # a model of one tool gives no intervals
        shown.append(Tile(percent(scores["wear_coverage"]), "Within the 90% interval", basis(manifest)))
    return shown


def confusion(scores: Scores, manifest: Manifest) -> list[Block]:
    kind, counted = CLASS[manifest.task], "Cuts" if manifest.task == "wear" else "Samples"
    classes, matrix = scores["classes"], scores["confusion"]
    columns: dict[str, list[str | Shaded]] = {f"True {kind}": [label(name) for name in classes]}
    for position, name in enumerate(classes):
        shares = [row[position] / max(sum(row), 1) for row in matrix]
        columns[label(name)] = [Shaded(percent(share, 1) if share else "", share) for share in shares]
    columns[counted] = [number(sum(row)) for row in matrix]
    columns["Precision"] = [percent(share, 1) for share in scores["precision"]]
    wear = f" Wear was off by {number(scores['wear_mae_um'], 'µm')} on average." if "wear_mae_um" in scores else ""
    lead = (
        f"Balanced accuracy, the mean of the diagonal, is {percent(scores['balanced_accuracy'], 1)} "
        f"({basis(manifest)}).{wear} Each row shows what one true {kind} was taken for."
    )
    return [lead, Table(columns)]


def section(manifest: Manifest) -> Section:
    """How far results or a model can be trusted."""
    if scores := manifest.details.get("metrics"):
        return Section("Accuracy", confusion(scores, manifest))
    if manifest.kind != "results":
        return Section("Accuracy")
    origin = manifest.details["model_origin"]
    unmeasured = (
        f"The {CLASS[manifest.task]}s on this page are a model's estimates, and were not checked against labels."
    )
    advice = (
        f"The model was trained on {origin} data, and its own report has its accuracy."
        if origin
        else "They follow from the levels above. If a line lies in the wrong place, set it in the plant's file."
    )
    return Section("Accuracy", [f"{unmeasured} {advice}"])
