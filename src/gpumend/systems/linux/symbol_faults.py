"""Symbols and symbol versions that would be missing once everything is loaded.

Versions are compared for every library. Resolving every symbol would take longer than the rest
of a check, so that is done only for libraries that may not be the ones the build came with.
"""

from __future__ import annotations

import os
from collections.abc import Iterator

from gpumend.binaries.elf import read_linkage
from gpumend.binaries.loader import Loaded, Process
from gpumend.binaries.symbols import imported_symbols, undefined
from gpumend.knowledge import cuda_libraries
from gpumend.model.environment import SymbolFault
from gpumend.probes.frameworks.installation import Installation

_SHOWN = 5


def symbol_faults(
    installation: Installation, process: Process, displaced: dict[str, str], suspects: set[str]
) -> tuple[SymbolFault, ...]:
    """Finds one fault at most in each provider. `displaced` maps a file to the copy it hides."""
    reader = installation.reader.about("symbols")
    faults: dict[str, SymbolFault] = {}
    for consumer, provider, versions in process.version_failures():
        better = displaced.get(provider.path)
        with reader.guard(provider.path):
            helps = better and set(versions) <= read_linkage(better, reader).versions_defined
            faults.setdefault(
                provider.path, _fault(consumer, provider, versions, better if helps else None)
            )
    if any(failure.unread for failure in process.failures):
        return tuple(faults.values())  # a library that could not be read may define any symbol
    imports: dict[str, list[str]] = {}
    for provider in process.loaded:
        if provider.path not in faults and _suspect(installation, provider, displaced, suspects):
            with reader.guard(provider.path):
                unresolved = _unresolved(process, provider, displaced.get(provider.path), imports)
                if fault := next(unresolved, None):
                    faults[provider.path] = fault
    return tuple(faults.values())


def _suspect(
    installation: Installation, library: Loaded, displaced: dict[str, str], stems: set[str]
) -> bool:
    name = library.linkage.soname or os.path.basename(library.path)
    if library.path in displaced:
        # Where symbols are versioned release by release, the versions have settled it.
        return len(library.linkage.versions_defined) < 4
    if not cuda_libraries.is_cuda_library(name):
        return False
    # cuSPARSE imports names that carry nvJitLink's minor version, which its wheel does not pin.
    if cuda_libraries.stem(name) in {*stems, "libnvJitLink"}:
        return True
    return os.path.dirname(os.path.normpath(library.path)) not in installation.site.library_folders


def _unresolved(
    process: Process, provider: Loaded, better: str | None, imports: dict[str, list[str]]
) -> Iterator[SymbolFault]:
    name = provider.linkage.soname or os.path.basename(provider.path)
    prefix = cuda_libraries.stem(name).removeprefix("lib").replace("cudart", "cuda")
    for consumer in process.loaded:
        if not any(process.get(needed) is provider for needed in consumer.linkage.needed):
            continue
        if consumer.path not in imports:
            imports[consumer.path] = imported_symbols(consumer.path, process.files)
        wanted = set(imports[consumer.path])
        if better:
            wanted -= undefined(wanted, [better], process.files)
        else:
            wanted = {symbol for symbol in wanted if symbol.lstrip("_").startswith(prefix)}
        if missing := undefined(wanted, [provider.path, *_in_scope(process)], process.files):
            yield _fault(consumer, provider, tuple(sorted(missing)), better)


def _in_scope(process: Process) -> Iterator[str]:
    """A second copy of a library, loaded by path, is private to whoever loaded it."""
    for library in process.loaded:
        if not library.linkage.soname or process.get(library.linkage.soname) is library:
            yield library.path


def _fault(
    consumer: Loaded, provider: Loaded, missing: tuple[str, ...], better: str | None
) -> SymbolFault:
    paths = os.path.normpath(consumer.path), os.path.normpath(provider.path)
    return SymbolFault(
        paths[0], missing[:_SHOWN], paths[1], provider.route.via, better, provider.route.found_by
    )
