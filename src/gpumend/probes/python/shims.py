"""The interpreter behind a shim of pyenv or asdf, by those tools' own rules."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping

from gpumend.model.versions import release
from gpumend.probes.reader import Reader
from gpumend.probes.variables import programs


def follow_shim(reader: Reader, path: str, variables: Mapping[str, str]) -> str:
    """Return the interpreter that the shim would start, or `path` if that cannot be told."""
    shims, name = os.path.split(path)
    root = os.path.dirname(shims)
    quiet = reader.quietly()
    if quiet.exists(f"{root}/installs/python"):
        installs, versions = f"{root}/installs/python", _asdf(quiet, variables)
    else:
        installs, versions = f"{root}/versions", _pyenv(quiet, root, variables)
    for version in versions or ["system"]:
        if version == "system":
            on_path = programs(name, variables, quiet)
            found = [p for p in on_path if os.path.dirname(p) != shims][:1]
        else:  # 3.11 stands for the newest 3.11.x
            matching = [v for v in quiet.names(installs) if f"{v}.".startswith(f"{version}.")]
            found = [f"{installs}/{v}/bin/{name}" for v in sorted(matching, key=release)[::-1]]
        if real := next(filter(quiet.exists, found), None):
            return real
    reader.adopt(quiet.gaps)
    return path


def _upwards(reader: Reader, name: str) -> Iterator[str]:
    try:
        folder = reader.current_folder()
    except OSError:
        return
    while True:
        yield os.path.join(folder, name)
        parent = os.path.dirname(folder)
        if parent == folder:
            return
        folder = parent


def _pyenv(reader: Reader, root: str, variables: Mapping[str, str]) -> list[str]:
    files = (*_upwards(reader, ".python-version"), f"{root}/version")
    text = variables.get("PYENV_VERSION") or next(filter(None, map(reader.text, files)), "")
    return re.sub("#.*", "", text).replace(":", " ").split()


def _asdf(reader: Reader, variables: Mapping[str, str]) -> list[str]:
    files = (*_upwards(reader, ".tool-versions"), f"{variables.get('HOME', '')}/.tool-versions")
    listed = (reader.fields(path, None).get("python") for path in files)
    return (variables.get("ASDF_PYTHON_VERSION") or next(filter(None, listed), "")).split()
