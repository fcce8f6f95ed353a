"""The `diff` command."""

from __future__ import annotations

import click

from gpumend.cli import options
from gpumend.cli.output import show, status_of, waiting
from gpumend.model.errors import InputError
from gpumend.share import file
from gpumend.share.record import comparable, record_here


@click.command(short_help="Say what differs between two machines, or since a snapshot.")
@click.argument("a", shell_complete=options.files)
@click.argument("b", shell_complete=options.files, required=False)
@options.python
@options.timeout
@options.debug
@click.option("-v", "--verbose", is_flag=True, help="List every difference.")
@options.as_json
def diff(
    a: str, b: str | None, python: str | None, timeout: float, verbose: bool, as_json: bool
) -> int:
    """Compare two snapshots or reports, or A with this machine. What explains a fault comes first.

    \b
    Examples:
      gpumend diff yesterday.json
      gpumend diff theirs.json mine.json
    """
    from gpumend.render.differences import render_diff
    from gpumend.share import differences

    if b and python:
        raise InputError("--python is for this machine, so it does not go with B")
    first = file.read(a)
    second = file.read(b) if b else record_here(python, timeout, waiting)
    found = differences.diff((a, b or "this machine"), *comparable(first.facts, second.facts))
    show(found, render_diff, verbose, as_json)
    return status_of(found.verdict_b)
