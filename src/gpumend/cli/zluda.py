"""`zluda` and its commands."""

from __future__ import annotations

from typing import Any

import click

from gpumend.cli import options
from gpumend.cli.measurement import measured
from gpumend.cli.output import BROKEN, waiting
from gpumend.cli.status import Status
from gpumend.cli.terminal import Terminal
from gpumend.model.facts import Facts
from gpumend.model.product import TIMEOUT


def _facts() -> Facts:
    from gpumend.probes.collect import collect

    return collect(None, TIMEOUT, waiting)


@click.group(short_help="Run CUDA programs on an AMD card.")
def zluda() -> None:
    """ZLUDA runs a part of CUDA on Radeons. A ROCm build, if any, serves better.

    \b
    Example:
      gpumend inspect --zluda app.exe
      gpumend zluda install
      gpumend zluda check
      gpumend run --zluda -- app.exe
    """


@zluda.command(short_help="Download ZLUDA, check its hash, and unpack it.")
@click.option("--libtorch", is_flag=True, help="Install LibTorch too (2.5 GiB).")
@click.option(
    "--runtime", metavar="ID", help="Another pinned release, or the name for an --archive."
)
@click.option(
    "--archive", metavar="FILE|URL", shell_complete=options.files, help="Take ZLUDA from here."
)
@click.option("--sha256", metavar="HASH", help="Of that archive.")
@click.option(
    "--libtorch-archive",
    metavar="FILE|URL",
    shell_complete=options.files,
    help="Take LibTorch from here.",
)
@click.option("--libtorch-sha256", metavar="HASH", help="Of that archive.")
@options.yes
def install(
    libtorch: bool,
    runtime: str | None,
    archive: str | None,
    sha256: str | None,
    libtorch_archive: str | None,
    libtorch_sha256: str | None,
    yes: bool,
) -> int:
    """Install a pinned ZLUDA for this user, and say what else it needs here.

    \b
    Examples:
      gpumend zluda install --libtorch
      gpumend zluda install --archive zluda.zip --sha256 HASH --runtime nightly
    """
    from gpumend.repair.zluda import install as zluda_install

    archives = [zluda_install.archive_for("zluda", runtime, archive, sha256)]
    if libtorch or libtorch_archive or libtorch_sha256:
        archives.append(
            zluda_install.archive_for("libtorch", None, libtorch_archive, libtorch_sha256)
        )
    with Status() as status:
        dialog = Terminal(yes, before=status.show)
        zluda_install.warn(_facts(), dialog)
        done = zluda_install.install(archives, dialog, lambda line: status.show(line, log=True))
    return 0 if done else BROKEN


def _needs_no_staging(dialog: Terminal) -> bool:
    from gpumend.repair.zluda.runtimes import PLATFORM

    if PLATFORM.can_stage:
        return False
    dialog.say("On Linux nothing is staged: gpumend run --zluda -- PROGRAM is all that it takes.")
    return True


@zluda.command(short_help="Put ZLUDA's DLLs beside a program, or into a torch environment.")
@click.argument("program", shell_complete=options.files)
@options.runtime
@options.yes
def stage(program: str, runtime: str | None, yes: bool) -> int:
    """Put ZLUDA's DLLs beside PROGRAM, or into the torch of an environment. Old ones are kept.

    \b
    Examples:
      gpumend zluda stage app.exe
      gpumend zluda stage .venv
    """
    from gpumend.repair.zluda import install as zluda_install
    from gpumend.repair.zluda import runtimes
    from gpumend.repair.zluda import stage as zluda_stage
    from gpumend.zluda.machine import amd_side
    from gpumend.zluda.rules import faulty_paths

    if _needs_no_staging(dialog := Terminal(yes)):
        return 0
    chosen, facts = runtimes.choose(runtime), _facts()
    zluda_install.warn(facts, dialog)
    is_staged = zluda_stage.stage(program, chosen, faulty_paths(amd_side(facts)), dialog)
    return 0 if is_staged else BROKEN


@zluda.command(short_help="Put a staged folder back as it was.")
@click.argument("program", shell_complete=options.files)
@options.yes
def unstage(program: str, yes: bool) -> int:
    """Restore the folder of PROGRAM, byte for byte.

    \b
    Example:
      gpumend zluda unstage app.exe
    """
    from gpumend.repair.zluda.stage import unstage

    dialog = Terminal(yes)
    return 0 if _needs_no_staging(dialog) or unstage(program, dialog) else BROKEN


@zluda.command(short_help="Have each CUDA library compute something, and check the numbers.")
@options.runtime
@click.option(
    "--timeout",
    type=options.Seconds(0.1, 86400),
    metavar="SECONDS",
    help="For each library. [default: 180]",
)
@options.output
@options.as_json
def check(**shared: Any) -> int:
    """Have the driver, cuBLAS, cuBLASLt, cuSPARSE, cuFFT, cuDNN and LibTorch compute on ZLUDA.

    \b
    Example:
      gpumend zluda check --runtime v7-preview.10
    """
    from gpumend.measure.zluda_check import check

    return measured(lambda choice, _: check(choice), {**shared, "zluda": True}, timeout=180)
