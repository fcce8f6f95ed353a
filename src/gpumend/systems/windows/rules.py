"""The drivers of Windows, and its C++ runtime."""

from __future__ import annotations

from collections.abc import Iterator

from gpumend.diagnose import phrases, visibility
from gpumend.diagnose.advice.libraries import MSVC_RUNTIME
from gpumend.diagnose.situation import Rule, Situation, first_break, is_minor
from gpumend.model.causes import Cause
from gpumend.model.findings import Finding, Step
from gpumend.model.machine import Gpu
from gpumend.model.versions import release
from gpumend.vendors.nvidia import start_rules
from gpumend.vendors.nvidia.driver_choice import for_windows
from gpumend.vendors.nvidia.library_rules import said

# Device Manager's codes.
_NEEDS_RESTART, _DISABLED, _NO_DRIVER, _STOPPED = 14, 22, 28, 43


def _unusable(gpu: Gpu) -> tuple[str, str, tuple[Step, ...]]:
    card, install = phrases.card(gpu), for_windows(gpu.vendor)
    if gpu.problem == _DISABLED:
        return (
            Cause.DRIVER_NOT_LOADED,
            f"The {card} is disabled.",
            (Step("Enable it in Device Manager"),),
        )
    if gpu.problem == _NEEDS_RESTART:
        return Cause.DRIVER_NOT_LOADED, f"The {card} awaits a restart.", (Step("Restart Windows"),)
    if gpu.driver_version is None or gpu.problem == _NO_DRIVER:
        return Cause.DRIVER_MISSING, f"The {card} has no driver from its maker.", install
    if gpu.problem == _STOPPED:
        steps = (Step("Power the machine off and on. If the code stays, go on"), *install)
        return Cause.GPU_FAULT, f"Windows has stopped the {card}, which reported a fault.", steps
    return Cause.DRIVER_NOT_LOADED, f"The driver of the {card} did not start.", install


def driver(vendor: str) -> Rule:
    def rule(situation: Situation) -> Iterator[Finding]:
        cards = [gpu for gpu in situation.cards(vendor) if not is_minor(gpu)]
        cards = cards or situation.cards(vendor)
        for gpu in (gpu for gpu in cards if gpu.module is None):
            cause, summary, steps = _unusable(gpu)
            evidence = "the registry shows none for it, or only Microsoft's basic one"
            if gpu.problem:
                evidence = f"Device Manager shows code {gpu.problem} for it"
            has_other = any(other.module for other in cards)
            yield Finding(cause, "warning" if has_other else "error", summary, (evidence,), steps)

    return rule


def _no_library(vendor: str, name: str) -> Finding:
    return Finding(
        Cause.LIBRARY_MISSING,
        "error",
        f"{phrases.VENDORS[vendor]}'s driver is installed without its library for computing.",
        (f"System32 has no {name}",),
        for_windows(vendor),
    )


def nvcuda(situation: Situation) -> Iterator[Finding]:
    if situation.facts.cuda.library is None:
        yield _no_library("nvidia", "nvcuda.dll")


def nvcuda_starts(situation: Situation) -> Iterator[Finding]:
    api = situation.facts.cuda
    has_crashed = api.answer is not None and api.answer.outcome == "crashed"
    if api.answer and (api.status or has_crashed):
        yield Finding(
            Cause.DRIVER_INIT_FAILED,
            "error",
            "NVIDIA's driver does not start.",
            said(situation) or (f"it crashed in {api.answer.detail}",),
            (Step("Restart Windows. If that does not help, go on"), *for_windows("nvidia")),
            "driver",
        )


def hip(situation: Situation) -> Iterator[Finding]:
    api = situation.facts.hip
    brings_own = any(framework.backend == "rocm" for framework in situation.frameworks)
    if api.library is None and not brings_own:
        yield _no_library("amd", "amdhip64 DLL")
    elif api.answer and api.answer.outcome == "timeout":
        yield Finding(
            Cause.DRIVER_UNRESPONSIVE,
            "error",
            f"The driver did not answer within {api.answer.waited:g} s.",
            (f"{api.answer.detail} did not end",),
            (Step("Restart Windows"),),
            "driver",
        )
    elif api.answer and not api.devices:  # the fault may be the SDK's, which a wheel does not use
        yield Finding(
            Cause.DRIVER_INIT_FAILED,
            "warning",
            "The HIP SDK's hipInfo lists no card.",
            (api.answer.detail,),
            for_windows("amd"),
            "driver",
        )


DRIVERS = {
    "nvidia": first_break(
        driver("nvidia"), nvcuda, start_rules.unresponsive, visibility.nvidia_mask, nvcuda_starts
    ),
    "amd": first_break(driver("amd"), hip, visibility.amd_masks, visibility.integrated_first),
    "intel": driver("intel"),
}


def old_runtime(situation: Situation) -> Iterator[Finding]:
    for framework in situation.gpu_frameworks:
        runtime = next((x for x in framework.libraries if x.soname.lower() == "msvcp140.dll"), None)
        if runtime and (14,) < release(runtime.version)[:2] < release(framework.msvc_runtime):
            step = Step(f"Update the Python or the package that brought {runtime.path}")
            yield Finding(
                Cause.LIBRARY_SHADOWED,
                "warning",
                f"{framework.label} gets a C++ runtime that is too old for it, and may crash as it "
                "loads (WinError 1114).",
                (f"{runtime.path} is {runtime.version}, where {framework.msvc_runtime} is needed",),
                (MSVC_RUNTIME if runtime.via == "System32" else step,),
                framework=framework.name,
            )
