"""Packages that must be built for the very framework beside them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gpumend.diagnose import phrases
from gpumend.diagnose.advice import packages
from gpumend.diagnose.situation import Situation
from gpumend.model import requirements
from gpumend.model.causes import Cause
from gpumend.model.environment import Extension, Framework
from gpumend.model.findings import Finding, Step
from gpumend.model.versions import release
from gpumend.planner.request import COMPANIONS


def companions(situation: Situation) -> Iterator[Finding]:
    for framework in situation.gpu_frameworks:
        if framework.name == "jax":
            yield from _jax(situation, framework)
        # Until torch itself loads, nothing can be said of what loads after it.
        elif all(x.path and not x.defect for x in framework.libraries if x.need == "linked"):
            for extension in framework.extensions:
                yield from _extension(situation, framework, extension)


def _faults(torch: Framework, extension: Extension) -> Iterator[str]:
    file, official = phrases.short(extension.path), extension.name in COMPANIONS
    if not extension.present:
        yield f"{file} is gone"
    if extension.missing_symbols:
        yield f"{file} needs {extension.missing_symbols[0][:100]}, which this torch does not export"
    if lacking := [
        n for n in extension.missing_libraries if re.match("lib(?:torch|c10|cudart|amdhip)", n)
    ]:
        yield f"{file} needs {phrases.listed(lacking)}, which this torch does not bring"
    if not official:
        return
    if extension.requires and not requirements.accepts(extension.requires, torch.version):
        yield f"it requires torch{extension.requires}"
    # torchaudio has few GPU operators, and its newer builds link none of torch's GPU libraries.
    if extension.backend == "cpu" and extension.name == "torchvision":
        yield f"{file} is a CPU build, so operators such as nms fail on GPU tensors"
    theirs, ours = release(extension.toolkit), release(torch.toolkit)
    strict = release(extension.version) < (
        (0, 16) if extension.name == "torchvision" else (2, 11, 1)
    )
    digits = min(len(theirs), len(ours), 2 if strict else 1)
    if extension.backend == torch.backend == "cuda" and theirs[:digits] != ours[:digits]:
        yield (
            f"it was built with CUDA {extension.toolkit} and torch with {torch.toolkit}, "
            "which it refuses"
        )


def _extension(situation: Situation, torch: Framework, extension: Extension) -> Iterator[Finding]:
    if not (evidence := tuple(_faults(torch, extension))):
        return
    from gpumend.programs.torch.companion_builds import companion

    name, (public, plus, local) = extension.name, torch.version.partition("+")
    is_current = torch.backend == "cuda" and release(torch.toolkit) > (13, 0)
    has_series = name in COMPANIONS and len(release(public)) > 1
    if has_series and (version := companion(name, public, newest=is_current)):
        text = f"Install the {name} of this torch"
        step = packages.reinstall(situation, text, name, version + plus + local)
    else:
        step = Step(
            f"Install or build a {name} for torch {torch.version}, or uninstall it if you "
            "do not use it"
        )
    label = f"{name} {extension.version}".strip()
    summary = f"{label} was not built for {torch.label}."
    yield Finding(
        Cause.FRAMEWORK_COMPANION_MISMATCH, "error", summary, evidence, (step,), framework="torch"
    )


def _jax(situation: Situation, jax: Framework) -> Iterator[Finding]:
    installed = situation.environment.packages if situation.environment else ()
    jaxlib = next((package for package in installed if package.name == "jaxlib"), None)
    plugins = [p for p in installed if re.fullmatch(r"jax-cuda[0-9]+-(?:plugin|pjrt)", p.name)]
    evidence = ["jaxlib is not installed"] * (jaxlib is None)
    if jaxlib:
        for pin in map(requirements.parse, jax.pins):
            if pin.name == "jaxlib" and not requirements.accepts(pin.specifier, jaxlib.version):
                evidence.append(f"jax {jax.version} requires {pin}, and jaxlib is {jaxlib.version}")
        odd = [p for p in plugins if release(p.version)[:3] != release(jaxlib.version)[:3]]
        evidence += [f"{p.name} is {p.version}, and jaxlib is {jaxlib.version}" for p in odd]
    if len(plugins) == 1:
        evidence.append(f"{plugins[0].name} is installed without the other half of the plugin")
    if evidence:
        extra = (
            f"[cuda{release(jax.toolkit)[0]}]"
            if jax.backend == "cuda" and release(jax.toolkit)
            else ""
        )
        step = packages.install(situation, "Install them as one set", f"jax{extra}=={jax.version}")
        summary = "jax, jaxlib and the GPU plugin are not of one release."
        yield Finding(
            Cause.FRAMEWORK_COMPANION_MISMATCH,
            "error",
            summary,
            tuple(evidence),
            (step,),
            framework="jax",
        )
