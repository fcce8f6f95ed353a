"""Picks the copy of ZLUDA that a command is to use."""

from __future__ import annotations

import hashlib
import os

from gpumend import slashes
from gpumend.model.errors import ChangeError, InputError
from gpumend.model.zluda import Runtime
from gpumend.probes.reader import Reader
from gpumend.repair import files
from gpumend.repair.interfaces import system_repairs
from gpumend.zluda import copies
from gpumend.zluda import tables as zluda

SYSTEM = system_repairs().system
PLATFORM = zluda.platform(SYSTEM)


def default(kind: str) -> Runtime | None:
    """Picks the installed copy of the first pin, or else the one installed last."""
    pins = [archive.id for archive in zluda.archives(kind, SYSTEM)[:1]]
    return min(copies.installed(kind), key=lambda runtime: runtime.id not in pins, default=None)


def choose(wanted: str | None) -> Runtime:
    """Picks a ZLUDA. `wanted` is an id, or a folder whose files replace the default's."""
    known = copies.installed("zluda")
    runtime = next((r for r in known if r.id == wanted), None) if wanted else default("zluda")
    if wanted and runtime is None:
        if os.path.isdir(wanted):
            return _overlaid(slashes.abspath(wanted))
        names = ", ".join(r.id for r in known) or "none"
        raise InputError(
            f"--runtime: {wanted} is neither a folder nor installed (installed: {names})"
        )
    if runtime is None:
        raise ChangeError("ZLUDA is not installed; run gpumend zluda install")
    require_whole(runtime)
    return runtime


def require_whole(runtime: Runtime) -> None:
    if lost := copies.damaged(runtime.folder):
        raise ChangeError(
            f"{runtime.folder}/{lost[0]} has been changed or removed, perhaps by an antivirus; "
            "gpumend zluda install puts it back"
        )


def _files(folder: str) -> dict[str, str]:
    paths = {name: f"{folder}/{name}" for name in Reader().names(folder) if name != copies.RECORD}
    return {os.path.normcase(name): path for name, path in paths.items() if os.path.isfile(path)}


def _overlaid(overlay: str) -> Runtime:
    """The launcher takes its DLLs from its own folder, so both go into one, in the cache."""
    import platformdirs

    own = _files(overlay)
    if not any(name.endswith(".dll") or ".so" in name for name in own):
        raise InputError(f"--runtime: {overlay} holds no library")
    if PLATFORM.marks["zluda"] in own and PLATFORM.launcher in (None, *own):
        return Runtime(overlay, overlay)
    sources = {**_files(choose(None).folder), **own}
    state = repr([(path, files.fingerprint(os.path.realpath(path))) for path in sources.values()])
    cache = platformdirs.user_cache_dir("gpumend", False)
    family = slashes.join(cache, "overlays", hashlib.sha256(os.fsencode(overlay)).hexdigest()[:8])
    folder = f"{family}/{hashlib.sha256(state.encode()).hexdigest()[:8]}"
    if not os.path.isdir(folder):
        files.remove_tree(family, quietly=True)  # what was made of its earlier files
        os.makedirs(staged := f"{folder}.{os.getpid()}")
        for path in sources.values():
            files.copy(os.path.realpath(path), f"{staged}/{os.path.basename(path)}")
        files.rename(staged, folder)
    return Runtime(overlay, folder)
