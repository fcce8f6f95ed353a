"""`zluda check`: each library computes something in a child, and the numbers are compared."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpumend.children import Child, WorkerFailure
from gpumend.diagnose import phrases
from gpumend.measure import parts
from gpumend.measure.devices import Choice
from gpumend.measure.numerics.judge import Judgement, judge
from gpumend.measure.numerics.library_cases import case
from gpumend.measure.numerics.packing import unpacked
from gpumend.measure.rules import verdicts, zluda_libraries
from gpumend.measure.rules.errors import brief
from gpumend.model.causes import Cause
from gpumend.model.names import Vendor
from gpumend.model.product import TIMEOUT
from gpumend.model.results import Device, Outcome, Trial, Verification, Verified
from gpumend.probes.collect import collect
from gpumend.repair.zluda import runtimes
from gpumend.repair.zluda.launch import ZludaRun
from gpumend.zluda import rules as zluda

_LIBRARIES = (*zluda_libraries.ESSENTIAL, "cuBLASLt", "cuSPARSE", "cuFFT", "cuDNN")


class _Check(NamedTuple):
    title: str
    worker: str
    arguments: dict[str, str]


def _checks(run: ZludaRun) -> Iterator[_Check]:
    for title in _LIBRARIES:
        yield _Check(title, "gpumend.workloads.cuda_libraries", {"library": title.lower()})
    if run.libtorch:
        for library in parts.native_libraries():
            yield _Check(library.title, library.worker, {"folder": run.libtorch.folder})


def _compute(run: ZludaRun, check: _Check, seconds: float) -> tuple[Judgement, str | None]:
    """Also gives the device's name. Each library gets a child, so that none spoils the next."""
    wanted = case(check.title.lower(), np.random.default_rng(0))
    variables = {**os.environ, **run.for_worker()}
    child = Child(sys.executable, check.worker, variables, run.through_launcher)
    try:
        reply, blobs = child.call(
            "compute", seconds, wanted.inputs, sizes=wanted.sizes, **check.arguments
        )
    except WorkerFailure as failure:
        outcome: Outcome = "hung" if failure.kind == "hung" else "crashed"
        if failure.text.startswith("NotImplementedError: "):
            return Judgement("unsupported", detail=failure.text.partition(" ")[2]), None
        return Judgement(outcome, detail=brief(failure).removeprefix("RuntimeError: ")), None
    finally:
        child.close()
    return judge(unpacked(blobs[0]), wanted.expected, "fp32", is_exact=True), reply["device"]


def check(choice: Choice) -> Verification:
    run = ZludaRun(collect(None, TIMEOUT, choice.progress), choice.zluda)
    if run.obstacles:
        first = run.obstacles[0]
        verdict = "no-gpu" if first.id == Cause.GPU_ABSENT else verdicts.verdict(run.obstacles)
        return Verification(verdict, first.summary, tuple(run.obstacles))
    if run.libtorch:
        runtimes.require_whole(run.libtorch)
    trials: list[Trial] = []
    gpu = run.situation.devices(Vendor.AMD)[0].gpu
    name = gpu.name
    for each in _checks(run):
        library = each.title
        choice.progress(f"{library}; its first use can take a minute or two")
        if trials and trials[0].outcome in ("hung", "crashed"):
            judgement = Judgement("skipped", detail="since the driver does not work")
        elif library == "cuDNN" and not run.has_cudnn:  # it would open a dialog, and wait
            detail = "not tried, since there is no MIOpen to run it on"
            judgement = Judgement("unsupported", detail=detail)
        else:
            judgement, told = _compute(run, each, choice.timeout)
            name = told or name
        trials.append(Trial(library, "fp32", "forward", *judgement))
    findings = verdicts.ordered(zluda_libraries.of_trials(trials, run.has_cudnn))
    right = [trial.operator for trial in trials if trial.outcome == "right"]
    verdict = verdicts.verdict(findings)
    summary = f"Computed on the card, and right: {phrases.listed(right)}."
    return Verification(
        verdict,
        summary if verdict == "ready" else findings[0].summary,
        findings,
        (Verified(Device("zluda", run.runtime.id, 0, name, gpu.arch), tuple(trials)),),
        notes=(*zluda.tiers(run.situation), *run.notes()),
    )
