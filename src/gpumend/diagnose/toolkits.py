"""Compilers. Prebuilt frameworks need none, so an unrelated toolkit is at most worth a note."""

from __future__ import annotations

from collections.abc import Iterator

from gpumend.diagnose import phrases
from gpumend.diagnose.advice import packages, shell
from gpumend.diagnose.advice.system import as_root
from gpumend.diagnose.situation import Situation
from gpumend.model.actions import PointXla
from gpumend.model.causes import Cause
from gpumend.model.environment import Framework, Tool
from gpumend.model.findings import Finding, Severity, Step
from gpumend.model.machine import Toolkit
from gpumend.model.versions import dotted, release
from gpumend.vendors.nvidia import tables as nvidia


def xla_tools(situation: Situation) -> Iterator[Finding]:
    for framework in situation.gpu_frameworks:
        lacking = [tool for tool in framework.tools if tool.path is None]
        if framework.name == "jax":  # recent builds carry libdevice inside them
            lacking = [tool for tool in lacking if tool.name == "ptxas"]
        if "unsafe_fallback_to_driver_on_ptxas_not_found" in (
            situation.facts.variable("XLA_FLAGS") or ""
        ):
            lacking = [tool for tool in lacking if tool.name != "ptxas"]
        if lacking:
            yield _xla_missing(situation, framework, lacking)
        if (ptxas := framework.tool("ptxas")) and ptxas.version:
            yield from _wrong_ptxas(situation, framework, ptxas)


def _xla_missing(situation: Situation, framework: Framework, lacking: list[Tool]) -> Finding:
    version, major = release(framework.version), release(framework.toolkit)[:1]
    # Keras compiles its optimizers with XLA from 2.11. Later builds may have another compiler.
    severity: Severity = "warning"
    effect = "XLA may fail to compile"
    if framework.name == "tensorflow" and version < (2, 11):
        severity, effect = "info", "that matters only with jit_compile=True"
    elif framework.name == "tensorflow" and version < (2, 20):
        severity, effect = "error", "training with Keras will fail"
    roots = [
        root for root in lacking[0].elsewhere if all(root in tool.elsewhere for tool in lacking)
    ]
    evidence = [f"no {t.name} in {', '.join(map(phrases.short, t.searched))}" for t in lacking]
    if roots:
        root = next(
            (r for mark in ("-packages/", *(f"-{m}" for m in major)) for r in roots if mark in r),
            roots[0],
        )
        evidence.append(f"{phrases.short(root)} has {phrases.listed(t.name for t in lacking)}")
        flags = " ".join(
            filter(None, [situation.facts.variable("XLA_FLAGS"), f"--xla_gpu_cuda_data_dir={root}"])
        )
        steps: tuple[Step, ...] = (
            shell.export("XLA_FLAGS", flags, "Tell XLA where they are").doing(PointXla(root)),
        )
    elif major >= (11,):
        wheel = "nvidia-cuda-nvcc" + (f"-cu{major[0]}" if major < (13,) else "")
        steps = (
            packages.install(situation, "Install NVIDIA's compiler wheel, and check again", wheel),
        )
    else:
        steps = (Step(f"Install the {phrases.build(framework)} toolkit"),)
    return Finding(
        Cause.TOOLKIT_MISSING,
        severity,
        f"{framework.label} does not find "
        f"{phrases.listed(tool.name for tool in lacking)}; {effect}.",
        tuple(evidence),
        steps,
        framework=framework.name,
    )


def _wrong_ptxas(situation: Situation, framework: Framework, ptxas: Tool) -> Iterator[Finding]:
    version, offered = release(ptxas.version), situation.driver_cuda
    evidence = (f"XLA would use {phrases.short(ptxas.path)}, release {ptxas.version}",)
    step = Step("Put another toolkit's ptxas first on PATH")
    if gpus := _unknown_to(situation, ptxas.version):
        summary = f"The ptxas that {framework.label} finds cannot compile for the {gpus}."
        yield Finding(
            Cause.TOOLKIT_ARCH_UNSUPPORTED,
            "warning",
            summary,
            evidence,
            (step,),
            "table",
            framework=framework.name,
        )
    elif offered and version[:1] > offered[:1]:
        summary = (
            f"The ptxas that {framework.label} finds is too new for a CUDA "
            f"{dotted(offered)} driver."
        )
        yield Finding(
            Cause.TOOLKIT_MISMATCH, "warning", summary, evidence, (step,), framework=framework.name
        )


def _unknown_to(situation: Situation, cuda: str | None) -> str:
    gpus = [seat.gpu for seat in situation.seats("nvidia")]
    return phrases.cards(
        g for g in gpus if (a := nvidia.architecture(g.arch)) and not a.known_to(release(cuda))
    )


def build_tools(situation: Situation) -> Iterator[Finding]:
    """What would go wrong if something were compiled here."""
    severity: Severity = "info" if situation.gpu_frameworks else "warning"
    toolkits = situation.facts.toolkits
    home = situation.facts.variable("CUDA_HOME")
    if (
        home
        and "nvidia" in situation.vendors
        and not situation.unread("toolkit")
        and not any(t.selected_by == "CUDA_HOME" and t.compiler for t in toolkits)
    ):
        other = next((t.root for t in toolkits if t.kind == "cuda" and t.compiler), None)
        step = (
            shell.export("CUDA_HOME", other, "Point it at the toolkit")
            if other
            else shell.unset("CUDA_HOME")
        )
        summary = "CUDA_HOME names no toolkit; that matters only for compiling."
        yield Finding(
            Cause.TOOLKIT_MISSING, severity, summary, (f"{home} has no bin/nvcc",), (step,)
        )
    for toolkit in toolkits:
        if not (toolkit.selected_by and toolkit.compiler):
            continue
        if toolkit.kind == "cuda" and "nvidia" in situation.vendors:
            yield from _nvcc(situation, toolkit, severity)
        elif toolkit.kind == "rocm" and "amd" in situation.vendors:
            yield from _hipcc(situation, severity)


def _nvcc(situation: Situation, toolkit: Toolkit, severity: Severity) -> Iterator[Finding]:
    version = release(toolkit.version)
    if not version:
        return
    where = (f"{toolkit.compiler} is CUDA {toolkit.version} (chosen by {toolkit.selected_by})",)
    if gpus := _unknown_to(situation, toolkit.version):
        summary = (
            f"nvcc {toolkit.version} cannot compile for the {gpus}; that matters only "
            "for compiling."
        )
        yield Finding(
            Cause.TOOLKIT_ARCH_UNSUPPORTED,
            severity,
            summary,
            where,
            (Step("Install a toolkit that knows this card"),),
            "table",
        )
    for torch in situation.gpu_frameworks:
        if (
            torch.name == "torch"
            and torch.backend == "cuda"
            and release(torch.toolkit)[:1] != version[:1]
        ):
            summary = (
                f"nvcc is CUDA {toolkit.version} and torch is {torch.toolkit}; that matters only "
                "for compiling extensions."
            )
            step = Step(f"To compile one, install CUDA {torch.toolkit} and point CUDA_HOME at it")
            yield Finding(
                Cause.TOOLKIT_MISMATCH, "info", summary, where, (step,), framework="torch"
            )
    limit = toolkit.max_gcc or nvidia.max_gcc(version)
    compilers = situation.facts.compilers
    gcc = next((compiler for compiler in compilers if compiler.default), None)
    # Debian's own nvcc is wired to a compiler that it accepts.
    if limit and gcc and release(gcc.version)[:1] > (limit,) and toolkit.root != "/usr":
        older = [
            c.path for c in compilers if "/bin/" in c.path and release(c.version)[:1] <= (limit,)
        ]
        step = as_root(
            f"Install GCC {limit}, and name it in NVCC_CCBIN",
            situation.distribution.install("gcc", gcc=limit),
        )
        if older:
            step = shell.export(
                "NVCC_PREPEND_FLAGS", f"-ccbin {older[-1]}", "Have nvcc use the older one"
            )
        summary = (
            f"nvcc {toolkit.version} refuses GCC {gcc.version}; that matters only for compiling."
        )
        yield Finding(
            Cause.TOOLKIT_HOST_COMPILER,
            severity,
            summary,
            (*where, f"it accepts GCC up to {limit}"),
            (step,),
        )


def _hipcc(situation: Situation, severity: Severity) -> Iterator[Finding]:
    """Clang takes its C++ library from the newest GCC, whether or not that has the headers."""
    known = [
        compiler for compiler in situation.facts.compilers if compiler.has_cxx_headers is not None
    ]
    if known and not known[-1].has_cxx_headers:
        version = known[-1].version
        yield Finding(
            Cause.TOOLKIT_HOST_HEADERS,
            severity,
            "hipcc will not find <cmath>; that matters for compiling, and for MIOpen's kernels.",
            (f"GCC {version} is the newest here, and /usr/include/c++/{version} does not exist",),
            (
                as_root(
                    "Install its C++ headers",
                    situation.distribution.install("cxx_headers", gcc=version),
                ),
            ),
        )
