"""The list of files that ``simulate`` or ``export`` wrote into a folder that may hold the user's own as well.

It is written before any file that it names, so an interrupted run is cleared away like a finished one.
"""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path, PurePosixPath

from pydantic import TypeAdapter, ValidationError

from millsight.errors import UsageError
from millsight.filesystems import storage

SIMULATED, EXPORTED = ".simulated.json", ".exported.json"

Inventory = dict[str, str | None]
"""Each file's name and, if the user may go on to edit it, its fingerprint."""
_JSON = TypeAdapter(Inventory)


def read(url: str) -> Inventory:
    try:
        return _JSON.validate_json(storage.read_bytes(url))
    except FileNotFoundError:
        return {}
    except ValidationError:
        raise UsageError(f"{url} is damaged. Name another folder.") from None


def write(url: str, inventory: Inventory) -> None:
    storage.write_bytes(url, _JSON.dump_json(inventory))


def clear(folder: str, names: Collection[str]) -> None:
    """Remove these files, and the subfolders that they leave empty."""
    storage.remove([f"{folder}/{name}" for name in names])
    if storage.is_local(folder):
        for parent in sorted({parent for name in names for parent in PurePosixPath(name).parents[:-1]}, reverse=True):
            with suppress(OSError):  # it also holds files of the user's
                Path(folder, parent).rmdir()
