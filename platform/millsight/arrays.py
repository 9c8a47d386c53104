"""The arrays that pass between modules."""

from typing import Any, TypeAlias

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

Batch: TypeAlias = dict[str, NDArray[Any]]
"""Examples, one per row of each array: inputs ``x``, classes ``y`` (-1 for none) and whatever a view adds."""

Weights: TypeAlias = dict[str, NDArray[Any]]
"""Everything fitted, as numeric arrays that safetensors can store."""


def concatenate(batches: list[Batch]) -> Batch:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def take(batch: Batch, rows: Ints | Bools) -> Batch:
    return {name: array[rows] for name, array in batch.items()}


def to_bytes(arrays: Weights) -> bytes:
    """Safetensors copies memory as it lies, so arrays are put in C order first."""
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})
