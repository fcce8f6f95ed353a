"""Intel's part in a diagnosis."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gpumend.diagnose import access, cards, phrases
from gpumend.diagnose.advice.system import READ_LOG
from gpumend.diagnose.machine_rules import (
    VendorRules,
    VisibleDevice,
)
from gpumend.diagnose.situation import Situation
from gpumend.diagnose.stages import Rule
from gpumend.model.causes import Cause
from gpumend.model.findings import Finding, Step
from gpumend.model.machine import Gpu
from gpumend.model.names import System, Vendor


def _module(situation: Situation) -> Iterator[Finding]:
    if unbound := [
        gpu for gpu in situation.cards(Vendor.INTEL) if gpu.module not in ("i915", "xe")
    ]:
        from gpumend.diagnose.modules import bindings

        update = Step("If the card is newer than the kernel, update the kernel and its firmware")
        yield Finding(
            Cause.DRIVER_NOT_LOADED,
            situation.severity(unbound),
            f"Neither i915 nor xe has taken the {phrases.cards(unbound)}.",
            bindings(unbound),
            (READ_LOG, update),
        )


def _nodes(situation: Situation) -> Iterator[Finding]:
    paths = [device.gpu.node for device in situation.devices(Vendor.INTEL)]
    nodes = [node for node in map(situation.kernel.node, paths) if node]
    if not any(node.accessible for node in nodes):
        yield from access.permission(situation, nodes)


class IntelRules(VendorRules):
    needs_architecture = False
    other_use = "If it is Arc graphics (Core Ultra), PyTorch's XPU build can use it"

    def can_compute(self, situation: Situation, gpu: Gpu) -> bool:
        return not gpu.integrated or situation.has_build_for("xpu")

    def unmasked(self, situation: Situation) -> list[VisibleDevice]:
        return [VisibleDevice(gpu, gpu.arch) for gpu in situation.cards(Vendor.INTEL) if gpu.module]

    def faults(self, situation: Situation, gpu: Gpu) -> Iterator[Finding]:
        if gone := cards.fallen_off_bus(situation, gpu):
            yield gone

    def driver_rules(self, system: System) -> Sequence[Rule]:
        return () if system is System.WINDOWS else (_module, _nodes)


PART = IntelRules()
