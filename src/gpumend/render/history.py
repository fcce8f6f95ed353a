"""The journal, for the terminal."""

from __future__ import annotations

from gpumend.model.journal import History
from gpumend.render.report import DIM
from gpumend.render.text import Page

_STATES = {
    "running": "running, or cut off",
    "undoing": "half undone",
    "partly-undone": "partly undone",
}


def render_history(history: History, width: int, *, verbose: bool = False) -> str:
    page = Page(width)
    for record in history.records:
        when = f"{record.created[:10]} {record.created[11:16]} UTC"
        state = _STATES.get(record.state, record.state)
        where = f", for {record.python}" if record.python else ""
        where += f", on {record.machine}" if record.machine else ""
        page.row(f"{record.id:<4} ", f"{record.command}, {when}{where}: {state}", bold=True)
        for change in record.changes:
            page.row("       ", change.text)
        if record.state == "pending":
            for text in record.awaits:
                page.row("       then: ", text, label_style=DIM)
    return str(page) or "The journal is empty."
