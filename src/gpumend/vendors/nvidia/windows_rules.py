"""Whether NVIDIA's driver brings nvcuda.dll on Windows, and whether that starts."""

from __future__ import annotations

from collections.abc import Iterator

from gpumend.diagnose.situation import Situation
from gpumend.diagnose.system_commands import commands_of
from gpumend.model.causes import Cause
from gpumend.model.findings import Finding, Step
from gpumend.model.names import System, Vendor
from gpumend.vendors.nvidia import start_rules, visibility
from gpumend.vendors.nvidia.library_rules import said


def nvcuda(situation: Situation) -> Iterator[Finding]:
    if situation.facts.cuda.library is None:
        yield Finding(
            Cause.LIBRARY_MISSING,
            "error",
            "NVIDIA's driver is installed without its library for computing.",
            ("System32 has no nvcuda.dll",),
            commands_of(System.WINDOWS).driver_steps(Vendor.NVIDIA),
        )


def nvcuda_starts(situation: Situation) -> Iterator[Finding]:
    api = situation.facts.cuda
    has_crashed = api.answer is not None and api.answer.outcome == "crashed"
    if api.answer and (api.status or has_crashed):
        reinstall = commands_of(System.WINDOWS).driver_steps(Vendor.NVIDIA)
        yield Finding(
            Cause.DRIVER_INIT_FAILED,
            "error",
            "NVIDIA's driver does not start.",
            said(situation) or (f"it crashed in {api.answer.detail}",),
            (Step("Restart Windows. If that does not help, go on"), *reinstall),
            "driver",
        )


RULES = (nvcuda, start_rules.unresponsive, visibility.hiding_mask, nvcuda_starts)
