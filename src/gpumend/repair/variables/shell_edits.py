"""Takes a stale value out of the line of the shell file that sets it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from gpumend.probes.shell_files import Assignment, assignments, expand
from gpumend.repair.files import why_protected
from gpumend.repair.undo.edited_lines import DISABLED


class VariableEdits(NamedTuple):
    """What would take a value out of where the user keeps it."""

    contents: dict[str, bytes]  # of the files that change, by path
    remarks: list[str]  # on the places that are left as they are
    removed: tuple[str, ...] = ()  # the variables that go from Windows' registry


def _entries(value: str) -> list[str]:
    return [os.path.normpath(entry) for entry in re.split("[: ]", value) if entry]


def _disabled(found: Assignment) -> str:
    code = found.line.lstrip("\ufeff \t")
    lead = found.line[: len(found.line) - len(code)]
    return f"{lead}{DISABLED.decode()}{code}"


def _without(found: Assignment, name: str, entry: str, variables: Mapping[str, str]) -> str | None:
    """Returns the line without one entry of its list, if the entry can be cut out."""
    if set(_entries(found.value or "")) == {entry}:
        return _disabled(found)
    for word in re.finditer(r"""(?:\$\{\w+\}|[^\s:="'$]|\$(?!\{))+""", found.line):
        if os.path.normpath(expand(word[0], name, variables) or "?") == entry:
            head, tail = found.line[: word.start()], found.line[word.end() :]
            if head.endswith(":") or (found.path.endswith(".fish") and head.endswith(" ")):
                return head[:-1] + tail
            if tail.startswith(":"):
                return head + tail[1:]
    return None


def take_out(
    name: str,
    entry: str | None,
    prefix: str | None,
    *,
    only_tell: bool,
    pending: Mapping[str, bytes],
) -> VariableEdits:
    """Works out the edits that take out a variable's present value, or that one `entry` of it.

    `pending` are edits that are yet to be made, which these build on.
    """
    variables, edits = os.environ, VariableEdits({}, [])
    for found in assignments(name, variables, prefix):
        text = found.value if found.value is not None else expand(found.line, name, variables)
        if entry is None:
            is_it = found.value in (None, variables.get(name))
        else:
            is_it = entry in _entries(text) or (found.value is None and entry in text)
        if not is_it:
            continue
        new = _disabled(found) if entry is None else _without(found, name, entry, variables)
        why = "other programs may need it" if only_tell else why_protected(found.path)
        if not why and (not found.is_plain or new is None):
            why = "the line does more than that, or is not always run"
        if why or new is None:
            edits.remarks.append(f"{found} sets {name}, and is left as it is: {why}.")
            continue
        with open(found.path, "rb") as file:
            lines = {**pending, **edits.contents}.get(found.path, file.read()).split(b"\n")
        lines[found.number - 1] = os.fsencode(new)
        edits.contents[found.path] = b"\n".join(lines)
    return edits
