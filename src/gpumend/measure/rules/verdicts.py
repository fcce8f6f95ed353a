"""From findings to a verdict."""

from __future__ import annotations

from collections.abc import Iterable

from gpumend.model.findings import Finding, Verdict

_WORST_FIRST = ("error", "warning", "info")


def verdict(findings: Iterable[Finding]) -> Verdict:
    return "broken" if any(finding.severity == "error" for finding in findings) else "ready"


def ordered(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda finding: _WORST_FIRST.index(finding.severity)))
