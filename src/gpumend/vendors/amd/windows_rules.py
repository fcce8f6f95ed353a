"""Whether AMD's driver brings HIP on Windows, and whether that starts."""

from __future__ import annotations

from collections.abc import Iterator

from gpumend.diagnose.situation import Situation
from gpumend.diagnose.system_commands import commands_of
from gpumend.model.causes import Cause
from gpumend.model.findings import Finding, Step
from gpumend.model.names import System, Vendor


def hip(situation: Situation) -> Iterator[Finding]:
    api = situation.facts.hip
    if api.library is None and not situation.has_build_for("rocm"):  # such a build brings its own
        yield Finding(
            Cause.LIBRARY_MISSING,
            "error",
            "AMD's driver is installed without its library for computing.",
            ("System32 has no amdhip64 DLL",),
            commands_of(System.WINDOWS).driver_steps(Vendor.AMD),
        )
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
            commands_of(System.WINDOWS).driver_steps(Vendor.AMD),
            "driver",
        )
