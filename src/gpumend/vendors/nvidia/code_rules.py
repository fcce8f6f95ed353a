"""Whether a CUDA build, its libraries and its extensions have code for each card."""

from __future__ import annotations

from collections.abc import Iterator

from gpumend.diagnose import phrases
from gpumend.diagnose.advice import packages, shell
from gpumend.diagnose.advice.builds import gpu_build
from gpumend.diagnose.coverage import coverage, describe, lacks_code
from gpumend.diagnose.situation import VENDOR_OF, Situation, VisibleDevice
from gpumend.knowledge.targets import any_runs, is_portable
from gpumend.model.actions import Remark
from gpumend.model.causes import Cause
from gpumend.model.code import DeviceCode
from gpumend.model.environment import Framework
from gpumend.model.findings import Finding, Step
from gpumend.model.machine import Gpu
from gpumend.model.versions import release
from gpumend.vendors.nvidia import tables as nvidia


def holds(code: DeviceCode) -> str:
    return f"{phrases.short(code.path)} holds {describe(code)}"


def _unserved(code: DeviceCode, seats: list[VisibleDevice]) -> list[Gpu]:
    return [seat.gpu for seat in seats if seat.arch and lacks_code(code, seat.arch)]


def cuda_code(situation: Situation) -> Iterator[Finding]:
    seats = situation.seats("nvidia")
    for framework in situation.gpu_frameworks:
        if framework.backend != "cuda" or framework.code is None:
            continue
        if gpus := _unserved(framework.code, seats):
            steps = gpu_build(situation, framework, "nvidia")
            visible = [seat.gpu for seat in situation.visible("nvidia")]
            if good := [gpu for gpu in visible if gpu not in gpus]:
                steps = (*steps, _only(situation, good).doing(Remark()))
            summary = f"{framework.label} has no code for your {phrases.cards(gpus)}."
            yield Finding(
                Cause.FRAMEWORK_NO_KERNEL_IMAGE,
                "error",
                summary,
                (holds(framework.code),),
                steps,
                framework=framework.name,
            )
        else:
            yield from _library_code(situation, framework, seats)
            yield from _compiled_at_start(situation, framework, framework.code, seats)


def _only(situation: Situation, good: list[Gpu]) -> Step:
    text = f"Or use only the {phrases.cards(good)}"
    if all(gpu.uuid for gpu in good):  # indexes would depend on CUDA_DEVICE_ORDER
        return shell.export("CUDA_VISIBLE_DEVICES", ",".join(gpu.uuid or "" for gpu in good), text)
    indexes = [str(i) for i, gpu in enumerate(situation.nvidia_devices) if gpu in good]
    return Step(
        text,
        ("export", "CUDA_DEVICE_ORDER=PCI_BUS_ID", f"CUDA_VISIBLE_DEVICES={','.join(indexes)}"),
    )


def _library_code(
    situation: Situation, framework: Framework, seats: list[VisibleDevice]
) -> Iterator[Finding]:
    for code in framework.library_code:
        if not (gpus := _unserved(code, seats)):
            continue
        name = "cuDNN" if "cudnn" in phrases.base(code.path) else "cuBLAS"
        dropped = nvidia.first_cudnn_without(gpus[0].arch) if name == "cuDNN" else None
        major = release(framework.toolkit)[:1]
        steps = gpu_build(situation, framework, "nvidia")
        if dropped and major and release(framework.cudnn)[:2] < release(dropped):
            wanted = f"nvidia-cudnn-cu{major[0]}<{dropped}"
            steps = (
                packages.install(
                    situation,
                    f"Go back to a cuDNN before {dropped}, which dropped this card",
                    wanted,
                ),
            )
        summary = (
            f"The {name} that {framework.label} loads has no code for your {phrases.cards(gpus)}."
        )
        yield Finding(
            Cause.FRAMEWORK_NO_KERNEL_IMAGE,
            "error",
            summary,
            (holds(code),),
            steps,
            framework=framework.name,
        )


def _compiled_at_start(
    situation: Situation, framework: Framework, code: DeviceCode, seats: list[VisibleDevice]
) -> Iterator[Finding]:
    ptx = [target for target in code.targets if is_portable(target)]
    forced = situation.facts.variable("CUDA_FORCE_PTX_JIT") == "1"
    if forced and not all(any_runs(ptx, seat.arch) for seat in seats if seat.arch):
        summary = f"CUDA_FORCE_PTX_JIT allows only PTX, and {framework.label} has none that fits."
        steps = (shell.unset("CUDA_FORCE_PTX_JIT"),)
        yield Finding(
            Cause.FRAMEWORK_NO_KERNEL_IMAGE,
            "error",
            summary,
            (holds(code),),
            steps,
            framework=framework.name,
        )
    gpus = [seat.gpu for seat in seats if seat.arch and coverage(code, seat.arch).native == 0]
    if not gpus:
        return
    disabled = situation.facts.variable("CUDA_DISABLE_PTX_JIT") == "1"
    effect = (
        "CUDA_DISABLE_PTX_JIT forbids compiling it"
        if disabled
        else "the driver compiles it at first use, which can take many minutes"
    )
    yield Finding(
        Cause.FRAMEWORK_NO_KERNEL_IMAGE,
        "error" if disabled else "info",
        f"{framework.label} has only PTX for the {phrases.cards(gpus)}; {effect}.",
        (holds(code),),
        (shell.unset("CUDA_DISABLE_PTX_JIT"),) if disabled else (),
        framework=framework.name,
    )


def extension_code(situation: Situation) -> Iterator[Finding]:
    for framework in situation.gpu_frameworks:
        seats = situation.seats(VENDOR_OF[framework.backend or ""])
        # Where the framework itself has no code, its replacement brings new extensions.
        seats = [s for s in seats if not (framework.code and _unserved(framework.code, [s]))]
        for extension in framework.extensions:
            if not extension.code or extension.backend != framework.backend:
                continue
            gpus = [s.gpu for s in seats if all(_unserved(code, [s]) for code in extension.code)]
            if gpus:
                archs = phrases.listed(gpu.arch or "" for gpu in gpus)
                yield Finding(
                    Cause.FRAMEWORK_NO_KERNEL_IMAGE,
                    "error",
                    (
                        f"The extension {extension.name} {extension.version} has no code for your "
                        f"{phrases.cards(gpus)}."
                    ).replace("  ", " "),
                    tuple(map(holds, extension.code[:3])),
                    (
                        Step(
                            f"Build {extension.name} again for {archs} if it supports that, or "
                            "uninstall it"
                        ),
                    ),
                    framework=framework.name,
                )
