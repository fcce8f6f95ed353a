"""Which findings `fix` can repair, and whether a repair has helped."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from gpumend.diagnose.situation import Situation
from gpumend.model.actions import Assign, Await, Edit, Load, Packages, PointXla, Remark, Run
from gpumend.model.causes import Cause
from gpumend.model.environment import Environment
from gpumend.model.facts import Facts
from gpumend.model.findings import Finding, Report, Step

# Repaired whatever their severity, where a setting is all that it takes.
_CHEAP = (Cause.TOOLKIT_MISSING, Cause.LIBRARY_NOT_ON_PATH, Cause.GPU_WRONG_DEVICE)
# One repair of these can bring the next library or package into view.
_GRADUAL = (
    "library.",
    Cause.DRIVER_STUB,
    Cause.DRIVER_COMPAT_MISMATCH,
    Cause.TOOLKIT_MISSING,
    "package.",
)
BAD_BUILD = (
    Cause.FRAMEWORK_CPU_BUILD,
    Cause.FRAMEWORK_WRONG_VENDOR,
    Cause.FRAMEWORK_NO_KERNEL_IMAGE,
)
_NO_MODULE = (Cause.DRIVER_MISSING, Cause.DRIVER_NOT_BUILT_FOR_KERNEL)


class Repair(NamedTuple):
    finding: Finding
    steps: tuple[Step, ...]  # gpumend's, and remarks
    awaits: tuple[Step, ...]  # a person's, after those

    @property
    def needs_root(self) -> bool:
        return any(isinstance(step.action, Run | Edit) for step in self.steps)

    @property
    def is_settings(self) -> bool:
        kinds = Assign | Load | PointXla | Remark
        return all(isinstance(step.action, kinds) for step in self.steps)

    @property
    def packages(self) -> Packages | None:
        """Its removals and installs as one change, so that nothing is ever half there."""
        found = [step.action for step in self.steps if isinstance(step.action, Packages)]
        if not found:
            return None
        return replace(
            found[-1],
            install=tuple(line for wanted in found for line in wanted.install),
            remove=tuple(name for wanted in found for name in wanted.remove),
            indexes=tuple(url for wanted in found for url in wanted.indexes),
        )


def repair_for(finding: Finding) -> Repair | None:
    """None where a person has to do some step before the last of gpumend's."""
    actions = [step.action for step in finding.steps]
    end = next((i for i, action in enumerate(actions) if isinstance(action, Await)), len(actions))
    if None in actions[:end] or all(isinstance(action, Remark) for action in actions[:end]):
        return None
    return Repair(finding, finding.steps[:end], finding.steps[end:])


def command_for(finding: Finding, environment: Environment | None) -> tuple[str, ...]:
    repair = repair_for(finding)
    if repair is None or not (repair.needs_root or (environment and environment.kind != "system")):
        return ()
    named = environment.python if environment and environment.chosen_by == "--python" else None
    return (
        "gpumend",
        "fix",
        *["--system"] * repair.needs_root,
        *(("--python", named) if named else ()),
    )


def repairs(report: Report, ids: Collection[str] = ()) -> Iterator[Repair]:
    """Root cause first. What does not break the machine is repaired only if it is named."""
    for repair in filter(None, map(repair_for, report.findings)):
        finding, first = repair.finding, report.findings[0]
        # The driver that mends the first fault may well be new enough.
        if (
            finding.id == Cause.DRIVER_TOO_OLD != first.id
            and first.id.startswith("driver.")
            and not ids
        ):
            continue
        is_cheap = finding.id in _CHEAP and repair.is_settings
        is_own_fault = finding.id == Cause.ENVIRONMENT_OUTDATED_SETTINGS
        is_usual = finding.severity == "error" or is_cheap or is_own_fault
        if finding.id in ids if ids else is_usual:
            yield repair


def _like(report: Report, finding: Finding) -> list[Finding]:
    same = (f for f in report.findings if (f.id, f.framework) == (finding.id, finding.framework))
    return [f for f in same if f.severity in (finding.severity, "error")]


def has_helped(finding: Finding, before: Report, after: Report) -> bool:
    left = _like(after, finding)
    if finding.id.startswith(_GRADUAL):
        return all((f.summary, f.evidence) != (finding.summary, finding.evidence) for f in left)
    return len(left) < len(_like(before, finding))


def harm(before: Report, after: Report, changed: Collection[str | None]) -> Finding | None:
    """A new fault that a change has brought, and not merely uncovered.

    `changed` are the frameworks whose own next faults are to be expected.
    """
    known = {
        (finding.id, finding.framework)
        for finding in before.findings
        if finding.severity == "error"
    }
    troubled = {framework for _, framework in known}
    for finding in after.findings:
        is_new = finding.severity == "error" and (finding.id, finding.framework) not in known
        is_unexpected = finding.id in BAD_BUILD or finding.framework not in (*troubled, *changed)
        if is_new and is_unexpected and finding.framework and None not in changed:
            return finding
    return None


def why_not_restart(repair: Repair, after: Facts) -> str | None:
    """A driver's package blacklists nouveau, whether or not its own module was built."""
    if any(isinstance(step.action, Run) and step.action.is_driver for step in repair.steps):
        for kernel in Situation(after).kernels_without("nvidia"):
            return f"kernel {kernel} has no NVIDIA module"
    return None


def is_unbuilt(finding: Finding, after: Report) -> bool:
    """Whether a module exists shows at once, without the restart."""
    return finding.id in _NO_MODULE and any(f.id in _NO_MODULE for f in after.findings)
