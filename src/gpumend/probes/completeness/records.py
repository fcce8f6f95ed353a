"""The files of code that an installer recorded for a package."""

from __future__ import annotations

import csv
import json
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from gpumend.model.environment import Package
from gpumend.probes.python.site import Distribution, normalise
from gpumend.probes.reader import Reader

_MAX_RECORD = 1 << 28
_CODE = (".py", ".so", ".pyd", ".dll", "/torch_shm_manager")
# conda has names of its own for these, and splits some of them.
_IN_CONDA = {
    "torch": ("pytorch", "libtorch"),
    "tensorflow": ("tensorflow-base",),
    "cupy": ("cupy-core", "cupy"),
    "numpy": ("numpy-base", "numpy"),
}


class RecordedFiles(NamedTuple):
    """The paths are below the package's `site`. A size is None where none was recorded."""

    package: Package
    sizes: dict[str, int | None]
    conda_build: str | None = None


def _is_code(path: str) -> bool:
    """Bytecode, stubs, static libraries, scripts and tests are often removed on purpose."""
    if path.endswith(_CODE) or ".so." in path:
        return "/tests/" not in path and not path.startswith(("../", "tests/"))
    # CuPy alone needs its headers, since it compiles every kernel when it is first used.
    header = path.partition("cupy/_core/include/cupy/")[2]
    return header.endswith((".cuh", ".h")) and not header.startswith("_")


def read_contents(reader: Reader, prefix: str, distribution: Distribution) -> list[RecordedFiles]:
    installer = reader.quietly().text(f"{distribution.path}/INSTALLER", 32) or ""
    # A conda recipe may move or drop files after pip has written RECORD.
    if installer in ("conda", ""):
        names = _IN_CONDA.get(distribution.name, (distribution.name,))
        from_conda = list(read_conda(reader, prefix, names, distribution.version))
        if from_conda or installer == "conda":
            return from_conda
    site = os.path.dirname(distribution.path)
    package = Package(distribution.name, distribution.version, site, installer)
    path = f"{distribution.path}/RECORD"
    try:
        return [RecordedFiles(package, parse_record(reader.text(path, _MAX_RECORD) or ""))]
    except csv.Error as error:
        reader.gap(path, str(error))
        return []


def parse_record(text: str) -> dict[str, int | None]:
    # Four in five of a framework's lines are headers, tests or bytecode, and need not be parsed.
    lines = [
        line
        for line in text.split("\n")
        if (".h," not in line and "/tests/" not in line and ".pyc," not in line) or "cupy/_" in line
    ]
    rows = (row for row in csv.reader(lines) if len(row) == 3 and _is_code(row[0]))
    return {path: int(size) if size.isdecimal() else None for path, _, size in rows}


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
