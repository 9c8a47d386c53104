"""Arrays as columns of a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray


def ragged(arrays: Sequence[NDArray[Any]], dtype: DTypeLike) -> pl.Series:
    """A list column with one flattened array a row. Polars' own constructors would visit every number in Python."""
    values = np.concatenate([np.empty(0, dtype), *(array.ravel() for array in arrays)], dtype=dtype)
    return pl.Series(pa.LargeListArray.from_arrays(np.cumsum([0, *(array.size for array in arrays)]), values))
