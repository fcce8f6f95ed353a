"""Steps that change variables."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable

from gpumend.diagnose.phrases import base, folder, listed
from gpumend.diagnose.situation import Situation
from gpumend.model.actions import Assign, Load
from gpumend.model.environment import Framework
from gpumend.model.findings import Step


def export(name: str, value: str, text: str) -> Step:
    return Step(text, ("export", f"{name}={value}")).doing(Assign(name, value))


def unset(name: str, text: str = "") -> Step:
    return Step(
        text or f"Unset {name}, here and in the shell file or script that sets it", ("unset", name)
    ).doing(Assign(name, None))


def _entries(situation: Situation, name: str) -> list[str]:
    separators = "[: ]" if name == "LD_PRELOAD" else "[:;]"
    return list(filter(None, re.split(separators, situation.facts.variable(name) or "")))


def add_to_path(situation: Situation, paths: list[str]) -> Step:
    """`paths` are libraries. Their folders go last, so that they hide nothing."""
    folders = list(dict.fromkeys(map(folder, paths)))
    if situation.on_windows:
        text = (
            f"Put {listed(folders)} on PATH, and pass it to os.add_dll_directory before the import"
        )
        return Step(text).doing(Load(tuple(paths)))
    value = ":".join(dict.fromkeys([*_entries(situation, "LD_LIBRARY_PATH"), *folders]))
    return export(
        "LD_LIBRARY_PATH",
        value,
        f"Add the {'folder' if len(folders) == 1 else 'folders'} to the loader's path",
    ).doing(Load(tuple(paths)))


def stop_loading(situation: Situation, path: str, via: str, instead: Iterable[str] = ()) -> Step:
    """Take away whatever leads the loader to `path`, so that it gets the libraries `instead`."""
    step, paths = _without(situation, path, via), tuple(instead)
    if via in ("LD_LIBRARY_PATH", "LD_PRELOAD"):
        entry = posixpath.normpath(folder(path) if via == "LD_LIBRARY_PATH" else path)
        return step.doing(Load(paths, via, entry))
    return step.doing(Load(paths) if paths and "preload" not in via else None)


def displaced(framework: Framework, path: str) -> list[str]:
    """The right copies of all that the folder of `path` hides: a toolkit's belong together."""
    hidden = (x for x in framework.libraries if x.path and folder(x.path) == folder(path))
    return [library.displaces for library in hidden if library.displaces]


def _without(situation: Situation, path: str, via: str) -> Step:
    if via in ("LD_LIBRARY_PATH", "LD_PRELOAD"):
        target = posixpath.normpath(folder(path) if via == "LD_LIBRARY_PATH" else path)
        entries = _entries(situation, via)
        kept = [e for e in entries if posixpath.normpath(e) != target and e != base(path)]
        text = f"Take {target} out of {via}, here and in the shell file or script that sets it"
        return export(via, ":".join(kept), text) if kept else unset(via, text)
    if via == "/etc/ld.so.preload":
        return Step(f"Take {path} out of {via}")
    if via == "ld.so.cache" and not folder(path).startswith(("/usr/lib", "/lib")):
        text = f"Take {folder(path)} out of the file in /etc/ld.so.conf.d that lists it, then"
        return Step(f"{text} rebuild the loader's cache", ("ldconfig",), root=True)
    return Step(f"Remove the package that installed {path}")


def preload(situation: Situation, paths: list[str]) -> Step:
    value = ":".join([*paths, *_entries(situation, "LD_PRELOAD")])
    return export("LD_PRELOAD", value, f"Load {listed(paths)} first").doing(Load(tuple(paths)))
