"""Keeps the guard on the path of the processes that a guarded Python starts.

A program may give its children a PYTHONPATH of its own. They then get the guard's folder before it.
The program's `os.environ`, and the variables that it passes, stay as it has set them.
"""

import os
import sys

if False:
    from typing import Any, Callable, Mapping

_HERE = os.path.dirname(os.path.abspath(__file__))
_PATH = "PYTHONPATH"


def _with_guard(path):
    # type: (str) -> str
    """The guard comes first, since Python runs only the first sitecustomize that it finds."""
    entries = path.split(os.pathsep) if path else []
    return os.pathsep.join([_HERE] + [entry for entry in entries if entry != _HERE])


def _guarded(variables, needed):
    # type: (Mapping[Any, Any], dict[str, str]) -> dict[str, str]
    guarded = dict(needed)
    guarded.update((os.fsdecode(name), os.fsdecode(value)) for name, value in variables.items())
    guarded[_PATH] = _with_guard(guarded.get(_PATH, ""))
    return guarded


def _guard_argument(owner, name, position, needed):
    # type: (Any, str, int, dict[str, str]) -> None
    """Wraps a function that takes a child's variables as `env`, or at that position."""
    import functools

    function = getattr(owner, name)

    @functools.wraps(function)
    def guarding(*arguments, **options):
        # type: (*Any, **Any) -> Any
        given = list(arguments)
        if options.get("env") is not None:
            options["env"] = _guarded(options["env"], needed)
        elif len(given) > position and given[position] is not None:
            given[position] = _guarded(given[position], needed)
        return function(*given, **options)

    setattr(owner, name, guarding)
    if function in getattr(os, "supports_fd", ()):
        os.supports_fd.add(guarding)


def _guard_inherited():
    # type: () -> None
    """`os.environ` passes each change on to what children inherit, through these two functions."""
    owner = os.environ if hasattr(os.environ, "putenv") else os  # type: Any  # the former until 3.9
    put, unset = owner.putenv, owner.unsetenv

    def putenv(name, value):
        # type: (Any, Any) -> None
        put(name, _with_guard(os.fsdecode(value)) if os.fsdecode(name) == _PATH else value)

    def unsetenv(name):
        # type: (Any) -> None
        if os.fsdecode(name) == _PATH:
            put(name, _HERE)
        else:
            unset(name)

    owner.putenv, owner.unsetenv = putenv, unsetenv


def follow(when_imported, names):
    # type: (Callable[[str, Callable[[Any], None]], None], list[str]) -> None
    """`names` are the variables that the guard reads, which a child gets too if it lacks them."""
    if sys.version_info[0] < 3:
        return
    needed = {name: os.environ[name] for name in names if name in os.environ}
    _guard_inherited()
    for name in ("execve", "posix_spawn", "posix_spawnp"):
        if hasattr(os, name):
            _guard_argument(os, name, 2, needed)

    def guard_subprocess(module):
        # type: (Any) -> None
        _guard_argument(module.Popen, "__init__", 11, needed)

    when_imported("subprocess", guard_subprocess)
