"""Finds the lines of shell files that set a variable."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gpumend.model.machine import Host
from gpumend.model.settings import MASKS
from gpumend.probes.reader import Reader

_HOME = (".bashrc", ".bash_profile", ".bash_login", ".profile", ".bash_aliases", ".xprofile")
_ZSH = (".zshenv", ".zprofile", ".zshrc", ".zlogin")
_SYSTEM = ("environment", "profile", "bash.bashrc", "bashrc", "profile.d/*.sh", "zsh/zshenv")
_SHELLS = "/usr/local/bin:/usr/bin:/bin"
_MAX_FILES, _MAX_BYTES = 200, 1 << 20


class Assignment(NamedTuple):
    path: str  # with links followed
    number: int
    line: str
    value: str | None  # with variables filled in, but for its own; None if the line does more
    is_plain: bool  # it only sets the variable, and does so in every shell that reads the file

    def __str__(self) -> str:
        return f"{self.path}, line {self.number}"


class _Lines(NamedTuple):
    """The first lines of a file."""

    name: str
    lines: list[str]


class _File(NamedTuple):
    name: str  # as the shell opens it
    path: str  # with links followed
    lines: list[str]  # none, if it has been read under another name
    route: tuple[_Lines, ...]  # in each file that leads to it, what comes before its `source`


def usual_names(variables: Mapping[str, str], prefix: str | None) -> list[str]:
    """Lists the start-up files that shells read unasked, and those of the environment `prefix`."""
    reader, home = Reader(), os.path.expanduser("~")
    config = variables.get("XDG_CONFIG_HOME") or f"{home}/.config"
    paths = [f"{home}/{name}" for name in _HOME]
    paths += [f"{variables.get('ZDOTDIR') or home}/{name}" for name in _ZSH]
    paths += reader.glob(home, ".bashrc.d/*")
    for pattern in ("fish/config.fish", "fish/conf.d/*.fish", "environment.d/*.conf"):
        paths += reader.glob(config, pattern)
    if prefix:
        for pattern in ("bin/activate", "etc/conda/activate.d/*.sh"):
            paths += reader.glob(prefix, pattern)
    return paths + [path for pattern in _SYSTEM for path in reader.glob("/etc", pattern)]


def expand(text: str, name: str, variables: Mapping[str, str]) -> str:
    """Fills in the variables of a text, as a shell would. `name` itself comes out empty."""
    text = re.sub(rf"\$\{{{name}:?\+[^{{}}]*(?:\$\{{{name}\}})?[^{{}}]*\}}", "", text)
    text = re.sub(r"(^|:)~(?=/)", lambda m: m[1] + os.path.expanduser("~"), text)
    return re.sub(
        r"\$(?:(\w+)|\{(\w+)(?::?-)?\})",
        lambda m: "" if (m[1] or m[2]) == name else variables.get(m[1] or m[2], m[0]),
        text,
    )


def _plain_value(line: str, name: str, variables: Mapping[str, str]) -> str | None:
    """Returns the value, if the line does nothing but set that one variable."""
    code = re.split(r"\s#", line, maxsplit=1)[0].strip().removesuffix(";")
    code = re.sub(rf";\s*export\s+{name}$", "", code)
    if re.search(r"[;&|<>`()\\]", code):
        return None
    try:
        words = shlex.split(code)
    except ValueError:
        return None
    if words[:1] == ["set"]:  # fish
        words = [word for word in words[1:] if not re.fullmatch("-[-a-zA-Z]+", word)]
        return expand(":".join(words[1:]), name, variables) if words[:1] == [name] else None
    words = [word for word in words if word not in ("export", "declare", "typeset", "-x")]
    if len(words) != 1 or not words[0].startswith(f"{name}="):
        return None
    return expand(words[0].partition("=")[2], name, variables)


def _syntax_checker(path: str) -> list[str]:
    name = os.path.basename(path)
    if "zsh" in name or name in _ZSH:
        return ["zsh", "-fn"]
    if name.endswith(".fish"):
        return ["fish", "--no-config", "-n"]
    return ["bash", "-O", "extglob", "-n"]


def _is_complete(path: str, lines: list[str]) -> bool:
    """Tells whether these first lines of a file leave no block, function or quotation open.

    If so, the next line is always run. The shell itself is asked; with -n it runs nothing.
    """
    if path.endswith((".conf", "/environment")):
        return True
    shell = _syntax_checker(path)
    try:
        text = os.fsencode("\n".join([*lines, ""]).replace("\r\n", "\n"))
        done = subprocess.run(
            shell, input=text, capture_output=True, timeout=10, env={"PATH": _SHELLS}
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    last = next((line for line in reversed(lines) if line.strip()), "")
    return not (done.returncode or done.stderr or last.rstrip().endswith(("\\", "&&", "||")))


def _code(lines: list[str]) -> Iterator[tuple[int, str]]:
    """Yields the index and the text of each line that is neither a comment nor an alias."""
    for index, line in enumerate(lines):
        text = line.lstrip("\ufeff").strip()
        if not text.startswith(("#", "alias ")):
            yield index, text


def _start_up_files(variables: Mapping[str, str], prefix: str | None) -> Iterator[_File]:
    """Yields the usual start-up files, and those that they source."""
    queue: list[tuple[str, tuple[_Lines, ...]]] = [(n, ()) for n in usual_names(variables, prefix)]
    seen: set[str] = set()
    while queue and len(seen) < _MAX_FILES:
        name, route = queue.pop(0)
        path = Reader().realpath(name)
        data = Reader().data(path, _MAX_BYTES + 1) if path not in seen else None
        seen.add(path)
        lines = os.fsdecode(data).split("\n") if data and len(data) <= _MAX_BYTES else []
        yield _File(name, path, lines, route)
        for index, text in _code(lines):
            for word in re.findall(r"""(?:^|[\s;])(?:source|\.)\s+["']?([^"';\s]+)""", text):
                sourced, before = expand(word, "", variables), lines[:index]
                if re.search(r"\bthen\b|\{\s", text):  # the line itself opens a block
                    before.append("{")
                if os.path.isabs(sourced) and "\0" not in sourced:
                    queue.append((sourced, (*route, _Lines(name, before))))


def links_to(path: str, variables: Mapping[str, str], prefix: str | None) -> tuple[str, ...]:
    """Returns the other names by which shells come to the start-up file at `path`."""
    files = _start_up_files(variables, prefix)
    return tuple(dict.fromkeys(f.name for f in files if f.path == path and f.name != path))


def assignments(
    name: str, variables: Mapping[str, str], prefix: str | None
) -> Iterator[Assignment]:
    """Yields each line of the start-up files that sets the variable."""
    sets = re.compile(rf"(?:^|[\s;])(?:{name}=|set\s+(?:-[-a-zA-Z]+\s+)+{name}\b)")
    for file in _start_up_files(variables, prefix):
        for index, text in _code(file.lines):
            if sets.search(text):
                value = _plain_value(text, name, variables)
                route = (*file.route, _Lines(file.name, file.lines[:index]))
                is_plain = value is not None and all(_is_complete(*part) for part in route)
                yield Assignment(file.path, index + 1, file.lines[index], value, is_plain)


def is_imposed(name: str, host: Host) -> bool:
    """Tells whether a mask may be an administrator's or a container runtime's."""
    if name not in MASKS or name not in os.environ:
        return False
    found = (a for a in assignments(name, os.environ, None) if a.value in (None, os.environ[name]))
    return bool(host.container) or any(a.path.startswith("/etc/") for a in found)
