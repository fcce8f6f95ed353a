"""Environment markers, evaluated for the examined Python."""

from __future__ import annotations

import operator
import os
import re
import sys
from collections.abc import Mapping

from gpumend.model.versions import dotted, release

_COMPARISON = re.compile(r"""\s*(\w+)\s*([<>=!]=|[<>])\s*['"]([\w.-]*)['"]\s*""")
_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}


def marker_values(python: str) -> dict[str, str]:
    """Gives the values for a CPython of that version on this system."""
    system, machine = _system_and_machine()
    return {
        "python_version": dotted(release(python)[:2]),
        "python_full_version": dotted((*release(python), 0)[:3]),
        "implementation_version": dotted((*release(python), 0)[:3]),
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
        "sys_platform": sys.platform,
        "platform_system": system,
        "platform_machine": machine,
    }


def _system_and_machine() -> tuple[str, str]:
    if sys.platform == "win32":
        import platform  # which takes 2 ms, and is not needed elsewhere

        return platform.system(), platform.machine()
    return os.uname().sysname, os.uname().machine


def applies(marker: str, values: Mapping[str, str]) -> bool:
    """Tells whether a marker holds. One that cannot be understood does not."""
    # The usual forms are settled here: importing packaging costs a fifth of a check.
    answers = [_compare(clause, values) for clause in marker.split(" and ")]
    if None not in answers:
        return all(answers)
    from packaging.markers import Marker

    try:
        return Marker(marker).evaluate(dict(values))
    except (ValueError, KeyError):
        return False


def _compare(clause: str, values: Mapping[str, str]) -> bool | None:
    """Evaluates a plain comparison, and gives None for anything else."""
    match = _COMPARISON.fullmatch(clause)
    if match is None or match[1] not in values:
        return None
    name, sign, wanted = match.groups()
    if not name.endswith("_version"):
        return bool(_OPERATORS[sign](values[name], wanted)) if sign in ("==", "!=") else None
    if dotted(release(wanted)) != wanted or not 0 < len(release(wanted)) <= 3:
        return None
    ours, theirs = ((*release(text), 0, 0)[:3] for text in (values[name], wanted))
    return bool(_OPERATORS[sign](ours, theirs))
