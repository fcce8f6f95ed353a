"""Chooses the interpreter to examine, and works out its layout without starting it."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Mapping

from gpumend import slashes
from gpumend.binaries.elf import MAGIC, read_linkage
from gpumend.binaries.source import Malformed
from gpumend.model.errors import InputError
from gpumend.probes.python.interpreter import Interpreter, python_in
from gpumend.probes.python.shims import follow_shim
from gpumend.probes.reader import Reader
from gpumend.probes.variables import find_programs, programs
from gpumend.registry import PROGRAMS

_NAMES = ("python.exe",) if os.name == "nt" else ("python", "python3")
_PYTHON = re.compile(r"(?i)(?:platform-)?python[0-9.]*[a-z]{0,3}(?:\.exe)?")


def choose(
    reader: Reader, requested: str | None, variables: Mapping[str, str]
) -> Interpreter | None:
    if requested is not None:
        if not _can_reach(reader, named := os.path.expanduser(requested)):
            return _unread(reader, named, "--python")
        return _describe(reader, _requested(reader, requested, variables), "--python", variables)
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if folder := variables.get(name):
            if not _can_reach(reader, folder):
                return _unread(reader, folder, name)
            if path := _inside(reader, folder):
                return _describe(reader, path, name, variables)
            if name == "VIRTUAL_ENV":
                reader.about("variable").gap(f"{name}={folder}", "it holds no Python")
    if reader.quietly().status(".venv", follow=False) and not _can_reach(reader, ".venv"):
        return _unread(reader, ".venv", "./.venv")
    for path, reason in _unrequested(reader.about("python-search"), variables):
        if not _only_ours(reader, path):
            return _describe(reader, path, reason, variables)
    return None


def _can_reach(reader: Reader, path: str) -> bool:
    """Whether it can be told if there is a Python at that path, or in that folder."""
    trial = reader.quietly()
    if trial.status(path, follow=False) and trial.quietly().is_folder(path):
        if _inside(trial, path) or _inside(trial, slashes.join(path, ".venv")):
            return True
    elif trial.is_link(path) and _venv_folder(trial, path) is None:
        trial.status(path)
    reader.adopt(trial.gaps)
    return not trial.gaps


def _unread(reader: Reader, path: str, reason: str) -> Interpreter:
    """The Python that was named and cannot be read. No other may be examined in its place."""
    path = slashes.abspath(path)
    is_program = _PYTHON.fullmatch(os.path.basename(path)) and not reader.quietly().is_folder(path)
    prefix = os.path.dirname(os.path.dirname(path)) if is_program else path
    return Interpreter(
        path=path if is_program else python_in(path),
        chosen_by=reason,
        prefix=prefix,
        base_prefix=None,
        kind="system",
        tag=None,
        version=None,
        sees_system=False,
        broken=None,
    )


def _unrequested(reader: Reader, variables: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    if path := _inside(reader, ".venv"):
        yield path, "./.venv"
    for name in _NAMES:
        # That folder's only opens the Microsoft Store, or a Python that the registry has too.
        found = (p for p in find_programs(reader, name, variables) if "/WindowsApps/" not in p)
        yield from ((path, "PATH") for path in found)
    if os.name == "nt":
        from gpumend.systems.windows.interpreter import registered_pythons

        yield from ((path, "the registry") for path in registered_pythons())


def _only_ours(reader: Reader, path: str) -> bool:
    """uvx and pipx run put gpumend's private environment first on PATH."""
    prefix = os.path.dirname(os.path.dirname(path))
    ours = sys.prefix != sys.base_prefix and reader.realpath(prefix) == reader.realpath(sys.prefix)
    site = "Lib/site-packages" if os.name == "nt" else "lib/*/site-packages"
    return ours and not any(reader.glob(prefix, f"{site}/{n}") for n in PROGRAMS)


def _inside(reader: Reader, folder: str) -> str | None:
    scripts = os.path.dirname(python_in(folder))
    paths = [slashes.join(place, name) for place in (scripts, folder) for name in _NAMES]
    found = next(
        (p for p in paths if reader.status(p, follow=False) and not reader.is_folder(p)), None
    )
    if found is None and reader.exists(slashes.join(folder, "pyvenv.cfg")):
        found = paths[0]
    return slashes.abspath(found) if found else None


def _requested(reader: Reader, text: str, variables: Mapping[str, str]) -> str:
    path = os.path.expanduser(text)
    if reader.is_folder(path):
        if found := _inside(reader, path) or _inside(reader, slashes.join(path, ".venv")):
            return found
        raise InputError(
            f"--python: {text} holds no Python (there is no {python_in('')[1:]} in it)"
        )
    if not reader.status(path, follow=False):
        if text and os.sep not in text and (named := programs(text, variables, reader.quietly())):
            return _requested(reader, named[0], variables)
        raise InputError(f"--python: {text or 'an empty path'} does not exist")
    if reader.is_absent(path) and _venv_folder(reader, path) is None:
        raise InputError(f"--python: {text} is a link to a file that does not exist")
    names = (os.path.basename(path), os.path.basename(reader.realpath(path)))
    if not any(map(_PYTHON.fullmatch, names)):
        raise InputError(f"--python: {text} is not a Python interpreter or an environment's folder")
    return slashes.abspath(path)


def _venv_folder(reader: Reader, path: str) -> str | None:
    folder = os.path.dirname(path)
    candidates = (folder, os.path.dirname(folder))
    return next((c for c in candidates if reader.exists(slashes.join(c, "pyvenv.cfg"))), None)


def _describe(reader: Reader, path: str, reason: str, variables: Mapping[str, str]) -> Interpreter:
    if os.name == "nt":
        from gpumend.systems.windows.interpreter import describe

        return describe(reader, path, reason, _venv_folder(reader, path))
    path = follow_shim(reader, path, variables)
    real = reader.realpath(path)
    home = os.path.dirname(os.path.dirname(real))
    if (folder := _venv_folder(reader, path)) is not None:
        return _venv(reader, path, reason, folder)
    tag = _tag(reader, real, home)
    if tag is None:
        reader.gap(path, "its standard library was not found; name the real one with --python")
    # virtualenv before version 20, the only kind for Python 2, has no pyvenv.cfg.
    original = reader.text(f"{home}/lib/{tag}/orig-prefix.txt")
    isolated = reader.exists(f"{home}/lib/{tag}/no-global-site-packages.txt")
    return Interpreter(
        path=path,
        chosen_by=reason,
        prefix=home,
        base_prefix=original or home,
        kind="venv" if original else "conda" if reader.exists(f"{home}/conda-meta") else "system",
        tag=tag,
        version=_version(tag),
        sees_system=not isolated,
        broken=_why_broken(reader, path),
    )


def _venv(reader: Reader, path: str, reason: str, folder: str) -> Interpreter:
    config = reader.fields(f"{folder}/pyvenv.cfg", "=")
    tags = [os.path.basename(p) for p in reader.glob(folder, "lib/python[0-9]*")]
    running = _named_tag(reader.realpath(path)) or _linked_tag(reader, path)
    tag = running if running in tags or not tags else tags[-1]
    broken = _why_broken(reader, path)
    if running and running != tag and not broken:
        broken = f"it now runs {running}, but its packages were installed for {tag}"
    return Interpreter(
        path=path,
        chosen_by=reason,
        prefix=folder,
        base_prefix=_base_prefix(reader.quietly(), path, config, tag),
        kind="uv" if "uv" in config else "venv",
        tag=tag,
        version=_version(tag),
        sees_system=config.get("include-system-site-packages", "").lower() == "true",
        broken=broken,
    )


def _base_prefix(reader: Reader, path: str, config: dict[str, str], tag: str | None) -> str | None:
    """`home` may be a folder of links, such as /bin, so the standard library confirms it."""
    home = config.get("home", "").rstrip("/")
    places = (f"{home}/{tag}", f"{home}/python3", config.get("executable", path), path)
    prefixes = [
        os.path.dirname(os.path.dirname(reader.realpath(p))) for p in places if "\0" not in p
    ]
    marks = [
        (prefix, f"{prefix}/{lib}/{tag}/os.py") for prefix in prefixes for lib in ("lib", "lib64")
    ]
    return next(
        (prefix for prefix, mark in marks if reader.exists(mark)), os.path.dirname(home) or None
    )


def _linked_tag(reader: Reader, path: str) -> str | None:
    """A copied interpreter shows its version only by the libpython that it needs."""
    try:
        needed = " ".join(read_linkage(path, reader).needed)
    except (OSError, Malformed):
        return None
    match = re.search(r"lib(python[0-9]+\.[0-9]+t?)", needed)
    return match[1] if match else None


def _named_tag(real: str) -> str | None:
    match = re.search(r"python([0-9]+\.[0-9]+t?)[a-z]*$", os.path.basename(real))
    return f"python{match[1]}" if match else None


def _tag(reader: Reader, real: str, home: str) -> str | None:
    trial = reader.quietly()
    landmarks = trial.glob(home, "lib*/python[0-9]*/os.py*")
    if not landmarks:  # other folders that match, such as libexec, may well be closed
        reader.adopt(trial.gaps)
    tags = sorted({os.path.basename(os.path.dirname(path)) for path in landmarks})
    if (named := _named_tag(real)) in tags:
        return named
    is_script = reader.quietly().data(real, 2) == b"#!"
    return tags[-1] if tags and not is_script else None


def _version(tag: str | None) -> str | None:
    return tag.removeprefix("python").rstrip("t") if tag else None


def _why_broken(reader: Reader, path: str) -> str | None:
    if reader.is_absent(path):
        linked = reader.is_link(path)
        return f"it links to {reader.realpath(path)}, which is gone" if linked else "it is gone"
    if reader.permits(path, os.X_OK) is False:
        return "this user may not execute it"
    head = reader.about("interpreter").data(path, 4)
    if head == MAGIC:
        try:
            read_linkage(path, reader)
        except Malformed as error:
            return f"its file is damaged ({error})"
        except OSError as error:
            reader.failed(path, error)
    elif head is not None and not head.startswith(b"#!"):
        return "its file is not a program"
    return None
