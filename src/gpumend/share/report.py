"""What goes into a report: a snapshot and saved results, without private details."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from gpumend.diagnose.diagnose import diagnose
from gpumend.model.facts import Snapshot
from gpumend.model.findings import Report
from gpumend.model.results import Result
from gpumend.share import results
from gpumend.share.privacy import for_sharing
from gpumend.share.record import own_identity


def for_report(snapshot: Snapshot, saved: Sequence[str]) -> tuple[Snapshot, Report, list[Result]]:
    """A fault in a result decides the verdict, and goes into the snapshot for `explain` to find."""
    identity = own_identity(snapshot.facts.host.user)
    snapshot, measured = for_sharing(snapshot, [results.read(path) for path in saved], identity)
    computed = (
        replace(finding, steps=())
        for result in measured
        for finding in result.findings
        if finding.basis == "computed" and finding.severity == "error"
    )
    report = diagnose(snapshot.facts)
    broken = next((result for result in measured if result.verdict == "broken"), None)
    if broken and report.verdict != "broken":
        report = replace(report, verdict="broken", summary=broken.summary)
    return replace(snapshot, computed=(*snapshot.computed, *computed)), report, measured
