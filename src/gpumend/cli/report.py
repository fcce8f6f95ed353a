"""The `report` command."""

from __future__ import annotations

import os

import click

from gpumend.cli import options
from gpumend.cli.output import echo, waiting
from gpumend.model.errors import InputError
from gpumend.quoting import safe
from gpumend.share import file
from gpumend.share.record import examine_here


@click.command(short_help="Write a report to paste into a bug report, or to send.")
@click.argument("saved", metavar="[RESULTS]...", shell_complete=options.files, nargs=-1)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    shell_complete=options.files,
    default="-",
    help="A name that ends in .html gets a page.",
)
@click.option("--html", "as_html", is_flag=True, help="One HTML page with plots, not Markdown.")
@click.option(
    "--from",
    "source",
    metavar="FILE",
    shell_complete=options.files,
    help="Report on a snapshot, not this machine.",
)
@options.python
@options.timeout
@options.debug
@options.as_json
def report(
    saved: tuple[str, ...],
    output: str,
    as_html: bool,
    source: str | None,
    python: str | None,
    timeout: float,
    as_json: bool,
) -> int:
    """Describe this machine, its faults, and any RESULTS saved by verify, bench or stress.

    Every name that is not known to be public gets an alias. explain and diff read it back.

    \b
    Examples:
      gpumend report
      gpumend report verify.json stress.json -o card.html
    """
    from gpumend.render import bug_report, document
    from gpumend.share.report import for_report

    if source and python:
        raise InputError("give only one of --python and --from")
    if as_html and as_json:
        raise InputError("give only one of --html and --json")
    if os.path.exists(output) and any(
        os.path.exists(p) and os.path.samefile(p, output) for p in (*saved, source or "")
    ):
        raise InputError(f"--output: {output} is one of the files to be read")
    file.require_writable(output)
    snapshot = file.read(source) if source else examine_here(python, timeout, waiting)
    snapshot, diagnosis, measured = for_report(snapshot, saved)
    is_page = as_html or output.lower().endswith((".html", ".htm"))
    render = document.html if is_page else document.markdown
    blocks = bug_report.blocks(snapshot, diagnosis, measured)
    text = file.dumps(snapshot) if as_json else render(blocks, file.one_line(snapshot))
    if output == "-":
        echo(text.rstrip("\n"))
    else:
        file.write_text(text, output)
        echo(safe(f"Wrote {output}."), err=True)
    return 0
