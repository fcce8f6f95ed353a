"""Rewrites the table of releases from PyPI, and names those that the tables of builds lack.

    .venv/bin/python scripts/refresh_releases.py [--index URL] [--all]

Only releases that are new to the table are read, unless --all is given.
"""

from __future__ import annotations

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path
from typing import Any

from gpumend.knowledge import tables
from gpumend.model import codec
from gpumend.model.versions import release
from gpumend.planning.index import DEFAULT_INDEX, Index, Wheel
from gpumend.registry import PROGRAMS

TABLE = Path(tables.FOLDER, "releases.json")
# Each package, and its first release that is of interest.
FIRST = {
    "torch": "1.7",
    "torchvision": "0.8",
    "torchaudio": "0.7",
    "tensorflow": "2.1",
    "tensorflow-gpu": "0.12",
    "jax": "0.3.25",
    "jaxlib": "0.4.1",
    "jax-cuda12-plugin": "0",
    "jax-cuda13-plugin": "0",
    "onnxruntime-gpu": "1.10",
    "cupy-cuda11x": "0",
    "cupy-cuda12x": "0",
    "cupy-cuda13x": "0",
}


def read(index: Index, first: dict[str, str], known: list[dict[str, Any]]) -> list[dict[str, Any]]:
    kept = {(row["package"], row["version"]): row for row in known}
    releases: dict[tuple[str, str], list[Wheel]] = {}
    for package, oldest in first.items():
        for wheel in sorted(index.wheels(package), key=lambda wheel: release(wheel.version)):
            if release(wheel.version) >= release(oldest):
                releases.setdefault((package, wheel.version), []).append(wheel)

    def row(key: tuple[str, str]) -> dict[str, Any]:
        found = kept.get(key) or codec.encode(index.describe(key[0], releases[key]))
        return {name: value for name, value in found.items() if value}

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(row, releases))


def without_builds(rows: list[dict[str, Any]]) -> list[str]:
    """Releases that are newer than any build of their package."""
    newest: dict[str, tuple[int, ...]] = {}
    for build in (row for name in PROGRAMS for row in tables.rows(f"{name}_builds", "builds")):
        versions = map(release, build["versions"])
        newest[build["package"]] = max(newest.get(build["package"], ()), *versions)
    if "tensorflow" in newest:
        del newest["tensorflow-gpu"]  # it went on as a copy of tensorflow
    return [
        f"{row['package']} {row['version']}"
        for row in rows
        if row["package"] in newest and release(row["version"]) > newest[row["package"]]
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--index", default=DEFAULT_INDEX)
    parser.add_argument("--all", action="store_true")
    arguments = parser.parse_args()
    known = tables.rows("releases", "releases") if TABLE.exists() and not arguments.all else []
    rows = read(Index(arguments.index), FIRST, known)
    lines = ",\n".join(f"      {json.dumps(row)}" for row in rows)
    TABLE.write_text(
        '{\n  "releases": {\n'
        '    "source": ["the names and metadata of the wheels on PyPI"],\n'
        f'    "date": "{date.today()}",\n'
        '    "note": "Written by scripts/refresh_releases.py.",\n'
        f'    "rows": [\n{lines}\n    ]\n  }}\n}}\n'
    )
    for name in without_builds(rows):
        print(f"{name} needs a row in its table of builds")


if __name__ == "__main__":
    main()
