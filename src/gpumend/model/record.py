"""Frozen dataclasses that are quick to define.

`dataclass` compiles six methods for each class, which was a sixth of a check's time. These share
three of them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import Field, dataclass, field, fields
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

T = TypeVar("T")

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**_: object) -> Any:
        return lambda function: function


# A field's metadata, for one that is neither in the JSON nor a part of the record's value.
INTERNAL = {"internal": True}


@cache
def public_fields(kind: Any) -> tuple[Field[Any], ...]:
    return tuple(member for member in fields(kind) if not member.metadata.get("internal"))


@cache
def _getter(kind: Any) -> Callable[[object], object]:
    return attrgetter("__class__", *(member.name for member in public_fields(kind)))


def _equals(self: Any, other: Any) -> bool:
    value_of = _getter(self.__class__)
    return self.__class__ is other.__class__ and value_of(self) == value_of(other)


def _hash(self: Any) -> int:
    return hash(_getter(self.__class__)(self))


def _repr(self: Any) -> str:
    names = (member.name for member in public_fields(self.__class__))
    return f"{type(self).__name__}({', '.join(f'{n}={getattr(self, n)!r}' for n in names)})"


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(kind: type[T]) -> type[T]:
    for name, method in (("__eq__", _equals), ("__hash__", _hash), ("__repr__", _repr)):
        setattr(kind, name, method)
    return dataclass(frozen=True, eq=False, repr=False)(kind)
