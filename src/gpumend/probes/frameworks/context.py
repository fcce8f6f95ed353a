"""What every framework's probe is given."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from gpumend import slashes
from gpumend.binaries.device_code import read_code
from gpumend.binaries.loader import Process
from gpumend.model.code import DeviceCode
from gpumend.model.findings import Gap
from gpumend.model.machine import Toolkit
from gpumend.probes.library_search import LibrarySearch
from gpumend.probes.python.settings import Settings
from gpumend.probes.python.site import Site
from gpumend.probes.reader import Reader


@dataclass(frozen=True, eq=False, repr=False)
class Installation:
    """The part that is the same on every system."""

    reader: Reader
    variables: Mapping[str, str]
    site: Site

    def code(self, path: str | None, topic: str = "device-code") -> DeviceCode | None:
        if path is not None:
            with self.reader.about(topic).guard(path):
                return DeviceCode(slashes.normpath(path), read_code(path, self.reader))
        return None

    def hiding_places(self) -> list[Gap]:
        """The unread places, off the loader's path, where a library that is not found may be."""
        if any(found.name.startswith("nvidia-") for found in self.site.distributions):
            return self.site.unread  # its libraries come from wheels, and not from a toolkit
        return [*self.site.unread, *(gap for gap in self.reader.gaps if gap.topic == "toolkit")]

    def largest(self, folder: str, *patterns: str) -> str | None:
        paths = [path for pattern in patterns for path in self.reader.glob(folder, pattern)]
        files = filter(self.reader.is_file, paths)
        return max(
            files, key=lambda p: (not self.other_python(p), self.reader.size(p)), default=None
        )

    def other_python(self, module: str) -> str | None:
        """The Python that an extension module is for, if this one would not import it."""
        match = re.search(r"\.cp(?:ython-)?([0-9])([0-9]+)[a-z]*-[^/]*$", module)
        built_for, own = ".".join(match.groups()) if match else None, self.site.interpreter.version
        return built_for if own and built_for != own else None


@dataclass(frozen=True, eq=False, repr=False)
class Context(Installation):
    """On Linux."""

    process: Process  # the interpreter, with nothing imported
    strays: LibrarySearch
    toolkits: tuple[Toolkit, ...]
    settings: Settings
    framework: str  # the one being read
