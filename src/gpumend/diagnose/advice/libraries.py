"""Steps that bring back a library, whoever ships it."""

from __future__ import annotations

import re

from gpumend import registry
from gpumend.diagnose import phrases
from gpumend.diagnose.advice.packages import install, plan_command, reinstall
from gpumend.diagnose.program_rules import rules_of
from gpumend.diagnose.situation import Situation
from gpumend.knowledge import cuda_libraries
from gpumend.model import requirements
from gpumend.model.actions import Remark
from gpumend.model.environment import Framework
from gpumend.model.findings import Step
from gpumend.model.versions import dotted, release

_MSVC = ("msvcp1", "vcruntime1", "concrt1", "vcomp1")
MSVC_RUNTIME = Step(
    "Install Microsoft's Visual C++ Redistributable: https://aka.ms/vs/17/release/vc_redist.x64.exe"
)


def restore(situation: Situation, framework: Framework, sonames: list[str]) -> tuple[Step, ...]:
    """Each library is Microsoft's, the framework's own, in a wheel of NVIDIA's, or the system's."""
    rules = rules_of(framework.name)
    microsoft, own, wheels, rest = [], [], [], []
    for soname in sonames:
        if soname.lower().startswith(_MSVC):
            microsoft.append(soname)
        elif rules.bundles(situation, framework, soname):
            own.append(soname)
        elif wheel := _wheel(situation, framework, soname):
            wheels.append(wheel)
        else:
            rest.append(soname)
    steps = []
    if wheels:
        steps += _install_wheels(situation, framework, list(dict.fromkeys(wheels)))
    if microsoft:
        steps.append(MSVC_RUNTIME)
    if own:
        text = f"Install {framework.label} again"
        steps.append(reinstall(situation, text, framework.distribution, framework.version))
    if rest:
        steps.append(_install_on_the_system(situation, framework, rest))
    return tuple(steps)


def _install_on_the_system(situation: Situation, framework: Framework, sonames: list[str]) -> Step:
    if framework.backend == "rocm" or any(map(cuda_libraries.is_cuda_library, sonames)):
        stack = phrases.build(framework)
        if any("cudnn" in soname for soname in sonames):
            stack += f" and cuDNN {framework.cudnn or 'for it'}"
        text = f"Install {stack}, beside any other version"
        command = plan_command(framework)
        return Step(f"{text}; the plan has the steps" if command else text, command)
    provider = situation.system.library_provider
    return Step(f"Install the {provider} that provides {phrases.listed(sonames)}")


def _install_wheels(situation: Situation, framework: Framework, wheels: list[str]) -> list[Step]:
    environment = situation.environment
    again = environment and any(environment.package(requirements.parse(w).name) for w in wheels)
    steps = [install(situation, "Install NVIDIA's own wheels", *wheels, again=bool(again))]
    since = rules_of(framework.name).finds_wheels_since
    if since is None or release(framework.version) < since:
        does = "does" if registry.program(framework.name).rules else "may"
        text = (
            f"{framework.label} {does} not look inside wheels, so check again for the path to set"
        )
        steps.append(Step(text, ("gpumend",)).doing(Remark()))
    return steps


def _wheel(situation: Situation, framework: Framework, soname: str) -> str | None:
    """Gives the requirement for the wheel that holds a library, at the framework's own pin."""
    cuda = release(framework.toolkit)
    if framework.backend != "cuda" or not cuda:
        return None
    name = cuda_libraries.wheel(soname, cuda[0])
    if name is None:
        return None
    pins = {pin.name: str(pin) for pin in map(requirements.parse, framework.pins)}
    if name in pins:
        return pins[name]
    if "cudnn" in name:
        return f"{name}=={re.findall('[0-9]+', soname)[-1]}.*"
    if situation.environment and (installed := situation.environment.package(name)):
        return f"{name}=={installed.version}"
    if cuda[0] >= 13 and "-cu1" not in name:  # these names span CUDA versions
        component = cuda_libraries.component(soname) or ""
        extra = component.replace("cuda-runtime", "cudart").removeprefix("cuda-")
        return f"cuda-toolkit[{extra}]=={dotted(cuda)}.*"
    return name
