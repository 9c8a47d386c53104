"""The folder that an export goes to. It may hold the user's own files, so an inventory says which are ours."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager

from millsight.artifacts.artifact import OUTPUT_MARKER, PART_NAME
from millsight.errors import UsageError
from millsight.filesystems import inventory, storage
from millsight.readers.sources import source_file

IMAGES = "scalograms"


@contextmanager
def claim_destination(out: str, sheets: list[str], images: list[str]) -> Iterator[None]:
    """Clear an earlier export away for these files. A sheet that was changed since is the user's, and stays."""
    present, url = _present(out), f"{out}/{inventory.EXPORTED}"
    if OUTPUT_MARKER in present or any(re.fullmatch(PART_NAME, f"table/{name}") for name in present):
        raise UsageError(f"{out} belongs to one of Millsight's outputs. Export to a folder of its own.")
    ours = {
        name
        for name, fingerprint in inventory.read(url).items()
        if name in present and (fingerprint is None or fingerprint == _fingerprint(out, name))
    }
    wanted = {name.casefold() for name in (*sheets, *images)}  # as Windows and macOS compare names
    if taken := [name for name in present - ours if name.casefold() in wanted]:
        raise UsageError(
            f"{out}/{min(taken)} was not written by export, or was changed since. Move it, or name another folder."
        )
    inventory.clear(out, ours)
    inventory.write(url, dict.fromkeys((*sheets, *images)))
    yield
    inventory.write(url, dict.fromkeys(images) | {name: _fingerprint(out, name) for name in sheets})


def _present(out: str) -> set[str]:
    """The names in the folder and under its images: all that an export could touch."""
    filesystem, root = storage.locate(out)
    if filesystem.isfile(root):
        raise UsageError(f"{out} is a file. Name a folder.")
    top = filesystem.ls(root, detail=False) if filesystem.exists(root) else []
    return {posixpath.basename(path) for path in top} | {
        f"{IMAGES}/{name}" for name in storage.names_under(f"{out}/{IMAGES}")
    }


def _fingerprint(out: str, name: str) -> str:
    return source_file(f"{out}/{name}").fingerprint
