"""What packages need that neither their metadata nor their import statements tell."""

from __future__ import annotations

import re

from gpumend.knowledge.tables import rows


def _rows_for(path: str) -> list[dict[str, object]]:
    needed = rows("package_contents", "needed_files")
    return [row for row in needed if re.search(f"(?:^|/)(?:{row['pattern']})$", path)]


def is_needed(path: str) -> bool:
    """Whether running needs the file, although no import statement names it."""
    return bool(_rows_for(path))


def holds_gpu_support(path: str) -> bool:
    """Whether a GPU build looks like a CPU build once the file is gone."""
    return any(row.get("holds_gpu_support") for row in _rows_for(path))


def hidden_imports(module: str, *, with_tries: bool) -> list[str]:
    """What importing the module also imports, from compiled code or from a function."""
    known = rows("package_contents", "hidden_imports")
    row = next((row for row in known if row["module"] == module), {})
    tried = row.get("tries", []) if with_tries else []
    return [*row.get("imports", []), *tried]


def holds(condition: str) -> bool | None:
    """The value of a condition around an import, where it is the same in every program."""
    known = rows("package_contents", "conditions")
    return next((row["holds"] for row in known if re.fullmatch(row["pattern"], condition)), None)


def module_of(distribution: str) -> str:
    """The module that a distribution is expected to bring, where it is not there to say."""
    known = (r for r in rows("package_contents", "modules") if r["distribution"] == distribution)
    return str(next((row["module"] for row in known), distribution.replace("-", "_")))
