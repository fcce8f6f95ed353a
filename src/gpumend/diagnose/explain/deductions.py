"""The rules of `check`, run over the facts that a log gives.

A log is silent about most things, so only rules that conclude from what is present are used.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gpumend.diagnose import (
    builds,
    cards,
    defects,
    libraries,
    modules,
    program_rules,
    toolkits,
    visibility,
)
from gpumend.diagnose.situation import Rule, Situation
from gpumend.model.causes import Cause
from gpumend.model.findings import Finding
from gpumend.model.log import Log
from gpumend.model.versions import release
from gpumend.vendors.amd import rocm_rules
from gpumend.vendors.nvidia import branches, code_rules, driver_age, library_rules

_CARD = ("card", "pci id", "architecture")
_BUILD = ("package", "code", "torch's CUDA", "torch's ROCm")
_DRIVER = ("driver", "kernel module", "driver library", "driver's CUDA")


def _versions_differ(situation: Situation) -> Iterator[Finding]:
    """Programs print one version with more or fewer digits: 535.54.03, 535.54.3 and 535.54."""
    library, module = situation.facts.cuda.library, situation.kernel.module("nvidia")
    if library and release(library.version)[:2] != release(module.version)[:2]:
        yield from library_rules.mismatch(situation)


def _libraries(situation: Situation) -> Iterator[Finding]:
    for framework in situation.frameworks:
        # Of the rest, the log does not show whether they are anywhere.
        seen = tuple(x for x in framework.libraries if x.elsewhere or x.other_versions)
        for finding in libraries.not_found(situation, replace(framework, libraries=seen)):
            yield finding if finding.id == Cause.LIBRARY_NOT_ON_PATH else replace(finding, steps=())


def _built_for_another_kernel(situation: Situation) -> Iterator[Finding]:
    module = situation.kernel.module("nvidia")
    if (
        situation.host.kernel
        and module.files
        and not module.version
        and (finding := modules.not_installed(situation, module, []))
    ):
        yield replace(finding, steps=())


def _build_for_the_card(situation: Situation) -> Iterator[Finding]:
    if situation.vendors:
        yield from builds.cannot_use_card(situation)
        return
    # With no card named, a CPU build is a fault only if something asked it for a GPU.
    for framework in situation.frameworks:
        if framework.backend == "cpu":
            yield Finding(
                Cause.FRAMEWORK_CPU_BUILD, "warning", f"{framework.label} has no GPU support."
            )


def _masks(situation: Situation) -> Iterator[Finding]:
    """A log need not name every card, so only a mask that hides any number of them counts."""
    if any(variable.value in ("", "-1") for variable in situation.facts.variables):
        yield from visibility.nvidia_mask(situation)
        yield from visibility.amd_masks(situation)


# Each rule, the kinds of mention that it reasons from, and whether it holds on Windows too.
_RULES: tuple[tuple[Rule, tuple[str, ...], bool], ...] = (
    (cards.unsupported, _CARD, True),
    (branches.wrong_branch, (*_CARD, *_DRIVER), False),
    (_built_for_another_kernel, ("kernel", "built for kernel"), False),
    (_versions_differ, _DRIVER, False),
    (_masks, ("variable",), True),
    (builds.no_windows_gpu, _BUILD, True),
    (program_rules.obsolete_packages, _BUILD, True),
    (builds.conflicts, _BUILD, True),
    (_build_for_the_card, (*_BUILD, *_CARD), True),
    (rocm_rules.wrong_override, ("variable", *_CARD), False),
    (rocm_rules.target_code, (*_BUILD, *_CARD), False),
    (code_rules.cuda_code, (*_BUILD, *_CARD), True),
    (driver_age.too_old, (*_BUILD, *_DRIVER), True),
    (defects.known_defects, (*_BUILD, *_CARD), True),
    (_libraries, ("missing library", "library file"), False),
    (program_rules.companions, _BUILD, True),
    (toolkits.build_tools, ("nvcc", *_CARD, *_BUILD), True),
)


def deduce(log: Log) -> Iterator[Finding]:
    situation = Situation(log.facts)
    on_linux = log.facts.host.system == "linux" and not log.facts.host.wsl
    for rule, kinds, anywhere in _RULES:
        # Under ZLUDA a CUDA build on an AMD card is the whole idea.
        if "zluda" in log.contexts and rule not in (builds.conflicts, program_rules.companions):
            continue
        if not (anywhere or on_linux):
            continue
        for finding in rule(situation):
            used = [mention for mention in log.mentions if mention.kind in kinds]
            # Of a list of packages, only those that the finding is about.
            text = " ".join((finding.summary, *finding.evidence))
            used = [m for m in used if m.kind != "package" or m.parts[1] in text]
            quotes = list(dict.fromkeys(str(mention.quote) for mention in used))[:4]
            yield replace(finding, evidence=(*quotes, *finding.evidence), basis="log")
