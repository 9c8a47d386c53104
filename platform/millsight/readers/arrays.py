"""Cuts that are stored as arrays: NumPy, MATLAB, HDF5 and WAV, through their own libraries."""

import math
import warnings
from typing import IO, Any

import numpy as np
import polars as pl

from millsight.errors import UnusableFileError
from millsight.readers import limits

FORMATS = {b"\x93NUM": "NumPy", b"MATL": "MATLAB", b"\x89HDF": "HDF5", b"RIFF": "WAV"}


def table(stream: IO[bytes], form: str) -> pl.DataFrame:
    """A column for each channel, from the file's longest arrays. Time runs along an array's longer side."""
    found = {"NumPy": _numpy, "MATLAB": _matlab, "HDF5": _hdf5, "WAV": _wav}[form](stream)
    arrays = {name: np.squeeze(array) for name, array in found.items() if array.dtype.kind in "fiu"}
    arrays = {name: array for name, array in arrays.items() if array.ndim in (1, 2) and array.size > 1}
    if not arrays:
        raise UnusableFileError("it holds no array of numbers with one or two axes")
    longest, columns = max(max(array.shape) for array in arrays.values()), {}
    arrays = {name: array for name, array in arrays.items() if max(array.shape) == longest}
    for name, array in arrays.items():
        channels = np.atleast_2d(array if array.shape[-1] == longest else array.T)
        if len(channels) > limits.COLUMNS:
            raise UnusableFileError(f"it has more than {limits.COLUMNS:,} columns, the limit")
        stem = name if len(arrays) > 1 else "channel"
        for number, channel in enumerate(channels, 1):
            columns[name if array.ndim == 1 and name else f"{stem}_{number}"] = channel.astype(np.float64)
    return pl.DataFrame(columns)


def _numpy(stream: IO[bytes]) -> dict[str, Any]:
    read_header = (
        np.lib.format.read_array_header_1_0
        if np.lib.format.read_magic(stream) == (1, 0)
        else np.lib.format.read_array_header_2_0
    )
    _check_size([read_header(stream)[0]])
    stream.seek(0)
    array = np.load(stream, allow_pickle=False)
    return {name: array[name] for name in array.dtype.names} if array.dtype.names else {"": array}


def _matlab(stream: IO[bytes]) -> dict[str, Any]:
    from scipy import io

    if io.matlab.matfile_version(stream)[0] == 2:  # version 7.3
        return _hdf5(stream)
    plain = {name: shape for name, shape, kind in io.whosmat(stream) if kind in ("double", "single") or "int" in kind}
    _check_size(list(plain.values()))
    return {name: array for name, array in io.loadmat(stream, variable_names=list(plain)).items() if name in plain}


def _hdf5(stream: IO[bytes]) -> dict[str, Any]:
    """A dataset that lies in another file is not followed."""
    import h5py

    with h5py.File(stream, "r") as file:
        paths: list[str] = []
        file.visit(paths.append)
        datasets = {path: each for path in paths if isinstance(each := file[path], h5py.Dataset) and each.shape}
        datasets = {path: each for path, each in datasets.items() if not (each.external or each.is_virtual)}
        _check_size([each.shape for each in datasets.values()])
        return {path: each[()] for path, each in datasets.items() if each.dtype.kind in "fiu"}


def _wav(stream: IO[bytes]) -> dict[str, Any]:
    """The samples as shares of full scale, whatever their bit depth."""
    from scipy.io import wavfile

    with warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):
        samples = wavfile.read(stream)[1]
    half = 2.0 ** (8 * samples.itemsize - 1)
    return {"": samples if samples.dtype.kind == "f" else samples / half - (samples.dtype.kind == "u")}


def _check_size(shapes: list[tuple[int, ...]]) -> None:
    if 8 * sum(map(math.prod, shapes)) > limits.WHOLE_BYTES:
        raise UnusableFileError(f"its arrays are over {limits.WHOLE_BYTES // limits.MB:,} MB, the limit for a cut")
