"""The folder that an export goes to. It may hold the user's own files, so an inventory says which are ours."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pydantic import TypeAdapter, ValidationError

from millsight.errors import UsageError
from millsight.files import storage
from millsight.files.sources import OUTPUT_MARKER, source_file
from millsight.files.stored import PART_NAME
from millsight.vocabulary import STATES

INVENTORY = ".exported.json"
IMAGES = "scalograms"
_Inventory = TypeAdapter(dict[str, str | None])
"""The names of our files, and each finished sheet's fingerprint."""


@contextmanager
def claim_destination(out: str, sheets: list[str], images: list[str]) -> Iterator[None]:
    """Clear an earlier export away for these files. A sheet that was changed since is the user's, and stays.

    The inventory is written before any file that it names, so an interrupted export is cleared like a finished one.
    """
    present = _present(out)
    if OUTPUT_MARKER in present or any(re.fullmatch(PART_NAME, f"table/{name}") for name in present):
        raise UsageError(f"{out} belongs to one of Millsight's outputs. Export to a folder of its own.")
    ours = {
        name
        for name, fingerprint in _read_inventory(out).items()
        if name in present and (fingerprint is None or fingerprint == _fingerprint(out, name))
    }
    wanted = {name.casefold() for name in (*sheets, *images)}  # as Windows and macOS compare names
    if taken := [name for name in present - ours if name.casefold() in wanted]:
        raise UsageError(
            f"{out}/{min(taken)} was not written by export, or was changed since. Move it, or name another folder."
        )
    storage.remove([f"{out}/{name}" for name in ours])
    if storage.is_local(out) and any(name.startswith(f"{IMAGES}/") for name in ours):
        for folder in (*(f"{IMAGES}/{state}" for state in STATES), IMAGES):
            with suppress(OSError):  # It is not there, or holds files of the user's.
                storage.locate(out)[0].rmdir(f"{out}/{folder}")

    inventory: dict[str, str | None] = dict.fromkeys((*sheets, *images))
    storage.write_bytes(f"{out}/{INVENTORY}", _Inventory.dump_json(inventory))
    yield
    inventory |= {name: _fingerprint(out, name) for name in sheets}
    storage.write_bytes(f"{out}/{INVENTORY}", _Inventory.dump_json(inventory))


def _present(out: str) -> set[str]:
    """All that an export could touch. Whatever else lies below is not even listed."""
    filesystem, root = storage.locate(out)
    if filesystem.isfile(root):
        raise UsageError(f"{out} is a file. Name a folder.")
    top = filesystem.ls(root, detail=False) if filesystem.exists(root) else []
    return {posixpath.basename(path) for path in top} | {
        f"{IMAGES}/{name}" for name in storage.names_under(f"{out}/{IMAGES}")
    }


def _read_inventory(out: str) -> dict[str, str | None]:
    try:
        return _Inventory.validate_json(storage.read_bytes(f"{out}/{INVENTORY}"))
    except FileNotFoundError:
        return {}
    except ValidationError:
        raise UsageError(f"{out}/{INVENTORY} is damaged. Name another folder.") from None


def _fingerprint(out: str, name: str) -> str:
    return source_file(f"{out}/{name}").fingerprint
