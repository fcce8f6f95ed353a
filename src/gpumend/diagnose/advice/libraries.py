"""Steps that bring back a library, whoever ships it."""

from __future__ import annotations

import re

from gpumend.diagnose import phrases
from gpumend.diagnose.advice.packages import install, plan_step, reinstall
from gpumend.diagnose.situation import Situation
from gpumend.knowledge import cuda_libraries
from gpumend.model import requirements
from gpumend.model.actions import Remark
from gpumend.model.environment import Framework
from gpumend.model.findings import Step
from gpumend.model.versions import dotted, release

# The release from which each framework finds NVIDIA's wheels by itself.
_FINDS_WHEELS = {"torch": (1, 13), "jax": (0, 4), "tensorflow": (2, 14), "cupy": (14,)}
_MSVC = ("msvcp1", "vcruntime1", "concrt1", "vcomp1")
MSVC_RUNTIME = Step(
    "Install Microsoft's Visual C++ Redistributable: https://aka.ms/vs/17/release/vc_redist.x64.exe"
)


def restore(situation: Situation, framework: Framework, sonames: list[str]) -> tuple[Step, ...]:
    wheels = _wheels(situation, framework, sonames) if framework.backend == "cuda" else []
    wheels *= not (situation.on_windows and framework.name == "torch")  # which brings its own there
    rest = [name for name in sonames if not (wheels and cuda_libraries.is_cuda_library(name))]
    bundles_all = framework.name == "torch" and (
        framework.backend == "rocm" or situation.on_windows
    )
    runtime = [name for name in rest if name.lower().startswith(_MSVC)]
    rest = [name for name in rest if name not in runtime]
    own = [n for n in rest if bundles_all or framework.name in n or n.startswith(("libc10", "_C."))]
    rest = [name for name in rest if name not in own]
    steps = install_wheels(situation, framework, wheels) if wheels else []
    steps += [MSVC_RUNTIME] * bool(runtime)
    if own:
        text = f"Install {framework.label} again"
        steps.append(reinstall(situation, text, framework.distribution, framework.version))
    if rest and (framework.backend == "rocm" or any(map(cuda_libraries.is_cuda_library, rest))):
        cudnn = f" and cuDNN {framework.cudnn or 'for it'}" * any("cudnn" in name for name in rest)
        text = f"Install {phrases.build(framework)}{cudnn}, beside any other version"
        steps.append(plan_step(f"{text}; the plan has the steps", framework))
    elif rest:
        steps.append(
            Step(
                f"Install the {'program' if situation.on_windows else 'system package'} that "
                f"provides {phrases.listed(rest)}"
            )
        )
    return tuple(steps)


def install_wheels(situation: Situation, framework: Framework, wheels: list[str]) -> list[Step]:
    environment = situation.environment
    again = environment and any(environment.package(requirements.parse(w).name) for w in wheels)
    steps = [install(situation, "Install NVIDIA's own wheels", *wheels, again=bool(again))]
    if release(framework.version) < _FINDS_WHEELS.get(framework.name, (999,)):
        text = f"{framework.label} does not look inside wheels, so check again for the path to set"
        steps.append(Step(text, ("gpumend",)).doing(Remark()))
    return steps


def _wheels(situation: Situation, framework: Framework, sonames: list[str]) -> list[str]:
    """Requirements for the wheels that hold `sonames`, at the framework's own pins."""
    major = release(framework.toolkit)[:1]
    pins = {pin.name: str(pin) for pin in map(requirements.parse, framework.pins)}
    wanted = []
    for soname in sonames if major else ():
        if (name := cuda_libraries.wheel(soname, major[0])) is None:
            continue
        installed = situation.environment.package(name) if situation.environment else None
        if name in pins:
            wanted.append(pins[name])
        elif "cudnn" in name:
            wanted.append(f"{name}=={re.findall('[0-9]+', soname)[-1]}.*")
        elif installed:
            wanted.append(f"{name}=={installed.version}")
        elif major[0] >= 13 and "-cu1" not in name:  # these names span CUDA versions
            wanted.append(
                f"cuda-toolkit[{_toolkit_extra(soname)}]=={dotted(release(framework.toolkit))}.*"
            )
        else:
            wanted.append(name)
    return list(dict.fromkeys(wanted))


def _toolkit_extra(soname: str) -> str:
    return (
        (cuda_libraries.component(soname) or "")
        .replace("cuda-runtime", "cudart")
        .removeprefix("cuda-")
    )
