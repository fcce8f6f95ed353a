"""A diagnosis for the terminal: the chain, the root cause, its evidence, and what to type."""

from __future__ import annotations

from collections.abc import Iterable

from gpumend.model.causes import Cause
from gpumend.model.findings import Finding, Report
from gpumend.quoting import typed
from gpumend.render.text import Page, command_line

COLOURS = {
    "ok": "green",
    "ready": "green",
    "broken": "red",
    "error": "red",
    "warning": "yellow",
    "unknown": "yellow",
    "info": "cyan",
    "no-gpu": "cyan",
}
_MARKS = {"ok": "ok", "broken": "FAIL", "warning": "warn", "unknown": "?", "skipped": "-"}
DIM = {"dim": True}
_INDENT = " " * 12


def render_report(report: Report, width: int, *, verbose: bool = False) -> str:
    page = Page(width)
    if not report.is_live:
        page.row("from     ", report.source, label_style=DIM)
    page.row("machine  ", report.machine, label_style=DIM)
    page.row("python   ", report.environment or "none found", label_style=DIM)
    for setting in report.settings:
        page.row("setting  ", setting, label_style=DIM)
    page.blank()
    for link in report.chain:
        label = f"  {_MARKS[link.state]:<5} {link.name:<18} "
        page.row(label, link.summary, label_style={"fg": COLOURS.get(link.state)})
    lead = report.findings[:1] if report.verdict != "ready" else ()
    notes = []
    for finding in report.findings:
        if finding.follows_from and not verbose:
            page.row("  and so    ", f"{finding.summary} ({finding.id})", label_style=DIM)
        elif verbose or finding in lead or finding.severity != "info":
            page.blank()
            show_finding(page, finding, report.tables_date)
        else:
            notes.append(finding.summary)
    gaps = [gap for gap in report.gaps if verbose or not _is_routine(gap.topic, report)]
    shown = {
        line
        for finding in report.findings
        if finding.id == Cause.FACT_UNREADABLE
        for line in finding.evidence
    }
    gaps = [gap for gap in gaps if not any(line.endswith(f": {gap.reason}") for line in shown)]
    if notes or gaps:
        page.blank()
    for note in notes:
        page.row("note     ", note, label_style={"fg": "cyan"})
    for gap in gaps:
        page.row("unread   ", f"{gap.subject}: {gap.reason}", label_style=DIM)
    page.blank()
    page.row(
        f"{report.verdict:<9}",
        _closing(report),
        label_style={"fg": COLOURS[report.verdict], "bold": True},
    )
    if _offers_repair(report):
        page.row(" " * 11, typed(report.repair), wrap=False, bold=True)
    return str(page)


def _offers_repair(report: Report) -> bool:
    return bool(report.repair) and report.is_live


def render_findings(findings: Iterable[Finding], width: int) -> str:
    page = Page(width)
    for finding in findings:
        show_finding(page, finding, "")
        page.blank()
    return str(page).rstrip()


def _is_routine(topic: str, report: Report) -> bool:
    """Few users may read the kernel log, and it matters only when the driver is at fault."""
    machine_is_broken = any(link.state == "broken" for link in report.chain[:2])
    return topic == "kernel-log" and not machine_is_broken


def _closing(report: Report) -> str:
    if report.verdict == "ready":
        return report.summary
    if report.verdict == "no-gpu":
        required = report.findings[0].severity == "error"
        return (
            "A GPU is required, and there is none."
            if required
            else "Nothing to mend. To see a diagnosis: gpumend check --example gtx1080"
        )
    if report.verdict == "unknown":
        return "No fault was found, but not everything could be checked."
    errors = [f for f in report.findings if f.severity == "error" and not f.follows_from]
    more = f", the first of {len(errors)}" if len(errors) > 1 else ""
    then = "Run gpumend again after the fix."
    if _offers_repair(report):
        then = "To repair it so that it can be undone:"
    elif not report.is_live:
        return f"The cause is {errors[0].id}{more}."
    return f"The cause is {errors[0].id}{more}. {then}"


def show_finding(page: Page, finding: Finding, tables_date: str, title: str | None = None) -> None:
    page.row(
        f"{title or finding.severity}  ",
        finding.id,
        label_style={"fg": COLOURS[finding.severity], "bold": True},
        bold=True,
    )
    page.row("  ", finding.summary)
    evidence = list(finding.evidence)
    if tables_date and finding.basis == "table":
        evidence.append(f"(from gpumend's tables of {tables_date})")
    for index, line in enumerate(evidence):
        page.row(_INDENT if index else "  evidence  ", line, label_style=DIM)
    label = "  fix       "
    for step in finding.steps:
        if step.text:
            page.row(label, step.text + (":" if step.command else "."), label_style=DIM)
            label = _INDENT
        if step.command:
            page.row(f"{_INDENT}  ", command_line(step), wrap=False, bold=True)
