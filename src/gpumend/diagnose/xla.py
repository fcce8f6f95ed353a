"""Whether XLA finds a ptxas and a libdevice that serve, for the programs that compile with it."""

from __future__ import annotations

from collections.abc import Iterator

from gpumend.diagnose import phrases
from gpumend.diagnose.advice import packages, shell
from gpumend.diagnose.situation import Situation, vendor_of
from gpumend.diagnose.toolkits import cards_unknown_to
from gpumend.model.actions import PointXla
from gpumend.model.causes import Cause
from gpumend.model.environment import Framework, Tool
from gpumend.model.findings import Finding, Severity, Step, Subject
from gpumend.model.versions import dotted, release

_DRIVER_COMPILES = "unsafe_fallback_to_driver_on_ptxas_not_found"


def check_tools(
    situation: Situation,
    framework: Framework,
    needed: tuple[str, ...] = ("ptxas", "libdevice"),
    severity: Severity = "warning",
    effect: str = "XLA may fail to compile",
) -> Iterator[Finding]:
    """Judges XLA's tools. `severity` and `effect` say what the lack of a needed one costs."""
    lacking = [tool for tool in framework.tools if tool.name in needed and tool.path is None]
    if _DRIVER_COMPILES in (situation.facts.variable("XLA_FLAGS") or ""):
        lacking = [tool for tool in lacking if tool.name != "ptxas"]
    if lacking:
        yield _missing(situation, framework, lacking, severity, effect)
    if (ptxas := framework.tool("ptxas")) and ptxas.version:
        yield from _wrong_ptxas(situation, framework, ptxas)


def _missing(
    situation: Situation, framework: Framework, lacking: list[Tool], severity: Severity, effect: str
) -> Finding:
    names = tuple(tool.name for tool in lacking)
    evidence = [f"no {t.name} in {', '.join(map(phrases.short, t.searched))}" for t in lacking]
    cuda = release(framework.toolkit)
    root = _best_toolkit(framework, lacking)
    if root:
        evidence.append(f"{phrases.short(root)} has {phrases.listed(names)}")
        flags = [situation.facts.variable("XLA_FLAGS"), f"--xla_gpu_cuda_data_dir={root}"]
        step = shell.export("XLA_FLAGS", " ".join(filter(None, flags)), "Tell XLA where they are")
        step = step.doing(PointXla(root))
    elif cuda >= (11,):
        wheel = "nvidia-cuda-nvcc" if cuda >= (13,) else f"nvidia-cuda-nvcc-cu{cuda[0]}"
        text = "Install NVIDIA's compiler wheel, and check again"
        step = packages.install(situation, text, wheel)
    else:
        step = Step(f"Install the {phrases.build(framework)} toolkit")
    return Finding(
        Cause.TOOLKIT_MISSING,
        severity,
        f"{framework.label} does not find {phrases.listed(names)}; {effect}.",
        tuple(evidence),
        (step,),
        framework=framework.name,
        subject=Subject(names, (root,) if root else ()),
    )


def _best_toolkit(framework: Framework, lacking: list[Tool]) -> str | None:
    """Of the toolkits that have all the tools, it prefers a wheel, then the build's own CUDA."""
    roots = [r for r in lacking[0].elsewhere if all(r in tool.elsewhere for tool in lacking)]
    preferred = [root for root in roots if "-packages/" in root]
    if cuda := release(framework.toolkit):
        preferred += [root for root in roots if f"-{cuda[0]}" in root]
    return next(iter(preferred + roots), None)


def _wrong_ptxas(situation: Situation, framework: Framework, ptxas: Tool) -> Iterator[Finding]:
    vendor = vendor_of(framework)
    if vendor is None:
        return
    offered = situation.driver(vendor).offers
    found = f"The ptxas that {framework.label} finds"
    evidence = (f"XLA would use {phrases.short(ptxas.path)}, release {ptxas.version}",)
    steps = (Step("Put another toolkit's ptxas first on PATH"),)
    if gpus := cards_unknown_to(situation, vendor, ptxas.version):
        yield Finding(
            Cause.TOOLKIT_ARCH_UNSUPPORTED,
            "warning",
            f"{found} cannot compile for the {phrases.cards(gpus)}.",
            evidence,
            steps,
            basis="table",
            framework=framework.name,
        )
    elif offered and release(ptxas.version)[:1] > offered[:1]:
        summary = f"{found} is too new for a CUDA {dotted(offered)} driver."
        yield Finding(
            Cause.TOOLKIT_MISMATCH, "warning", summary, evidence, steps, framework=framework.name
        )
