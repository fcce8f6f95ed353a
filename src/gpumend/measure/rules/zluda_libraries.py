"""What the trials of `zluda check` show."""

from __future__ import annotations

from collections.abc import Iterator

from gpumend.model.causes import Cause
from gpumend.model.findings import Finding, Step
from gpumend.model.results import Trial
from gpumend.zluda.rules import CUDNN_OFF

ESSENTIAL = ("driver", "cuBLAS")
_FAULTS = {
    "wrong": (Cause.NUMERICS_WRONG_RESULT, "computes wrong numbers"),
    "hung": (Cause.NUMERICS_HANG, "hangs"),
    "crashed": (Cause.NUMERICS_CRASH, "fails"),
    "unsupported": (Cause.ZLUDA_UNSUPPORTED_CALL, "is not supported"),
}


def of_trials(trials: list[Trial], has_cudnn: bool) -> Iterator[Finding]:
    for trial in trials:
        if trial.outcome in ("right", "skipped"):
            continue
        evidence = (trial.detail,)
        if trial.operator == "cuDNN" and not has_cudnn:
            summary = (
                "cuDNN is not available: ZLUDA runs it on MIOpen, which AMD's libraries here lack."
            )
            yield Finding(Cause.ZLUDA_CUDNN_UNAVAILABLE, "info", summary, evidence, (CUDNN_OFF,))
            continue
        cause, verb = _FAULTS.get(trial.outcome, _FAULTS["wrong"])
        name = "The driver" if trial.operator == "driver" else trial.operator
        summary = f"{name} {verb} on ZLUDA."
        if trial.outcome == "unsupported" and trial.operator not in ESSENTIAL:
            yield Finding(cause, "info", summary, evidence, (), "computed")
        else:
            step = Step("Try another release, with zluda install and --runtime")
            yield Finding(cause, "error", summary, evidence, (step,), "computed")
