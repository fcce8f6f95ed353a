"""Follows an import through sources and compiled modules, without running any of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache

from gpumend.binaries.elf import read_needed
from gpumend.knowledge.package_contents import hidden_imports
from gpumend.probes.completeness.statements import certain_imports
from gpumend.probes.python.site import Site


class Imports:
    def __init__(self, site: Site) -> None:
        self._reader = site.reader.quietly()
        self._top = list(site.listing)
        self._entries = cache(self._list)
        self._find = cache(self._search)

    def _list(self, folder: str) -> dict[str, list[str]]:
        """Lists a folder's entries, by the name of the module that each may be."""
        entries: dict[str, list[str]] = {}
        for name in self._reader.names(folder):
            entries.setdefault(name.partition(".")[0], []).append(name)
        return entries

    def _file(self, folder: str, name: str) -> str | None:
        entries = self._entries(folder).get(name, ())
        files = (entry for entry in entries if entry.endswith((".so", ".pyd", ".py", ".pyc")))
        return next((f"{folder}/{file}" for file in files), None)

    def _search(self, module: str) -> tuple[str | None, list[str]]:
        """Finds the module's file, and the folders of its submodules."""
        parent, _, name = module.rpartition(".")
        portions = []
        folders = self._find(parent)[1] if parent else self._top
        for folder in folders:
            if name in self._entries(folder).get(name, ()):
                portions.append(f"{folder}/{name}")
                if file := self._file(portions[-1], "__init__"):
                    return file, portions[-1:]
            if file := self._file(folder, name):
                return file, []
        return None, portions

    def exists(self, module: str) -> bool:
        """An uninstaller may leave a folder behind with nothing but bytecode caches in it."""
        file, folders = self._find(module)
        return bool(file) or any(set(self._entries(f)) - {"__pycache__"} for f in folders)

    def file_of(self, module: str) -> str | None:
        return self._find(module)[0]

    def reached(self, starts: Iterable[str], *, with_tries: bool = False) -> set[str]:
        """Collects every name that importing `starts` is certain to ask for."""
        asked: set[str] = set()
        waiting = list(starts)
        while waiting:
            module = waiting.pop()
            if not module or module in asked:
                continue
            asked.add(module)
            parent = module.rpartition(".")[0]
            waiting += [parent, *hidden_imports(module, with_tries=with_tries)]
            file, folders = self._find(module)
            if file and file.endswith(".py"):
                source = self._reader.text(file) or ""
                package = module if folders else parent
                waiting += certain_imports(source, package, with_tries=with_tries)
        return asked

    def linked(self, modules: Iterable[str], libraries: Mapping[str, str]) -> set[str]:
        """Names all that the compiled ones link, directly or through `libraries`."""
        files = filter(None, map(self.file_of, modules))
        waiting = [file for file in files if file.endswith((".so", ".pyd"))]
        names: set[str] = set()
        while waiting:
            new = set(self._needed(waiting.pop())) - names
            names |= new
            waiting += [libraries[name] for name in new if name in libraries]
        return names

    def _needed(self, path: str) -> Iterable[str]:
        with self._reader.guard(path):
            if not path.lower().endswith((".pyd", ".dll")):
                return map(str.lower, read_needed(path, self._reader))
            from gpumend.binaries.pe import read_image

            return map(str.lower, read_image(path, self._reader).needed)
        return ()
