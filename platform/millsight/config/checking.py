"""The base of all settings: typed, frozen, and checked when built."""

from os import PathLike
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from millsight.errors import UsageError


class Checked(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @classmethod
    def of(cls, other: BaseModel) -> Self:
        """These settings, with every value set in ``other`` that this class has a field for."""
        return cls(**other.model_dump(include=set(cls.model_fields), exclude_unset=True))


def split_names(names: Any) -> Any:
    """Split text at its commas, as an option gives a list. Any other value passes unchanged."""
    return [name.strip() for name in names.split(",") if name.strip()] if isinstance(names, str) else names


def listed_paths(paths: Any) -> Any:
    """One path stands for a list of one."""
    return [paths] if isinstance(paths, str | PathLike) else paths


def check[C: BaseModel](kind: type[C], values: Any, *, where: str = "") -> C:
    """Build settings, turning every complaint into one plain sentence."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        complaints = (
            f"{'.'.join(map(str, problem['loc'])) or 'the file'}: "
            + ("no such setting" if problem["type"] == "extra_forbidden" else problem["msg"])
            for problem in error.errors()
        )
        raise UsageError(where + "; ".join(complaints)) from None
