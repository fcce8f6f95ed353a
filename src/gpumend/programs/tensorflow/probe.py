"""TensorFlow, from 0.x on, with tensorflow-rocm."""

from __future__ import annotations

import os
import re
from dataclasses import replace

from gpumend.binaries.loader import Loaded
from gpumend.knowledge import cuda_libraries
from gpumend.model import requirements
from gpumend.model.environment import Backend, Framework, Tool
from gpumend.model.versions import Release, dotted, release
from gpumend.probes.frameworks import xla
from gpumend.probes.frameworks.blas import read_blas
from gpumend.probes.frameworks.context import Context, Installation
from gpumend.probes.frameworks.library_versions import cudnn_header_version
from gpumend.probes.frameworks.linking import Linker

BUILT = "../tensorflow*/python/_pywrap_tensorflow*.so"
_CUDA_HEADERS = (
    "include/third_party/gpus/cuda/cuda_config.h",
    "include/external/local_config_cuda/cuda/cuda/cuda_config.h",
)
_RECORD = "python/platform/build_info.py"
_ROCM_HEADER = "include/external/local_config_rocm/rocm/rocm/rocm_config.h"
_TENSORRT_MAJORS = (10, 8, 7, 6, 5)
_DISTRIBUTIONS = r"(?:intel-)?(?:tensorflow|tf-nightly)(?:-(?:gpu|cpu|cpu-aws|intel|rocm))?"


def records(context: Installation, package: str) -> tuple[str, str, dict[str, str]]:
    """The folder that holds it, the text of build_info.py, and the macros of its CUDA header."""
    # 1.15 to 2.1 keep everything but the entry point in a second package.
    core = f"{package}_core" if context.reader.is_folder(f"{package}_core/python") else package
    info = context.reader.text(f"{core}/{_RECORD}") or ""
    return core, info, _macros(context, core, *_CUDA_HEADERS)


def describe(context: Installation, package: str, core: str, info: str, linked: str) -> Framework:
    """`linked` are the names of the libraries that it links to."""
    backend = _backend(info, linked) if info or linked else None
    preferred = {"rocm": "tensorflow-rocm", "cpu": "tensorflow-cpu"}.get(
        backend or "", "tensorflow"
    )
    distribution = context.site.distribution(
        preferred, "tensorflow", _DISTRIBUTIONS, beside=package
    )
    lines = context.site.requirements(distribution) if distribution else []
    return Framework(
        name="tensorflow",
        version=distribution.version if distribution else "",
        distribution=distribution.name if distribution else "tensorflow",
        path=package,
        backend=backend,
        build_record=f"{core}/{_RECORD}" if info else core,
        pins=tuple(
            str(pin) for pin in map(requirements.parse, lines) if pin.name.startswith("nvidia-")
        ),
    )


def read(context: Context, package: str) -> Framework:
    core, info, macros = records(context, package)
    linker = Linker(context)
    entry = context.largest(
        f"{core}/python", "_pywrap_tensorflow_internal.so", "_pywrap_tensorflow.so"
    )
    module = linker.load(entry or f"{core}/python/_pywrap_tensorflow_internal.so")
    linked = " ".join(name for library in linker.process.loaded for name in library.linkage.needed)
    framework = describe(context, package, core, info, linked if module else "")
    backend = framework.backend
    caller = next((x for x in linker.process.loaded if "libtensorflow_framework" in x.path), module)
    if backend == "cuda":
        framework = _with_cuda(context, framework, core, macros, info, linked)
        _open_cuda(linker, framework, macros, info, caller)
    elif backend == "rocm":
        number = release(_macros(context, core, _ROCM_HEADER).get("TF_ROCM_VERSION"))
        framework = replace(
            framework, toolkit=f"{number[0] // 10000}.{number[0] // 100 % 100}" if number else None
        )
        for name in (
            "rocblas",
            "MIOpen",
            "rocrand",
            *["hipfft"] * (release(framework.version) >= (2, 5)),
        ):
            linker.dlopen(f"lib{name}.so", caller)
    framework = linker.finish(framework)
    if backend not in ("cuda", "rocm"):
        return framework
    kernels = context.largest(core, "libtensorflow_cc.so*", "python/_pywrap_tensorflow*.so")
    return replace(framework, code=context.code(kernels), blas=read_blas(context, framework))


def _macros(context: Installation, core: str, *headers: str) -> dict[str, str]:
    text = next(filter(None, (context.reader.text(f"{core}/{name}") for name in headers)), "")
    return dict(re.findall(r'(?m)^#define (\w+) +"?([^"\n]+?)"?\r?$', text))


def _info(text: str, key: str) -> str | None:
    """A value from build_info.py, which has held assignments, a dict and a list of pairs."""
    match = re.search(rf"""\b{key}['"]?\s*[=:,]\s*['"]?([\w.]+)""", text)
    return match[1] if match else None


def _backend(info: str, linked: str) -> Backend:
    if _info(info, "is_rocm_build") == "True":
        return "rocm"
    return "cuda" if _info(info, "is_cuda_build") == "True" or "libcudart" in linked else "cpu"


def _with_cuda(
    context: Context,
    framework: Framework,
    core: str,
    macros: dict[str, str],
    info: str,
    linked: str,
) -> Framework:
    def version(macro: str, key: str, stem: str) -> str | None:
        soname = re.search(rf"{stem}\.so\.([0-9.]+)", linked)
        recorded = macros.get(macro) or _info(info, key) or _info(info, f"{key}_number")
        return recorded or (soname[1] if soname else None)

    header = f"{core}/include/third_party/gpus/cudnn/include/cudnn_version.h"
    framework = replace(
        framework,
        toolkit=dotted(release(version("TF_CUDA_VERSION", "cuda_version", "libcudart"))[:2])
        or None,
        cudnn=cudnn_header_version(context, header)
        or version("TF_CUDNN_VERSION", "cudnn_version", "libcudnn"),
    )
    return replace(framework, tools=_xla_tools(context, release(framework.version), core, macros))


def _xla_tools(
    context: Context, version: Release, core: str, macros: dict[str, str]
) -> tuple[Tool, ...]:
    if version < (1, 14):
        return ()
    roots = [*filter(None, [macros.get("TF_CUDA_TOOLKIT_PATH")]), "/usr/local/cuda"]
    if version >= (2, 14):
        roots.append(f"{os.path.dirname(core)}/nvidia/cuda_nvcc")
    if version >= (2, 20):
        roots += [
            "/opt/cuda",
            f"{os.path.dirname(core)}/nvidia/cu13",
            context.site.interpreter.prefix,
        ]
    return xla.read_tools(context, roots, flag_beats_path=version >= (2, 16))


def _open_cuda(
    linker: Linker, framework: Framework, macros: dict[str, str], info: str, caller: Loaded | None
) -> None:
    """The libraries without which TensorFlow skips the GPU. Those it links are loaded already."""
    version, cuda = release(framework.version), release(framework.toolkit)
    cudnn = dotted(release(framework.cudnn)[:1])
    if not cuda:
        linker.context.reader.gap(framework.path, "it does not record its CUDA version")
    elif version < (1, 4):
        for name in ("cublas", "cudnn", "cufft", "curand"):
            suffix = (
                ""
                if version < (1,)
                else f".{cudnn or 5}"
                if name == "cudnn"
                else f".{dotted(cuda)}"
            )
            linker.dlopen(f"lib{name}.so{suffix}", caller)
    elif version >= (1, 14):
        names = ["cudart", "cublas", "cufft", "cusolver", "cusparse"]
        names += ["cublasLt"] * (version >= (2, 4)) + ["curand"] * (version < (2, 14))
        for name in names:
            general = "TF_CUDA_VERSION" if name == "cudart" else "TF_CUDA_LIB_VERSION"
            number = macros.get(f"TF_{name.removesuffix('Lt').upper()}_VERSION") or macros.get(
                general
            )
            soname = (
                f"lib{name}.so.{number}" if number else cuda_libraries.soname(f"lib{name}", cuda[0])
            )
            linker.dlopen(soname or f"lib{name}.so.{dotted(cuda)}", caller)
        if cudnn:
            linker.dlopen(f"libcudnn.so.{cudnn}", caller)
    if _info(info, "is_tensorrt_build") == "True":
        # Nothing in the wheel says which TensorRT it wants, so any will count as present.
        names = [f"libnvinfer.so.{major}" for major in _TENSORRT_MAJORS]
        found = next((name for name in names if linker.process.attempt(name, caller)), None)
        linker.dlopen(found or "libnvinfer.so", caller, "optional")
