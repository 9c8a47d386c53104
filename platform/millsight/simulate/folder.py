"""The folder that a simulation writes."""

from millsight.errors import UsageError
from millsight.filesystems import inventory, storage


def claim_folder(out: str, names: list[str]) -> str:
    """Clear an earlier simulation away for the files ``names``, and return the folder's absolute spelling."""
    out = storage.absolute(out)
    present, url = set(storage.names_under(out)), f"{out}/{inventory.SIMULATED}"
    if present == {""}:
        raise UsageError(f"{out} is a file. Name a new or empty folder.")
    if present and inventory.SIMULATED not in present:
        raise UsageError(f"{out} holds files that simulate did not write. Name a new or empty folder.")
    earlier = present & inventory.read(url).keys()
    if foreign := (present - earlier) & set(names):
        raise UsageError(f"{out}/{min(foreign)} was not written by simulate. Move it, or name another folder.")
    inventory.clear(out, earlier)
    inventory.write(url, dict.fromkeys(names))
    return out
