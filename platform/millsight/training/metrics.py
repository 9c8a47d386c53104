"""Scores from tallies. A tally holds sums, so those of groups and folds simply add up."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np

from millsight.arrays import Ints


@dataclass(frozen=True)
class Changing:
    """What a rule for changing a tool costs, in cuts."""

    past_the_limit: float
    thrown_away: float


@dataclass(frozen=True)
class ToolScore:
    tool: str
    measured_cuts: int
    error_um: float
    """The sum over those."""
    cuts_with_interval: int
    covered_cuts: int
    life_cuts: int
    by_estimate: Changing
    """Changing it when its estimate reaches the limit."""
    by_count: Changing
    """Changing it after the training tools' median life."""


@dataclass(frozen=True)
class Tally:
    confusion: list[list[int]] = field(default_factory=list)
    tools: list[ToolScore] = field(default_factory=list)
    samples: int = 0
    """Single examples, where the confusion is of answers that each pool many."""
    right_samples: int = 0
    unseen_confusion: list[list[int]] = field(default_factory=list)
    """On whole tools or machines held out, where ``confusion`` is of a leaky split."""


def confusion(truth: Ints, predicted: Ints, *, classes: int, weights: Ints | None = None) -> list[list[int]]:
    """Rows are true classes and columns predicted ones. Unlabelled samples are left out."""
    known = truth >= 0
    cells = truth[known].astype(np.int64) * classes + predicted[known]
    counts = np.bincount(cells, None if weights is None else weights[known], classes**2)
    matrix: list[list[int]] = counts.astype(np.int64).reshape(classes, classes).tolist()
    return matrix


def add(tallies: Iterable[Tally]) -> Tally:
    kept = [each for each in tallies if each.confusion]
    counts = ("confusion", "samples", "right_samples", "unseen_confusion") if kept else ()
    sums = {name: np.sum([getattr(each, name) for each in kept], axis=0).tolist() for name in counts}
    return Tally(tools=[score for each in kept for score in each.tools], **sums)


def metrics(tally: Tally, classes: Sequence[str]) -> dict[str, Any]:
    """Accuracy, balanced accuracy, precision and recall, over the classes that occur. Empty without labels."""
    matrix = np.array(tally.confusion)
    if not matrix.any():
        return {}
    occurs = (matrix.sum(0) + matrix.sum(1)) > 0
    matrix = matrix[occurs][:, occurs]

    def share(totals: Ints) -> list[float | None]:
        return [float(hits / total) if total else None for hits, total in zip(matrix.diagonal(), totals, strict=True)]

    recall = share(matrix.sum(1))
    scores = {
        "accuracy": float(matrix.trace() / matrix.sum()),
        "balanced_accuracy": float(np.mean([value for value in recall if value is not None])),
        "classes": [name for name, kept in zip(classes, occurs, strict=True) if kept],
        "precision": share(matrix.sum(0)),
        "recall": recall,
        "confusion": matrix.tolist(),
    }
    if tally.samples:
        scores["sample_accuracy"] = tally.right_samples / tally.samples
    if np.any(tally.unseen_confusion):
        scores["held_out_balanced_accuracy"] = metrics(Tally(tally.unseen_confusion), classes)["balanced_accuracy"]
    return scores | (_wear_metrics(tally.tools) if tally.tools else {})


def _wear_metrics(tools: list[ToolScore]) -> dict[str, Any]:
    """Pooled over cuts. With several seeds a tool has several scores."""

    def ratio(above: str, below: str, among: list[ToolScore] = tools) -> float | None:
        total = sum(map(attrgetter(below), among))
        return sum(map(attrgetter(above), among)) / total if total else None

    by_name = groupby(sorted(tools, key=attrgetter("tool")), attrgetter("tool"))
    errors = {name: ratio("error_um", "measured_cuts", list(own)) or 0 for name, own in by_name}
    worst = max(errors, key=errors.__getitem__)
    return {
        "wear_mae_um": ratio("error_um", "measured_cuts"),
        "wear_coverage": ratio("covered_cuts", "cuts_with_interval"),
        "worst_tool": worst,
        "worst_tool_mae_um": errors[worst],
        "changing": {
            rule: {
                "cuts_past_the_limit": float(np.mean([getattr(each, rule).past_the_limit for each in tools])),
                "life_thrown_away": ratio(f"{rule}.thrown_away", "life_cuts"),
            }
            for rule in ("by_estimate", "by_count")
        },
    }


def overlap_notes(trained_on: Iterable[str], tested: Iterable[str]) -> list[str]:
    """The warning that a score needs if the model has seen some of its groups."""
    seen = ", ".join(sorted(set(trained_on) & set(tested)))
    return [f"The model was trained on some of these names, so this is no held-out score: {seen}"] if seen else []
