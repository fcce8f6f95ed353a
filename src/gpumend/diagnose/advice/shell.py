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
from gpumend.model.names import FoundBy


def export(name: str, value: str, text: str) -> Step:
    return Step(text, ("export", f"{name}={value}")).doing(Assign(name, value))


def unset(name: str, text: str = "") -> Step:
    text = text or f"Unset {name}, here and in the shell file or script that sets it"
    return Step(text, ("unset", name)).doing(Assign(name, None))


def _entries(situation: Situation, name: str) -> list[str]:
    separators = "[: ]" if name == "LD_PRELOAD" else "[:;]"
    return list(filter(None, re.split(separators, situation.facts.variable(name) or "")))


def add_to_path(situation: Situation, paths: list[str]) -> Step:
    """Have the loader find these libraries. Their folders go last, so that they hide nothing."""
    step = situation.system.expose_libraries(paths)
    if step is None:
        name = situation.system.loader_variables[FoundBy.SEARCH_VARIABLE]
        folders = list(dict.fromkeys(map(folder, paths)))
        value = ":".join(dict.fromkeys([*_entries(situation, name), *folders]))
        noun = "folder" if len(folders) == 1 else "folders"
        step = export(name, value, f"Add the {noun} to the loader's path")
    return step.doing(Load(tuple(paths)))


def stop_loading(
    situation: Situation, path: str, found_by: FoundBy, instead: Iterable[str] = ()
) -> Step:
    """Take away whatever leads the loader to `path`, so that it gets the libraries `instead`."""
    paths = tuple(instead)
    if name := situation.system.loader_variables.get(found_by):
        entry = posixpath.normpath(folder(path) if found_by is FoundBy.SEARCH_VARIABLE else path)
        entries = _entries(situation, name)
        kept = [e for e in entries if posixpath.normpath(e) != entry and e != base(path)]
        text = f"Take {entry} out of {name}, here and in the shell file or script that sets it"
        step = export(name, ":".join(kept), text) if kept else unset(name, text)
        return step.doing(Load(paths, name, entry))
    if found_by is FoundBy.PRELOAD_FILE:
        return Step(f"Take {path} out of /etc/ld.so.preload")
    step = Step(f"Remove the package that installed {path}")
    if found_by is FoundBy.LOADER_CACHE and not folder(path).startswith(("/usr/lib", "/lib")):
        text = f"Take {folder(path)} out of the file in /etc/ld.so.conf.d that lists it, then"
        step = Step(f"{text} rebuild the loader's cache", ("ldconfig",), root=True)
    return step.doing(Load(paths) if paths else None)


def displaced(framework: Framework, path: str) -> list[str]:
    """List the right copies of all that the folder of `path` hides, which belong together."""
    hidden = (x for x in framework.libraries if x.path and folder(x.path) == folder(path))
    return [library.displaces for library in hidden if library.displaces]


def preload(situation: Situation, paths: list[str]) -> Step:
    value = ":".join([*paths, *_entries(situation, "LD_PRELOAD")])
    return export("LD_PRELOAD", value, f"Load {listed(paths)} first").doing(Load(tuple(paths)))
