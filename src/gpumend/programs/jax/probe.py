"""JAX, with its GPU plugin or with an older jaxlib that has the GPU code built in."""

from __future__ import annotations

import os
import re
from dataclasses import replace

from gpumend.knowledge import cuda_libraries
from gpumend.model import requirements
from gpumend.model.environment import Framework
from gpumend.model.versions import release
from gpumend.probes.frameworks import xla
from gpumend.probes.frameworks.context import Context, Installation
from gpumend.probes.frameworks.linking import Linker

BUILT = "version.py"
_CHECKED_AT_START = ("libcudart", "libcublas", "libcufft", "libcusparse", "libcusolver", "libcupti")


def describe(context: Installation, package: str) -> Framework:
    """As it is with no plugin."""
    site = context.site
    distribution, jaxlib = site.distribution("jax"), site.distribution("jaxlib")
    lines = site.requirements(distribution) if distribution else []
    return Framework(
        name="jax",
        version=distribution.version if distribution else "",
        distribution="jax",
        path=package,
        backend="cpu",
        build_record=jaxlib.path if jaxlib else None,
        pins=tuple(
            str(pin)
            for pin in map(requirements.parse, lines)
            if pin.name == "jaxlib" and not pin.optional
        ),
    )


def read(context: Context, package: str) -> Framework:
    site, framework = context.site, describe(context, package)
    jaxlib = site.distribution("jaxlib")
    if plugins := site.glob("jax_plugins/xla_*/xla_*_plugin.so"):
        binary = plugins[-1]
        flavour = re.search(r"xla_(cuda|rocm)([0-9]*)$", os.path.dirname(binary))
    else:
        binary = next(iter(site.glob("jaxlib/xla_extension.so")), "")
        flavour = re.search(r"\+(cuda|rocm)([0-9]{1,2})", jaxlib.version if jaxlib else "")
        if flavour is None and site.glob("jaxlib/cuda/_solver*.so"):  # conda's has no such mark
            return replace(_plain(context, framework, binary), backend="cuda")
    if flavour is None or not binary:
        return replace(framework, backend=None) if site.unread else framework
    framework = replace(framework, build_record=binary)
    if flavour[1] == "rocm":
        toolkit = flavour[2] if len(flavour[2]) != 2 or flavour[2] < "5" else ".".join(flavour[2])
        return replace(_plain(context, framework, binary), backend="rocm", toolkit=toolkit or None)
    return _cuda(context, replace(framework, backend="cuda"), binary, int(flavour[2] or 12))


def _plain(context: Context, framework: Framework, binary: str) -> Framework:
    """A build that links what it needs."""
    linker = Linker(context)
    linker.preload_lacking(binary, context.site.glob("_rocm_sdk_*/lib"), "jax's own preloading")
    linker.load(binary)
    return linker.finish(framework)


def _cuda(context: Context, framework: Framework, binary: str, major: int) -> Framework:
    site = context.site
    owner = site.distribution(f"jax-cuda{major}-plugin", "jaxlib")
    lines = site.requirements(owner) if owner else []
    pins = [pin for pin in map(requirements.parse, lines) if pin.name.startswith("nvidia-")]
    # The least cuDNN that it asks for is the one that it was built with.
    wanted = " ".join(pin.specifier for pin in pins if "cudnn" in pin.name)
    built = re.search(r">=([0-9]+)\.([0-9]+)", wanted)
    built = built or re.search(r"cudnn([0-9])([0-9]+)", owner.version if owner else "")
    linker = Linker(context)
    source = context.reader.text(f"{os.path.dirname(binary)}/__init__.py") or ""
    for folder, names in re.findall(r'_load\("(\w+)", \[([^\]]*)\]', source):
        for name in re.findall(r'"([\w.]+)"', names):
            linker.preload(site.glob(f"nvidia/{folder}/lib/{name}")[:1], "jax's own preloading")
    plugin = linker.load(binary)
    for versions in site.glob(f"jax_cuda{major}_plugin/_versions*.so")[:1]:
        plugin = linker.load(versions) or plugin
    for stem in _CHECKED_AT_START:
        if (soname := cuda_libraries.soname(stem, major)) and (stem != "libcupti" or major > 11):
            linker.dlopen(soname, plugin)
    if built:
        linker.dlopen(f"libcudnn.so.{built[1]}", plugin)
    roots = [*filter(None, [context.variables.get("CUDA_ROOT")])]
    roots += [
        *site.glob(f"nvidia/cu{major}"),
        *site.glob("nvidia/cuda_nvcc"),
        *site.glob("jaxlib/cuda"),
    ]
    roots += ["/usr/local/cuda", "/opt/cuda", site.interpreter.prefix]
    framework = replace(
        framework,
        toolkit=str(major),
        cudnn=".".join(built.groups()) if built else None,
        pins=(*framework.pins, *map(str, pins)),
        code=context.code(binary),
        tools=xla.read_tools(
            context, roots, flag_beats_path=release(framework.version) >= (0, 4, 24)
        ),
    )
    return linker.finish(framework)
