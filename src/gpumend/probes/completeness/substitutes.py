"""Libraries that come from the system or from conda, in place of a wheel's own."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property

from gpumend.binaries.loader import Process
from gpumend.knowledge.cuda_libraries import stem
from gpumend.model.environment import Framework
from gpumend.probes.reader import Reader
from gpumend.probes.system_loader import own_loader


class Substitutes:
    def __init__(
        self, reader: Reader, framework: Framework, python: str, variables: Mapping[str, str]
    ) -> None:
        self._reader = reader.quietly()
        self._python = python
        self._variables = variables
        self._loaded = {x.soname: x.path for x in framework.libraries if x.path}

    def is_passed_over(self, path: str) -> bool:
        """Tells whether the framework loads this library, or its family, from another folder."""
        folder, name = os.path.split(path)
        family = [found for soname, found in self._loaded.items() if stem(soname) == stem(name)]
        folders = {self._reader.realpath(os.path.dirname(found)) for found in family}
        return bool(family) and self._reader.realpath(folder) not in folders

    def has(self, name: str) -> bool:
        """Tells whether a program that asks for the library by name gets one."""
        if name in self._loaded:
            return True
        if any(self._reader.exists(f"{folder}/{name}") for folder in self._folders):
            return True
        search = own_loader().elf_search(self._reader, self._variables)
        if search is None:
            return False
        return Process(search, self._python, self._reader).open(name) is not None

    @cached_property
    def _folders(self) -> set[str]:
        """A library's own search path nearly always has the folders that others came from."""
        folders = set(map(os.path.dirname, self._loaded.values()))
        if search := own_loader().dll_search(self._variables):
            folders.update(search.path)
        return folders
