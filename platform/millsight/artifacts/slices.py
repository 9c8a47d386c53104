"""What the file scope leaves behind: named arrays, packed many to a blob and fetched by byte range."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import pyarrow as pa
import safetensors.numpy

from millsight.arrays import Batch
from millsight.filesystems import storage


@dataclass(frozen=True)
class Slice[Info]:
    """A reduced part of one raw file. The driver plans with ``info``; only workers load the arrays."""

    file: str
    key: str
    info: Info
    digest: str
    """Of its arrays."""
    url: str
    """Empty if the arrays are not at hand."""
    start: int
    end: int
    conflict: str = ""
    """How another slice contradicts it."""


def load(slices: Sequence[Slice[Any]]) -> Iterator[Batch]:
    """Each slice's arrays. Neighbours in a blob are fetched together."""
    for run in _runs(slices):
        first = run[0].start
        blob = pa.py_buffer(storage.read_bytes(run[0].url, first, run[-1].end))
        for piece in run:
            packed = blob[piece.start - first : piece.end - first]
            yield safetensors.numpy.load(pa.input_stream(packed, compression="lz4").read())


def _runs(slices: Sequence[Slice[Any]]) -> Iterator[Sequence[Slice[Any]]]:
    breaks = [at for at, (a, b) in enumerate(pairwise(slices), 1) if (a.url, a.end) != (b.url, b.start)]
    return (slices[start:stop] for start, stop in pairwise([0, *breaks, len(slices)]) if start < stop)


def pack(arrays: Batch) -> bytes:
    """The bytes that ``load`` reads. Arrays must be C-contiguous."""
    packed: bytes = pa.compress(safetensors.numpy.save(arrays), codec="lz4", asbytes=True)
    return packed
