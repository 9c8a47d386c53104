"""The arrays that pass between modules."""

from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]

type Batch = dict[str, NDArray[Any]]
"""Examples, one per row of each array: inputs ``x``, classes ``y`` (-1 for none) and whatever a view adds."""

type Weights = dict[str, NDArray[Any]]
"""Everything fitted, as numeric arrays that safetensors can store."""


def concatenate(batches: list[Batch]) -> Batch:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def take(batch: Batch, rows: Ints | Bools | slice) -> Batch:
    return {name: array[rows] for name, array in batch.items()}


def to_bytes(arrays: Weights) -> bytes:
    """Safetensors copies memory as it lies, so arrays are put in C order first."""
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})
