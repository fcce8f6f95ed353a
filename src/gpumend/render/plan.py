"""A plan for the terminal."""

from __future__ import annotations

import shlex

from gpumend.model.plan import Plan
from gpumend.render import shells
from gpumend.render.install_commands import filled_in, has_placeholders, is_install
from gpumend.render.report import DIM
from gpumend.render.text import Page, command_line

_INDENT = " " * 9


def _rows(page: Page, label: str, texts: tuple[str, ...], **label_style: object) -> None:
    for index, text in enumerate(texts):
        page.row(f"{'' if index else label:<7}- ", text, label_style=label_style)


def render_plan(plan: Plan, width: int, *, verbose: bool = False, steps: bool = True) -> str:
    page = Page(width)
    page.row("for      ", plan.target, label_style=DIM)
    label, colour = ("stack    ", "green") if plan.feasible else ("none     ", "red")
    page.row(label, plan.summary, label_style={"fg": colour, "bold": True}, bold=True)
    page.blank()
    _rows(page, "why", plan.reasons, dim=True)
    _rows(page, "note", plan.warnings, fg="yellow")
    page.row(_INDENT, f"(from gpumend's tables of {plan.tables_date})", dim=True)
    number = 0
    for step in plan.steps if steps else ():
        if step.text:
            number += 1
            if number == 1:
                page.blank()
            label = f"{'steps' if number == 1 else '':<6}{number:>2} "
            page.row(label, step.text + (":" if step.command else "."), label_style=DIM)
        if step.command:
            is_windows = plan.os == "windows"
            if is_install(step) and has_placeholders(step.command):
                line = filled_in(step.command, "powershell" if is_windows else "sh")
            else:
                line = shells.for_cmd(step.command) if is_windows else command_line(step)
            page.row(f"{_INDENT}  ", line, wrap=False, bold=True)
    for index, other in enumerate(plan.alternatives):
        if not index:
            page.blank()
        label = "" if index else "also" if plan.feasible else "instead"
        page.row(f"{label:<9}", f"{other.text}:", label_style={"fg": "cyan"})
        page.row(f"{_INDENT}  ", shlex.join(("gpumend", "plan", *other.arguments)), wrap=False)
    return str(page)
