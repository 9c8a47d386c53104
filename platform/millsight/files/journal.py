"""Finished work, kept in an output's folder so that no later run has to do it again. Losing it costs only time."""

import json
import re
import uuid
from collections.abc import Callable, Iterable

from pydantic_core import to_json

from millsight.files import storage
from millsight.files.staging import WORK, Record

PAGE = rf"{WORK}/journal/\w+\.json"


class Journal:
    def __init__(self, folder: str, names: Iterable[str]) -> None:
        """``names`` are those of all files in the folder."""
        self._folder = folder
        pages = storage.in_threads(storage.read_bytes, [f"{folder}/{n}" for n in names if re.fullmatch(PAGE, n)])
        self._records = {key: record for page in pages for key, record in _records(page)}
        self._used: set[str] = set()
        self.named = {name for record in self._records.values() for name in record.files}
        """Every file that earlier runs recorded as theirs."""

    def recall(self, key: str) -> Record | None:
        """Work that this run or an earlier one finished, whether or not it was committed."""
        self._used.add(key)
        return self._records.get(key)

    def remember(self, records: dict[str, Record]) -> None:
        self._write_page(records)
        self.amend(records)

    def amend(self, records: dict[str, Record]) -> None:
        """Change what the final page will say."""
        self._records |= records
        self._used |= records.keys()

    def forget(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._records.pop(key, None)

    def forget_unless(self, is_kept: Callable[[str], bool]) -> None:
        """Forget all work that has a file which is not kept."""
        self.forget([key for key, record in self._records.items() if not all(map(is_kept, record.files))])

    def in_use(self) -> dict[str, Record]:
        return {key: record for key, record in self._records.items() if key in self._used}

    def close(self) -> str:
        """Write one page that can replace all others, and give its name."""
        return self._write_page(self.in_use())

    def _write_page(self, records: dict[str, Record]) -> str:
        name = f"{WORK}/journal/{uuid.uuid4().hex}.json"
        storage.write_bytes(f"{self._folder}/{name}", to_json(records))
        return name


def _records(page: bytes) -> list[tuple[str, Record]]:
    """A damaged page only costs doing its work again."""
    try:
        return [(key, Record(**record)) for key, record in json.loads(page).items()]
    except (ValueError, TypeError, AttributeError):
        return []
