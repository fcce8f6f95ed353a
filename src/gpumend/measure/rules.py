"""What measurements on a GPU show, and what to do about it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from gpumend.diagnose import phrases
from gpumend.knowledge import peaks
from gpumend.model.causes import Cause
from gpumend.model.code import sm_number
from gpumend.model.findings import Finding, Severity, Step, Verdict
from gpumend.model.machine import Gpu
from gpumend.model.readings import Reading
from gpumend.model.results import Figure, Stressed, Trial, Verified
from gpumend.vendors.nvidia import tables as nvidia

_UNSUPPORTED = re.compile(
    r"(?i)not ?implemented|unimplemented|unsupported|not[ _]supported|does(?: not|n't) support"
    r"|only support|no available (?:kernel|backend)|no viable backend|no opkernel"
    r"|no (?:registered|supported) .{0,30}kernel|not in (?:the )?list of allowed values"
    r"|requires at least ampere|no kernel found to launch"
)
# Faults of the set-up, which are worded alike.
_BROKEN = re.compile(r"(?i)DNN library|unsupported.toolchain|UNSUPPORTED_PTX|unsupported .?version")
_OUT_OF_MEMORY = re.compile(
    r"(?i)out.of.memory|resource.?exhausted|ALLOCATION_FAILURE|bad_alloc|can't allocate"
    r"|shared memory|no space left|bus error"
)
_ESSENTIAL = ("transfer", "matmul", "convolution")
_LOW = 0.7  # of the peak; below it a figure gets its reasons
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
_COOL = Step("Undo any overclock or undervolt, and check the card's cooling and power")


def is_unsupported(error: str, operator: str, dtype: str, arch: str | None) -> bool:
    """Where a card is known to lack a feature, any refusal counts, however it is worded."""
    is_ampere = (sm_number(arch) or 0) >= 80
    has_bf16 = is_ampere or not re.match("sm_|gfx(?:8|90[06c]|10)", arch or "")
    lacks = (dtype == "bf16" and not has_bf16) or (operator == "attention-cudnn" and not is_ampere)
    return lacks or bool(_UNSUPPORTED.search(error) and not _BROKEN.search(error))


def is_out_of_memory(error: str) -> bool:
    return bool(_OUT_OF_MEMORY.search(error))


def verdict(findings: Iterable[Finding]) -> Verdict:
    return "broken" if any(finding.severity == "error" for finding in findings) else "ready"


def ordered(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda f: ("error", "warning", "info").index(f.severity)))


def workaround(framework: str, operator: str, failing: set[str], working: set[str]) -> str | None:
    """`failing` and `working` are its types."""
    if operator.startswith("attention-") and operator != "attention-math":
        return {
            "torch": "Use plain attention: torch.nn.attention.sdpa_kernel(SDPBackend.MATH)",
            "jax": "Pass implementation='xla' to dot_product_attention",
            "tensorflow": "Pass jit_compile=False",
        }[framework]
    if failing == {"tf32"}:
        return "Turn TF32 off, with NVIDIA_TF32_OVERRIDE=0 or in the framework"
    if "fp32" in working:
        return f"Compute {operator} in float32"
    if operator in ("convolution", "batch-norm") and framework == "torch":
        return "Do without cuDNN or MIOpen: torch.backends.cudnn.enabled = False"
    if operator == "peer-copy":
        return (
            "Set NCCL_P2P_DISABLE=1 and copy through the host; look at the firmware's IOMMU and ACS"
        )
    return f"Compute {operator} on the CPU" if operator in ("fft", "random") else None


def _severity(outcome: str, trials: list[Trial]) -> Severity:
    if outcome != "unsupported":
        return "warning" if outcome == "inconclusive" else "error"
    basic = {
        t.operator
        for t in trials
        if t.dtype == "fp32" and not t.operator.startswith(("attention", "peer"))
    }
    return "error" if basic & set(_ESSENTIAL) else "warning" if basic else "info"


def _case(trial: Trial) -> str:
    return f"{trial.dtype} {trial.direction}" if trial.peer is None else f"to device {trial.peer}"


def of_trials(verified: Verified) -> Iterator[Finding]:
    device = verified.device
    for outcome, (cause, verb) in _KINDS.items():
        if not (trials := [trial for trial in verified.trials if trial.outcome == outcome]):
            continue
        names = list(dict.fromkeys(trial.operator for trial in trials))
        advice, labels = [], []
        for name in names:
            failing = [t.dtype for t in trials if t.operator == name]
            own = [t for t in verified.trials if t.operator == name]
            working = {t.dtype for t in own} - {t.dtype for t in own if t.outcome != "right"}
            advice.append(workaround(device.framework, name, set(failing), working))
            labels.append(f"{name} ({', '.join(dict.fromkeys(failing))})" if working else name)
        steps = [Step(text) for text in dict.fromkeys(advice) if text]
        severity = _severity(outcome, trials)
        if outcome == "hung":
            steps.insert(0, Step("A first use may compile kernels, so try a longer --timeout"))
        if severity == "error" and None in advice:
            steps.append(
                Step("Try another build", ("gpumend", "plan", device.framework))
                if device.framework not in ("opencl", "ptx")
                else Step("Update the driver")
            )
            steps.append(Step("Rule out the hardware", ("gpumend", "stress")))
        first = {trial.operator: trial for trial in reversed(trials)}
        yield Finding(
            cause,
            severity,
            f"{device} {verb} {phrases.listed(labels, 16)}.",
            tuple(f"{t.operator}, {_case(t)}: {t.detail}" for t in map(first.__getitem__, names)),
            tuple(steps),
            basis="computed",
            framework=device.framework,
        )


def peak(figure: Figure, gpu: Gpu | None, readings: Sequence[Reading]) -> float | None:
    if gpu is None:
        return None
    last = readings[-1] if readings else Reading()
    if figure.unit == "TFLOPS":
        clock = max(
            filter(None, (last.top_clock_mhz, *(r.clock_mhz for r in readings))), default=None
        )
        return (
            peaks.tflops(gpu.name, gpu.arch, figure.dtype, last.cores, clock)
            if last.cores and clock
            else None
        )
    if figure.name == "memory":
        return last.top_gb_per_s or peaks.bandwidth(gpu.name)
    if figure.unit == "GB/s" and gpu.link_max_speed and gpu.link_max_width and not gpu.integrated:
        return peaks.link_bandwidth(gpu.link_max_speed, gpu.link_max_width)
    return None


def why_low(figure: Figure, gpu: Gpu | None, readings: Sequence[Reading]) -> str:
    if not (gpu and figure.median and figure.peak) or figure.median >= _LOW * figure.peak:
        return ""
    if figure.name.startswith("transfer"):
        width = max((r.pcie_width or 0 for r in readings), default=0)
        speed = max((r.pcie_gt_per_s or 0 for r in readings), default=0)
        causes = [f"has {width} of its {gpu.link_max_width} lanes"] * (
            0 < width < (gpu.link_max_width or 0)
        )
        causes += [
            f"runs at {speed:g} of its {gpu.link_max_speed:g} GT/s" if gpu.link_max_speed else ""
        ] * (0 < speed < (gpu.link_max_speed or 0))
        return f"the PCIe link {' and '.join(causes)}" if causes else ""
    reasons = [why for reading in readings for why in reading.throttled]
    usual = [why for why in dict.fromkeys(reasons) if reasons.count(why) * 3 >= len(readings)]
    last = readings[-1] if readings else Reading()
    details = {
        "power cap": f"its power cap{f' of {last.power_cap_w:.0f} W' if last.power_cap_w else ''}",
        "heat": f"heat{f', at {last.temperature_c:.0f} C' if last.temperature_c else ''}",
    }
    return f"held back by {phrases.listed(details.get(why, why) for why in usual)}" if usual else ""


def too_hot(reading: Reading, limit: float | None) -> str | None:
    """With no `limit`, a little below where the card would slow itself down."""
    own = (
        reading.temperature_limit_c and reading.temperature_limit_c - 3,
        reading.temperature_max_c,
    )
    limit = limit or min(filter(None, own), default=90)
    if reading.temperature_c is not None and reading.temperature_c >= limit:
        return f"it reached {reading.temperature_c:.0f} C, and the limit is {limit:.0f} C"
    if (
        reading.hotspot_c
        and reading.hotspot_limit_c
        and reading.hotspot_c >= reading.hotspot_limit_c
    ):
        return f"its hot spot reached {reading.hotspot_c:.0f} C, which is the card's own limit"
    return None


def overheated(name: str, why: str) -> Finding:
    step = Step("Clean the card and improve the airflow, or lower its power limit")
    return Finding(
        Cause.GPU_OVERHEATING,
        "error",
        f"The {name} got too hot, and the test was stopped.",
        (why,),
        (step,),
        "computed",
    )


def new_xid(name: str, code: int) -> Finding:
    xid = nvidia.xid(str(code))
    summary = f"The {name} reported Xid {code} under load{f': {xid.meaning}' if xid else ''}."
    steps = (Step(xid.action[:1].upper() + xid.action[1:]), _COOL) if xid else (_COOL,)
    return Finding(
        Cause.GPU_FAULT,
        "error",
        summary,
        (f"the driver sent Xid {code} during the test",),
        steps,
        "driver",
    )


def logged_fault(name: str, line: str) -> Finding:
    summary = f"The kernel logged a fault of the {name} under load."
    return Finding(Cause.GPU_FAULT, "error", summary, (f"kernel log: {line}",), (_COOL,), "driver")


def of_stress(stressed: Stressed) -> Iterator[Finding]:
    counts = (
        (stressed.wrong_products, stressed.products, "matrix products were wrong"),
        (stressed.wrong_blocks, stressed.blocks, "blocks of memory had lost their pattern"),
    )
    if evidence := tuple(
        f"{wrong:,} of {total:,} {what}" for wrong, total, what in counts if wrong
    ):
        steps = (_COOL, Step("See whether it is wrong at rest too", ("gpumend", "verify")))
        summary = f"{stressed.device} computes wrong numbers under load."
        yield Finding(
            Cause.NUMERICS_WRONG_RESULT,
            "error",
            summary,
            evidence,
            steps,
            "computed",
            framework=stressed.device.framework,
        )
