"""Whether NVIDIA's driver is new enough for each CUDA build."""

from __future__ import annotations

from collections.abc import Iterator

from gpumend.diagnose import phrases
from gpumend.diagnose.advice import system
from gpumend.diagnose.advice.builds import choose, gpu_build
from gpumend.diagnose.coverage import coverage, lacks_code
from gpumend.diagnose.situation import Situation
from gpumend.model.actions import Remark
from gpumend.model.causes import Cause
from gpumend.model.findings import Finding, Step
from gpumend.model.versions import dotted, release
from gpumend.vendors.nvidia import tables as nvidia


def too_old(situation: Situation) -> Iterator[Finding]:
    offered = situation.driver_cuda
    seats = situation.seats("nvidia")
    for framework in situation.gpu_frameworks:
        built, code = release(framework.toolkit), framework.code
        if framework.backend != "cuda" or not offered or not built:
            continue
        needed, why = nvidia.least_cuda(built), []
        archs = [seat.arch for seat in seats if seat.arch]
        # Minor-version compatibility covers machine code only. PTX needs a driver as new as it.
        if code and (
            jit := [a for a in archs if coverage(code, a).native < 0.5 * coverage(code, a).usable]
        ):
            needed = max(needed, built[:2])
            why = [
                f"it has only PTX for {phrases.listed(jit)}, which an older driver cannot compile"
            ]
        if offered >= needed:
            continue
        branch = nvidia.branch_for_cuda(needed)
        steps: tuple[Step, ...] = ()
        if not branch or branch <= (system.branch_limit([seat.gpu for seat in seats]) or branch):
            steps = system.install_driver(situation)
        others = choose(situation, framework, "nvidia")[1]
        if not steps or any(
            release(other.version)[:2] == release(framework.version)[:2] and not any(other.cost)
            for other in others
        ):
            steps = (
                *gpu_build(situation, framework, "nvidia"),
                *[
                    Step(f"Or keep this build, and update the driver to {branch} or later").doing(
                        Remark()
                    )
                ]
                * bool(steps),
            )
        no_code = code and any(lacks_code(code, arch) for arch in archs)
        library = situation.facts.cuda.library
        version = situation.kernel.module("nvidia").version or (library and library.version)
        yield Finding(
            Cause.DRIVER_TOO_OLD,
            "error",
            f"{framework.label} needs a driver for CUDA "
            f"{dotted(needed)}{f' (branch {branch} or later)' if branch else ''}.",
            (
                f"driver {version or 'as installed'} offers CUDA {dotted(offered)}",
                f"it was built with CUDA {framework.toolkit}",
                *why,
            ),
            () if no_code else steps,
            follows_from=Cause.FRAMEWORK_NO_KERNEL_IMAGE if no_code else None,
            framework=framework.name,
        )
