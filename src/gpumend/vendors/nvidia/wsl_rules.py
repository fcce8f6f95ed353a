"""Whether WSL gets the libcuda that Windows' driver provides, and whether that starts."""

from __future__ import annotations

from collections.abc import Iterator

from gpumend.diagnose.advice import shell
from gpumend.diagnose.situation import Situation
from gpumend.model.causes import Cause
from gpumend.model.findings import Finding, Step
from gpumend.vendors.nvidia import access_rules, library_rules, start_rules, visibility
from gpumend.vendors.nvidia.library_rules import found, said

_RESTART = "then run `wsl --shutdown` in PowerShell"


def libraries(situation: Situation) -> Iterator[Finding]:
    api = situation.facts.cuda
    library = api.library
    windows = next((other for other in api.others if other.kind == "wsl"), None)
    if situation.host.container or (library and library.kind in ("wsl", "stub", "compat")):
        return
    if library and windows:
        steps = [
            Step(
                "Remove the Linux driver's packages (nvidia-driver-*, libnvidia-compute-*, "
                "cuda-drivers); WSL needs none"
            )
        ]
        if library.found_by in situation.system.loader_variables:
            steps = [shell.stop_loading(situation, library.path, library.found_by)]
        yield Finding(
            Cause.WSL_DRIVER,
            "warning" if api.status == 0 else "error",
            "A Linux NVIDIA driver hides the one that Windows provides.",
            (found(library), f"Windows' own is {windows.path}", *said(situation)),
            tuple(steps),
        )
    elif windows:
        summary = "The loader does not look in /usr/lib/wsl/lib, where Windows puts the driver."
        yield Finding(
            Cause.WSL_DRIVER,
            "error",
            summary,
            (f"{windows.path} exists",),
            (shell.add_to_path(situation, [windows.path]),),
        )
    elif api.status != 0:
        evidence = ["/usr/lib/wsl/lib has no libcuda.so.1"]
        if library:
            evidence.append(f"{library.path} is a Linux driver, which cannot work here")
        step = Step(f"Install or update NVIDIA's driver in Windows, never inside WSL; {_RESTART}")
        yield Finding(
            Cause.WSL_DRIVER,
            "error",
            "Windows provides no NVIDIA driver to WSL.",
            tuple(evidence),
            (step,),
        )


def does_not_start(situation: Situation) -> Iterator[Finding]:
    if situation.facts.cuda.status in (100, 304, 999) and not situation.host.container:
        step = Step(f"Update NVIDIA's driver in Windows and run `wsl --update`; {_RESTART}")
        summary = "Windows' NVIDIA driver does not start under WSL."
        yield Finding(Cause.WSL_DRIVER, "error", summary, said(situation), (step,), basis="driver")


RULES = (
    access_rules.container,
    libraries,
    library_rules.not_found,
    library_rules.stub,
    start_rules.unresponsive,
    library_rules.mismatch,
    visibility.hiding_mask,
    does_not_start,
    start_rules.does_not_start,
)
