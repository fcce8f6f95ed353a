"""Steps that change the Python environment."""

from __future__ import annotations

import re

from gpumend.diagnose.situation import Situation
from gpumend.model.actions import Packages
from gpumend.model.environment import Framework
from gpumend.model.findings import Step

SHARED_FOLDER = re.compile(r"(nvidia-(?:cudnn|nccl|cusparselt|nvshmem))-cu([0-9]+)")


def change(situation: Situation, text: str, wanted: Packages) -> Step:
    """Either removals or installs: a step is one command."""
    environment = situation.environment
    python = environment.python if environment else "python"
    verb, arguments = (
        ("uninstall", wanted.remove) if wanted.remove else ("install", wanted.arguments)
    )
    if environment and environment.externally_managed:
        return Step(
            f"{text}. This Python belongs to the system, so do it in a virtual "
            f"environment: {' '.join(('pip', verb, *arguments))}"
        )
    command = (python, "-m", "pip", verb, *arguments)
    if environment and (environment.kind == "uv" or not environment.package("pip")):
        command = ("uv", "pip", verb, "--python", python, *arguments)
    return Step(text, command).doing(wanted)


def install(situation: Situation, text: str, *wanted: str, again: bool = False) -> Step:
    return change(situation, text, Packages(wanted, again=again))


def uninstall(situation: Situation, text: str, *names: str) -> Step:
    return change(situation, text, Packages(remove=names))


def reinstall(situation: Situation, text: str, name: str, version: str) -> Step:
    """That very build, without touching what it depends on."""
    from gpumend.knowledge import builds

    public, _, local = version.partition("+")
    indexes: tuple[str, ...] = ()
    if name.startswith("torch") and local:
        torch = next((f.version for f in situation.facts.frameworks if f.name == "torch"), version)
        known = (b for b in builds.builds("torch") if torch.partition("+")[0] in b.versions)
        build = next(
            (b for b in known if b.os == situation.host.system and (b.local or b.backend) == local),
            None,
        )
        if build and build.pypi:  # its wheel there has no suffix, whatever version.py says
            version = public
        elif ".dev" in public:
            indexes = (builds.torch_index(f"nightly/{local}"),)
        else:
            indexes = ((build and build.index) or builds.torch_index(local),)
    wanted = f"{name}=={version}" if version else name
    return change(situation, text, Packages((wanted,), again=True, indexes=indexes))


def plan_step(text: str, framework: Framework) -> Step:
    """For what no installer can do."""
    return Step(text, ("gpumend", "plan", f"{framework.name}=={framework.version.split('+')[0]}"))
