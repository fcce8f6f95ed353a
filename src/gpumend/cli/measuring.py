"""`verify`, `bench` and `stress`."""

from __future__ import annotations

import re
import signal
from collections.abc import Callable, Sequence
from typing import Any

import click

from gpumend.cli import options
from gpumend.cli.output import BROKEN, INTERRUPTED, echo, takes_blocks, width
from gpumend.cli.status import Status
from gpumend.model.errors import InputError
from gpumend.model.results import (
    BARE,
    COMPUTING,
    DTYPES,
    KINDS,
    OPERATORS,
    Result,
    Stress,
    Stressed,
)

_shared = options.together(
    options.python,
    click.option(
        "--framework", type=click.Choice((*COMPUTING, *BARE)), help="What to compute with."
    ),
    click.option(
        "--device", "devices", metavar="N|cpu", multiple=True, help="[default: every GPU]"
    ),
    click.option(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="How long one operator may take. [default: 60; 3600 with --compare]",
    ),
    options.zluda,
    options.runtime,
    options.output,
    options.as_json,
)


def measured(
    measure: Callable[..., Result],
    shared: dict[str, Any],
    *,
    verbose: bool = False,
    timeout: float = 60,
) -> int:
    """`measure` takes the choice of devices, and the status lines."""
    from gpumend.measure.devices import Choice
    from gpumend.render.results import render_result
    from gpumend.share import file, results

    path = shared["output"]
    if path:
        file.require_writable(path)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the card is freed
    timeout = timeout if shared["timeout"] is None else shared["timeout"]
    with Status() as status:

        def tell(note: str) -> None:
            status.show()
            echo(f"gpumend: {note}", err=True)

        choice = Choice(
            shared.get("python"),
            shared.get("framework"),
            shared.get("devices", ()),
            timeout,
            status.show,
            shared["runtime"] or ("" if shared["zluda"] else None),
            tell,
        )
        result = measure(choice, status)
    if shared["as_json"] or path == "-":
        click.echo(results.dumps(result), nl=False)
    else:
        echo(render_result(result, width(), verbose=verbose, blocks=takes_blocks()))
    if path and path != "-":
        file.write_text(results.dumps(result), path)
    if isinstance(result, Stress) and (result.ending, result.verdict) == ("interrupted", "unknown"):
        return INTERRUPTED
    return 0 if result.verdict == "ready" else BROKEN


@click.command(short_help="Check that the GPU computes the right numbers.")
@_shared
@click.option(
    "--only",
    type=click.Choice(OPERATORS),
    metavar="OPERATOR",
    multiple=True,
    help="Such as matmul.",
)
@click.option(
    "--seed", type=click.IntRange(0, 2**32), default=0, metavar="N", help="Of the inputs."
)
@click.option("-v", "--verbose", is_flag=True, help="Show each result's error.")
def verify(only: tuple[str, ...], seed: int, verbose: bool, **shared: Any) -> int:
    """Run each operator forward and backward against a reference, and train two small models.

    \b
    Examples:
      gpumend verify
      gpumend verify --device 1 --only attention -v
    """
    from gpumend.measure.verify import verify

    return measured(lambda choice, _: verify(choice, seed, only), shared, verbose=verbose)


@click.command(short_help="Measure the GPU's speed, or compare two things.")
@_shared
@click.option("--only", "kinds", type=click.Choice(KINDS), multiple=True, help="Measure only this.")
@click.option(
    "--dtype", "dtypes", type=click.Choice(DTYPES), multiple=True, help="Only in this type."
)
@click.option(
    "--size",
    "sizes",
    type=click.IntRange(16, 32768),
    metavar="N",
    multiple=True,
    help="Of the matrices.",
)
@click.option(
    "--seconds", type=options.Seconds(0.1, 60), default=0.6, metavar="S", help="For each figure."
)
@click.option(
    "--tune", is_flag=True, help="Find the best precision, batch size and loader settings."
)
@click.option(
    "--compare",
    nargs=2,
    metavar="A B",
    shell_complete=options.files,
    help="Two environments, or two quoted commands.",
)
@click.option(
    "--metric", metavar="REGEX", help="Compare the number that this matches, not wall time."
)
@click.option(
    "--pairs",
    type=click.IntRange(5, 1000),
    default=30,
    metavar="N",
    show_default=True,
    help="Of runs.",
)
def bench(
    kinds: tuple[str, ...],
    dtypes: tuple[str, ...],
    sizes: tuple[int, ...],
    seconds: float,
    tune: bool,
    compare: tuple[str, str] | None,
    metric: str | None,
    pairs: int,
    **shared: Any,
) -> int:
    """Measure products, bandwidth, convolution and training against the card's peak.

    \b
    Examples:
      gpumend bench -o before.json
      gpumend bench --tune
      gpumend bench --compare ~/envs/old ~/envs/new
      gpumend bench --compare "python a.py" "python b.py" --metric "([0-9.]+) it/s"
    """
    from gpumend.measure.bench import Scope, bench
    from gpumend.measure.compare import compare_two

    if (tune and compare) or (metric and not compare):
        raise InputError("--metric goes with --compare, and --tune does not")
    if any(size % 4 for size in sizes):
        raise InputError("--size must be a multiple of 4")
    scope = Scope(kinds, dtypes, sizes, seconds, tune)
    if compare:
        return measured(
            lambda choice, _: compare_two(*compare, metric, pairs, scope, choice),
            shared,
            timeout=3600,
        )
    return measured(lambda choice, _: bench(choice, scope), shared)


def _duration(context: click.Context, parameter: click.Parameter, text: str) -> float:
    match = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) ?(s|m|min|h)?", text)
    if not match or not float(match[1]):
        raise InputError(f"--duration must be like 90, 10m or 2h, not {text[:40]!r}")
    return float(match[1]) * {"m": 60, "h": 3600}.get((match[2] or "s")[0], 1)


@click.command(short_help="Load the GPU fully, and check every result.")
@_shared
@click.option(
    "--duration",
    default="2m",
    callback=_duration,
    metavar="TIME",
    show_default=True,
    help="Such as 90, 10m or 2h.",
)
@click.option(
    "--memory",
    type=click.IntRange(0, 1 << 22),
    metavar="MIB",
    help="[default: what is free, less headroom]",
)
@click.option(
    "--max-temperature",
    type=click.IntRange(30, 110),
    metavar="C",
    help="[default: 3 below where the card throttles, or 90]",
)
@click.option(
    "-y",
    "--yes",
    is_flag=True,
    help="Do not ask before loading a card that is in use, or has no sensor.",
)
def stress(
    duration: float, memory: int | None, max_temperature: int | None, yes: bool, **shared: Any
) -> int:
    """Run checked matrix products and memory patterns, and watch the sensors. Ctrl-C reports.

    \b
    Example:
      gpumend stress --duration 10m --max-temperature 83
    """
    from gpumend.cli.terminal import Terminal
    from gpumend.measure.stress import StressLoad, stress
    from gpumend.render.results import status_line

    def measure(choice: Any, status: Status) -> Stress:
        def view(seconds: float, states: Sequence[Stressed]) -> None:
            status.show(*(status_line(seconds, state) for state in states), log=True)

        dialog = Terminal(yes, err=True, before=status.show)
        return stress(choice, StressLoad(duration, memory, max_temperature), dialog, view)

    return measured(measure, shared)
