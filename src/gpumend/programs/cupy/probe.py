"""CuPy."""

from __future__ import annotations

import re
from dataclasses import replace

from gpumend.knowledge import cuda_libraries
from gpumend.model.environment import Framework
from gpumend.model.versions import dotted, release
from gpumend.probes.frameworks.blas import read_blas
from gpumend.probes.frameworks.context import Context, Installation
from gpumend.probes.frameworks.linking import Linker

BUILT = "*core/core.*so"
# Without NVRTC no kernel runs, and without cuBLAS no matrix product. The rest serve one module.
ESSENTIAL = ("libnvrtc", "libcublas")
OPTIONAL = ("libcurand", "libcufft", "libcusolver", "libcusparse")
_PATHFINDER = "cuda-pathfinder"


def describe(context: Installation, package: str, linked: str) -> Framework:
    """`linked` are the names of the libraries that it links to."""
    record = f"{package}/.data/_wheel.json"
    built = re.search(r'"cuda":\s*"([0-9.]+)', context.reader.text(record) or "")
    own = f"cupy-cuda{built[1].replace('.', '')}.*" if built else "cupy"
    distribution = context.site.distribution(
        own, "(?:amd-)?cupy(?:-(?:cuda|rocm).*)?", beside=package
    )
    is_rocm = "libamdhip" in linked
    soname = re.search(r"lib(?:cudart|amdhip64)\.so\.([0-9]+)", linked)
    return Framework(
        name="cupy",
        version=distribution.version if distribution else "",
        distribution=distribution.name if distribution else "cupy",
        path=package,
        backend="rocm" if is_rocm else "cuda",
        toolkit=dotted(release(built[1] if built else soname[1] if soname else "")) or None,
        build_record=record if built else None,
    )


def read(context: Context, package: str) -> Framework:
    linker = Linker(context)
    core = linker.load(context.largest(package, BUILT) or f"{package}/_core/core.so")
    runtime = context.largest(f"{package}_backends", "cuda/api/runtime.*so")
    loaded = linker.load(runtime) if runtime else None
    linked = " ".join(name for x in (core, loaded) if x for name in x.linkage.needed)
    framework = describe(context, package, linked)
    version, cuda = release(framework.version), release(framework.toolkit)
    if (
        framework.backend == "cuda" and cuda and version >= (13,)
    ):  # before that, the core links them all
        for stem in (*ESSENTIAL, *OPTIONAL):
            if name := cuda_libraries.soname(stem, cuda[0]):
                if version >= (14,):
                    _pathfinder(linker, name)
                linker.dlopen(name, core, "opened" if stem in ESSENTIAL else "optional")
    framework = linker.finish(framework)
    code = context.code(context.largest(package, "cuda/cub.*so", "cuda/thrust.*so"))
    return replace(framework, code=code, blas=read_blas(context, framework))


def _pathfinder(linker: Linker, soname: str) -> None:
    """Wheels, then the conda environment, then the loader's own search, then CUDA_PATH."""
    context = linker.context

    def below(*variables: str) -> list[str]:
        roots = filter(None, map(context.variables.get, variables))
        reader = context.reader.about("toolkit")
        return [path for root in roots for path in reader.glob(root, f"lib*/{soname}")]

    early = [*context.site.glob(f"nvidia/*/lib/{soname}"), *below("CONDA_PREFIX")]
    linker.preload(early[:1], _PATHFINDER)
    if not linker.process.attempt(soname):
        linker.preload(below("CUDA_PATH", "CUDA_HOME")[:1], _PATHFINDER)
