"""Whether what `inspect` found can work on ZLUDA, as far as its files tell."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from gpumend.diagnose import phrases
from gpumend.model.causes import Cause
from gpumend.model.code import DeviceCode
from gpumend.model.findings import Finding, Severity, Step
from gpumend.model.inspection import Binary, Inspection, ZludaFit
from gpumend.zluda import tables as zluda
from gpumend.zluda.rules import CUDNN_OFF, lacks_ptx

_NATIVE = Step("If there is a build for ROCm or HIP, that will serve better")


def _has_ptx(targets: Sequence[str]) -> bool:
    return any(target.startswith("compute_") for target in targets)


def _kernels(binaries: Sequence[Binary]) -> Iterator[Finding]:
    counts = {}  # for each binary, the fatbins without PTX, and all of them
    for binary in binaries:
        if groups := [g for g in binary.code if g.targets[0].startswith(("sm_", "compute_"))]:
            without_ptx = sum(g.count for g in groups if not _has_ptx(g.targets))
            counts[binary] = without_ptx, sum(g.count for g in groups)
    lacking = {binary: count for binary, count in counts.items() if count[0]}
    if not lacking:
        return
    main = max(counts, key=lambda binary: counts[binary][1])
    is_fatal = lacks_ptx(DeviceCode(main.path, main.code))
    yield Finding(
        Cause.ZLUDA_UNSUPPORTED_CALL,
        "error" if is_fatal else "warning",
        f"{'Its kernels have' if is_fatal else 'Some of its kernels have'} no PTX, which is all "
        "that ZLUDA can translate.",
        tuple(
            f"{phrases.base(binary.path)}: {count[0]} of {count[1]} fatbins hold machine code only"
            for binary, count in list(lacking.items())[:5]
        ),
        (Step("Use a build with PTX, such as one made with nvcc -arch=compute_80"),),
    )


def _libraries(
    binaries: Sequence[Binary], main: Binary | None, has_miopen: bool
) -> Iterator[Finding]:
    users: dict[zluda.LibrarySupport, list[tuple[Binary, str]]] = {}
    for binary in binaries:
        for name in (*binary.needed, *binary.delayed):
            if coverage := zluda.coverage(name):
                users.setdefault(coverage, []).append((binary, name))
    for coverage, uses in users.items():
        # A framework links everything. What a program itself imports, it is likely to call.
        is_own = any(binary is main and name in binary.needed for binary, name in uses)
        severity: Severity = "error" if is_own and not coverage.may_serve else "warning"
        evidence = tuple(f"{phrases.base(binary.path)} imports {name}" for binary, name in uses[:3])
        prefix, pattern = coverage.stem.removeprefix("lib"), coverage.calls or ".*"
        calls = {call for binary, _ in uses for call in binary.calls if call.startswith(prefix)}
        stubs = sorted(call for call in calls if not re.fullmatch(pattern, call))
        if prefix == "cudnn" and not has_miopen:
            summary = "It uses cuDNN, and there is no MIOpen here for ZLUDA to run that on."
            yield Finding(Cause.ZLUDA_CUDNN_UNAVAILABLE, severity, summary, evidence, (CUDNN_OFF,))
        elif coverage.lacks or stubs:
            why = coverage.lacks or f"ZLUDA does not implement {phrases.listed(stubs, 4)}"
            summary = f"{'It uses' if is_own else 'A part of it uses'} {coverage.title}: {why}."
            yield Finding(
                Cause.ZLUDA_UNSUPPORTED_CALL, severity, summary, evidence, (_NATIVE,), "table"
            )


def judge(inspection: Inspection, linked: Sequence[Binary], has_miopen: bool) -> ZludaFit:
    """Judges a program for ZLUDA. `linked` are the libraries that it loads from elsewhere."""
    everything = (*inspection.binaries, *linked)
    binaries = [binary for binary in everything if not zluda.replaces(phrases.base(binary.path))]
    own = [binary for binary in binaries if not zluda.coverage(phrases.base(binary.path))]
    main = inspection.binaries[0] if inspection.kind in ("program", "library") else None
    found = [*_kernels(own), *_libraries(own, main, has_miopen)]
    findings = tuple(sorted(found, key=lambda finding: finding.severity != "error"))
    if findings and findings[0].severity == "error":
        return ZludaFit("no", "It will not work on ZLUDA as it is.", findings)
    if inspection.gaps:
        return ZludaFit("unknown", "Not all of it could be read.", findings)
    if findings:
        return ZludaFit(
            "partly", "It may work on ZLUDA, as long as it keeps off those parts.", findings
        )
    if not any(binary.code or binary.calls for binary in own):
        return ZludaFit("no-gpu-code", "It shows no use of CUDA; it may load that as it runs.")
    return ZludaFit("jit", "Its files show nothing that ZLUDA lacks. Only a run can prove it.")
