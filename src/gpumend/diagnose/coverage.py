"""Whether compiled GPU code can run on a card."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from gpumend.diagnose import phrases
from gpumend.diagnose.machine_rules import VisibleDevice
from gpumend.knowledge.targets import is_portable, runs
from gpumend.model.code import DeviceCode
from gpumend.model.machine import Gpu


class Coverage(NamedTuple):
    """The shares of a file's fatbins or bundles that serve one card."""

    native: float  # with machine code for the card
    usable: float  # with that, or with code that the driver can compile for it

    @property
    def is_mostly_portable(self) -> bool:
        """Whether the driver has to compile most of what the card runs."""
        return self.native < 0.5 * self.usable


def coverage(code: DeviceCode, arch: str) -> Coverage:
    native = usable = 0
    for group in code.groups:
        fitting = [target for target in group.targets if runs(target, arch)]
        if fitting:
            usable += group.count
        if not all(map(is_portable, fitting)):
            native += group.count
    total = code.count
    return Coverage(native / total, usable / total) if total > 0 else Coverage(0, 0)


def lacks_code(code: DeviceCode, arch: str) -> bool:
    """Tell whether the code cannot run on the architecture.

    Many libraries keep kernels for one architecture in fatbins of their own, so a small share
    proves nothing. But where nearly all fatbins have the same targets, as in torch, the rest are
    exceptions, and a card that only they serve is not supported.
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
    """List the targets, less those of a few specialised kernels where there is a main set."""
    shared = _widely_shared(code)
    return [target for target in code.targets if target in shared or len(shared) < 3]


def describe(code: DeviceCode) -> str:
    """List the targets as in "sm_75, sm_80, sm_90, and no PTX"."""
    targets = main_targets(code)
    machine = list(
        dict.fromkeys(t.partition(":")[0] for t in targets if not t.startswith("compute_"))
    )
    ptx = [target for target in code.targets if target.startswith("compute_")]
    text = ", ".join(machine) or "no machine code"
    if ptx:
        return f"{text}, and PTX for {', '.join(ptx)}"
    return f"{text}, and no PTX" if text.startswith("sm_") else text


def holds(code: DeviceCode) -> str:
    """Say what a file holds, as evidence."""
    return f"{phrases.short(code.path)} holds {describe(code)}"


def without_code(code: DeviceCode, devices: Iterable[VisibleDevice]) -> list[Gpu]:
    """List the cards on which the code is known not to run."""
    return [device.gpu for device in devices if device.arch and lacks_code(code, device.arch)]
