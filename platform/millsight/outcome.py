"""What a command gives back."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from millsight.artifacts.artifact import Artifact, Manifest
from millsight.errors import UsageError


@dataclass(frozen=True)
class Outcome:
    """What a command wrote and found. With one output, it also gives that one's manifest, metrics and tables."""

    outputs: list[Artifact] = field(default_factory=list)
    """The datasets, models or results: one, or one for each source of the plant's file."""
    files: list[str] = field(default_factory=list)
    """Anything else that was written."""
    facts: list[dict[str, str]] = field(default_factory=list)
    """Anything else to show, in sections of named values."""
    rejects: dict[str, str] = field(default_factory=dict)
    """The reason for each file that could not be used."""
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, stored: Artifact) -> Outcome:
        has_rejects = stored.manifest.counts.get("files_rejected")
        return cls([stored], rejects=dict(stored.table("rejects").rows()) if has_rejects else {})

    def __add__(self, other: Outcome) -> Outcome:
        return Outcome(
            self.outputs + other.outputs,
            self.files + other.files,
            self.facts + other.facts,
            self.rejects | other.rejects,
            self.notes + other.notes,
        )

    @property
    def output(self) -> Artifact:
        if len(self.outputs) != 1:
            raise UsageError(f"This call has {len(self.outputs)} outputs. Choose from its `outputs`.")
        return self.outputs[0]

    @property
    def manifest(self) -> Manifest:
        return self.output.manifest

    @property
    def metrics(self) -> dict[str, Any]:
        """The scores on held-out or labelled data, if there was any. An evaluation gives its first architecture's."""
        return dict(self.manifest.details.get("metrics", {}))

    def table(self, name: str) -> pl.DataFrame:
        return self.output.table(name)
