"""A model of several parts: their weights side by side, and their shares by their errors on held-out tools."""

import numpy as np

from millsight.arrays import Floats, Ints, Weights

NEGLIGIBLE = 0.05
"""A candidate with less than this fraction of the best one's share is dropped."""


def inner_folds(tools: int, *, at_most: int) -> list[Ints]:
    """The positions of the tools that each fold holds out. One tool alone gives no folds."""
    count = min(tools, at_most) if tools > 1 else 0
    return [np.arange(fold, tools, count) for fold in range(count)]


def shares(errors: Floats, *, tools: int) -> Floats:
    """Shares that sum to 1, from the candidates' mean absolute ``errors`` on that many held-out ``tools``.

    A share is the candidate's Laplace likelihood when each tool counts as two observations, however many cuts it
    has. Two tools say little, so the candidates are nearly averaged; fifty all but pick the best.
    """
    errors = np.maximum(errors, 1e-9)
    likelihood = (errors.min() / errors) ** (2 * tools)
    likelihood[likelihood < NEGLIGIBLE] = 0
    return np.asarray(likelihood / likelihood.sum())


def named(name: str, weights: Weights) -> Weights:
    """One candidate's weights, under keys that can sit beside the others'."""
    return {f"{name}.{key}": array for key, array in weights.items()}


def part(name: str, weights: Weights) -> Weights:
    """Undo ``named``. Empty when there is no such candidate."""
    prefix = f"{name}."
    return {key.removeprefix(prefix): array for key, array in weights.items() if key.startswith(prefix)}
