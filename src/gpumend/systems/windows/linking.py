"""Replays a framework's start-up on Windows' loader, and turns the outcome into facts."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from gpumend import slashes
from gpumend.binaries import pe
from gpumend.binaries.dll_loader import Dll, DllProcess, DllSearch, Mode, file_in
from gpumend.binaries.route import Route
from gpumend.model.environment import Framework, Library, Need
from gpumend.model.machine import Toolkit
from gpumend.model.names import FoundBy
from gpumend.model.versions import release
from gpumend.probes.frameworks.context import Installation
from gpumend.probes.python.interpreter import Interpreter
from gpumend.probes.reader import Reader, note_unread
from gpumend.probes.variables import program_files

_CONDA = ("bin", "Scripts", "Library/bin", "Library/usr/bin", "Library/mingw-w64/bin")
_BELOW_A_ROOT = ("bin", "bin/x64", "bin/*.*", "bin/*.*/x64")
_VERSIONED = re.compile(r"(?i)msvcp140\.dll|cudnn64_\d+\.dll")
_NEEDS_NEW_RUNTIME = (14, 40)  # https://github.com/microsoft/STL/issues/4730


def python_process(
    search: DllSearch, interpreter: Interpreter, reader: Reader | None = None
) -> DllProcess:
    """With nothing imported."""
    home = interpreter.base_prefix or interpreter.prefix
    reader = reader or Reader()
    process = DllProcess(search, home, reader)
    if not process.attempt(f"{home}/python.exe", "standard"):  # the Microsoft Store's is closed
        own = f"python{(interpreter.version or '').replace('.', '')}.dll"
        for name in (own, "python3.dll", "vcruntime140.dll", "vcruntime140_1.dll"):
            process.dlls[name] = Dll(name, "python.exe", f"{home}/{name}")
    if reader.is_folder(f"{home}/conda-meta"):
        process.added += [
            (f"{home}/{below}", Route(FoundBy.PROGRAM, "conda's Python")) for below in _CONDA
        ]
    return process


class DllLinker:
    def __init__(
        self, installation: Installation, python: DllProcess, toolkits: tuple[Toolkit, ...]
    ) -> None:
        self.installation, self.process, self.toolkits = installation, python.fork(), toolkits
        self._inherited = set(python.dlls)
        self._needs: dict[str, Need] = {}
        self._absent: list[Library] = []
        self._other_python: str | None = None
        is_old = release(installation.site.interpreter.version or "3.8") < (3, 8)
        self.import_mode: Mode = "altered" if is_old else "safe"

    def add_folders(
        self, folders: Iterable[str], via: str, found_by: FoundBy = FoundBy.PROGRAM
    ) -> None:
        """As os.add_dll_directory does."""
        is_absent = self.installation.reader.quietly().is_absent
        self.process.added += [
            (folder, Route(found_by, via)) for folder in folders if not is_absent(folder)
        ]

    def load(self, path: str) -> Dll:
        """Import an extension module."""
        self._other_python = self._other_python or self.installation.other_python(path)
        return self.process.load(path, self.import_mode)

    def open(
        self, name: str, by: str, mode: Mode = "standard", need: Need = "opened"
    ) -> Dll | None:
        self._needs.setdefault(os.path.basename(name).lower(), need)
        if need != "optional":
            return self.process.load(name, mode, by)
        if (dll := self.process.attempt(name, mode, by)) is None:
            self._absent.append(Library(name, need, by))
        return dll

    def open_cudnn(self, major: str, by: str) -> None:
        """From version 8, cuDNN only forwards to DLLs that it names in its constants."""
        dll = self.open(f"cudnn64_{major}.dll", by)
        shim = (
            self.installation.reader.quietly().data(dll.path, 1 << 20) if dll and dll.path else b""
        )
        parts = re.findall(rb"\0(cudnn_(?:graph|ops|cnn)\w*\.dll)", shim or b"")
        for part in map(bytes.decode, dict.fromkeys(parts)):
            beside = (
                dll and dll.path and file_in(os.path.dirname(dll.path), part, self.process.files)
            )
            # Whether it looks beside itself differs by release, so there they count as found.
            self.open(beside or part, f"cudnn64_{major}.dll", "altered")

    def finish(self, framework: Framework) -> Framework:
        dlls = [
            dll
            for key, dll in self.process.dlls.items()
            if not dll.is_the_systems or dll.defect or _VERSIONED.fullmatch(key)
            if key not in self._inherited
        ]
        for dll in [dll for dll in dlls if dll.path is None]:
            if other := re.fullmatch(r"python(\d)(\d+)\.dll", dll.name.lower()):
                self._other_python = ".".join(other.groups())
                dlls.remove(dll)
            elif dll.unread:  # it may be installed, so nothing is said of it
                note_unread(self.installation.reader, self.process.unread, dll.unread)
                dlls.remove(dll)
        linkers = [dll.image.linker for dll in dlls if dll.image and _uses_cxx(dll)]
        return replace(
            framework,
            libraries=(*map(self._library, dlls), *self._absent),
            built_for_python=self._other_python,
            msvc_runtime="14.40" if max(linkers, default=()) >= _NEEDS_NEW_RUNTIME else None,
        )

    def _library(self, dll: Dll) -> Library:
        need = self._needs.get(dll.name.lower(), "linked")
        library = Library(
            dll.name,
            need,
            dll.needed_by,
            dll.path,
            dll.route.via,
            found_by=dll.route.found_by,
            defect=dll.defect,
        )
        if dll.path is None:
            stem = re.split(r"[0-9]", dll.name.lower())[0] + "64_"
            others = (
                p for name, found in self._strays.items() if name.startswith(stem) for p in found
            )
            copies = tuple(self._strays.get(dll.name.lower(), ()))
            return replace(
                library, elsewhere=copies, other_versions=() if copies else tuple(others)[:4]
            )
        if _VERSIONED.fullmatch(dll.name) and not dll.defect:
            with self.installation.reader.quietly().guard(dll.path):
                return replace(library, version=pe.read_version(dll.path, self.process.files))
        return library

    @cached_property
    def _strays(self) -> dict[str, list[str]]:
        """The DLLs in the places where people install them, by name in lower case."""
        found: dict[str, list[str]] = {}
        reader = self.installation.reader.quietly()
        for folder in dict.fromkeys(map(slashes.normpath, self._stray_folders())):
            for name in reader.names(folder):
                if name.lower().endswith(".dll"):
                    found.setdefault(name.lower(), []).append(f"{folder}/{name}")
        return found

    def _stray_folders(self) -> Iterator[str]:
        reader, variables, site = (
            self.installation.reader,
            self.installation.variables,
            self.installation.site,
        )
        for pattern in ("nvidia/*/bin", "nvidia/*/bin/x86_64", "torch/lib"):
            yield from site.glob(pattern)
        yield f"{site.interpreter.prefix}/Library/bin"
        roots = [toolkit.root for toolkit in self.toolkits]
        roots += reversed(reader.glob(program_files(variables), "NVIDIA/CUDNN/v*"))
        roots += filter(None, map(variables.get, ("CUDNN_PATH", "CUDNN_HOME")))
        yield from (
            f for root in roots for below in _BELOW_A_ROOT for f in reader.glob(root, below)
        )
        # Other programs' private copies of common DLLs are not for borrowing.
        yield from (f for f in self.process.search.path if re.search("(?i)cud|nvidia|rocm", f))


def _uses_cxx(dll: Dll) -> bool:
    return dll.image is not None and "msvcp140.dll" in map(str.lower, dll.image.needed)
