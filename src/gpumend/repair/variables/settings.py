"""Turns actions into an environment's settings."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from gpumend.binaries.elf import read_linkage
from gpumend.model.actions import Assign, Load, PointXla
from gpumend.model.errors import ChangeError
from gpumend.model.settings import MASKS, SELECTORS, EnvironmentSetting, Manifest
from gpumend.probes.reader import Reader
from gpumend.repair.interfaces import system_repairs
from gpumend.settings import hook, manifest

# Read as a process starts, which is before any hook runs.
AT_START = ("LD_LIBRARY_PATH", "LD_PRELOAD", "GLIBC_TUNABLES", "PYTHONPATH")


def _in_load_order(action: Load) -> list[str]:
    """Lists the libraries to load, each after those that it needs.

    cuDNN opens its parts by name, so they come too unless it would find them beside itself.
    """
    reader, paths = Reader(), list(action.paths)
    if action.variable or any("libcudnn_" in os.path.basename(path) for path in paths):
        for folder, name in map(os.path.split, action.paths):
            if major := re.match(r"libcudnn\w*\.so\.(\d+)", name):
                paths += reader.glob(folder, f"libcudnn_*.so.{major[1]}")
    by_name = {os.path.basename(path): path for path in paths}
    ordered: dict[str, None] = {}

    def visit(name: str) -> None:
        if path := by_name.pop(name, None):
            with reader.guard(path):
                for needed in read_linkage(path).needed:
                    visit(needed)
            ordered[path] = None

    for name in list(by_name):
        visit(name)
    return list(ordered)


def settings_for(
    action: Assign | Load | PointXla, framework: str | None, build: str | None, site: str
) -> Iterator[EnvironmentSetting]:
    """Yields the settings that carry out an action, unless only a new process can have it.

    `build` is the framework's, as name-version.
    """
    base = EnvironmentSetting("set", framework=framework)
    base = replace(base, build=build if build in hook.builds(site) else None)
    if isinstance(action, PointXla):
        root = manifest.portable(action.root, site)
        yield replace(base, kind="flag", name="XLA_FLAGS", values=("--xla_gpu_cuda_data_dir", root))
        yield replace(base, kind="prepend", name="PATH", values=(f"{root}/bin",))
    elif isinstance(action, Load) and system_repairs().loads_from_path:
        for folder in dict.fromkeys(map(os.path.dirname, action.paths)):
            yield replace(
                base, kind="prepend", name="PATH", values=(manifest.portable(folder, site),)
            )
    elif isinstance(action, Load):
        if action.paths and action.variable != "LD_PRELOAD":
            paths = tuple(manifest.portable(path, site) for path in _in_load_order(action))
            yield replace(base, kind="preload", values=paths)
    elif action.name not in AT_START and not (action.name in SELECTORS and action.value is None):
        # A runtime reads these once for the process, whichever framework starts it.
        is_about_cards = action.name in MASKS or action.name.startswith("HSA_")
        yield replace(
            base,
            kind="unset" if action.value is None else "set",
            name=action.name,
            values=() if action.value is None else (action.value,),
            framework=None,
            replaces=None if action.name in SELECTORS else os.environ.get(action.name),
            cards=tuple(hook.cards()) if is_about_cards else (),
        )


def files_with(settings: Iterable[EnvironmentSetting], site: str) -> dict[str, bytes]:
    """Returns the hook, and the manifest with those settings in place of what they supersede."""
    new, path = list(settings), f"{site}/{hook.MANIFEST}"
    old: Iterable[EnvironmentSetting] = ()
    if (data := Reader().data(path, manifest.MAX_BYTES + 1)) is not None:
        try:
            old = manifest.parse(data).settings
        except manifest.BadManifest as error:
            raise ChangeError(f"{path}: {error}; mend it or remove it") from error
    # One for other cards stays: a cluster's nodes share their environments.
    superseded = {(s.name, s.framework, s.cards) for s in new if s.name and s.kind != "prepend"}
    kept = [s for s in old if (s.name, s.framework, s.cards) not in superseded and s not in new]
    kept = [s for s in kept if hook.in_force({"build": s.build, "boot": s.boot}, site)]
    return manifest.files(Manifest((*_harmless(kept), *new)), site)


def _harmless(settings: Iterable[EnvironmentSetting]) -> Iterator[EnvironmentSetting]:
    """Leaves out what the first release wrote to overrule a choice of devices."""
    for setting in settings:
        if not setting.overrules_a_choice:
            yield setting
        elif setting.kind == "set":
            yield replace(setting, replaces=None)
