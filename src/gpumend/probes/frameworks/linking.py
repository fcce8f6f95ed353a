"""Replays a framework's start-up on the loader, and turns the outcome into facts."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from gpumend.binaries.loader import Loaded, LoadFailure
from gpumend.binaries.route import Route
from gpumend.model.code import DeviceCode
from gpumend.model.environment import Framework, Library, Need
from gpumend.model.names import FoundBy
from gpumend.probes.frameworks import library_versions
from gpumend.probes.frameworks.context import Context
from gpumend.probes.frameworks.symbol_faults import symbol_faults
from gpumend.probes.reader import note_unread

# One library of each that has code for every architecture which its release supports.
_REPRESENTATIVE = ("libcublas.so", "libcudnn_ops.so", "libcudnn_ops_infer.so", "libcudnn.so.7")
_PRELOADED = (FoundBy.PRELOAD_VARIABLE, FoundBy.PRELOAD_FILE, FoundBy.SETTINGS)
_VARIABLES = (FoundBy.PRELOAD_VARIABLE, FoundBy.SEARCH_VARIABLE)


class Linker:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.process = context.process.fork()
        self.process.failures.clear()
        context.settings.preload(self.process, context.framework)
        self._needs: dict[str, Need] = {}
        self._absent: list[Library] = []
        self._other_python: str | None = None

    def load(self, path: str) -> Loaded | None:
        """Import an extension module."""
        self._other_python = self._other_python or self.context.other_python(path)
        return self.process.open(path)

    def preload(self, paths: Iterable[str], via: str) -> None:
        """Load by path, as Python code does that ignores a failure."""
        for path in paths:
            self.process.attempt(path, route=Route(FoundBy.PROGRAM, via))

    def preload_lacking(self, entry: str, folders: list[str], via: str) -> None:
        """Load, from `folders`, whatever `entry` would otherwise not find."""
        trial = self.process.fork()
        trial.open(entry)
        for name in dict.fromkeys(failure.name for failure in trial.failures):
            paths = (f"{folder}/{name}" for folder in folders)
            if path := next(filter(self.context.reader.exists, paths), None):
                self.process.open(path, route=Route(FoundBy.PROGRAM, via))

    def dlopen(self, name: str, caller: Loaded | None, need: Need = "opened") -> Loaded | None:
        self._needs.setdefault(name, need)
        if need != "optional":
            return self.process.open(name, caller)
        library = self.process.attempt(name, caller)
        if library is None:
            self._absent.append(Library(name, need, _name(caller)))
        return library

    def finish(self, framework: Framework, suspects: Iterable[str] = ()) -> Framework:
        """`suspects` are the stems of libraries whose symbols deserve a look in any case."""
        self._open_cudnn_parts()
        inherited = len(self.context.process.loaded)
        loaded = [
            library
            for index, library in enumerate(self.process.loaded)
            if index >= inherited or library.route.found_by in _PRELOADED
        ]
        libraries = {library: self._found(library) for library in loaded}
        displaced = {
            key.path: found.displaces for key, found in libraries.items() if found.displaces
        }
        return replace(
            framework,
            libraries=(*libraries.values(), *self._failed(), *self._absent),
            symbol_faults=symbol_faults(self.context, self.process, displaced, set(suspects)),
            built_for_python=self._other_python,
            library_code=tuple(self._library_code(libraries.values())),
        )

    def _open_cudnn_parts(self) -> None:
        """From version 8, libcudnn only forwards to libraries that it names in its constants."""
        for library in list(self.process.loaded):
            if match := re.fullmatch(r"libcudnn\.so\.([0-9]+)", library.linkage.soname or ""):
                shim = self.context.reader.quietly().data(library.path, 1 << 19) or b""
                parts = re.findall(rb"\0(libcudnn_(?:graph|ops|cnn)\w*\.so)", shim)
                for part in dict.fromkeys(parts):
                    self.dlopen(f"{part.decode()}.{match[1]}", library)

    def _found(self, library: Loaded) -> Library:
        own = library.linkage.soname
        by_path = "/" in library.name
        soname = (own or os.path.basename(library.name)) if by_path else library.name
        for alias in self._needs:  # a preloaded library, asked for by name later
            if self.process.get(alias) is library and "/" not in alias:
                soname = alias
        return Library(
            soname=soname,
            need=self._needs.get(library.name, "linked"),
            needed_by=_name(library.parent),
            path=os.path.normpath(library.path),
            via=library.route.via,
            found_by=library.route.found_by,
            version=library_versions.read(self.context, library),
            own_soname=own if own != soname else None,
            executable_stack=library.linkage.executable_stack,
            displaces=self._displaced(library, soname),
        )

    def _displaced(self, library: Loaded, soname: str) -> str | None:
        """The copy that the environment brought, or else the one that a variable overrules."""
        folders, found_by = self.context.site.library_folders, library.route.found_by
        if (
            os.path.dirname(os.path.normpath(library.path)) in folders
            and found_by not in _VARIABLES
        ):
            rivals = []
        else:
            rivals = [f"{folder}/{soname}" for folder in folders]
        # Conda's Python finds conda's C++ runtime first, which may be older than the system's.
        overrules = soname == "libstdc++.so.6" and found_by is FoundBy.EMBEDDED_PATH
        if overrules or found_by in (*_VARIABLES, FoundBy.PRELOAD_FILE):
            rivals += [path for path, _ in self.process.places(soname, library.parent)]
        identity = self.context.reader.quietly().identity
        for rival in rivals:
            is_loadable = self.context.strays.loadable(rival, soname)
            if is_loadable and identity(rival) != identity(library.path):
                return os.path.normpath(rival)
        return None

    def _failed(self) -> Iterator[Library]:
        failures: dict[str, LoadFailure] = {}
        for failure in self.process.failures:
            if failure.path or not self.process.get(failure.name):
                failures.setdefault(os.path.basename(failure.name), failure)
        for soname, failure in failures.items():
            library = Library(
                soname, self._needs.get(failure.name, "linked"), _name(failure.parent)
            )
            if failure.path:
                path = os.path.normpath(failure.path)
                yield replace(
                    library,
                    path=path,
                    via=failure.route.via,
                    found_by=failure.route.found_by,
                    defect=failure.reason,
                )
                continue
            copies = self.context.strays.copies(soname)
            hidden = [] if copies else self.context.hiding_places()
            if failure.unread or hidden:  # it may be installed, so nothing is said of it
                note_unread(self.context.reader, self.process.unread, failure.unread)
                self.context.reader.adopt(hidden)
            else:
                others = self.context.strays.other_versions(soname)
                yield replace(library, elsewhere=copies, other_versions=others)

    def _library_code(self, libraries: Iterable[Library]) -> Iterator[DeviceCode]:
        for library in libraries:
            if library.soname.startswith(_REPRESENTATIVE):
                code = self.context.code(library.path, "library-code")
                if code and code.groups:
                    yield code


def _name(library: Loaded | None) -> str:
    return os.path.basename(library.path) if library else ""
