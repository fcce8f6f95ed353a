"""The files of code that an installer recorded for a package."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from gpumend.knowledge import package_contents
from gpumend.model.environment import Package
from gpumend.probes.python.site import Distribution, normalise
from gpumend.probes.reader import Reader

_MAX_RECORD = 1 << 28
_CODE = (".py", ".so", ".pyd", ".dll")


class RecordedFiles(NamedTuple):
    """The paths are below the package's `site`. A size is None where none was recorded."""

    package: Package
    sizes: dict[str, int | None]
    conda_build: str | None = None


def _is_code(path: str) -> bool:
    """Bytecode, stubs, static libraries, scripts and tests are often removed on purpose."""
    if path.endswith(_CODE) or ".so." in path:
        return "/tests/" not in path and not path.startswith(("../", "tests/"))
    return any(
        folder in path and re.fullmatch(pattern, path.partition(folder)[2])
        for folder, pattern in package_contents.other_code().items()
    )


def read_contents(reader: Reader, prefix: str, distribution: Distribution) -> list[RecordedFiles]:
    installer = reader.quietly().text(f"{distribution.path}/INSTALLER", 32) or ""
    # A conda recipe may move or drop files after pip has written RECORD.
    if installer in ("conda", ""):
        names = package_contents.conda_names(distribution.name)
        from_conda = list(read_conda(reader, prefix, names, distribution.version))
        if from_conda or installer == "conda":
            return from_conda
    site = os.path.dirname(distribution.path)
    package = Package(distribution.name, distribution.version, site, installer)
    text = reader.text(f"{distribution.path}/RECORD", _MAX_RECORD)
    return [RecordedFiles(package, parse_record(text or ""))]


def parse_record(text: str) -> dict[str, int | None]:
    """Reads the files of code from a RECORD, whose lines are a path, a hash and a size.

    The csv module would take as long as all the rest of this probe. Only the path can be quoted.
    """
    lines = text.replace("\r", "").split("\n")
    # Four in five of a framework's lines are headers, tests or bytecode, and need not be parsed.
    kept = [x for x in lines if ".h," not in x and "/tests/" not in x and ".pyc," not in x]
    for folder in package_contents.other_code():
        if folder in text:
            kept += [line for line in lines if folder in line]
    sizes: dict[str, int | None] = {}
    for line in kept:
        fields = line.rsplit(",", 2)
        if len(fields) == 3:
            path, _, size = fields
            if path[:1] == '"':
                path = path[1:-1].replace('""', '"')
            if _is_code(path):
                sizes[path] = int(size) if size.isdecimal() else None
    return sizes


def read_conda(
    reader: Reader, prefix: str, names: tuple[str, ...], version: str = ""
) -> Iterator[RecordedFiles]:
    """conda's packages of those names and, if one is given, of that version."""
    for entry in reader.quietly().names(f"{prefix}/conda-meta"):
        name, _, rest = entry.rpartition("-")[0].rpartition("-")
        if normalise(name) not in names or not entry.endswith(".json"):
            continue
        if not re.match(rf"{re.escape(rest)}\b", version or rest):
            continue
        path = f"{prefix}/conda-meta/{entry}"
        try:
            record = json.loads(reader.text(path, _MAX_RECORD) or "{}")
            rows = record.get("paths_data", {}).get("paths", ())
            sizes = {
                row["_path"]: int(row["size_in_bytes"]) for row in rows if "size_in_bytes" in row
            }
            files = {file: sizes.get(file) for file in record.get("files", ()) if _is_code(file)}
        except (ValueError, LookupError, TypeError, AttributeError):
            reader.gap(path, "it is not a record of conda's")
            continue
        build = entry.removesuffix(".json").rpartition("-")[2]
        yield RecordedFiles(Package(name, rest, prefix, "conda"), files, build)
