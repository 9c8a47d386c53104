"""From a call's arguments and the plant's file to the work on each source."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import BaseModel

    from millsight.artifacts.artifact import Artifact
    from millsight.outcome import Outcome


@dataclass(frozen=True)
class Call[S: "BaseModel"]:
    """A command's work on one source."""

    at: dict[str, str]
    """Its folders, by their roles."""
    settings: S
    task: str
    """The task that the plant's file gives this source; empty if it does not name the source."""


def given(arguments: dict[str, Any], *others: str) -> dict[str, Any]:
    """The settings among a call's arguments, which are all that are not None but ``config`` and these ``others``."""
    return {name: value for name, value in arguments.items() if value is not None and name not in ("config", *others)}


def calls_of[S: "BaseModel"](
    kind: type[S], settings: dict[str, Any], config: Any, task: str | None, /, **folders: Any
) -> list[Call[S]]:
    """A call for the ``folders`` or, if none is given, for each source of the plant's file that has this ``task``."""
    from millsight.config.plant import Plant

    plant = Plant(config)
    return [
        Call(at, plant.settings(kind, name, settings), plant.file.sources[name].task if name else "")
        for name, at in plant.calls(folders, task=task)
    ]


def outcome_of(outputs: Sequence[Artifact | Outcome]) -> Outcome:
    from millsight.outcome import Outcome

    return sum((each if isinstance(each, Outcome) else Outcome.of(each) for each in outputs), Outcome())
