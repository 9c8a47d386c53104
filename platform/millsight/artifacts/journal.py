"""Finished work, kept in an output's folder so that no later run has to do it again. Losing it costs only time."""

import json
import re
import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_json

from millsight.artifacts.staging import WORK, Result
from millsight.filesystems import storage

PAGE = rf"{WORK}/journal/\w+\.json"
adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


@dataclass
class _Entry:
    facts: object
    """A result or, until it is first recalled, its JSON."""
    files: list[str]


class Journal:
    def __init__(self, folder: str, names: Iterable[str]) -> None:
        """``names`` are those of all files in the folder."""
        self._folder = folder
        pages = storage.in_threads(storage.read_bytes, [f"{folder}/{n}" for n in names if re.fullmatch(PAGE, n)])
        self._records = {key: record for page in pages for key, record in _records(page)}
        self._used: set[str] = set()
        self.named = {name for record in self._records.values() for name in record.files}
        """Every file that earlier runs recorded as theirs."""

    def recall[R: Result](self, key: str, kind: type[R]) -> R | None:
        """Work that this run or an earlier one finished, whether or not it was committed."""
        self._used.add(key)
        if not (entry := self._records.get(key)):
            return None
        result: R = adapter(kind).validate_python(entry.facts)
        entry.facts = result
        return result

    def remember(self, results: Mapping[str, Result]) -> None:
        self.amend(results)
        self._write_page({key: self._records[key] for key in results})

    def amend(self, results: Mapping[str, Result]) -> None:
        """Change what the final page will say."""
        self._records |= {key: _Entry(result, result.files) for key, result in results.items()}
        self._used |= results.keys()

    def forget(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._records.pop(key, None)

    def forget_unless(self, is_kept: Callable[[str], bool]) -> None:
        """Forget all work that has a file which is not kept."""
        self.forget([key for key, record in self._records.items() if not all(map(is_kept, record.files))])

    def files_in_use(self) -> set[str]:
        return {name for key in self._used & self._records.keys() for name in self._records[key].files}

    def close(self) -> str:
        """Write one page that can replace all others, and give its name."""
        return self._write_page({key: entry for key, entry in self._records.items() if key in self._used})

    def _write_page(self, records: dict[str, _Entry]) -> str:
        name = f"{WORK}/journal/{uuid.uuid4().hex}.json"
        storage.write_bytes(f"{self._folder}/{name}", to_json(records))
        return name


def _records(page: bytes) -> list[tuple[str, _Entry]]:
    """A damaged page only costs doing its work again."""
    try:
        return [(key, _Entry(**record)) for key, record in json.loads(page).items()]
    except ValueError, TypeError, AttributeError:
        return []
