"""Whether compiled GPU code can run on a card."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from gpumend.knowledge.targets import is_portable, runs
from gpumend.model.code import DeviceCode


class Coverage(NamedTuple):
    """Shares of a file's fatbins or bundles."""

    native: float  # with machine code for the card
    usable: float  # with that, or with code that the driver can compile for it


def coverage(code: DeviceCode, arch: str) -> Coverage:
    native = usable = 0
    for group in code.groups:
        fitting = [target for target in group.targets if runs(target, arch)]
        usable += group.count * bool(fitting)
        native += group.count * (not all(map(is_portable, fitting)))
    total = code.count
    return Coverage(native / total, usable / total) if total > 0 else Coverage(0, 0)


def lacks_code(code: DeviceCode, arch: str) -> bool:
    """Many libraries keep kernels for one architecture in fatbins of their own, so a small share
    proves nothing. But where nearly all fatbins have the same targets, as in torch, the rest are
    strays, and a card that only they serve is not supported.
    """
    if code.count <= 0:
        return False
    usable = coverage(code, arch).usable
    return usable == 0 or (usable < 0.05 and bool(_widely_shared(code)))


def _widely_shared(code: DeviceCode) -> set[str]:
    counts: Counter[str] = Counter()
    for group in code.groups:
        counts.update(dict.fromkeys(group.targets, group.count))
    most = 0.95 * code.count
    return {target for target, count in counts.items() if count >= most}


def main_targets(code: DeviceCode) -> list[str]:
    """Less the targets of a few specialised kernels, where there is a main set."""
    shared = _widely_shared(code)
    return [target for target in code.targets if target in shared or len(shared) < 3]


def describe(code: DeviceCode) -> str:
    """Such as "sm_75, sm_80 and sm_90, and no PTX"."""
    targets = main_targets(code)
    machine = list(
        dict.fromkeys(t.partition(":")[0] for t in targets if not t.startswith("compute_"))
    )
    ptx = [target for target in code.targets if target.startswith("compute_")]
    text = ", ".join(machine) or "no machine code"
    if ptx:
        return f"{text}, and PTX for {', '.join(ptx)}"
    return f"{text}, and no PTX" if text.startswith("sm_") else text
