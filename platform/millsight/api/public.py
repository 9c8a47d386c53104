"""What every public call shares: the types of its parameters, their documentation, and tables in place of files."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from datetime import date
from functools import wraps
from inspect import cleandoc, signature
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

from millsight.api.meanings import MEANINGS
from millsight.errors import UsageError, plain_errors

type Location = str | Path
"""A path or an fsspec URL."""
type Names = str | Sequence[str]
"""A list of names, or one text with commas between them."""
type Pairs = str | Mapping[str, str]
"""A mapping, or text such as ``a=1,b=2``."""
type Time = str | date
"""A date or a datetime, or either as ISO 8601 text."""


class Table(Protocol):
    """A pandas, Polars or Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


_TABLE_NAMES = {"source": "table", "path": "table", "start_from": "labels"}
"""What a table in memory is called in results and messages, where that is not its parameter's name."""
_SETTINGS = "A setting that is left as None has the value in the plant's file, or else its default."


def public[**P, R](call: Callable[P, R]) -> Callable[P, R]:
    """Report failures plainly, take a table for any parameter that is typed so, and document each parameter."""
    parameters = signature(call).parameters

    def as_path(name: str, value: Any, files: ExitStack) -> Any:
        annotation = str(parameters[name].annotation)
        if "Location" not in annotation:  # a table's column may well stand for several names
            return value
        takes_tables = "Table" in annotation
        if hasattr(value, "__arrow_c_stream__") or hasattr(value, "collect_schema"):
            if not takes_tables:
                raise UsageError(f"{name} cannot be a table.")
            from millsight.readers.frames import as_file

            return files.enter_context(as_file(value, _TABLE_NAMES.get(name, name)))
        if takes_tables and not isinstance(value, str | PathLike | None):
            raise UsageError(f"{name} must be a path, or a pandas, Polars or Arrow table.")
        return value

    @wraps(call)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> R:
        if unknown := sorted(keywords.keys() - parameters.keys()):
            why = (
                "a setting of other commands, which this one cannot use"
                if unknown[0] in MEANINGS
                else "no such setting"
            )
            raise UsageError(f"{unknown[0]}: {why}.")
        bound = signature(call).bind(*arguments, **keywords)
        with plain_errors(), ExitStack() as files:
            bound.arguments = {name: as_path(name, value, files) for name, value in bound.arguments.items()}
            return call(*bound.args, **bound.kwargs)

    checked.__doc__ = _documented(call)
    return checked


def _documented(call: Callable[..., Any]) -> str:
    """The docstring in NumPy's form, with a section of parameters before ``Returns``."""
    parameters = {name: each for name, each in signature(call).parameters.items() if name != "self"}
    has_settings = "config" in parameters and call.__name__ != "report"  # which takes only folders from the file
    lines = [_SETTINGS, ""] * has_settings + ["Parameters", "----------"]
    for name, parameter in parameters.items():
        meaning = MEANINGS.get(f"{call.__name__}.{name}") or MEANINGS[name]
        lines += [f"{name} : {parameter.annotation}", textwrap.indent(textwrap.fill(meaning, 100), "    ")]
    return cleandoc(call.__doc__ or "").replace("Returns\n---", "\n".join([*lines, "", "Returns\n---"]))
