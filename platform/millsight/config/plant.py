"""The plant's file, ``millsight.yaml``: its sources, its storage root and its settings."""

import os
import posixpath
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import yaml
from pydantic import BaseModel, Field, StringConstraints

from millsight.config.architectures import ALL_FIELDS
from millsight.config.checking import check, listed_paths
from millsight.config.settings import EvaluateSettings, PreprocessSettings, ScoreSettings, TrainSettings, TuneSettings
from millsight.errors import UsageError
from millsight.filesystems import storage

_TABLES = ("labels", "measurements", "tool_changes")
"""The settings that name a table, which is never read as data even if it lies in the source."""
_PATH_SETTINGS = (*_TABLES, "start_from")
_OUTPUTS = ("dataset", "model", "evaluation", "sweep", "results")


class Section(PreprocessSettings, ScoreSettings, TrainSettings, EvaluateSettings, TuneSettings):
    """The file, and each of its sources, may hold the settings of every command."""


class Source(Section):
    task: Literal["wear", "state"]
    path: str


class PlantFile(Section):
    storage: str | None = None
    sources: dict[Annotated[str, StringConstraints(pattern=r"^\w[\w .-]*$")], Source] = Field({})


class _AsWritten(yaml.SafeLoader):
    """Leaves every value but null as text for the settings to type, so a machine named 010 is not taken for 8."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        if twice := [name for name in names if names.count(name) > 1]:
            raise yaml.YAMLError(f"{twice[0]} appears twice")
        return super().construct_mapping(node, deep)


def _merged(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Nested settings merge by key, but a search space, a machine's levels and the shifts are replaced whole."""
    nested = [
        key
        for key, value in over.items()
        if isinstance(value, dict) and isinstance(under.get(key), dict) and key != "shifts"
    ]
    return (
        under
        | over
        | {
            key: under[key] | over[key] if key in ("search", "levels") else _merged(under[key], over[key])
            for key in nested
        }
    )


class Plant:
    """Resolves a command's folders and settings. Relative paths in the file count from the file's folder."""

    def __init__(self, config: str | Path | None = None) -> None:
        named = config or os.environ.get("MILLSIGHT_CONFIG")
        self.url = storage.absolute(named or "millsight.yaml")
        found = storage.exists(self.url)
        if named and not found:
            raise UsageError(f"The plant's file {self.url} does not exist.")
        try:
            content = yaml.load(storage.read_bytes(self.url), _AsWritten) if found else None
        except yaml.YAMLError as error:
            raise UsageError(f"{self.url} is not valid YAML: {error}") from None
        self.file = check(PlantFile, content or {}, where=f"{self.url}: ")
        for section in (self.file, *self.file.sources.values()):
            for arch, values in section.training.items():  # the commands that fit models check these fully
                if unknown := values.keys() - ALL_FIELDS:
                    raise UsageError(f"{self.url}: training.{arch}.{min(unknown)}: no such setting")

    def folders(self, name: str) -> dict[str, str]:
        """A source's own path, and where each of its outputs goes."""
        root = self._resolve(self.file.storage or "millsight-output")
        return {"source": self._resolve(self.file.sources[name].path)} | {
            output: f"{root}/{name}/{output}" for output in _OUTPUTS
        }

    def calls(
        self, given: dict[str, str | Path | None], *, task: str | None = None
    ) -> list[tuple[str | None, dict[str, str]]]:
        """What to work on, each with its source's name: the given folders or, if none is given, every source's."""
        sources = [name for name, source in self.file.sources.items() if task in (None, source.task)]
        missing = " and ".join(role.upper() for role, folder in given.items() if folder is None)
        if not any(given.values()) and sources:
            return [(name, self.folders(name)) for name in sources]
        if missing:
            raise UsageError(f"Give {missing}, or no folders at all and name the sources in millsight.yaml.")
        folders = {role: storage.absolute(folder or "") for role, folder in given.items()}
        role = "source" if "source" in folders else next(iter(folders))
        return [(next((name for name in sources if self.folders(name)[role] == folders[role]), None), folders)]

    def settings[C: BaseModel](self, kind: type[C], name: str | None, options: dict[str, Any]) -> C:
        """A command's settings: the file's, overridden by the named source's, and those by the options given."""
        values: dict[str, Any] = {}
        for section in (self.file, *([self.file.sources[name]] if name else [])):
            values = _merged(values, section.model_dump(exclude_unset=True, include=set(Section.model_fields)))
        values |= {key: self._resolve(values[key]) for key in _PATH_SETTINGS if values.get(key)}
        values["skip"] = [*map(self._resolve, values.get("skip", ()))]
        plants_tables = [*filter(None, map(values.get, _TABLES))]  # no data, even if an option takes their place
        for own in values.get("training", {}).values() if "seed" in options else ():
            own.pop("seed", None)
        values = _merged(values, options)
        values |= {key: storage.absolute(values[key]) for key in _PATH_SETTINGS if values.get(key)}
        skipped = map(storage.absolute, listed_paths(values["skip"]))
        values["skip"] = [*skipped, *plants_tables, *filter(None, map(values.get, _TABLES))]
        return check(kind, {key: value for key, value in values.items() if key in kind.model_fields or key in options})

    def _resolve(self, path: str) -> str:
        if not storage.is_local(path) or path.startswith("~"):
            return storage.absolute(path)
        protocol, separator, joined = posixpath.join(posixpath.dirname(self.url), path).rpartition("://")
        return storage.absolute(protocol + separator + (posixpath.normpath(joined) if protocol else joined))
