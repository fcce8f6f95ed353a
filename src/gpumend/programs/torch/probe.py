"""PyTorch."""

from __future__ import annotations

import os
import re
from dataclasses import replace

from gpumend.binaries.symbols import imported_symbols, undefined
from gpumend.knowledge import cuda_libraries
from gpumend.model import requirements
from gpumend.model.code import CodeGroup, DeviceCode
from gpumend.model.environment import Backend, Framework, SymbolFault
from gpumend.model.versions import dotted, release
from gpumend.probes.frameworks.blas import read_blas
from gpumend.probes.frameworks.context import Context, Installation
from gpumend.probes.frameworks.linking import Linker
from gpumend.programs.torch.extensions import read_extensions

BUILT = "version.py"
_PRELOAD = "torch's own preloading"
_WHEEL_LIBRARY = r"""["'](\w+)["'][:,] ["'](lib[\w-]+\.so[^"']*)["']"""
# Older releases split or named their GPU library differently.
_KERNELS = ("libtorch_cuda.so", "libtorch_cuda_cu.so", "libtorch_hip.so", "libcaffe2_gpu.so")


def _pins(context: Installation, package: str) -> list[requirements.Requirement]:
    distribution = context.site.distribution("torch", beside=package)
    lines = context.site.requirements(distribution) if distribution else []
    pins = map(requirements.parse, lines)
    return [pin for pin in pins if pin.name.startswith(("nvidia-", "cuda-t"))]


def describe(context: Installation, package: str) -> Framework:
    """From its records alone."""
    record = f"{package}/version.py"
    text = context.reader.text(record)
    values = dict(re.findall(r"""(?m)^(\w+)[^=\n]*= *['"]([^'"\n]+)['"]""", text or ""))
    distribution = context.site.distribution("torch", beside=package)
    pins = _pins(context, package)
    cudnn = next((pin.specifier.lstrip("=") for pin in pins if "cudnn" in pin.name), None)
    backend = _backend(context, package, values) if text else None
    return Framework(
        name="torch",
        version=values.get("__version__") or (distribution.version if distribution else ""),
        distribution="torch",
        path=package,
        backend=backend,
        toolkit=values.get("cuda")
        or dotted(release(values.get("rocm") or values.get("hip"))[:2])
        or None,
        cudnn=dotted(release(cudnn)[:3]) or None,
        build_record=record,
        pins=tuple(map(str, pins)),
    )


def read(context: Context, package: str) -> Framework:
    framework, linker = describe(context, package), Linker(context)
    _import(linker, framework)
    framework = linker.finish(framework, _off_pin(context, _pins(context, package)))
    return replace(
        framework,
        code=read_code(context, package, _KERNELS)
        if framework.backend in ("cuda", "rocm")
        else None,
        blas=read_blas(context, framework),
        extensions=read_extensions(context, linker.process),
        symbol_faults=(*framework.symbol_faults, *_mkl_fault(linker)),
    )


def _backend(context: Installation, package: str, values: dict[str, str]) -> Backend:
    if "hip" in values:
        return "rocm"
    if "cuda" in values:
        return "cuda"
    return (
        "xpu"
        if context.reader.exists(f"{package}/lib/libtorch_xpu.so") or "xpu" in values
        else "cpu"
    )


def _import(linker: Linker, framework: Framework) -> None:
    """What `import torch` loads, in its order, then what it loads on first use."""
    context, package = linker.context, framework.path
    entry = context.largest(package, "_C.*so")
    if entry is None:
        distribution = context.site.distribution("torch", beside=package)
        gone = context.site.absent_binaries(distribution, r"torch/_C\.[^,/]*so")
        entry = gone[0] if gone else f"{package}/lib/libtorch_python.so"
    if context.reader.exists(f"{package}/_rocm_init.py"):
        linker.preload_lacking(entry, context.site.glob("_rocm_sdk_*/lib"), _PRELOAD)
    if context.reader.exists(global_deps := f"{package}/lib/libtorch_global_deps.so"):
        _load_global_deps(linker, framework, global_deps)
    linker.load(entry)
    if context.reader.exists(f"{package}/lib/libtorch_cuda_linalg.so"):
        linker.dlopen(
            f"{package}/lib/libtorch_cuda_linalg.so", linker.process.get("libtorch_cuda.so")
        )
    if framework.backend == "xpu":
        for name in ("libze_loader.so.1", "libze_intel_gpu.so.1"):
            linker.dlopen(name, None)


def _load_global_deps(linker: Linker, framework: Framework, path: str) -> None:
    """Which wheels torch preloads, and when, changes by release, so it is read from its source."""
    source = linker.context.reader.text(f"{framework.path}/__init__.py") or ""
    source = source[max(0, source.find("def _preload_cuda")) :][:20000]
    wanted = re.findall(_WHEEL_LIBRARY, source)
    if linker.process.attempt(path):
        after = source.partition("/proc/self/maps")[2].partition("except OSError")[0]
        if not re.search(r"_preload_cuda_deps\((?:required=\w+)?\)", after):
            wanted = re.findall(_WHEEL_LIBRARY, after)
    major = dotted(release(framework.toolkit)[:1])
    for folder, pattern in wanted if framework.backend == "cuda" else ():
        places = (f"nvidia/{folder}", f"nvidia/cu{major}", folder)
        found = (linker.context.site.glob(f"{place}/lib/{pattern}") for place in places)
        linker.preload(next(filter(None, found), [])[:1], _PRELOAD)
    linker.load(path)


def _off_pin(context: Context, pins: list[requirements.Requirement]) -> list[str]:
    """Libraries whose wheel is not the pinned one, or shares its folder with another CUDA's."""
    stems = []
    for pin in pins:
        family = re.sub(r"-cu[0-9]+$", "", pin.name)
        installed = [d for d in context.site.distributions if d.name.startswith(f"{family}-cu1")]
        if any(f"{d.name}=={d.version}" != str(pin) for d in installed):
            stems += cuda_libraries.stems_in(family.removeprefix("nvidia-"))
    return stems


def read_code(context: Installation, package: str, files: tuple[str, ...]) -> DeviceCode | None:
    path = context.largest(f"{package}/lib", *files) or context.largest(package, "lib/libtorch.so")
    code = context.code(path)
    if code is None or code.groups:
        return code
    # AMD's own wheels keep their kernels outside the library, in a package for each target.
    names = [d.name for d in context.site.distributions if d.name.startswith("amd-torch-device")]
    names += map(os.path.basename, context.reader.glob(package, ".kpack/*.kpack"))
    targets = sorted(set(re.findall(r"gfx[0-9a-f]{3,4}\b", " ".join(names))))
    if targets:
        return DeviceCode(code.path, (CodeGroup(tuple(targets), 1),))
    context.reader.about("device-code").gap(code.path, "no GPU code was found in it")
    return None


def _mkl_fault(linker: Linker) -> list[SymbolFault]:
    """Conda's older builds take this symbol from MKL, which stopped exporting it."""
    cpu, symbol = linker.process.get("libtorch_cpu.so"), "iJIT_NotifyEvent"
    if cpu and any(name.startswith("libmkl") for name in cpu.linkage.needed):
        reader = linker.context.reader.about("symbols")
        with reader.guard(cpu.path):
            everything = [library.path for library in linker.process.loaded]
            if not linker.process.failures and undefined([symbol], everything, reader):
                wanted = symbol in imported_symbols(cpu.path, reader)
                return [SymbolFault(os.path.normpath(cpu.path), (symbol,))] if wanted else []
    return []
