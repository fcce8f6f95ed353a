"""A dataclass's JSON Schema, from its type annotations."""

from __future__ import annotations

from enum import Enum
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from gpumend.model import codec
from gpumend.model.causes import Cause


def json_schema(kind: type, *, all_required: bool) -> dict[str, Any]:
    definitions: dict[str, Any] = {}

    def describe(kind: Any) -> dict[str, Any]:
        origin, arguments = get_origin(kind), get_args(kind)
        if origin in (Union, UnionType):
            return {"anyOf": [describe(argument) for argument in arguments]}
        if origin is Literal:
            return {"enum": list(arguments)}
        if origin is tuple:
            return {"type": "array", "items": describe(arguments[0])}
        if kind in codec.SCALARS:
            return {"type": codec.SCALARS[kind]}
        if kind is Cause:  # later releases add ids
            return {"type": "string"}
        if issubclass(kind, Enum):
            return {"enum": [member.value for member in kind]}
        if kind.__name__ not in definitions:
            members = codec.members(kind)
            definitions[kind.__name__] = {
                "type": "object",
                "properties": {name: describe(member) for name, member, _ in members},
                "required": [name for name, _, required in members if required or all_required],
            }
        return {"$ref": f"#/$defs/{kind.__name__}"}

    describe(kind)
    return {**definitions.pop(kind.__name__), "$defs": definitions}
