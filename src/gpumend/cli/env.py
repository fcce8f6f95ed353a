"""The `env` command."""

from __future__ import annotations

import os

import click

from gpumend import api
from gpumend.cli import options
from gpumend.cli.output import echo, waiting
from gpumend.render import shells


@click.command(short_help="Print the variables of gpumend run, for a shell.")
@click.option(
    "--shell",
    type=click.Choice(shells.SHELLS),
    help="[default: that of $SHELL; else bash, or powershell on Windows]",
)
@options.python
@options.timeout
@options.debug
@options.as_json
def env(shell: str | None, python: str | None, timeout: float, as_json: bool) -> int:
    """Print the commands that give this shell the variables that gpumend run would set.

    \b
    Examples:
      eval "$(gpumend env)"
      gpumend env --shell fish | source
    """
    from gpumend.repair.interfaces import system_repairs
    from gpumend.repair.run import launch
    from gpumend.target import Target

    own = os.path.basename(os.environ.get("SHELL", "")).replace("pwsh", "powershell")
    shell = shell or (own if own in shells.SHELLS else system_repairs().shell)
    prepared = launch.prepare(Target(python, timeout, waiting))
    if as_json:
        click.echo(api.to_json(prepared.listed()))
    else:
        for name, value in prepared.changes.items():
            click.echo(os.fsencode(shells.assignment(shell, name, value)))
    if prepared.report.verdict == "broken":
        cause = prepared.report.findings[0].id
        echo(f"gpumend: no variable repairs {cause}; see gpumend check", err=True)
    return 0
