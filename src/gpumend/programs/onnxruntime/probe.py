"""ONNX Runtime and its GPU execution providers."""

from __future__ import annotations

import re
from dataclasses import replace

from gpumend.model import requirements
from gpumend.model.environment import Backend, Framework
from gpumend.model.versions import release
from gpumend.probes.frameworks.blas import read_blas
from gpumend.probes.frameworks.context import Context, Installation
from gpumend.probes.frameworks.linking import Linker

BUILT = "capi/onnxruntime_pybind11_state*"
_PROVIDER = "libonnxruntime_providers_{}.so"
_PROVIDERS: dict[str, Backend] = {"cuda": "cuda", "rocm": "rocm", "migraphx": "rocm"}


def describe(context: Installation, package: str, file: str) -> tuple[Framework, str | None]:
    """With the name of its GPU provider. `file` is the pattern of a provider's file name."""
    capi = f"{package}/capi"
    record = f"{capi}/build_and_package_info.py"
    info = dict(re.findall(r"""(?m)^(\w+) *= *['"]([^'"]+)""", context.reader.text(record) or ""))
    providers = {name: f"{capi}/{file.format(name)}" for name in _PROVIDERS}
    kind = next((name for name, path in providers.items() if context.reader.exists(path)), None)
    # The CPU package overwrites the record and the main module, and leaves the provider behind.
    named = info.get("package_name")
    if named == "onnxruntime":
        kind = None
    elif named == "onnxruntime-gpu":
        kind = "cuda"
    names = [re.escape(named)] if named else ["onnxruntime-(?:gpu|rocm|migraphx)"] if kind else []
    distribution = context.site.distribution(*names, "onnxruntime(?:-.*)?", beside=package)
    lines = context.site.requirements(distribution) if distribution else []
    is_unread = context.reader.any_exists(list(providers.values())) is None
    without_provider: Backend | None = None if is_unread else "cpu"
    framework = Framework(
        name="onnxruntime",
        version=info.get("__version__") or (distribution.version if distribution else ""),
        distribution=distribution.name if distribution else "onnxruntime",
        path=package,
        backend=_PROVIDERS[kind] if kind else without_provider,
        toolkit=info.get("cuda_version") or info.get("rocm_version"),
        build_record=record if info else capi,
        pins=tuple(
            str(pin) for pin in map(requirements.parse, lines) if pin.name.startswith("nvidia-")
        ),
    )
    return framework, kind


def with_versions(framework: Framework, linked: str, cuda: str, cudnn: str) -> Framework:
    """`cuda` and `cudnn` match what stands before the major version in a linked library's name."""
    toolkit = re.search(f"{cuda}([0-9]+)", linked)
    pinned = next((pin for pin in framework.pins if "cudnn" in pin), "")
    major = re.search(f"{cudnn}([0-9]+)", linked) or re.search(r"=([0-9]+)", pinned)
    return replace(
        framework,
        toolkit=framework.toolkit or (toolkit[1] if toolkit else None),
        cudnn=major[1] if major else None,
    )


def read(context: Context, package: str) -> Framework:
    capi, linker = f"{package}/capi", Linker(context)
    framework, kind = describe(context, package, _PROVIDER)
    module = linker.load(context.largest(package, BUILT) or f"{capi}/onnxruntime_pybind11_state.so")
    if kind is None:
        return linker.finish(framework)
    path = f"{capi}/{_PROVIDER.format(kind)}"
    provider = linker.dlopen(path, module)
    linked = " ".join(provider.linkage.needed if provider else ())
    if kind == "cuda":
        framework = with_versions(framework, linked, r"libcudart\.so\.", r"libcudnn\.so\.")
        # From 1.28 cuDNN is opened at the first convolution, where it used to be linked.
        if framework.cudnn and release(framework.version) >= (1, 28):
            linker.dlopen(f"libcudnn.so.{framework.cudnn}", provider)
    framework = linker.finish(framework)
    code = context.code(path) if provider and kind != "migraphx" else None
    return replace(framework, code=code, blas=read_blas(context, framework))
