"""Compilers. Prebuilt frameworks need none, so an unrelated toolkit is at most worth a note."""

from __future__ import annotations

from collections.abc import Iterator

from gpumend.diagnose import phrases
from gpumend.diagnose.advice import shell
from gpumend.diagnose.advice.system import as_root
from gpumend.diagnose.program_rules import rules_of
from gpumend.diagnose.situation import Situation
from gpumend.model.causes import Cause
from gpumend.model.findings import Finding, Severity, Step
from gpumend.model.machine import Gpu, Toolkit
from gpumend.model.names import Vendor
from gpumend.model.versions import release
from gpumend.vendors.nvidia import tables as nvidia


def cards_unknown_to(situation: Situation, cuda: str | None) -> list[Gpu]:
    """Gives the cards for which a compiler of that CUDA cannot compile."""
    gpus = [seat.gpu for seat in situation.seats(Vendor.NVIDIA)]
    return [g for g in gpus if (a := nvidia.architecture(g.arch)) and not a.known_to(release(cuda))]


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
    if gpus := cards_unknown_to(situation, toolkit.version):
        summary = (
            f"nvcc {toolkit.version} cannot compile for the {phrases.cards(gpus)}; that matters "
            "only for compiling."
        )
        yield Finding(
            Cause.TOOLKIT_ARCH_UNSUPPORTED,
            severity,
            summary,
            where,
            (Step("Install a toolkit that knows this card"),),
            "table",
        )
    for framework in situation.gpu_frameworks:
        name, cuda = framework.name, framework.toolkit
        differs = framework.backend == "cuda" and release(cuda)[:1] != version[:1]
        if differs and rules_of(name).compiles_extensions:
            summary = (
                f"nvcc is CUDA {toolkit.version} and {name} is {cuda}; that matters only "
                "for compiling extensions."
            )
            step = Step(f"To compile one, install CUDA {cuda} and point CUDA_HOME at it")
            yield Finding(Cause.TOOLKIT_MISMATCH, "info", summary, where, (step,), framework=name)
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
