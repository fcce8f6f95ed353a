"""ZLUDA: its pinned archives, what it needs and lacks, and the cards that it has been tried on."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from gpumend.knowledge import cuda_libraries
from gpumend.knowledge.tables import rows, source
from gpumend.model.names import System
from gpumend.model.zluda import Archive

# The DLLs that it stands in for. Its launcher redirects these, wherever a program has them.
REPLACED = r"(?i)(nvcuda|nvcudart_hybrid64|nvml|(cublas(Lt)?|cusparse|cufft|cudnn)64_\d+)\.dll"
_REPLACED_STEMS = ("libcublas", "libcublasLt", "libcusparse", "libcufft", "libcudnn")


class Platform(NamedTuple):
    """What differs between ZLUDA's builds for the systems."""

    marks: dict[str, str]  # for each kind of archive, the file that shows what a folder holds
    sdk: str  # the name of AMD's libraries
    sdk_places: str  # where they are looked for
    sdk_libraries: str  # their folder of libraries
    search_variable: str
    sdk_download: str | None = None
    launcher: str | None = None
    can_stage: bool = False


_LINUX = Platform(
    marks={"zluda": "libcuda.so.1", "libtorch": "lib/libtorch_cuda.so"},
    sdk="ROCm",
    sdk_places="ROCM_PATH or in /opt",
    sdk_libraries="lib",
    search_variable="LD_LIBRARY_PATH",
)
_WINDOWS = Platform(
    marks={"zluda": "nvcuda.dll", "libtorch": "lib/torch_cuda.dll"},
    sdk="the HIP SDK",
    sdk_places="HIP_PATH or in Program Files/AMD/ROCm",
    sdk_libraries="bin",
    search_variable="PATH",
    sdk_download="https://www.amd.com/en/developer/resources/rocm-hub/hip-sdk.html",
    launcher="zluda.exe",
    can_stage=True,
)


def platform(system: System | None) -> Platform:
    return _WINDOWS if system == System.WINDOWS else _LINUX


class Needs(NamedTuple):
    hip: list[int]  # major versions
    libraries: list[str]
    targets: str  # a pattern


class LibrarySupport(NamedTuple):
    stem: str
    title: str
    lacks: str | None = None
    calls: str | None = None  # a pattern
    may_serve: bool = False  # NVIDIA's own copy may work in ZLUDA's stead


def archives(kind: str, system: str) -> list[Archive]:
    """Lists the pinned archives of that kind. The default comes first."""
    wanted = (r for r in rows("zluda", "archives") if (r["kind"], r["system"]) == (kind, system))
    return [Archive(r["kind"], r["id"], r["url"], r["sha256"], r["size"]) for r in wanted]


def needs() -> Needs:
    return Needs(**rows("zluda", "needs")[0])


def faults(targets: Sequence[str]) -> dict[str, str]:
    """Says what is known to go wrong on those cards, by the name of the path."""
    return {
        row["path"]: row["fault"]
        for row in rows("zluda", "faults")
        if "target" not in row or row["target"] in targets
    }


def tier(card: str, system: str) -> str:
    """Says how well ZLUDA is known to work on a card, and on whose word."""
    for row in rows("zluda", "tiers"):  # all of these tests were made on Windows
        if system == System.WINDOWS and re.search(rf"\b{row['card']}\b", card):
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
