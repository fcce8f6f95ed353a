"""What `import torch` loads on Linux, in its order, and then what it loads on first use."""

from __future__ import annotations

import os
import re
from dataclasses import replace

from gpumend.binaries.symbols import imported_symbols, undefined
from gpumend.knowledge import cuda_libraries
from gpumend.model.environment import Framework, SymbolFault
from gpumend.model.requirements import Requirement
from gpumend.model.versions import dotted, release
from gpumend.probes.frameworks.blas import read_blas
from gpumend.probes.frameworks.linker import Linker
from gpumend.probes.python.site import Site
from gpumend.programs.torch.extensions import read_extensions

_PRELOAD = "torch's own preloading"
_WHEEL_LIBRARY = r"""["'](\w+)["'][:,] ["'](lib[\w-]+\.so[^"']*)["']"""


def replay(linker: Linker, framework: Framework, pins: list[Requirement]) -> Framework:
    _import(linker, framework)
    framework = linker.finish(framework, _off_pin(linker.installation.site, pins))
    return replace(
        framework,
        blas=read_blas(linker.installation, framework),
        extensions=read_extensions(linker),
        symbol_faults=(*framework.symbol_faults, *_mkl_fault(linker)),
    )


def _import(linker: Linker, framework: Framework) -> None:
    reader, site, package = linker.installation.reader, linker.installation.site, framework.path
    entry = linker.installation.largest(package, "_C.*so")
    if entry is None:
        gone = site.absent_binaries(
            site.distribution("torch", beside=package), r"torch/_C\.[^,/]*so"
        )
        entry = gone[0] if gone else f"{package}/lib/libtorch_python.so"
    if reader.exists(f"{package}/_rocm_init.py"):
        linker.supply(entry, site.glob("_rocm_sdk_*/lib"), _PRELOAD)
    if reader.exists(global_deps := f"{package}/lib/libtorch_global_deps.so"):
        _load_global_deps(linker, framework, global_deps)
    linker.load(entry)
    if reader.exists(linear_algebra := f"{package}/lib/libtorch_cuda_linalg.so"):
        linker.open(linear_algebra, linker.get("libtorch_cuda.so"))
    if framework.backend == "xpu":
        linker.open("libze_loader.so.1")
        linker.open("libze_intel_gpu.so.1")


def _load_global_deps(linker: Linker, framework: Framework, path: str) -> None:
    """Which wheels torch preloads, and when, changes by release, so it is read from its source."""
    source = linker.installation.reader.text(f"{framework.path}/__init__.py") or ""
    source = source[max(0, source.find("def _preload_cuda")) :][:20000]
    if linker.attempt(path):
        after = source.partition("/proc/self/maps")[2].partition("except OSError")[0]
        if not re.search(r"_preload_cuda_deps\((?:required=\w+)?\)", after):
            source = after
    if framework.backend == "cuda":
        major = dotted(release(framework.toolkit)[:1])
        for folder, pattern in re.findall(_WHEEL_LIBRARY, source):
            places = (f"nvidia/{folder}", f"nvidia/cu{major}", folder)
            found = (_glob(linker.installation.site, f"{place}/lib/{pattern}") for place in places)
            linker.preload(next(filter(None, found), [])[:1], _PRELOAD)
    linker.load(path)


def _glob(site: Site, pattern: str) -> list[str]:
    """A dozen of torch's patterns end in a digit, and to compile each of them would be slow."""
    if pattern.endswith("*[0-9]"):
        return [path for path in site.glob(pattern.removesuffix("[0-9]")) if path[-1].isdecimal()]
    return site.glob(pattern)


def _off_pin(site: Site, pins: list[Requirement]) -> list[str]:
    """Lists libraries whose wheel is not the pinned one, or shares a folder with another CUDA's."""
    stems = []
    for pin in pins:
        family = re.sub(r"-cu[0-9]+$", "", pin.name)
        installed = [d for d in site.distributions if d.name.startswith(f"{family}-cu1")]
        if any(f"{d.name}=={d.version}" != str(pin) for d in installed):
            stems += cuda_libraries.stems_in(family.removeprefix("nvidia-"))
    return stems


def _mkl_fault(linker: Linker) -> list[SymbolFault]:
    """Conda's older builds take this symbol from MKL, which stopped exporting it."""
    cpu, symbol = linker.get("libtorch_cpu.so"), "iJIT_NotifyEvent"
    if cpu is None or not any(name.startswith("libmkl") for name in cpu.needed):
        return []
    if linker.has_unread() or linker.lacking():
        return []
    reader = linker.installation.reader.about("symbols")
    with reader.guard(cpu.path):
        is_undefined = undefined([symbol], (library.path for library in linker.loaded()), reader)
        if is_undefined and symbol in imported_symbols(cpu.path, reader):
            return [SymbolFault(os.path.normpath(cpu.path), (symbol,))]
    return []
