"""Takes a stale variable out of the user's own on Windows, where Linux has a shell's files."""

from __future__ import annotations

from gpumend import win32


def take_out(name: str, *, only_tell: bool) -> tuple[list[str], list[str]]:
    """The names to remove, and remarks."""
    remarks = []
    if win32.stored_variable(name, rf"{win32.SESSION}\Environment") is not None:
        remarks.append(f"{name} is set for all users; an administrator can remove it.")
    if win32.stored_variable(name) is None:
        return [], remarks
    if only_tell:
        return [], [*remarks, f"{name} is among your user's variables, and stays there."]
    return [name], remarks
