"""`fix`, `undo`, `run` and `env`."""

from __future__ import annotations

import os
from contextlib import suppress
from importlib import import_module

import click

from gpumend import api
from gpumend.cli import options
from gpumend.cli.output import BROKEN, echo, show, status_of, waiting, width
from gpumend.model.errors import InputError
from gpumend.quoting import safe
from gpumend.render import shells

_NOT_FOUND, _NOT_RUNNABLE = 127, 126  # as a shell has them


@click.command(short_help="Repair what check finds, so that it can be undone.")
@click.argument("ids", metavar="[CAUSE-ID]...", shell_complete=options.causes, nargs=-1)
@options.python
@options.framework
@click.option("--system", is_flag=True, help="Also make the repairs that take root, through sudo.")
@click.option("--dry-run", is_flag=True, help="Show the changes, and stop.")
@options.yes
@options.installer
@options.timeout
def fix(
    ids: tuple[str, ...],
    python: str | None,
    framework: str | None,
    system: bool,
    dry_run: bool,
    yes: bool,
    installer: str | None,
    timeout: float,
) -> int:
    """Show each repair, ask, make it, and check again. One that does not help is rolled back.

    \b
    Examples:
      gpumend fix --dry-run
      gpumend fix --system device.permission
    """
    from gpumend.cli.terminal import Terminal
    from gpumend.repair.fix import Fix
    from gpumend.target import Target

    mend = Fix(Target(python, timeout, waiting, framework), Terminal(yes), ids, system, installer)
    report = mend.preview() if dry_run else mend.run()
    return status_of(report.verdict)


@click.command(short_help="Take back the last fix or install.")
@click.argument("number", metavar="[ID]", type=int, required=False)
@click.option("--list", "listing", is_flag=True, help="Show the journal.")
@click.option(
    "--prune",
    type=click.IntRange(0, 100_000),
    metavar="DAYS",
    help="Delete the backups that are at least that old.",
)
@click.option("--forget", is_flag=True, help="Leave the run of that ID as it is, and drop it.")
@click.option(
    "--force",
    is_flag=True,
    help="Go on though a newer package needs the change, or the machine had another name.",
)
@options.yes
@options.as_json
def undo(
    number: int | None,
    listing: bool,
    prune: int | None,
    forget: bool,
    force: bool,
    yes: bool,
    as_json: bool,
) -> int:
    """Take back this machine's last fix or install, or the one of that ID. It needs no network.

    \b
    Examples:
      gpumend undo
      gpumend undo --list
      gpumend undo --prune 30
    """
    from gpumend.cli.terminal import Terminal
    from gpumend.render.history import render_history
    from gpumend.repair import undo as flow

    if (number is not None) + listing + (prune is not None) > 1:
        raise InputError("give only one of ID, --list and --prune")
    if as_json and not listing:
        raise InputError("--json goes with --list")
    if (forget or force) and (number is None or forget == force):
        raise InputError("give an ID, with only one of --forget and --force")
    if listing:
        show(flow.history(), render_history, False, as_json)
        return 0
    if prune is not None:
        done = flow.prune(prune, Terminal(yes))
    elif forget and number is not None:
        done = flow.forget(number, Terminal(yes))
    else:
        done = flow.undo(number, Terminal(yes), force=force)
    return 0 if done else BROKEN


@click.command(
    short_help="Run a command with the repairs applied to it alone.",
    context_settings={"allow_interspersed_args": False},
)
@options.python
@options.timeout
@options.zluda
@options.runtime
@click.option("-q", "--quiet", is_flag=True, help="Do not say what is changed for it.")
@click.argument(
    "command", metavar="-- COMMAND...", shell_complete=options.files, nargs=-1, required=True
)
def run(
    python: str | None,
    timeout: float,
    zluda: bool,
    runtime: str | None,
    quiet: bool,
    command: tuple[str, ...],
) -> int:
    """Run a command with the variables that it needs, and explain a GPU error if it fails.

    Nothing changes on disk. The exit status is the command's.

    \b
    Examples:
      gpumend run -- python train.py --epochs 3
      gpumend run --zluda -- app.exe
    """
    from gpumend.repair import launch
    from gpumend.target import Target

    process = import_module(f"gpumend.repair.{'console_process' if os.name == 'nt' else 'process'}")
    target = Target(python or launch.python_of(command[0]), timeout, waiting)
    prepared = launch.on_zluda(target, runtime) if zluda or runtime else launch.prepare(target)
    if prepared.obstacles:
        from gpumend.render.report import render_findings

        echo(render_findings(prepared.obstacles, width()), err=True)
        return BROKEN
    for line in [] if quiet else [*shells.described(prepared.changes, os.environ), *prepared.notes]:
        echo(safe(f"gpumend: {line}"), err=True)
    try:
        ending = process.run(prepared.wrap(command), prepared.variables)
    except OSError as error:
        echo(safe(f"gpumend: {command[0]}: {error.strerror}"), err=True)
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE
    for line in launch.why_unstarted(command[0], ending.status, prepared):
        echo(safe(f"gpumend: {line}"), err=True)
    if ending.status and ending.output:
        from gpumend.render.explanation import render_explanation

        with suppress(InputError, OSError):  # the command's own status comes first
            if explanation := launch.explain_failure(ending.output, target, prepared):
                echo(f"\ngpumend explains:\n{render_explanation(explanation, width())}", err=True)
    return int(process.end_like(ending.status))


@click.command(short_help="Print the variables of gpumend run, for a shell.")
@click.option(
    "--shell",
    type=click.Choice(shells.SHELLS),
    help="[default: that of $SHELL; else bash, or powershell on Windows]",
)
@options.python
@options.timeout
@options.as_json
def env(shell: str | None, python: str | None, timeout: float, as_json: bool) -> int:
    """Print the commands that give this shell the variables that gpumend run would set.

    \b
    Examples:
      eval "$(gpumend env)"
      gpumend env --shell fish | source
    """
    from gpumend.repair import launch
    from gpumend.target import Target

    own = os.path.basename(os.environ.get("SHELL", "")).replace("pwsh", "powershell")
    shell = shell or (own if own in shells.SHELLS else "powershell" if os.name == "nt" else "bash")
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
