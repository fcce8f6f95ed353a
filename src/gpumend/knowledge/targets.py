"""Which compiled GPU code runs on which architecture."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from gpumend.model.code import sm_number
from gpumend.vendors.amd import tables as rocm


@lru_cache(4096)
def runs(target: str, arch: str) -> bool:
    if arch.startswith("gfx"):
        return target.partition(":")[0] in (arch, rocm.generic_target(arch), "amdgcnspirv")
    card, match = sm_number(arch), re.fullmatch(r"(sm|compute)_([0-9]{2,3})([af]?)", target)
    if card is None or match is None:
        return False
    kind, number, suffix = match[1], int(match[2]), match[3]
    if suffix == "a":
        return number == card
    if kind == "compute" and not suffix:
        return number <= card
    return number // 10 == card // 10 and number <= card


def is_portable(target: str) -> bool:
    return target.startswith(("compute_", "amdgcnspirv"))


def any_runs(targets: Iterable[str], arch: str) -> bool:
    return any(runs(target, arch) for target in targets)
