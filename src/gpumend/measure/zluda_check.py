"""`zluda check`: each library computes something in a child, and the numbers are compared."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator

import numpy as np

from gpumend.children import Child, WorkerFailure
from gpumend.diagnose import phrases
from gpumend.measure import rules as results
from gpumend.measure.devices import Choice
from gpumend.measure.failures import brief
from gpumend.measure.numerics.judge import Judgement, judge
from gpumend.measure.numerics.library_cases import case
from gpumend.measure.numerics.packing import unpacked
from gpumend.model.causes import Cause
from gpumend.model.findings import Finding, Severity, Step
from gpumend.model.product import TIMEOUT
from gpumend.model.results import Device, Outcome, Trial, Verification, Verified
from gpumend.probes.collect import collect
from gpumend.repair.zluda import runtimes
from gpumend.repair.zluda.launch import ZludaRun
from gpumend.zluda import rules as zluda

_ESSENTIAL = ("driver", "cuBLAS")
_LIBRARIES = (*_ESSENTIAL, "cuBLASLt", "cuSPARSE", "cuFFT", "cuDNN")
_NO_MIOPEN = "not tried, since there is no MIOpen to run it on"
_FAULTS = {
    "wrong": (Cause.NUMERICS_WRONG_RESULT, "computes wrong numbers"),
    "hung": (Cause.NUMERICS_HANG, "hangs"),
    "crashed": (Cause.NUMERICS_CRASH, "fails"),
    "unsupported": (Cause.ZLUDA_UNSUPPORTED_CALL, "is not supported"),
}


def _compute(run: ZludaRun, library: str, seconds: float) -> tuple[Judgement, str | None]:
    """With the device's name. A child for each, so that none can spoil the next."""
    wanted = case(library.lower(), np.random.default_rng(0))
    child = Child(
        sys.executable, "cuda_libraries", {**os.environ, **run.for_worker()}, run.through_launcher
    )
    options = {"folder": run.libtorch.folder} if run.libtorch and library == "LibTorch" else {}
    try:
        reply, blobs = child.call(
            "compute",
            seconds,
            wanted.inputs,
            library=library.lower(),
            sizes=wanted.sizes,
            **options,
        )
    except WorkerFailure as failure:
        outcome: Outcome = "hung" if failure.kind == "hung" else "crashed"
        if failure.text.startswith("NotImplementedError: "):
            return Judgement("unsupported", detail=failure.text.partition(" ")[2]), None
        return Judgement(outcome, detail=brief(failure).removeprefix("RuntimeError: ")), None
    finally:
        child.close()
    return judge(unpacked(blobs[0]), wanted.expected, "fp32", is_exact=True), reply["device"]


def _findings(trials: list[Trial]) -> Iterator[Finding]:
    for trial in trials:
        if trial.detail == _NO_MIOPEN:
            summary = (
                "cuDNN is not available: ZLUDA runs it on MIOpen, which AMD's libraries here lack."
            )
            yield Finding(
                Cause.ZLUDA_CUDNN_UNAVAILABLE, "info", summary, (trial.detail,), (zluda.CUDNN_OFF,)
            )
        elif trial.outcome not in ("right", "skipped"):
            cause, verb = _FAULTS.get(trial.outcome, _FAULTS["wrong"])
            is_minor = trial.outcome == "unsupported" and trial.operator not in _ESSENTIAL
            severity: Severity = "info" if is_minor else "error"
            steps = (
                () if is_minor else (Step("Try another release, with zluda install and --runtime"),)
            )
            name = "The driver" if trial.operator == "driver" else trial.operator
            yield Finding(
                cause, severity, f"{name} {verb} on ZLUDA.", (trial.detail,), steps, "computed"
            )


def check(choice: Choice) -> Verification:
    run = ZludaRun(collect(None, TIMEOUT, choice.progress), choice.zluda)
    if run.obstacles:
        first = run.obstacles[0]
        verdict = "no-gpu" if first.id == Cause.GPU_ABSENT else results.verdict(run.obstacles)
        return Verification(verdict, first.summary, tuple(run.obstacles))
    if run.libtorch:
        runtimes.require_whole(run.libtorch)
    trials: list[Trial] = []
    gpu = run.situation.seats("amd")[0].gpu
    name = gpu.name
    for library in (*_LIBRARIES, *["LibTorch"] * bool(run.libtorch)):
        choice.progress(f"{library}; its first use can take a minute or two")
        if trials and trials[0].outcome in ("hung", "crashed"):
            judgement = Judgement("skipped", detail="since the driver does not work")
        elif library == "cuDNN" and not run.has_cudnn:
            judgement = Judgement(
                "unsupported", detail=_NO_MIOPEN
            )  # it would open a dialog, and wait
        else:
            judgement, told = _compute(run, library, choice.timeout)
            name = told or name
        trials.append(Trial(library, "fp32", "forward", *judgement))
    findings = results.ordered(_findings(trials))
    right = [trial.operator for trial in trials if trial.outcome == "right"]
    verdict = results.verdict(findings)
    summary = f"Computed on the card, and right: {phrases.listed(right)}."
    return Verification(
        verdict,
        summary if verdict == "ready" else findings[0].summary,
        findings,
        (Verified(Device("zluda", run.runtime.id, 0, name, gpu.arch), tuple(trials)),),
        notes=(*zluda.tiers(run.situation), *run.notes()),
    )
