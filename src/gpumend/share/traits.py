"""A machine as named values that two machines can be compared by. None changes from run to run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gpumend.diagnose import phrases
from gpumend.model.environment import Framework
from gpumend.model.facts import JOB_VARIABLES, Facts

_BY_JOB = (*JOB_VARIABLES, "SLURM_JOB_GPUS", "SLURM_STEP_GPUS")


class Trait(NamedTuple):
    link: str  # of the chain
    what: str
    value: str


def _machine(facts: Facts) -> Iterator[tuple[str, str, object]]:
    host, kernel = facts.host, facts.kernel
    yield "card", "cards", phrases.counted(gpu.name for gpu in facts.gpus) or "none"
    links = (f"{g.link_width} lanes" for g in facts.gpus if g.link_width and not g.integrated)
    yield "card", "PCIe links", phrases.counted(links)
    yield "card", "off the bus", phrases.counted(g.name for g in facts.gpus if not g.on_bus)
    yield "module", "system", host.distribution
    yield "module", "kernel", host.kernel
    yield "module", "Secure Boot", {True: "on", False: "off", None: None}[host.secure_boot]
    yield (
        "module",
        "cards held by",
        phrases.listed(sorted(g.module or "nothing" for g in facts.gpus)),
    )
    yield (
        "module",
        "Windows' driver",
        phrases.listed(g.driver_version for g in facts.gpus if g.driver_version),
    )
    for module in kernel.modules:
        flavour = " (open)" * bool(module.open_source)
        yield (
            "module",
            f"loaded {module.name}",
            module.loaded and f"{module.version or 'yes'}{flavour}",
        )
        yield (
            "module",
            f"{module.name} blocked by",
            phrases.listed(map(phrases.setting, module.blocked_by)),
        )
    yield "access", "container", host.container
    yield "access", "WSL", host.wsl
    yield (
        "access",
        "closed to this user",
        phrases.listed(n.path for n in kernel.nodes if not n.accessible),
    )
    yield "access", "MIG", phrases.counted("on" for d in facts.nvml.devices if d.mig_enabled)
    yield (
        "access",
        "compute mode",
        phrases.listed(str(d.compute_mode) for d in facts.nvml.devices if d.compute_mode),
    )
    for name, api in (("libcuda", facts.cuda), ("NVML", facts.nvml), ("HIP", facts.hip)):
        if library := api.library:
            yield "driver", name, library.version if library.kind == "driver" else library.path
    yield "driver", "Fabric Manager", host.fabric_manager
    yield "libraries", "glibc", host.glibc
    for toolkit in facts.toolkits:
        yield "libraries", f"toolkit {toolkit.root}", toolkit.version or "there"


def _libraries(framework: Framework) -> Iterator[tuple[str, str, object]]:
    """Those from its own wheels go with the packages' versions."""
    for library in framework.libraries:
        is_own = library.path and "-packages/" in library.path and "LD_" not in library.via
        place = "its own" if is_own else library.path or "not found"
        yield (
            "libraries",
            f"{library.soname} for {framework.name}",
            place + ", damaged" * bool(library.defect),
        )


def _environment(facts: Facts) -> Iterator[tuple[str, str, object]]:
    for variable in facts.variables:
        if variable.name not in _BY_JOB:
            link = "access" if "VISIBLE" in variable.name else "libraries"
            yield link, variable.name, variable.value or "''"
    if environment := facts.environment:
        yield "framework", "Python", environment.version
        yield "framework", "gpumend's settings", phrases.listed(map(str, environment.settings), 99)
        labelled = {framework.distribution for framework in facts.frameworks}
        for package in reversed(environment.packages):
            if package.name not in (*labelled, "pip"):
                yield (
                    "libraries" if "nvidia" in package.name else "framework",
                    package.name,
                    package.version,
                )
    for framework in facts.frameworks:
        yield "framework", framework.name, f"{framework.version} ({phrases.build(framework)})"
        yield from _libraries(framework)


def traits(facts: Facts) -> dict[str, Trait]:
    found = (*_machine(facts), *_environment(facts))
    return {what: Trait(link, what, str(value)) for link, what, value in found if value}
