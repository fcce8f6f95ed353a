"""Repairs one cause after another, and checks after each."""

from __future__ import annotations

import difflib
import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from gpumend.diagnose import repairs
from gpumend.diagnose.repairs import Repair
from gpumend.knowledge.causes import causes
from gpumend.model.dialog import Dialog
from gpumend.model.errors import ChangeError, InputError
from gpumend.model.findings import Finding, Report
from gpumend.model.journal import Change
from gpumend.repair.journal import identity
from gpumend.repair.journal.records import Journal
from gpumend.repair.journal.transaction import Transaction
from gpumend.repair.proposal import Proposal
from gpumend.repair.undo.commands import recover
from gpumend.settings import hook
from gpumend.target import Examined, Target, offer_verify

_MOST_REPAIRS = 25


@dataclass
class Fix:
    target: Target
    dialog: Dialog
    ids: Collection[str] = ()
    system: bool = False
    installer: str | None = None
    _left: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        for name in (name for name in self.ids if name not in causes()):
            near = difflib.get_close_matches(name, causes(), 1, 0.6)
            raise InputError(
                f"{name} is not a cause's id{f'; did you mean {near[0]}?' if near else ''}"
            )

    def preview(self) -> Report:
        now = self.target.examine()
        found = list(repairs.repairs(now.report, self.ids))
        for repair in found:
            self._propose(repair, now)
        if not found:
            self.dialog.report(now.report)
        elif not self.ids:
            self._show_others(now.report, [repair.finding for repair in found])
        self.dialog.say(
            f"Nothing was changed.{' A repair can uncover further causes.' * bool(found)}",
            "dry run",
        )
        return now.report

    def _show_others(self, report: Report, repaired: Collection[Finding]) -> None:
        for finding in report.findings:
            if finding.severity == "error" and not finding.follows_from and finding not in repaired:
                self.dialog.finding(finding)
                self.dialog.say("gpumend does not repair this one now.", "left")
                for step in finding.steps:
                    self.dialog.step(step)

    def run(self) -> Report:
        journal, dialog = Journal(), self.dialog
        with journal.locked(dialog.say):
            interpreter = self.target.interpreter
            place = identity.place_of(interpreter.path if interpreter else None)
            recover(journal, dialog, place, as_root=self.system)
            now = self.target.examine()
            awaited = self._awaited(journal, now.report)
            python = now.facts.environment.python if now.facts.environment else None
            transaction = Transaction(journal, dialog, "fix", python)
            tried: list[Finding] = []
            while len(tried) < _MOST_REPAIRS:
                waiting = (*awaited, *transaction.record.pending)
                untried = (
                    r for r in repairs.repairs(now.report, self.ids) if r.finding not in tried
                )
                repair = next((r for r in untried if not _must_wait(r, waiting)), None)
                if repair is None:
                    break
                tried.append(repair.finding)
                now = self._attempt(repair, now, transaction)
        self._close(now.report, transaction)
        return now.report

    def _awaited(self, journal: Journal, report: Report) -> list[str]:
        """Causes that an earlier `fix` has repaired, but for their restart or login."""
        present, awaited = {finding.id for finding in report.findings}, []
        for record in journal.records():
            is_this_boot = bool(record.boot) and record.boot == hook.boot()
            if (
                record.state == "pending"
                and is_this_boot
                and not identity.is_from_elsewhere(record)
            ):
                ids = [c for c in record.pending if c in present or c.startswith("driver.")]
                awaited += ids
                self._left += record.awaits if ids and report.verdict != "ready" else ()
        return awaited

    def _propose(self, repair: Repair, now: Examined) -> Proposal | None:
        self.dialog.finding(repair.finding)
        try:
            proposal = Proposal(
                repair, now.facts, self.target.interpreter, self.installer, is_asked=bool(self.ids)
            )
            proposal.show(self.dialog)
        except ChangeError as error:
            self.dialog.say(f"Not repaired: {error}.", "failed")
            return None
        if repair.needs_root and not self.system:
            self.dialog.say("This takes root, so it is done only with --system.", "skipped")
            self._left.append(f"Run `gpumend fix --system` for {repair.finding.id}")
            return None
        return proposal

    def _attempt(self, repair: Repair, before: Examined, transaction: Transaction) -> Examined:
        proposal, finding = self._propose(repair, before), repair.finding
        if proposal is None or not self.dialog.confirm("Make this change?"):
            return before
        mark = len(transaction.record.changes)
        try:
            with transaction.attempt():
                proposal.apply(transaction, self.dialog)
                after = self.target.examine()
                is_pending = _judge(proposal, before, after)
                if is_pending:
                    transaction.awaits(finding.id, (step.text for step in proposal.awaits))
        except ChangeError as error:
            return self._failed(repair, error, before, transaction.record.changes[mark:])
        if is_pending:
            self.dialog.say(f"{finding.id} is repaired once a person has done the rest.", "pending")
            for step in proposal.awaits:
                self.dialog.step(step)
            self._left += [step.text for step in proposal.awaits]
        elif any(f.id == finding.id and f.severity == "error" for f in after.report.findings):
            self.dialog.say(f"That part of {finding.id} is repaired.", "done")
        else:
            self.dialog.say(f"{finding.id} is repaired.", "done")
        return after

    def _failed(
        self, repair: Repair, error: ChangeError, before: Examined, left: Sequence[Change]
    ) -> Examined:
        if not left:
            self.dialog.say(f"Rolled back: {error}.", "failed")
            return before
        self.dialog.say(f"Not repaired: {error}.", "failed")
        for change in (change for change in left if change.lasting and not change.undone):
            self.dialog.say(
                f"What `{shlex.join(change.command)}` did is not taken back.", "careful"
            )
        now = self.target.examine()
        if why := repairs.why_not_restart(repair, now.facts):
            self._left += [
                f"Do not restart yet: {why}, so the screen may stay black",
                repair.steps[0].text,
            ]
            self.system = False
        return now

    def _close(self, report: Report, transaction: Transaction) -> None:
        self.dialog.report(replace(report, repair=()))
        for text in dict.fromkeys(filter(None, self._left)):
            self.dialog.say(f"{text}.", "left")
        usual = [repair.finding for repair in repairs.repairs(report)]
        for repair in filter(None, map(repairs.repair_for, () if self.ids else report.findings)):
            if repair.finding not in usual:
                flag = " --system" * repair.needs_root
                self.dialog.say(f"gpumend fix{flag} {repair.finding.id}", "optional")
        if report.verdict == "ready":
            self.dialog.say(offer_verify(self.target), "next")
        made = transaction.record.open_changes
        if staying := [change.lasting for change in made if change.is_irreversible]:
            self.dialog.say(f"`gpumend undo` cannot take all of this back: {staying[0]}.", "undo")
        elif made:
            self.dialog.say("`gpumend undo` takes these changes back.", "undo")
        elif not transaction.record.changes:
            self.dialog.say("Nothing was changed.")


def _must_wait(repair: Repair, pending: Iterable[str]) -> bool:
    """While the driver awaits a restart, what the machine says of it is out of date."""
    cause = repair.finding.id
    return any(
        c == cause
        or (c.startswith("driver.") and repair.needs_root and cause.startswith("driver."))
        for c in pending
    )


def _judge(proposal: Proposal, before: Examined, after: Examined) -> bool:
    """Whether the repair is pending. Raises ChangeError where it has to be rolled back."""
    finding = proposal.repair.finding
    if lost := {f.name for f in before.facts.frameworks} - {f.name for f in after.facts.frameworks}:
        raise ChangeError(f"it removed {min(lost)}")
    if harm := repairs.harm(before.report, after.report, [finding.framework]):
        raise ChangeError(f"it brought a new fault: {harm.summary.rstrip('.')}")
    if repairs.why_not_restart(proposal.repair, after.facts) or repairs.is_unbuilt(
        finding, after.report
    ):
        raise ChangeError("there is no module for the next start")
    if proposal.awaits:
        return True
    if not repairs.has_helped(finding, before.report, after.report):
        raise ChangeError("it did not help")
    return False
