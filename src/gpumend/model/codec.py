"""Dataclasses to and from JSON values, and their JSON Schema, all from the type annotations."""

from __future__ import annotations

import math
from dataclasses import MISSING, is_dataclass
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from gpumend.model.record import public_fields

T = TypeVar("T")
SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}
SCHEMA = 1  # of the documents that the commands print
MAX_ITEMS = 4096
MAX_TEXT = 1 << 17  # the kernel's limit for one environment variable


class ShapeError(ValueError):
    """A JSON value is not of the type that its place calls for."""


def encode(value: object, *, brief: bool = False) -> Any:
    """`brief` leaves out the fields that have their plain defaults."""
    if is_dataclass(value):
        items = ((field, getattr(value, field.name)) for field in public_fields(value.__class__))
        return {f.name: encode(v, brief=brief) for f, v in items if not brief or v != f.default}
    if isinstance(value, tuple):
        return [encode(item, brief=brief) for item in value]
    return value.value if isinstance(value, Enum) else value


def document(value: object) -> dict[str, Any]:
    return {"schema": SCHEMA, **encode(value)}


def decode(kind: type[T], value: object) -> T:
    """Keys that `kind` does not know are ignored, and absent ones take their defaults."""
    result: T = _decode(kind, value, "")
    return result


@cache
def members(kind: Any) -> list[tuple[str, Any, bool]]:
    """Each field's name and type, and whether it is required."""
    hints = get_type_hints(kind)
    return [
        (f.name, hints[f.name], f.default is MISSING and f.default_factory is MISSING)
        for f in public_fields(kind)
    ]


def _decode(kind: Any, value: object, place: str) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):  # always `X | None`
        return None if value is None else _decode(arguments[0], value, place)
    if origin is Literal:
        if value not in arguments:
            raise ShapeError(f"{place} must be one of {', '.join(arguments)}")
        return value
    if origin is tuple:
        if not isinstance(value, list):
            raise ShapeError(f"{place} must be a list")
        if len(value) > MAX_ITEMS:
            raise ShapeError(f"{place} has more than {MAX_ITEMS:,} items")
        return tuple(_decode(arguments[0], item, f"{place}[{i}]") for i, item in enumerate(value))
    if kind in SCALARS:
        return _scalar(kind, value, place)
    if issubclass(kind, Enum):
        return _member(kind, value, place)
    if not isinstance(value, dict):
        raise ShapeError(f"{place or 'the document'} must be an object")
    values = {}
    for name, member, required in members(kind):
        inner = f"{place}.{name}".lstrip(".")
        if name in value:
            values[name] = _decode(member, value[name], inner)
        elif required:
            raise ShapeError(f"{inner} is missing")
    return kind(**values)


def _member(kind: type[Enum], value: object, place: str) -> Enum:
    text = _scalar(str, value, place)
    try:
        return kind(text)
    except ValueError:
        raise ShapeError(f"{place} must be one of {', '.join(map(str, kind))}") from None


def _scalar(kind: type, value: object, place: str) -> object:
    if type(value) is not kind and not (kind is float and type(value) is int):
        raise ShapeError(f"{place} must be of type {SCALARS[kind]}")
    if isinstance(value, str) and len(value) > MAX_TEXT:
        raise ShapeError(f"{place} is longer than {MAX_TEXT:,} characters")
    if isinstance(value, int | float) and not (abs(value) < 2**64 and math.isfinite(value)):
        raise ShapeError(f"{place} is out of range")
    return value
