"""What the trials of `verify` show, and how to work around an operator that fails."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gpumend.diagnose import phrases
from gpumend.measure import parts
from gpumend.measure.rules import verdicts
from gpumend.model.causes import Cause
from gpumend.model.findings import Finding, Severity, Step
from gpumend.model.results import BARE_KERNELS, Trial, Verification, Verified

_ESSENTIAL = ("transfer", "matmul", "convolution")
_KINDS = {
    "wrong": (Cause.NUMERICS_WRONG_RESULT, "computes wrong numbers in"),
    "crashed": (Cause.NUMERICS_CRASH, "crashes in"),
    "hung": (Cause.NUMERICS_HANG, "hangs in"),
    "inconclusive": (
        Cause.NUMERICS_INCONCLUSIVE,
        "is less exact than expected, though not clearly wrong, in",
    ),
    "unsupported": (Cause.GPU_FEATURE_UNSUPPORTED, "does not offer"),
}


def _workaround(framework: str, operator: str, failing: set[str], working: set[str]) -> str | None:
    """`failing` and `working` are the operator's types."""
    part = parts.of_framework(framework)
    if operator.startswith("attention-") and operator != "attention-math":
        return part.plain_attention
    if failing == {"tf32"}:
        return "Turn TF32 off, with NVIDIA_TF32_OVERRIDE=0 or in the framework"
    if "fp32" in working:
        return f"Compute {operator} in float32"
    if operator == "peer-copy":
        return (
            "Set NCCL_P2P_DISABLE=1 and copy through the host; look at the firmware's IOMMU and ACS"
        )
    if operator in ("fft", "random"):
        return f"Compute {operator} on the CPU"
    return part.workarounds.get(operator)


def _severity(outcome: str, trials: list[Trial]) -> Severity:
    if outcome == "inconclusive":
        return "warning"
    if outcome != "unsupported":
        return "error"
    basic = {
        trial.operator
        for trial in trials
        if trial.dtype == "fp32" and not trial.operator.startswith(("attention", "peer"))
    }
    if basic & set(_ESSENTIAL):
        return "error"
    return "warning" if basic else "info"


def _evidence(trial: Trial) -> str:
    case = f"{trial.dtype} {trial.direction}" if trial.peer is None else f"to device {trial.peer}"
    return f"{trial.operator}, {case}: {trial.detail}"


def _last_resorts(framework: str) -> list[Step]:
    if framework in BARE_KERNELS:
        software = Step("Update the driver")
    else:
        software = Step("Try another build", ("gpumend", "plan", framework))
    return [software, Step("Rule out the hardware", ("gpumend", "stress"))]


def of_trials(verified: Verified) -> Iterator[Finding]:
    device = verified.device
    for outcome, (cause, verb) in _KINDS.items():
        trials = [trial for trial in verified.trials if trial.outcome == outcome]
        if not trials:
            continue
        advice, labels, evidence = [], [], []
        for name in dict.fromkeys(trial.operator for trial in trials):
            failed = [trial for trial in trials if trial.operator == name]
            failing = dict.fromkeys(trial.dtype for trial in failed)
            tried = [trial for trial in verified.trials if trial.operator == name]
            working = {t.dtype for t in tried} - {t.dtype for t in tried if t.outcome != "right"}
            advice.append(_workaround(device.framework, name, set(failing), working))
            labels.append(f"{name} ({', '.join(failing)})" if working else name)
            evidence.append(_evidence(failed[0]))
        steps = [Step(text) for text in dict.fromkeys(advice) if text]
        severity = _severity(outcome, trials)
        if outcome == "hung":
            steps.insert(0, Step("A first use may compile kernels, so try a longer --timeout"))
        if severity == "error" and None in advice:
            steps += _last_resorts(device.framework)
        yield Finding(
            cause,
            severity,
            f"{device} {verb} {phrases.listed(labels, 16)}.",
            tuple(evidence),
            tuple(steps),
            basis="computed",
            framework=device.framework,
        )


def concluded(
    done: Sequence[Verified], found: Sequence[Finding], seed: int, notes: tuple[str, ...]
) -> Verification:
    findings = verdicts.ordered(dict.fromkeys(found))
    verdict = verdicts.verdict(findings)
    outcomes = [trial.outcome for verified in done for trial in verified.trials]
    right, unclear = outcomes.count("right"), outcomes.count("inconclusive")
    if verdict == "broken":
        summary = findings[0].summary
    elif not right:
        verdict, summary = "unknown", "No operator could be shown to be right."
    else:
        doubt = f", and {unclear} inconclusive" if unclear else ""
        where = "CPU" if all(verified.device.is_cpu for verified in done) else "GPU"
        noun, verb = ("result", "is") if right == 1 else ("results", "are")
        summary = f"{right} {noun} computed on the {where} {verb} right{doubt}; none is wrong."
    return Verification(verdict, summary, findings, tuple(done), seed, notes)
