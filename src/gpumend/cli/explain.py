"""The `explain` command."""

from __future__ import annotations

import os
import sys

import click

from gpumend import api
from gpumend.cli import options
from gpumend.cli.output import BROKEN, show, waiting
from gpumend.model.causes import Cause
from gpumend.model.errors import InputError


@click.command(short_help="Name the cause in an error log, or describe a cause.")
@click.argument(
    "source",
    metavar="[FILE | - | CAUSE-ID]",
    shell_complete=options.causes_or_files,
    required=False,
)
@click.option("--here", is_flag=True, help="Add this machine's facts.")
@options.python
@options.timeout
@options.debug
@click.option("-v", "--verbose", is_flag=True, help="Show the facts that were read, too.")
@options.as_json
def explain(
    source: str | None, here: bool, python: str | None, timeout: float, verbose: bool, as_json: bool
) -> int:
    """Name the cause in an error log, from its text. Given a cause's id, describe that cause.

    \b
    Examples:
      python train.py 2>&1 | gpumend explain --here
      gpumend explain report.txt
      gpumend explain driver.too-old
    """
    from gpumend.knowledge.causes import causes
    from gpumend.render.explanation import render_cause, render_explanation

    source = "-" if source is None else source
    if source != "-" and not os.path.lexists(source):
        if source in causes():
            show(causes()[Cause(source)], render_cause, verbose, as_json)
            return 0
        import difflib

        if near := difflib.get_close_matches(source, causes(), 1, 0.75):
            raise InputError(f"{source} is neither a file nor a cause; did you mean {near[0]}?")
    if source == "-" and sys.stdin.isatty():
        keys = "Ctrl-Z and Enter" if os.name == "nt" else "Ctrl-D"
        click.echo(f"Paste the log, then press {keys} on a line of its own.", err=True)
    explanation = api.explain(
        source,
        here=here,
        python=python,
        timeout=timeout,
        waiting=waiting,
    )
    show(explanation, render_explanation, verbose, as_json)
    return BROKEN if explanation.verdict == "broken" else 0
