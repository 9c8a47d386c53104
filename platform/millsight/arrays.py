"""Names for the arrays that pass between modules."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

Batch: TypeAlias = dict[str, NDArray[Any]]
"""Examples, one per row of each array: inputs ``x``, classes ``y`` (-1 for none) and whatever a view adds."""

Weights: TypeAlias = dict[str, NDArray[Any]]
"""Everything fitted, as numeric arrays that safetensors can store."""
