"""What the file scope leaves behind: named arrays, packed many to a blob and fetched by byte range."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import safetensors.numpy

from millsight.arrays import Batch
from millsight.files import storage


@dataclass(frozen=True)
class Slice:
    """A reduced part of one raw file. The driver plans with ``facts``; only workers load the arrays."""

    file: str
    key: str
    facts: dict[str, Any]
    url: str
    start: int
    end: int

    def load(self) -> Batch:
        packed = pa.py_buffer(storage.read_bytes(self.url, self.start, self.end))
        return safetensors.numpy.load(pa.input_stream(packed, compression="lz4").read())


def pack(arrays: Batch) -> bytes:
    """The bytes that ``Slice.load`` reads. Arrays must be C-contiguous."""
    packed: bytes = pa.compress(safetensors.numpy.save(arrays), codec="lz4", asbytes=True)
    return packed
