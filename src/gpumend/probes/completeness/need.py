"""Tells, of what is absent or damaged, which parts a framework needs in order to run.

This takes up to a few seconds, so it is imported only once something is amiss.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from gpumend.knowledge import cuda_libraries, package_contents
from gpumend.model import requirements
from gpumend.model.environment import DamagedFile, Framework, UnmetRequirement
from gpumend.model.versions import release
from gpumend.probes.completeness.closure import LIBRARY_WHEELS
from gpumend.probes.completeness.files import is_binary
from gpumend.probes.completeness.imports import Imports
from gpumend.probes.completeness.records import RecordedFiles
from gpumend.probes.completeness.substitutes import Substitutes
from gpumend.probes.python.site import Site, normalise

# Images are slimmed by these names. Some such files are imported all the same, and then count.
_DISPENSABLE = re.compile(
    r"/(?:tests?|testing|testdata|docs?|examples?|samples?|benchmarks?|include|bin)/"
    r"|/(?:conf)?test[^/]*$|_tests?\.[^/]*$"
)


class Need:
    def __init__(
        self,
        site: Site,
        framework: Framework,
        starts: Sequence[str],
        everything: Sequence[RecordedFiles],
        substitutes: Substitutes,
    ) -> None:
        """`starts` are the modules that a user imports."""
        self._site = site
        self._framework = framework
        self._starts = starts
        self._everything = everything
        self._substitutes = substitutes
        self._imports = Imports(site)

    @cached_property
    def _reached(self) -> set[str]:
        return self._imports.reached(self._starts)

    @cached_property
    def _tried(self) -> set[str]:
        return self._imports.reached(self._starts, with_tries=True)

    @cached_property
    def _linked(self) -> set[str]:
        libraries = {
            os.path.basename(name).lower(): f"{contents.package.site}/{name}"
            for contents in self._everything
            for name in filter(is_binary, contents.sizes)
        }
        return self._imports.linked(self._reached, libraries)

    def files(self, damaged: Sequence[DamagedFile], *, is_chosen: bool) -> Iterator[DamagedFile]:
        """Yields the files that anything may miss, each marked as needed or not.

        A package `is_chosen` if it is the framework or an extension. These open libraries by
        computed paths, and one that is cut short ends the process where an absent one may not.
        """
        for file in damaged:
            if is_binary(file.path) and self._is_replaced(file):
                continue
            if self._is_needed(file):
                yield replace(file, needed=True)
            elif not _DISPENSABLE.search(f"/{self._below_site(file.path)}"):
                is_fatal = is_chosen and file.state == "truncated" and is_binary(file.path)
                yield replace(file, needed=is_fatal)

    def _below_site(self, path: str) -> str:
        folders = [folder for folder in self._site.listing if path.startswith(f"{folder}/")]
        return path.removeprefix(f"{max(folders, key=len, default=os.path.dirname(path))}/")

    def _is_replaced(self, file: DamagedFile) -> bool:
        name = os.path.basename(file.path)
        is_library = name.startswith("lib") or name.endswith(".dll")
        if not is_library or package_contents.is_opened_by_path(name):
            return False
        if self._substitutes.is_passed_over(file.path):
            return True
        return file.state in ("gone", "dangling") and self._substitutes.has(name)

    def _is_needed(self, file: DamagedFile) -> bool:
        path = file.path
        if package_contents.is_needed(path):
            return True
        folder, name = os.path.split(self._below_site(path))
        module = f"{folder}/{name.partition('.')[0]}".strip("/").removesuffix("/__init__")
        module = module.replace("/", ".")
        # A cut file raises SyntaxError or SIGBUS, which code that tries an import does not expect.
        if module in (self._tried if file.state == "truncated" else self._reached):
            # A module of that name that comes earlier on the import path is taken in its place.
            found = self._imports.file_of(module)
            return found is None or found == path
        return is_binary(path) and name.lower() in self._linked

    def requirements(self, lines: Sequence[str]) -> Iterator[UnmetRequirement]:
        """Yields those for which nothing else stands in, each marked as needed or not."""
        for line in dict.fromkeys(lines):
            wanted = requirements.parse(line)
            if wanted.name.startswith(LIBRARY_WHEELS):
                if self._lacks_nvrtc():
                    yield UnmetRequirement(re.sub(r"[()\s]|@.*", "", line), needed=True)
                continue
            module = package_contents.module_of(wanted.name)
            if not self._imports.exists(module) and not self._is_an_egg(wanted.name):
                yield UnmetRequirement(
                    str(wanted), needed=module in self._reached, from_index="@" not in line
                )

    def _lacks_nvrtc(self) -> bool:
        cuda = release(self._framework.toolkit)
        if self._framework.backend != "cuda" or not cuda or self._framework.library("libnvrtc"):
            return False
        names = cuda_libraries.soname("libnvrtc", cuda[0]), cuda_libraries.dll("libnvrtc", cuda[0])
        return any(names) and not any(map(self._substitutes.has, filter(None, names)))

    def _is_an_egg(self, name: str) -> bool:
        entries = (entry for names in self._site.listing.values() for entry in names)
        eggs = (entry for entry in entries if entry.endswith((".egg", ".egg-link")))
        return any(normalise(egg).startswith(f"{name}-") for egg in eggs)
