"""The commands that only read."""

from __future__ import annotations

import os
import sys

import click

from gpumend import api
from gpumend.cli import options
from gpumend.cli.output import BROKEN, show, status_of, waiting
from gpumend.model.errors import InputError
from gpumend.quoting import safe


@click.command(short_help="Diagnose this machine and one Python environment.")
@options.python
@options.framework
@click.option(
    "--from",
    "source",
    metavar="FILE",
    shell_complete=options.files,
    help="Diagnose a snapshot, not this machine.",
)
@click.option(
    "--example",
    metavar="NAME",
    shell_complete=options.examples,
    help="Diagnose a staged example, such as gtx1080.",
)
@click.option("--require-gpu", is_flag=True, help="Exit with 1 on a machine that has no GPU.")
@options.timeout
@click.option("-v", "--verbose", is_flag=True, help="Show every finding with its evidence.")
@options.as_json
def check(
    python: str | None,
    framework: str | None,
    source: str | None,
    example: str | None,
    require_gpu: bool,
    timeout: float,
    verbose: bool,
    as_json: bool,
) -> int:
    """Diagnose this machine and one Python environment. Changes nothing.

    \b
    Examples:
      gpumend check --python ~/envs/train
      gpumend check --from theirs.json
    """
    if sum(given is not None for given in (python, source, example)) > 1:
        raise InputError("give only one of --python, --from and --example")
    if example is not None:
        source = _example(example)
    if source is None:
        report = api.check(
            python=python,
            framework=framework,
            require_gpu=require_gpu,
            timeout=timeout,
            waiting=waiting,
        )
    else:
        report = api.check_snapshot(source, framework=framework, require_gpu=require_gpu)
    from gpumend.render.report import render_report

    show(report, render_report, verbose, as_json)
    return BROKEN if require_gpu and report.verdict == "no-gpu" else status_of(report.verdict)


@click.command(short_help="Say what a binary needs, and which GPUs it has code for.")
@click.argument("path", shell_complete=options.files)
@click.option(
    "--gpu",
    "gpus",
    metavar="NAME",
    multiple=True,
    help="A card to judge it against: 'RTX 4090', sm_86, gfx1030. [default: this machine's]",
)
@click.option("--zluda", is_flag=True, help="Say whether it can work on ZLUDA.")
@click.option("-v", "--verbose", is_flag=True, help="List every file that has GPU code.")
@options.as_json
def inspect(path: str, gpus: tuple[str, ...], zluda: bool, verbose: bool, as_json: bool) -> int:
    """Say what a library, program, wheel or folder needs, and which GPUs it has code for.

    \b
    Example:
      gpumend inspect flash_attn-2.8.3-cp312-cp312-linux_x86_64.whl --gpu "RTX 5090"
    """
    from gpumend.render.inspection import render_inspection

    if zluda and gpus:
        raise InputError("give only one of --gpu and --zluda")
    inspection = api.inspect(path, gpus=gpus or None, zluda=zluda)
    show(inspection, render_inspection, verbose, as_json)
    answers = {fit.runs for fit in (*inspection.fits, inspection.zluda) if fit}
    return BROKEN if answers & {"no", "unknown"} else 0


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

    if source not in (None, "-") and not os.path.lexists(source or ""):
        if source in causes():
            show(causes()[source], render_cause, verbose, as_json)
            return 0
        import difflib

        if near := difflib.get_close_matches(source or "", causes(), 1, 0.75):
            raise InputError(f"{source} is neither a file nor a cause; did you mean {near[0]}?")
    if source in (None, "-") and sys.stdin.isatty():
        keys = "Ctrl-Z and Enter" if os.name == "nt" else "Ctrl-D"
        click.echo(f"Paste the log, then press {keys} on a line of its own.", err=True)
    explanation = api.explain(
        "-" if source is None else source,
        here=here,
        python=python,
        timeout=timeout,
        waiting=waiting,
    )
    show(explanation, render_explanation, verbose, as_json)
    return BROKEN if explanation.verdict == "broken" else 0


@click.command(short_help="Record this machine, to be diagnosed on another.")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    shell_complete=options.files,
    default="-",
    help="Where to write it. [default: standard output]",
)
@options.python
@options.timeout
@click.option("--json", is_flag=True, expose_value=False, hidden=True)
def snapshot(output: str, python: str | None, timeout: float) -> int:
    """Record this machine as JSON, with an alias for every name that is not known to be public.

    \b
    Example:
      gpumend snapshot -o machine.json
    """
    api.snapshot(output, python=python, timeout=timeout, waiting=waiting)
    if output != "-":
        click.echo(
            safe(f"Wrote {output}. To diagnose it anywhere: gpumend check --from {output}"),
            err=True,
        )
    return 0


def _example(name: str) -> str:
    from gpumend.share.file import examples

    if name not in (paths := examples()):
        raise InputError(f"--example must be one of {', '.join(paths)}")
    return paths[name]
