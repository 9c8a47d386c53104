"""Scores from tallies. A tally holds sums, so those of groups and folds simply add up."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from millsight.arrays import Ints


@dataclass(frozen=True)
class Tally:
    confusion: list[list[int]] = field(default_factory=list)
    measured_cuts: int = 0
    wear_error_um: float = 0
    cuts_with_interval: int = 0
    covered_cuts: int = 0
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
    columns = zip(*(vars(each).values() for each in tallies if each.confusion), strict=True)
    return Tally(*(np.sum(column, axis=0).tolist() for column in columns))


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
    if measured := tally.measured_cuts:
        bounded = tally.cuts_with_interval
        scores["wear_mae_um"] = tally.wear_error_um / measured
        scores["wear_coverage"] = tally.covered_cuts / bounded if bounded else None
    return scores


def overlap_notes(trained_on: Iterable[str], tested: Iterable[str]) -> list[str]:
    """The warning that a score needs if the model has seen some of its groups."""
    seen = ", ".join(sorted(set(trained_on) & set(tested)))
    return [f"The model was trained on some of these names, so this is no held-out score: {seen}"] if seen else []
