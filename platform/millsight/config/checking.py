"""The base of all settings: typed, frozen, and checked when built."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from millsight.errors import UsageError


class Checked(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @classmethod
    def of(cls, other: BaseModel) -> Self:
        """With those of another command's settings that this one has too."""
        return cls(**other.model_dump(include=set(cls.model_fields), exclude_unset=True))


def split_names(names: Any) -> Any:
    """An option gives a list as text with commas."""
    return [name.strip() for name in names.split(",") if name.strip()] if isinstance(names, str) else names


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
