"""Which installers there are, and what the user has told them about indexes and proxies."""

from __future__ import annotations

import configparser
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from packaging.utils import parse_wheel_filename

from gpumend import slashes
from gpumend.probes.python.interpreter import Interpreter
from gpumend.probes.reader import Reader
from gpumend.probes.variables import programs

_PIP_KEYS = ("index-url", "extra-index-url", "find-links", "no-index", "proxy")
_PIP_KEYS_FOR_TLS = ("cert", "client-cert", "trusted-host")
_UV_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL")


class UvSettings(NamedTuple):
    """What `uv pip` takes from its variables and its files."""

    default_index: str | None
    further_indexes: list[str]
    find_links: list[str]
    no_index: bool  # or offline
    keys: set[str]  # of all the settings in its files

    @property
    def has_indexes(self) -> bool:
        return bool(self.default_index or self.further_indexes or self.no_index)


def _config_folders(variables: Mapping[str, str]) -> list[str]:
    """Lists the folders that hold settings, the weakest first."""
    if os.name == "nt":
        return [variables.get(name, "") for name in ("PROGRAMDATA", "APPDATA")]
    own = variables.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return [*(variables.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), own]


def pip_settings(variables: Mapping[str, str], prefix: str | None) -> dict[str, str]:
    file, old = ("pip.ini", "~/pip") if os.name == "nt" else ("pip.conf", "~/.pip")
    *shared, own = (f"{folder}/pip/{file}" for folder in _config_folders(variables))
    paths = [*shared, "/etc/pip.conf", os.path.expanduser(f"{old}/{file}"), own]
    if prefix:
        paths.append(f"{prefix}/{file}")
    if named := variables.get("PIP_CONFIG_FILE"):
        paths.append(named)
    parser = configparser.RawConfigParser(strict=False)
    if variables.get("PIP_CONFIG_FILE") == os.devnull:
        paths = []
    for path in paths:
        with suppress(configparser.Error):
            parser.read_string(Reader().text(path) or "")
    sections = (parser.items(name) for name in ("global", "install") if parser.has_section(name))
    found = {key.replace("_", "-"): value for items in sections for key, value in items}
    for name, value in variables.items():
        if name.startswith("PIP_"):
            found[name[4:].lower().replace("_", "-")] = value
    return {key: found[key] for key in (*_PIP_KEYS, *_PIP_KEYS_FOR_TLS) if found.get(key)}


def _uv_table(path: str) -> dict[str, Any] | None:
    """Reads a file's settings for uv, if it has any. uv itself reports one that is not TOML."""
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    if (text := Reader().text(path)) is None:
        return None
    try:
        table: Any = tomllib.loads(text.removeprefix("\ufeff"))
    except (tomllib.TOMLDecodeError, RecursionError):
        return None
    if os.path.basename(path) == "pyproject.toml":
        for key in ("tool", "uv"):
            table = table.get(key) if isinstance(table, dict) else None
    return table if isinstance(table, dict) else None


def _is_on(value: str | None) -> bool:
    return (value or "").lower() in ("1", "true", "yes", "on", "y", "t")


def _uv_tables(variables: Mapping[str, str]) -> list[dict[str, Any]]:
    """Reads the nearest project's, the user's and the system's settings, the strongest first."""
    if named := variables.get("UV_CONFIG_FILE"):
        tables = [_uv_table(named)]
    elif _is_on(variables.get("UV_NO_CONFIG")):
        tables = []
    else:
        paths = []
        with suppress(OSError):
            parts = slashes.forward(os.getcwd()).split("/")
            above = ("/".join(parts[:end]) for end in range(len(parts), 0, -1))
            paths = [f"{folder}/{x}" for folder in above for x in ("uv.toml", "pyproject.toml")]
        tables = [next((table for table in map(_uv_table, paths) if table is not None), None)]
        folders = (*reversed(_config_folders(variables)), "/etc")
        tables += [_uv_table(f"{folder}/uv/uv.toml") for folder in folders]
    parts_of = (part for table in tables if table for part in (table.get("pip"), table))
    return [part for part in parts_of if isinstance(part, dict)]


def _listed(table: Mapping[str, Any], key: str, kind: type) -> list[Any]:
    """Lists a key's value or values, less any of another type, which uv refuses."""
    value = table.get(key)
    values = value if isinstance(value, list) else [value]
    return [item for item in values if isinstance(item, kind)]


def uv_settings(variables: Mapping[str, str]) -> UvSettings:
    named = [
        [re.sub(r"^[\w-]+=", "", word) for word in variables.get(name, "").split()]
        for name in _UV_VARIABLES
    ]
    defaults, further = [*named[0], *named[1]], [*named[2], *named[3]]
    links = list(filter(None, variables.get("UV_FIND_LINKS", "").split(",")))
    tables = _uv_tables(variables)
    for table in tables:
        for index in _listed(table, "index", dict):
            if not index.get("explicit"):  # `uv pip` takes nothing from such a one
                (defaults if index.get("default") else further).extend(_listed(index, "url", str))
        defaults += _listed(table, "index-url", str)
        further += _listed(table, "extra-index-url", str)
        links += _listed(table, "find-links", str)
    no_index = any(table.get("no-index") or table.get("offline") for table in tables)
    return UvSettings(
        next(iter(defaults), None),
        further,
        links,
        no_index or _is_on(variables.get("UV_OFFLINE")),
        {key for table in tables for key in table},
    )


def default_index(variables: Mapping[str, str], prefix: str | None) -> str | None:
    """Gives the index that the user has put in PyPI's place."""
    return uv_settings(variables).default_index or pip_settings(variables, prefix).get("index-url")


def find_uv(variables: Mapping[str, str]) -> str | None:
    beside = (os.path.dirname(sys.executable), os.path.expanduser("~/.local/bin"))
    paths = [
        variables.get("UV", ""),
        *programs("uv", variables),
        *programs("uv", {"PATH": os.pathsep.join(beside)}),
    ]
    reader = Reader()
    return next((p for p in paths if reader.is_file(p) and reader.permits(p, os.X_OK)), None)


def find_pip(interpreter: Interpreter) -> tuple[tuple[str, ...], str] | None:
    """Gives the arguments that run a pip, and its version. The copy for venv will do."""
    reader = Reader()
    if records := reader.glob(interpreter.site, "pip-*-info"):
        return ("-m", "pip"), os.path.basename(records[-1]).split("-")[1]
    bundled = f"{interpreter.library(interpreter.base_prefix)}/ensurepip/_bundled"
    wheels = reader.glob(bundled, "pip-*.whl")
    if not wheels and interpreter.base_prefix == "/usr":
        wheels = reader.glob("/usr/share/python-wheels", "pip-*.whl")
    for wheel in wheels:
        with suppress(ValueError):
            return (f"{wheel}/pip",), str(parse_wheel_filename(os.path.basename(wheel))[1])
    return None
