"""Reads JAX, with its GPU plugin or with an older jaxlib that has the GPU code built in."""

from __future__ import annotations

import os
import re
from dataclasses import replace

from gpumend.model.environment import Framework
from gpumend.model.versions import release
from gpumend.probes.frameworks import xla
from gpumend.probes.frameworks.installation import Installation
from gpumend.probes.frameworks.interface import ProgramProbe
from gpumend.probes.frameworks.linker import Linker

_CHECKED_AT_START = ("libcudart", "libcublas", "libcufft", "libcusparse", "libcusolver", "libcupti")
_PRELOAD = "jax's own preloading"


class JaxProbe(ProgramProbe):
    built = "version.py"

    def read(self, linker: Linker, package: str) -> Framework:
        """JAX has no GPU build for Windows, so none of these files is found there."""
        site, framework = linker.installation.site, _describe(linker.installation, package)
        jaxlib = site.distribution("jaxlib")
        if plugins := site.glob("jax_plugins/xla_*/xla_*_plugin.so"):
            binary = plugins[-1]
            flavour = re.search(r"xla_(cuda|rocm)([0-9]*)$", os.path.dirname(binary))
        else:
            binary = next(iter(site.glob("jaxlib/xla_extension.so")), "")
            flavour = re.search(r"\+(cuda|rocm)([0-9]{1,2})", jaxlib.version if jaxlib else "")
            if flavour is None and site.glob("jaxlib/cuda/_solver*.so"):  # conda's has no such mark
                return _read_linked(linker, replace(framework, backend="cuda"), binary)
        if flavour is None or not binary:
            return replace(framework, backend=None) if site.unread else framework
        framework = replace(framework, build_record=binary)
        if flavour[1] == "rocm":
            framework = replace(framework, backend="rocm", toolkit=_rocm_version(flavour[2]))
            return _read_linked(linker, framework, binary)
        return _read_cuda(linker, replace(framework, backend="cuda"), binary, int(flavour[2] or 12))


def _describe(installation: Installation, package: str) -> Framework:
    """Describes it as it is with no plugin."""
    site = installation.site
    distribution, jaxlib = site.distribution("jax"), site.distribution("jaxlib")
    pins = installation.pins(distribution, "jaxlib")
    return replace(
        installation.describe("jax", package, distribution),
        backend="cpu",
        build_record=jaxlib.path if jaxlib else None,
        pins=tuple(str(pin) for pin in pins if pin.name == "jaxlib" and not pin.optional),
    )


def _rocm_version(digits: str) -> str | None:
    """The plugin's name has 60 for ROCm 6.0, and 7 or 10 for a major version alone."""
    if len(digits) == 2 and digits >= "5":
        return ".".join(digits)
    return digits or None


def _read_linked(linker: Linker, framework: Framework, binary: str) -> Framework:
    """Reads a build that links what it needs."""
    linker.supply(binary, linker.installation.site.glob("_rocm_sdk_*/lib"), _PRELOAD)
    linker.load(binary)
    return linker.finish(framework)


def _read_cuda(linker: Linker, framework: Framework, binary: str, major: int) -> Framework:
    installation = linker.installation
    owner = installation.site.distribution(f"jax-cuda{major}-plugin", "jaxlib")
    pins = installation.pins(owner, "nvidia-")
    # The least cuDNN that it asks for is the one that it was built with.
    wanted = " ".join(pin.specifier for pin in pins if "cudnn" in pin.name)
    cudnn = re.search(r">=([0-9]+)\.([0-9]+)", wanted)
    cudnn = cudnn or re.search(r"cudnn([0-9])([0-9]+)", owner.version if owner else "")
    _start_plugin(linker, binary, major, cudnn[1] if cudnn else None)
    roots = _xla_roots(installation, major)
    flag_beats_path = release(framework.version) >= (0, 4, 24)
    framework = replace(
        framework,
        toolkit=str(major),
        cudnn=".".join(cudnn.groups()) if cudnn else None,
        pins=(*framework.pins, *map(str, pins)),
        code=installation.code(binary),
        tools=xla.read_tools(linker, roots, flag_beats_path=flag_beats_path),
    )
    return linker.finish(framework)


def _start_plugin(linker: Linker, binary: str, major: int, cudnn: str | None) -> None:
    site = linker.installation.site
    source = linker.installation.reader.text(f"{os.path.dirname(binary)}/__init__.py") or ""
    for folder, names in re.findall(r'_load\("(\w+)", \[([^\]]*)\]', source):
        for name in re.findall(r'"([\w.]+)"', names):
            linker.preload(site.glob(f"nvidia/{folder}/lib/{name}")[:1], _PRELOAD)
    plugin = linker.load(binary)
    for versions in site.glob(f"jax_cuda{major}_plugin/_versions*.so")[:1]:
        plugin = linker.load(versions) or plugin
    for stem in _CHECKED_AT_START:
        if (soname := linker.cuda_library(stem, major)) and (stem != "libcupti" or major > 11):
            linker.open(soname, plugin)
    if cudnn:
        linker.open(f"libcudnn.so.{cudnn}", plugin)


def _xla_roots(installation: Installation, major: int) -> list[str]:
    roots = list(filter(None, [installation.variables.get("CUDA_ROOT")]))
    for pattern in (f"nvidia/cu{major}", "nvidia/cuda_nvcc", "jaxlib/cuda"):
        roots += installation.site.glob(pattern)
    return [*roots, "/usr/local/cuda", "/opt/cuda", installation.site.interpreter.prefix]


PART = JaxProbe()
