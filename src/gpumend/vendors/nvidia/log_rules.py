"""Those of NVIDIA's rules that hold over the facts of a log."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gpumend.diagnose import modules
from gpumend.diagnose.situation import Situation
from gpumend.diagnose.stages import LogRule, Stage
from gpumend.diagnose.visibility import hides_any_number
from gpumend.model.findings import Finding
from gpumend.model.log import Topic
from gpumend.model.versions import release
from gpumend.vendors.nvidia import (
    branches,
    code_rules,
    driver_age,
    library_rules,
    toolkit_rules,
    visibility,
)
from gpumend.vendors.nvidia.installed import install_driver


def _built_for_another_kernel(situation: Situation) -> Iterator[Finding]:
    module = situation.kernel.module("nvidia")
    if not situation.host.kernel or not module.files or module.version:
        return
    if finding := modules.not_built(situation, module, install_driver(situation)):
        yield replace(finding, steps=())


def _versions_differ(situation: Situation) -> Iterator[Finding]:
    """Programs print one version with more or fewer digits: 535.54.03, 535.54.3 and 535.54."""
    library, module = situation.facts.cuda.library, situation.kernel.module("nvidia")
    if library and release(library.version)[:2] != release(module.version)[:2]:
        yield from library_rules.mismatch(situation)


def _mask(situation: Situation) -> Iterator[Finding]:
    if hides_any_number(situation):
        yield from visibility.hiding_mask(situation)


RULES = {
    Stage.DRIVER: (
        LogRule(branches.wrong_branch, (Topic.CARD, Topic.DRIVER), anywhere=False),
        LogRule(_built_for_another_kernel, (Topic.KERNEL,), anywhere=False),
        LogRule(_versions_differ, (Topic.DRIVER,), anywhere=False),
        LogRule(_mask, (Topic.VARIABLE,)),
    ),
    Stage.CODE: (
        LogRule(code_rules.cuda_code, (Topic.BUILD, Topic.CARD)),
        LogRule(driver_age.too_old, (Topic.BUILD, Topic.DRIVER)),
    ),
    Stage.TOOLS: (LogRule(toolkit_rules.build_tools, (Topic.COMPILER, Topic.CARD, Topic.BUILD)),),
}
