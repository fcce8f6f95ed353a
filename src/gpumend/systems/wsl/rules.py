"""WSL, where the driver is Windows' and reaches Linux through /dev/dxg and /usr/lib/wsl."""

from __future__ import annotations

from collections.abc import Iterator

from gpumend.diagnose.advice import shell
from gpumend.diagnose.situation import Situation
from gpumend.model.causes import Cause
from gpumend.model.findings import Finding, Step
from gpumend.vendors.nvidia.library_rules import found, said

_RESTART = "then run `wsl --shutdown` in PowerShell"


def expects_nvidia(situation: Situation) -> bool:
    api = situation.facts.cuda
    installed = any(x and x.kind in ("driver", "wsl") for x in (api.library, *api.others))
    return installed or "nvidia" in situation.host.windows_drivers


def bridge(situation: Situation) -> Iterator[Finding]:
    if situation.facts.cuda.status == 0 or situation.host.container:
        return
    if situation.host.wsl == 1:
        step = Step("In PowerShell, run `wsl --set-version <distribution> 2`")
        yield Finding(
            Cause.WSL_DRIVER,
            "error",
            "WSL 1 cannot use a GPU.",
            (f"the kernel is {situation.host.kernel}",),
            (step,),
        )
    elif situation.kernel.node("/dev/dxg") is None:
        step = Step(
            "In PowerShell, run `wsl --update`; see that .wslconfig does not turn gpuSupport "
            f"off; {_RESTART}"
        )
        yield Finding(
            Cause.WSL_DRIVER,
            "error",
            "Windows does not share its GPUs with WSL.",
            ("there is no /dev/dxg",),
            (step,),
        )


def nvidia_libraries(situation: Situation) -> Iterator[Finding]:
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
        if library.via.startswith("LD_"):
            steps = [shell.stop_loading(situation, library.path, library.via)]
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
        evidence = [
            "/usr/lib/wsl/lib has no libcuda.so.1",
            *([f"{library.path} is a Linux driver, which cannot work here"] if library else []),
        ]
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
