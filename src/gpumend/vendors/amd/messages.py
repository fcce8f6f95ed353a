"""Reads AMD's cards, and whether their target is overridden, from a log."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from gpumend.diagnose.situation import is_minor
from gpumend.knowledge.targets import OVERRIDE
from gpumend.logs.facts import numbered
from gpumend.logs.interfaces import Messages
from gpumend.logs.mentions import Mentioned
from gpumend.model.facts import Facts, Variable
from gpumend.model.log import Circumstance, Kind
from gpumend.model.machine import Gpu, KfdNode
from gpumend.model.names import Vendor
from gpumend.vendors.amd import tables

# Only a tool's list of devices gives every card together with its target.
_LISTING = re.compile(r"(?i)name:|device [0-9]+:|AMD arch:|Device: cuda")
_SMALL_APU = re.compile(r"gfx(?:90[29c]|103[356]|1103|115[023])")
_DESKTOP_APU = "gfx1036"  # too small to be the card that was meant, even if no other is named


class AmdMessages(Messages):
    def add_facts(self, facts: Facts, mentioned: Mentioned) -> Facts:
        if target := _overriding_target(mentioned):
            facts = _with_override(facts, target, is_named=target in mentioned.named_cards)
        nodes = tuple(
            KfdNode(index, gpu.slot, gpu.arch) for index, gpu in enumerate(_radeons(facts), 1)
        )
        return replace(facts, kernel=replace(facts.kernel, kfd=nodes))

    def circumstances(self, facts: Facts) -> Iterator[Circumstance]:
        radeons = _radeons(facts)
        if facts.variable(OVERRIDE) is not None:
            yield Circumstance.OVERRIDDEN
        elif any(map(_can_be_overridden, radeons)):
            yield Circumstance.OVERRIDABLE
        has_others = len(facts.gpus) > 1
        if any(is_minor(gpu) and (has_others or gpu.arch == _DESKTOP_APU) for gpu in radeons):
            yield Circumstance.INTEGRATED

    def card(self, architecture: str) -> Gpu | None:
        if not architecture.startswith("gfx"):
            return None
        is_apu = bool(_SMALL_APU.fullmatch(architecture))
        return Gpu(
            "", Vendor.AMD, "GPU", architecture, pci_id="", integrated=is_apu, module="amdgpu"
        )

    def is_retired(self, gpu: Gpu) -> bool:
        return bool(tables.retired(gpu.arch)) and not _can_be_overridden(gpu)


def _radeons(facts: Facts) -> list[Gpu]:
    return [gpu for gpu in facts.gpus if gpu.vendor == Vendor.AMD]


def _can_be_overridden(gpu: Gpu) -> bool:
    return any(override.status != "unsound" for override in tables.overrides(gpu.arch))


def _overriding_target(mentioned: Mentioned) -> str | None:
    """Finds the target that a card reports in place of its own, as only the override makes it."""
    lines = [*mentioned.of(Kind.CARD), *mentioned.of(Kind.ARCHITECTURE)]
    if not all(_LISTING.search(mention.quote.text) for mention in lines):
        return None
    reported = {arch for arch in mentioned.values(Kind.ARCHITECTURE) if arch.startswith("gfx")}
    named = {arch for arch in mentioned.named_cards if arch.startswith("gfx")}
    if len(reported) != 1 or named <= reported:
        return None
    (target,) = reported
    return None if _SMALL_APU.fullmatch(target) else target


def _with_override(facts: Facts, target: str, *, is_named: bool) -> Facts:
    """Sets the variable, and drops the card that only the reported target suggested."""
    variables = facts.variables
    if facts.variable(OVERRIDE) is None:
        value = f"{target[3:-2]}.{int(target[-2], 16)}.{int(target[-1], 16)}"
        variables += (Variable(OVERRIDE, value),)
    gpus = numbered(gpu for gpu in facts.gpus if is_named or gpu.arch != target)
    return replace(facts, gpus=gpus, variables=variables)


PART = AmdMessages()
