"""ROCm builds against each card's gfx target, and the override that changes it."""

from __future__ import annotations

from collections.abc import Iterator

from gpumend.diagnose import phrases
from gpumend.diagnose.advice import packages, shell
from gpumend.diagnose.advice.builds import gpu_build
from gpumend.diagnose.coverage import lacks_code
from gpumend.diagnose.situation import OVERRIDE, Situation, VisibleDevice
from gpumend.knowledge.targets import any_runs
from gpumend.model.actions import Remark, Run
from gpumend.model.causes import Cause
from gpumend.model.environment import BlasKernels, Framework
from gpumend.model.findings import Finding, Step
from gpumend.model.versions import release
from gpumend.vendors.amd import tables as rocm
from gpumend.vendors.nvidia.code_rules import holds


def _rocblas(framework: Framework) -> BlasKernels | None:
    return next((blas for blas in framework.blas if blas.library == "rocBLAS"), None)


def _has_code(framework: Framework, target: str) -> bool:
    return framework.code is None or not lacks_code(framework.code, target)


def _serves(framework: Framework, target: str) -> bool:
    blas = _rocblas(framework)
    return _has_code(framework, target) and (blas is None or any_runs(blas.targets, target))


def _builds(situation: Situation) -> list[Framework]:
    return [framework for framework in situation.gpu_frameworks if framework.backend == "rocm"]


def _usable_override(frameworks: list[Framework], target: str | None) -> rocm.Override | None:
    usable = (o for o in rocm.overrides(target) if o.status != "unsound")
    return next((o for o in usable if all(_serves(f, o.pose) for f in frameworks)), None)


def _why_unsound(situation: Situation, target: str, pose: str) -> str | None:
    for override in rocm.overrides(target):
        if override.pose == pose:
            toolkits = [release(framework.toolkit)[:2] for framework in _builds(situation)]
            old = toolkits and all(t and t <= release(override.until_rocm) for t in toolkits)
            return override.note if override.status == "unsound" and not old else None
    if (
        rocm.generic_target(target) in (None, rocm.generic_target(pose))
        and target[:-2] == pose[:-2]
    ):
        return (
            None
            if rocm.generic_target(target) or target > pose
            else f"{pose} has instructions that {target} lacks"
        )
    return f"{pose} and {target} have different instruction sets"


def wrong_override(situation: Situation) -> Iterator[Finding]:
    builds = _builds(situation)
    for seat in situation.amd_devices if "amd" in situation.vendors else ():
        value = situation.facts.variable(seat.override) if seat.override else None
        target = seat.gpu.arch
        if seat.override is None or value is None:
            continue
        if rocm.override_target(value) is None:
            summary = f"{seat.override} is not of the form 10.3.0, so ROCm finds no GPU at all."
            why = []
        elif (
            seat not in situation.seats("amd") or not target or not seat.arch or seat.arch == target
        ):
            continue
        else:
            summary = (
                f"{seat.override} makes the {phrases.card(seat.gpu)} pose as {seat.arch}, "
                "which breaks it."
            )
            why = list(filter(None, [_why_unsound(situation, target, seat.arch)]))
            lacking = [f for f in builds if not _serves(f, seat.arch)]
            if all(_serves(f, target) for f in builds) or _usable_override(builds, target):
                why += [f"{framework.label} has no code for {seat.arch}" for framework in lacking]
            if not why:
                continue
        native = bool(target) and all(_serves(framework, target or "") for framework in builds)
        better = None if native else _usable_override(builds, target)
        step = (
            shell.export(seat.override, better.value, f"Pose as {better.pose} instead")
            if better
            else shell.unset(seat.override)
        )
        why += [f"{framework.label} has code for {target} itself" for framework in builds if native]
        yield Finding(
            Cause.ROCM_OVERRIDE_WRONG,
            "error",
            summary,
            (f"{seat.override} is '{value}'", *why),
            (step,),
            basis="table",
        )
        return


def target_code(situation: Situation) -> Iterator[Finding]:
    if any(wrong_override(situation)):
        return
    for framework in _builds(situation):
        for seat in {seat.arch: seat for seat in reversed(situation.seats("amd"))}.values():
            if seat.arch and not _serves(framework, seat.arch):
                yield _unserved(situation, framework, seat, seat.arch)


def _unserved(
    situation: Situation, framework: Framework, seat: VisibleDevice, target: str
) -> Finding:
    card, blas = phrases.card(seat.gpu), _rocblas(framework)
    evidence = []
    if framework.code and not _has_code(framework, target):
        evidence.append(holds(framework.code))
    elif blas:
        evidence.append(
            f"{phrases.short(blas.folder)} has kernels for {', '.join(blas.targets) or 'no target'}"
        )
    replacement = gpu_build(situation, framework, "amd")
    if not situation.on_windows and (override := _usable_override([framework], seat.gpu.arch)):
        status = "" if override.status == "sound" else "unofficial: "
        return Finding(
            Cause.ROCM_OVERRIDE_NEEDED,
            "error",
            f"{framework.label} has no code for your {card}, but the card can run its "
            f"{override.pose} code.",
            (*evidence, f"{status}{override.note}"),
            _override_steps(situation, framework, seat, override) or replacement,
            basis="table",
            framework=framework.name,
        )
    if _has_code(framework, target) and blas:
        steps = (
            packages.reinstall(
                situation, "Install the build again", framework.distribution, framework.version
            ),
        )
        if blas.set_by:
            steps = (shell.unset(blas.set_by),)
        elif not blas.folder.startswith(framework.path):
            steps = (Step(f"Install a rocBLAS that has kernels for {target}"),)
        summary = f"rocBLAS has no kernels for your {card}, so matrix products will abort."
        return Finding(
            Cause.ROCM_BLAS_KERNELS_MISSING,
            "error",
            summary,
            tuple(evidence),
            steps,
            framework=framework.name,
        )
    good = [
        i
        for i, other in enumerate(situation.amd_devices)
        if other in situation.seats("amd") and other.arch and _serves(framework, other.arch)
    ]
    if good and "ROCR_VISIBLE_DEVICES" not in dict(situation.amd_masks):
        replacement += (
            shell.export(
                "HIP_VISIBLE_DEVICES", ",".join(map(str, good)), "Or use only the other cards"
            ).doing(Remark()),
        )
    summary = f"{framework.label} has no code for your {card}."
    return Finding(
        Cause.FRAMEWORK_NO_KERNEL_IMAGE,
        "error",
        summary,
        tuple(evidence),
        replacement,
        framework=framework.name,
    )


def _override_steps(
    situation: Situation, framework: Framework, seat: VisibleDevice, override: rocm.Override
) -> tuple[Step, ...]:
    """Empty where the variable would break another card."""
    others = [s.gpu.arch for s in situation.seats("amd") if s.gpu.arch not in (None, override.pose)]
    name = OVERRIDE
    if any(_why_unsound(situation, target or "", override.pose) for target in others):
        if release(framework.toolkit) < (6, 3) or seat.node is None:
            return ()
        name = f"{OVERRIDE}_{seat.number}"
    text = "Set the override when you use this environment (in ~/.bashrc it would outlive the card)"
    return (shell.export(name, override.value, text),)


def miopen_cache(situation: Situation) -> Iterator[Finding]:
    paths = situation.facts.unwritable_caches
    if paths and any(framework.library("libMIOpen") for framework in _builds(situation)):
        steps: tuple[Step, ...] = (
            Step(
                "Set MIOPEN_USER_DB_PATH and MIOPEN_CUSTOM_CACHE_DIR to folders that you can write"
            ),
        )
        if owned := [path for path in paths if "/miopen" in path]:
            command = ("chown", "-R", situation.host.user, *owned)
            steps = (
                Step("Take them back, if a run under sudo left them", command, root=True).doing(
                    Run(lasting="they stay yours")
                ),
                Step(f"Or {steps[0].text[0].lower()}{steps[0].text[1:]}").doing(Remark()),
            )
        yield Finding(
            Cause.ROCM_MIOPEN_CACHE,
            "error",
            "MIOpen cannot write its cache, so convolutions will fail.",
            tuple(f"you may not write {path}" for path in paths),
            steps,
        )
