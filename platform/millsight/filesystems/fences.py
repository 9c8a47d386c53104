"""The folders that this process holds a lease on."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Fence:
    """A folder that this process holds. Before a request in it is tried again, storage checks that it still does."""

    folder: str
    leases: str
    check: Callable[[list[str]], None]
    """Is given the names of the files in ``leases``, and raises if the folder is lost."""


fences: set[Fence] = set()
