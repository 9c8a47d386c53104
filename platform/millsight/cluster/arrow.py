"""Dataclasses as rows of typed Arrow tables, which is how work and its results travel through Ray Data."""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeAliasType, Union, get_args, get_origin, get_type_hints

import pyarrow as pa
from pydantic import BaseModel

from millsight.artifacts.journal import adapter

_SCALARS = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}


def to_array(values: Sequence[Any], kind: Any) -> pa.Array:
    return pa.array([adapter(kind).dump_python(value) for value in values], arrow_type(kind))


def from_array(array: pa.Array, kind: Any) -> list[Any]:
    return [adapter(kind).validate_python(row) for row in array.to_pylist(maps_as_pydicts="strict")]


@cache
def arrow_type(kind: Any) -> pa.DataType:
    """Of a scalar, a list, a dict, a class with typed fields, or any of those or None."""
    if isinstance(kind, TypeAliasType):
        return arrow_type(kind.__value__)
    origin, arguments = get_origin(kind) or kind, [each for each in get_args(kind) if each is not NoneType]
    if kind in _SCALARS:
        return _SCALARS[kind]
    if origin in (Union, UnionType):
        return arrow_type(*arguments)
    if origin in (list, tuple):
        return pa.list_(arrow_type(arguments[0]))
    if origin is dict:
        return pa.map_(*map(arrow_type, arguments))
    hints = get_type_hints(origin)
    names = (
        [each.name for each in fields(origin)]
        if is_dataclass(origin)
        else origin.model_fields
        if issubclass(origin, BaseModel)
        else hints
    )
    return pa.struct({name: arrow_type(_filled(hints[name], arguments)) for name in names})


def _filled(hint: Any, arguments: list[Any]) -> Any:
    """A generic class here has one type variable."""
    if not arguments:
        return hint
    return (
        arguments[0]
        if hasattr(hint, "__bound__")
        else hint[arguments[0]]
        if getattr(hint, "__parameters__", ())
        else hint
    )
