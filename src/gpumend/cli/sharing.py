"""`report`, `diff` and `fleet`."""

from __future__ import annotations

import os
import signal

import click

from gpumend.cli import options
from gpumend.cli.output import echo, show, status_of, waiting
from gpumend.cli.status import Status
from gpumend.model.errors import InputError
from gpumend.quoting import safe
from gpumend.share import file
from gpumend.share.record import comparable, examine_here, record_here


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


@click.command(short_help="Say what differs between two machines, or since a snapshot.")
@click.argument("a", shell_complete=options.files)
@click.argument("b", shell_complete=options.files, required=False)
@options.python
@options.timeout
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


@click.command(short_help="Check every node of a cluster, and find the odd one.")
@click.argument("folder", shell_complete=options.files, required=False)
@click.option("--slurm", is_flag=True, help="Reach the nodes through srun.")
@click.option("--nodes", metavar="LIST", help="Slurm: only these, such as gpu[01-16].")
@click.option("--partition", metavar="NAME", help="Slurm: only this partition.")
@click.option(
    "--srun", "extra", metavar="OPTION", multiple=True, help="Slurm: such as --srun=--account=lab."
)
@click.option("--ray", is_flag=True, help="Reach the nodes through Ray.")
@click.option("--address", metavar="ADDRESS", help="Ray: the cluster's. [default: the running one]")
@click.option(
    "--python",
    metavar="PATH",
    shell_complete=options.files,
    help="The environment to examine, as the nodes see it.",
)
@click.option("--verify", is_flag=True, help="Check the numbers on each node too.")
@click.option(
    "--timeout",
    type=options.Seconds(1, 86400),
    metavar="SECONDS",
    help="For each node. [default: 120, or 900 with --verify]",
)
@click.option(
    "--save",
    metavar="FOLDER",
    shell_complete=options.files,
    help="Keep each node's snapshot there.",
)
@click.option("-v", "--verbose", is_flag=True, help="List every node and difference.")
@options.as_json
def fleet(
    folder: str | None,
    slurm: bool,
    nodes: str | None,
    partition: str | None,
    extra: tuple[str, ...],
    ray: bool,
    address: str | None,
    python: str | None,
    verify: bool,
    timeout: float | None,
    save: str | None,
    verbose: bool,
    as_json: bool,
) -> int:
    """Check a cluster's nodes, or a FOLDER of snapshots. The nodes need Python, but not gpumend.

    \b
    Examples:
      gpumend fleet --slurm --partition gpu --python /shared/envs/train
      gpumend fleet --ray --verify
      gpumend fleet snapshots/
    """
    from gpumend.fleet import bundle, on_ray, survey
    from gpumend.fleet.slurm import Slurm
    from gpumend.render.differences import render_fleet

    if (folder is not None) + slurm + ray != 1:
        raise InputError("give one of --slurm, --ray and a folder of snapshots")
    if ((nodes or partition or extra) and not slurm) or (address and not ray):
        raise InputError(
            "--nodes, --partition and --srun go with --slurm, and --address with --ray"
        )
    if folder is not None and (python or verify or save):
        raise InputError("--python, --verify and --save need --slurm or --ray")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the jobs are cancelled
    with Status() as status:
        if folder is not None:
            found = survey.of_folder(folder, status.show)
        else:
            script, seconds = bundle.script(python, verify), timeout or (900 if verify else 120)
            answers = (
                Slurm(nodes, partition, extra).run(script, seconds)
                if slurm
                else on_ray.run(address or "auto", script, seconds, with_gpus=verify)
            )
            found = survey.of_answers(answers, verify, save, status.show)
    show(found, render_fleet, verbose, as_json)
    return status_of(found.verdict)
