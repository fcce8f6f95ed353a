"""The chain from the card to the framework, one line a link."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from gpumend.diagnose import phrases
from gpumend.diagnose.situation import Situation
from gpumend.knowledge.causes import causes
from gpumend.model.causes import Cause
from gpumend.model.environment import Framework
from gpumend.model.findings import Finding, Link, LinkState
from gpumend.model.versions import dotted

_NAMES = {
    "card": "card",
    "module": "kernel driver",
    "access": "device access",
    "driver": "driver library",
    "libraries": "runtime libraries",
    "framework": "framework",
    "results": "results",
}
_MACHINE = ("card", "module", "access", "driver")


def chain(situation: Situation, findings: list[Finding], has_gpu: bool) -> Iterator[Link]:
    catalogue = causes()
    summaries = {
        "card": _cards(situation),
        "module": _modules(situation),
        "access": _access(situation),
        "driver": _driver(situation),
        "libraries": _libraries(situation),
        "framework": ", ".join(map(_framework, situation.frameworks)),
        "results": "",
    }
    blocked = False
    for key, name in _NAMES.items():
        here = [
            f for f in findings if _link_of(f, catalogue[f.id].link) == key and f.severity != "info"
        ]
        errors = [finding.id for finding in here if finding.severity == "error"]
        summary = summaries[key]
        state: LinkState = "warning" if here else "ok"
        if errors:
            state, summary = (
                "broken",
                f"{summary}: {errors[0]}"
                if summary and key in ("card", "framework")
                else errors[0],
            )
        elif not has_gpu:
            state, summary = "skipped", summary or ("none" if key == "card" else "")
            if key not in ("card", "framework") or not summary:
                continue
        elif blocked and key in _MACHINE:
            state, summary = "skipped", "not reached"
        elif key == "results":
            state, summary = (
                ("warning", here[0].id)
                if here
                else ("skipped", "not tested; gpumend verify does that")
            )
        elif _is_unread(situation, key, summary):
            state, summary = (
                "unknown",
                "not started" if key in _MACHINE else "not all could be read",
            )
        elif not summary:
            state, summary = (
                "skipped",
                "none installed" if key == "framework" else "nothing to check",
            )
        elif key == "framework" and any(
            finding.id == Cause.FACT_UNREADABLE for finding in findings
        ):
            state = "unknown"
        blocked = blocked or bool(errors)
        yield Link(key, name, state, summary)


def _is_unread(situation: Situation, key: str, summary: str) -> bool:
    """Whether the link's summary would take what was not read for absent, or for sound."""
    if key in ("module", "access", "driver"):
        return not summary and bool(situation.unread("driver-start", "driver-library"))
    if key == "libraries":
        return bool(situation.unread("environment", "framework"))
    return (
        key == "framework"
        and not summary
        and bool(situation.unread("environment", "python-search"))
    )


def _link_of(finding: Finding, usual: str) -> str | None:
    if finding.id == Cause.FACT_UNREADABLE:
        return None
    return "driver" if finding.id.startswith("library.") and not finding.framework else usual


def _cards(situation: Situation) -> str:
    def describe(name: str, arch: str | None, memory: int | None) -> str:
        details = ", ".join(filter(None, [arch, phrases.size(memory) if memory else None]))
        return f"{name} ({details})" if details else name

    gpus = sorted(situation.facts.gpus, key=lambda gpu: gpu.integrated)
    counts = Counter(
        describe(g.name, g.arch, None if g.integrated else g.memory_total) for g in gpus
    )
    return ", ".join(f"{count} x {text}" if count > 1 else text for text, count in counts.items())


def _modules(situation: Situation) -> str:
    if situation.host.wsl:
        return "Windows', through /dev/dxg"
    if situation.on_windows:
        gpus = [seat.gpu for vendor in situation.vendors for seat in situation.seats(vendor)]
        return phrases.listed(
            f"{phrases.VENDORS[g.vendor]} {g.driver_version or 'driver'}" for g in gpus
        )
    names = dict.fromkeys(
        seat.gpu.module for vendor in situation.vendors for seat in situation.seats(vendor)
    )
    modules = [situation.kernel.module(name) for name in names if name]
    return ", ".join(
        " ".join(filter(None, [m.name, m.version, "(open)" if m.open_source else None]))
        for m in modules
    )


def _access(situation: Situation) -> str:
    count = sum(len(situation.visible(vendor)) for vendor in situation.vendors)
    where = f" in this {situation.host.container} container" if situation.host.container else ""
    return f"{count} {'GPU' if count == 1 else 'GPUs'} visible{where}" if count else ""


def _driver(situation: Situation) -> str:
    library, cuda = situation.facts.cuda.library, situation.driver_cuda
    hip = situation.facts.hip
    if "nvidia" not in situation.vendors and hip.library:
        return phrases.base(hip.library.path) + (" answers hipInfo" if hip.devices else " is there")
    if "nvidia" not in situation.vendors or library is None or situation.facts.cuda.status != 0:
        return ""
    kind = {"compat": "forward-compatibility libcuda", "wsl": "Windows' libcuda"}.get(
        library.kind, "nvcuda.dll" if situation.on_windows else "libcuda"
    )
    return (
        f"{kind} {library.version or ''}".strip()
        + " starts"
        + (f", and offers CUDA {dotted(cuda)}" if cuda else "")
    )


def _libraries(situation: Situation) -> str:
    found = {x.path: x for f in situation.gpu_frameworks for x in f.libraries if x.path}
    cudnn = next(
        (x.version for x in found.values() if x.soname.startswith(("libcudnn.so", "cudnn64_"))),
        None,
    )
    return f"all {len(found)} resolve" + (f", with cuDNN {cudnn}" if cudnn else "") if found else ""


def _framework(framework: Framework) -> str:
    return f"{framework.label} ({phrases.build(framework)}{', on ZLUDA' * bool(framework.zluda)})"
