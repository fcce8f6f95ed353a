"""Runs the rules over one machine's facts. The order here is the order of the findings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from gpumend.diagnose import (
    access,
    builds,
    cards,
    modules,
    phrases,
    software_rules,
    unknowns,
    visibility,
)
from gpumend.diagnose.chain import chain
from gpumend.diagnose.repairs import command_for
from gpumend.diagnose.situation import Situation, first_break
from gpumend.diagnose.stages import Stage, Stages
from gpumend.knowledge import tables
from gpumend.knowledge.cards import Card
from gpumend.model.causes import Cause
from gpumend.model.environment import Environment
from gpumend.model.errors import InputError
from gpumend.model.facts import Facts
from gpumend.model.findings import Finding, Report, Verdict
from gpumend.model.machine import Gpu
from gpumend.systems.windows import rules as windows
from gpumend.systems.wsl import rules as wsl
from gpumend.vendors.amd import rocm_rules
from gpumend.vendors.nvidia import branches, code_rules, driver_age, library_rules, start_rules
from gpumend.zluda import rules as zluda

_CARD = first_break(cards.passthrough, cards.unsupported, cards.fault)
_DRIVERS = {
    "nvidia": first_break(
        branches.wrong_branch,
        modules.nvidia_module,
        access.nvidia_container,
        library_rules.not_found,
        library_rules.stub,
        start_rules.unresponsive,
        access.nvidia_nodes,
        library_rules.mismatch,
        visibility.nvidia_mask,
        access.busy,
        start_rules.does_not_start,
    ),
    "amd": first_break(
        modules.amd_module, access.amd_nodes, visibility.amd_masks, visibility.integrated_first
    ),
    "intel": first_break(modules.intel_module, access.intel_nodes),
}
_WSL = first_break(
    wsl.bridge,
    access.nvidia_container,
    wsl.nvidia_libraries,
    library_rules.not_found,
    library_rules.stub,
    start_rules.unresponsive,
    library_rules.mismatch,
    visibility.nvidia_mask,
    wsl.does_not_start,
    start_rules.does_not_start,
)
_STAGES: Stages = {
    Stage.DRIVER: (access.memory_full,),
    Stage.CODE: (
        rocm_rules.wrong_override,
        rocm_rules.target_code,
        code_rules.cuda_code,
        driver_age.too_old,
    ),
    Stage.SETTINGS: (visibility.overruling_settings,),
    Stage.SURROUNDINGS: (unknowns.unreadable, access.small_shm),
    Stage.NOTES: (cards.narrow_link,),
}
_VENDORS: Stages = {
    Stage.DEFECTS: (zluda.staged_frameworks,),
    Stage.LIBRARIES: (windows.old_runtime,),
    Stage.PACKAGES: (code_rules.extension_code,),
    Stage.SETTINGS: (rocm_rules.miopen_cache,),
    Stage.NOTES: (access.container_toolkit,),
}
_OVERWRITES = (Cause.FRAMEWORK_OBSOLETE_PACKAGE, Cause.FRAMEWORK_CONFLICTING_PACKAGES)
_RANK = {"error": 0, "warning": 1, "info": 2}


def diagnose(facts: Facts, framework: str | None = None, *, require_gpu: bool = False) -> Report:
    situation = Situation(facts, framework)
    if framework and not situation.frameworks:
        where = facts.environment.python if facts.environment else "any Python that was found"
        raise InputError(f"--framework: {framework} is not installed for {where}")
    findings = _ordered(list(_findings(situation)))
    verdict = _verdict(findings)
    if verdict == "no-gpu" and require_gpu:
        findings[0] = replace(findings[0], severity="error")
    host, environment = facts.host, facts.environment
    kernel = "build" if situation.on_windows else "kernel"
    inside = [
        f"WSL {host.wsl}" if host.wsl else "",
        f"in {host.container}" if host.container else "",
    ]
    return Report(
        verdict=verdict,
        summary=_summary(situation, verdict, findings),
        findings=tuple(findings),
        chain=tuple(chain(situation, findings, has_gpu=verdict != "no-gpu")),
        gaps=facts.gaps,
        machine=", ".join(filter(None, [host.distribution, f"{kernel} {host.kernel}", *inside])),
        environment=_describe(environment) if environment else None,
        python=environment.python if environment else None,
        tables_date=tables.date(),
        repair=command_for(findings[0], environment) if verdict == "broken" else (),
        settings=tuple(map(str, environment.settings if environment else ())),
    )


def diagnose_software(facts: Facts, wanted: Iterable[Card]) -> Report:
    """Judge the environment alone, for cards that need not be here or have their driver yet."""
    gpus = tuple(
        Gpu(f"0000:{bus:02x}:00.0", card.vendor, card.name, card.arch)
        for bus, card in enumerate(wanted, 1)
    )
    bare = Facts(facts.host, gpus, variables=facts.variables, environment=facts.environment)
    situation = Situation(bare)
    findings = _ordered(list(_by_stage(situation)))
    return Report(_verdict(findings), "", tuple(findings), (), (), "", None, tables.date())


def _describe(environment: Environment) -> str:
    version = environment.version or "of unknown version"
    return f"{environment.python} (Python {version}, from {environment.chosen_by})"


def _findings(situation: Situation) -> Iterator[Finding]:
    host = situation.host
    if host.wsl and (
        "nvidia" in situation.vendors or (not situation.vendors and wsl.expects_nvidia(situation))
    ):
        wants_rocm = any(framework.backend == "rocm" for framework in situation.frameworks)
        if wants_rocm and "amd" in host.windows_drivers:
            yield unknowns.amd_under_wsl()
            return
        yield from _WSL(situation)
        if not situation.vendors:
            yield from unknowns.no_card_named(situation)
            return
    elif not situation.compute_cards:
        yield from _without_cards(situation)
        return
    elif in_job := cards.job_without_gpu(situation):
        yield in_job
        return
    else:
        card = list(_CARD(situation))
        yield from card
        stops = {finding.id for finding in card if finding.severity == "error"}
        if stops - {Cause.GPU_FAULT}:
            return
        for vendor in () if stops else situation.vendors:
            yield from (windows.DRIVERS if situation.on_windows else _DRIVERS)[vendor](situation)
    yield from _by_stage(situation)


def _by_stage(situation: Situation) -> Iterator[Finding]:
    for stage in Stage:
        for stages in (_STAGES, software_rules.STAGES, _VENDORS):
            for rule in stages.get(stage, ()):
                yield from rule(situation)


def _without_cards(situation: Situation) -> Iterator[Finding]:
    host = situation.host
    wants = {framework.backend for framework in situation.frameworks}
    if any(gap.topic == "bus" for gap in situation.facts.gaps) and not host.wsl:
        yield from unknowns.unreadable(situation)
    elif host.wsl and host.container and "cuda" in wants and not situation.kernel.node("/dev/dxg"):
        yield from access.nvidia_container(situation)
    elif host.wsl and wants & {"cuda", "rocm"} and (broken := list(wsl.bridge(situation))):
        yield from broken
    elif host.wsl and ("amd" in host.windows_drivers or "rocm" in wants):
        yield unknowns.amd_under_wsl()
    else:
        yield cards.absent(situation)
        for finding in builds.broken_interpreter(situation):
            yield replace(
                finding, severity="info", summary=f"{finding.summary[:-1]}: {finding.evidence[0]}."
            )


def _ordered(findings: list[Finding]) -> list[Finding]:
    """By severity, with what follows from a finding right after it."""
    findings = sorted(dict.fromkeys(findings), key=lambda finding: _RANK[finding.severity])
    roots: list[Finding] = []
    followers: dict[Finding, list[Finding]] = {}
    for finding in findings:
        if root := next((root for root in roots if _follows(finding, root)), None):
            followers.setdefault(root, []).append(replace(finding, follows_from=root.id, steps=()))
        else:
            roots.append(replace(finding, follows_from=None))
    return [finding for root in roots for finding in (root, *followers.get(root, ()))]


def _follows(finding: Finding, root: Finding) -> bool:
    if finding.framework != root.framework or finding.severity == "info":
        return False
    if root.id in _OVERWRITES and root.severity == "error":
        return finding.id in (Cause.FRAMEWORK_CPU_BUILD, Cause.PACKAGE_INCOMPLETE, *_OVERWRITES)
    return finding.follows_from == root.id


def _verdict(findings: list[Finding]) -> Verdict:
    if findings and findings[0].id == Cause.GPU_ABSENT:
        return "no-gpu"
    if any(finding.severity == "error" for finding in findings):
        return "broken"
    return (
        "unknown" if any(finding.id == Cause.FACT_UNREADABLE for finding in findings) else "ready"
    )


def _summary(situation: Situation, verdict: Verdict, findings: list[Finding]) -> str:
    if verdict != "ready":
        return findings[0].summary
    gpus = phrases.listed(
        seat.gpu.name for vendor in situation.vendors for seat in situation.seats(vendor)
    )
    if names := phrases.listed(framework.label for framework in situation.gpu_frameworks):
        return f"Nothing keeps {names} from using the {gpus}."
    return (
        f"The driver is in order for the {gpus}. No framework is installed, so only the driver "
        "was checked; --python names another environment."
    )
