"""Installations that load and start, and are known to go wrong all the same."""

from __future__ import annotations

from collections.abc import Iterator

from gpumend.diagnose import phrases
from gpumend.diagnose.advice.packages import plan_step
from gpumend.diagnose.situation import VENDOR_OF, Situation
from gpumend.knowledge import defects
from gpumend.model.causes import Cause
from gpumend.model.code import sm_number
from gpumend.model.environment import Framework
from gpumend.model.findings import Finding, Step
from gpumend.model.versions import release

_TITLES = {"cuda": "CUDA", "cudnn": "cuDNN", "cublas": "cuBLAS", "ptxas": "ptxas", "numpy": "NumPy"}


def _versions(situation: Situation, framework: Framework) -> dict[str, str]:
    numpy = situation.environment.package("numpy") if situation.environment else None
    parts = {
        "cudnn": framework.library("libcudnn"),
        "cublas": framework.library("libcublas"),
        "ptxas": framework.tool("ptxas"),
        "numpy": numpy,
    }
    versions = {name: part.version for name, part in parts.items() if part and part.version}
    if framework.backend == "cuda" and framework.toolkit:
        versions["cuda"] = framework.toolkit
    return versions


def known_defects(situation: Situation) -> Iterator[Finding]:
    for framework in situation.gpu_frameworks:
        texts = _versions(situation, framework)
        seats = situation.seats(VENDOR_OF[framework.backend or ""])
        versions = {
            name: release(text) for name, text in {**texts, "version": framework.version}.items()
        }
        versions["gpus"] = (len(seats),)
        found = {}
        for seat in seats:
            number = sm_number(seat.arch)
            for defect in defects.matching(
                framework.name, {**versions, "sm": (number,) if number else ()}
            ):
                found[defect] = seat.gpu
        for defect, gpu in found.items():
            parts = [f"{_TITLES[part]} {texts[part]}" for part in defect.parts if part in _TITLES]
            subject = (
                f"{framework.label} with {phrases.listed(parts)}" if parts else framework.label
            )
            evidence = [f"the card is a {phrases.card(gpu)}"] * ("sm" in defect.parts)
            yield Finding(
                defect.id,
                defect.severity,
                f"{subject} {defect.effect}.",
                (*evidence, f"see {defect.source}"),
                (
                    plan_step(defect.remedy, framework)
                    if "cuda" in defect.parts and defect.severity == "error"
                    else Step(defect.remedy),
                ),
                basis="table",
                framework=framework.name,
            )


def mkl(situation: Situation) -> Iterator[Finding]:
    prefix = situation.environment.prefix if situation.environment else ""
    for framework in situation.frameworks:
        for fault in framework.symbol_faults:
            if fault.missing == ("iJIT_NotifyEvent",):
                yield Finding(
                    Cause.FRAMEWORK_KNOWN_BUG,
                    "error",
                    f"{framework.label} cannot be imported with MKL 2024.1 or later.",
                    (
                        f"{phrases.short(fault.consumer)} needs iJIT_NotifyEvent, which no "
                        "library exports",
                    ),
                    (
                        Step(
                            "Go back to an MKL that has it",
                            ("conda", "install", "--prefix", prefix, "mkl<2024.1"),
                        ),
                    ),
                    framework=framework.name,
                )
