"""ZLUDA: its pinned archives, what it needs and lacks, and the cards that it has been tried on."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from gpumend.knowledge import cuda_libraries
from gpumend.knowledge.tables import rows, source
from gpumend.model.zluda import Archive

# The DLLs that it stands in for. Its launcher redirects these, wherever a program has them.
REPLACED = re.compile(
    r"(?i)(nvcuda|nvcudart_hybrid64|nvml|(cublas(Lt)?|cusparse|cufft|cudnn)64_\d+)\.dll"
)
# The files of the guard in a staged environment, from torch's lib folder.
GUARD_MODULE, GUARD_STARTER = "../../gpumend_zluda.py", "../../gpumend-zluda.pth"
_REPLACED_STEMS = ("libcublas", "libcublasLt", "libcusparse", "libcufft", "libcudnn")


class Needs(NamedTuple):
    hip: list[int]  # major versions
    libraries: list[str]
    targets: str  # a pattern


class LibrarySupport(NamedTuple):
    stem: str
    title: str
    lacks: str | None = None
    calls: str | None = None  # a pattern


def archives(kind: str, system: str) -> list[Archive]:
    """The default comes first."""
    wanted = (r for r in rows("zluda", "archives") if (r["kind"], r["system"]) == (kind, system))
    return [Archive(r["kind"], r["id"], r["url"], r["sha256"], r["size"]) for r in wanted]


def needs() -> Needs:
    return Needs(**rows("zluda", "needs")[0])


def faults(targets: Sequence[str]) -> dict[str, str]:
    """What is known to go wrong on those cards, by the name of the path."""
    return {
        row["path"]: row["fault"]
        for row in rows("zluda", "faults")
        if "target" not in row or row["target"] in targets
    }


def tier(card: str, system: str) -> str:
    """With its source."""
    for row in rows("zluda", "tiers") if system == "windows" else ():
        if re.search(rf"\b{row['card']}\b", card):
            return f"{row['tier']}: {row['detail']} ({source('zluda', 'tiers')})"
    return (
        "a candidate: of a family that ZLUDA aims at, with no test known "
        f"({source('zluda', 'needs')})"
    )


def coverage(library: str) -> LibrarySupport | None:
    stem = re.sub("(Mg|_.*)$", "", cuda_libraries.stem(library))
    return next((LibrarySupport(**r) for r in rows("zluda", "coverage") if r["stem"] == stem), None)


def replaces(library: str) -> bool:
    return cuda_libraries.stem(library) in _REPLACED_STEMS
