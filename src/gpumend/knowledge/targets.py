"""Which compiled GPU code runs on which architecture."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from gpumend.knowledge.tables import rows
from gpumend.model.code import sm_number
from gpumend.model.names import Vendor

# It has ROCm take a card for another target.
OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"


def maker_of(arch: str) -> Vendor:
    return Vendor.AMD if arch.startswith("gfx") else Vendor.NVIDIA


def generic_target(target: str) -> str | None:
    """Give the generic target whose code also runs on this one."""
    return next(
        (r["generic"] for r in rows("targets", "generic_targets") if target in r["targets"]), None
    )


@lru_cache(4096)
def runs(target: str, arch: str) -> bool:
    if arch.startswith("gfx"):
        return target.partition(":")[0] in (arch, generic_target(arch), "amdgcnspirv")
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
