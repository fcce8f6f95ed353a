"""Collects the facts, starting the driver first so that it works while files are read."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping

from gpumend.binaries.loader import Process
from gpumend.binaries.mounts import MOUNTS
from gpumend.model.errors import InputError
from gpumend.model.facts import Facts
from gpumend.model.product import MAX_TIMEOUT
from gpumend.probes.interfaces import Cards, this_system
from gpumend.probes.python.locate import choose
from gpumend.probes.python.settings import read_settings
from gpumend.probes.reader import Reader
from gpumend.systems.linux.search_path import read_search_path
from gpumend.vendors.nvidia.driver import DriverProbe

_MACOS = "macOS has neither CUDA nor ROCm; on an Apple GPU, use PyTorch's 'mps' device"


def collect(
    python: str | None,
    timeout: float,
    waiting: Callable[[str], None],
    variables: Mapping[str, str] | None = None,
) -> Facts:
    """`variables` are those that the examined Python would start with; by default, our own."""
    if sys.platform not in ("linux", "win32"):
        other = "only Linux, WSL and Windows can be examined"
        raise InputError(_MACOS if sys.platform == "darwin" else other)
    if not 0 < timeout <= MAX_TIMEOUT:
        raise InputError(f"--timeout must be more than 0 and at most {MAX_TIMEOUT:g} seconds")
    variables = dict(os.environ if variables is None else variables)
    MOUNTS.begin(timeout, waiting)
    reader = Reader()
    interpreter = choose(reader.about("environment"), python, variables)
    settings = read_settings(reader.about("settings"), interpreter, variables)
    given, variables = variables, settings.variables(variables, None)
    if os.name == "nt":
        from gpumend.systems.windows import probe as on_windows

        return on_windows.survey(reader, variables, interpreter, settings, timeout, waiting)
    search = read_search_path(reader.about("loader"), given)
    process = Process(search, interpreter.path if interpreter else None, reader)
    with_settings = process.fork()
    settings.preload(with_settings, None)
    driver = DriverProbe(reader, with_settings, variables, timeout)
    try:
        from gpumend.systems.linux.probe import survey  # the driver need not wait for this import

        return survey(reader, variables, interpreter, settings, process, driver, waiting)
    finally:
        driver.abandon()


def read_cards() -> Cards:
    """List this machine's cards, with no call to a driver."""
    return this_system().cards(Reader())
