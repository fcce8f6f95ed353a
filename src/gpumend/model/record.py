"""Frozen dataclasses that are quick to define.

`dataclass` compiles six methods for each class, which took a fifth of a check's time. Records share
those methods instead.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import MISSING, Field, FrozenInstanceError, dataclass, field, fields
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


@cache
def _parameters(kind: Any) -> tuple[tuple[str, ...], dict[str, object]]:
    """The names of the fields, and the defaults. Records are frozen, so a default can be shared."""
    defaults = {}
    for member in fields(kind):
        if member.default_factory is not MISSING:
            defaults[member.name] = member.default_factory()
        elif member.default is not MISSING:
            defaults[member.name] = member.default
    return tuple(member.name for member in fields(kind)), defaults


def _initialise(self: Any, *values: object, **named: object) -> None:
    names, defaults = _parameters(self.__class__)
    given = dict(zip(names, values, strict=False), **named)
    own = vars(self)
    own.update(defaults, **given)
    if len(given) != len(values) + len(named) or own.keys() != self.__dataclass_fields__.keys():
        raise TypeError(f"{type(self).__name__} takes each of these once: {', '.join(names)}")


def _refuse(self: Any, name: str, value: object = None) -> None:
    raise FrozenInstanceError(f"cannot change the field {name!r}")


_METHODS = {
    "__init__": _initialise,
    "__setattr__": _refuse,
    "__delattr__": _refuse,
    "__eq__": _equals,
    "__hash__": _hash,
    "__repr__": _repr,
}


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(kind: type[T]) -> type[T]:
    kind.__doc__ = kind.__doc__ or kind.__name__  # else `dataclass` works one out, slowly
    made: Any = dataclass(init=False, eq=False, repr=False)(kind)
    made.__dataclass_params__.frozen = True
    for name, method in _METHODS.items():
        setattr(kind, name, method)
    return kind
