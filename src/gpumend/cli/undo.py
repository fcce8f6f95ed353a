"""The `undo` command."""

from __future__ import annotations

import click

from gpumend.cli import options
from gpumend.cli.output import BROKEN, show
from gpumend.model.errors import InputError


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
    from gpumend.repair.undo import commands

    if [number is not None, listing, prune is not None].count(True) > 1:
        raise InputError("give only one of ID, --list and --prune")
    if as_json and not listing:
        raise InputError("--json goes with --list")
    if (forget or force) and (number is None or forget == force):
        raise InputError("give an ID, with only one of --forget and --force")
    if listing:
        show(commands.history(), render_history, False, as_json)
        return 0
    if prune is not None:
        done = commands.prune(prune, Terminal(yes))
    elif forget and number is not None:
        done = commands.forget(number, Terminal(yes))
    else:
        done = commands.undo(number, Terminal(yes), force=force)
    return 0 if done else BROKEN
