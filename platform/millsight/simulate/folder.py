"""The folder a simulation writes, and the list of its files that lets the next one replace them."""

import contextlib
import json
from pathlib import PurePosixPath

from millsight.errors import UsageError
from millsight.files import storage

INVENTORY = ".simulated.json"


def claim_folder(out: str, names: list[str]) -> str:
    """Make ``out`` ready for the files ``names``, and return its absolute spelling.

    An earlier simulation's files are removed, and nothing else is. The inventory is written before any file that it
    names, so an interrupted run is cleared up like a finished one.
    """
    out = storage.absolute(out)
    filesystem, root = storage.locate(out)
    if filesystem.isfile(root):
        raise UsageError(f"{out} is a file. Name a new or empty folder.")
    present = {path.removeprefix(f"{root}/") for path in filesystem.find(root)} - {""}
    if present and INVENTORY not in present:
        raise UsageError(f"{out} holds files that simulate did not write. Name a new or empty folder.")
    earlier = present & _read_inventory(out) if present else set()
    if foreign := (present - earlier) & set(names):
        raise UsageError(f"{out}/{min(foreign)} was not written by simulate. Move it, or name another folder.")

    for name in earlier:
        filesystem.rm_file(f"{root}/{name}")
    if storage.is_local(out):
        folders = {folder for name in earlier for folder in PurePosixPath(name).parents[:-1]}
        for folder in sorted(folders, reverse=True):
            with contextlib.suppress(OSError):  # It also holds files of the user's.
                filesystem.rmdir(f"{root}/{folder}")
    storage.write_bytes(f"{out}/{INVENTORY}", json.dumps({"files": names}).encode())
    return out


def _read_inventory(out: str) -> set[str]:
    try:
        return set(json.loads(storage.read_bytes(f"{out}/{INVENTORY}"))["files"])
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{out}/{INVENTORY} is damaged. Name a new or empty folder.") from error
