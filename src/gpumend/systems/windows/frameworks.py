"""What each framework loads on Windows, in the way that its own start-up code does."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from gpumend import slashes
from gpumend.binaries.dll_loader import file_in
from gpumend.knowledge import cuda_libraries
from gpumend.model.environment import Backend, Extension, Framework
from gpumend.model.versions import release
from gpumend.planner.request import COMPANIONS
from gpumend.probes.variables import program_files
from gpumend.programs.cupy import probe as cupy
from gpumend.programs.jax import probe as jax
from gpumend.programs.onnxruntime import probe as onnxruntime
from gpumend.programs.tensorflow import probe as tensorflow
from gpumend.programs.torch import probe as torch
from gpumend.programs.torch.extensions import identity
from gpumend.systems.windows.linking import DllLinker
from gpumend.zluda.copies import read_staged

_TORCH_KERNELS = ("torch_cuda.dll", "torch_cuda_cu.dll", "torch_hip.dll")


def _torch_folders(linker: DllLinker, framework: Framework) -> list[str]:
    reader, variables = linker.installation.reader.quietly(), linker.installation.variables
    interpreter = linker.installation.site.interpreter
    folders = [f"{framework.path}/lib"]
    folders += [f"{p}/Library/bin" for p in (interpreter.prefix, interpreter.base_prefix)]
    folders += [f"{interpreter.prefix}/bin", *linker.installation.site.glob("_rocm_sdk_*/bin")]
    programs, cuda = program_files(variables), framework.toolkit
    tools = variables.get("NVTOOLSEXT_PATH", f"{programs}/NVIDIA Corporation/NvToolsExt")
    if cuda and not any(reader.glob(folder, "cudart64*.dll") for folder in folders):
        usual = f"{programs}/NVIDIA GPU Computing Toolkit/CUDA/v{cuda}"
        folders.append(f"{variables.get('CUDA_PATH_V' + cuda.replace('.', '_'), usual)}/bin")
    return list(map(slashes.normpath, [*folders, f"{tools}/bin/x64"]))


def _torch(linker: DllLinker, package: str) -> Framework:
    """It loads every DLL in its folder, and falls back on PATH for any that fails."""
    installation, process = linker.installation, linker.process
    framework = torch.describe(installation, package)
    folders = _torch_folders(linker, framework)
    linker.add_folders(folders, "torch's own folders")
    with_path = process.search._replace(path=(*folders, *process.search.path))
    for path in installation.reader.glob(package, "lib/*.dll"):
        if not process.attempt(path, "safe"):
            process.search = with_path
            process.load(path, "standard")
    linker.load(installation.largest(package, "_C.*pyd") or f"{package}/_C.pyd")
    is_for_gpu = framework.backend in ("cuda", "rocm")
    framework = linker.finish(framework)
    return replace(
        framework,
        code=torch.read_code(installation, package, _TORCH_KERNELS) if is_for_gpu else None,
        extensions=tuple(_companions(linker)),
        zluda=read_staged(f"{package}/lib") if framework.backend == "cuda" else None,
    )


def _companions(linker: DllLinker) -> Iterator[Extension]:
    installation = linker.installation
    for top in (top for name in COMPANIONS for top in installation.site.glob(name)[:1]):
        if (main := installation.largest(top, "_C*.pyd", "lib/libtorchaudio*.pyd")) is None:
            continue
        dll = linker.process.fork().load(main, linker.import_mode)
        needed = " ".join(dll.image.needed if dll.image else ()).lower()
        backend: Backend = "cuda" if "cuda" in needed else "rocm" if "hip" in needed else "cpu"
        name, version, requires = identity(installation, top)
        built_with = re.search(r"\+cu([0-9]{2})([0-9])\b", version)
        code = installation.code(main, "extension")
        yield Extension(
            name,
            version,
            main,
            requires=requires,
            backend=backend,
            toolkit=".".join(built_with.groups()) if built_with else None,
            code=(code,) if code and code.groups else (),
        )


def _tensorflow(linker: DllLinker, package: str) -> Framework:
    """Its header has the names of the DLLs right, where build_info.py has them wrong."""
    installation = linker.installation
    core, info, macros = tensorflow.records(installation, package)
    entry = f"{core}/python/_pywrap_tensorflow_internal.pyd"
    linker.load(entry)
    framework = tensorflow.describe(installation, package, core, info, "")
    if framework.backend != "cuda":
        return linker.finish(framework)
    numbers = {
        name: (macros.get(f"TF_{name.upper()}_VERSION") or "").removeprefix("64_")
        for name in ("cuda", "cudart", "cublas", "cufft", "curand", "cusolver", "cusparse", "cudnn")
    }
    cuda, cudnn = numbers.pop("cuda"), numbers.pop("cudnn")
    general = macros.get("TF_CUDA_LIB_VERSION", cuda).removeprefix("64_")
    numbers = {k: v or (cuda if k == "cudart" else general) for k, v in numbers.items()}
    if release(framework.version) >= (2, 4):
        numbers["cublasLt"] = numbers["cublas"]
    if not cuda:
        installation.reader.gap(package, "it does not record its CUDA version")
    for name, number in numbers.items() if cuda else ():
        linker.open(f"{name}64_{number}.dll", "tensorflow")
    if cudnn:
        linker.open_cudnn(cudnn, "tensorflow")
    toolkit = f"{cuda[:-1]}.{cuda[-1]}" if cuda.isdecimal() else None
    framework = replace(framework, toolkit=toolkit, cudnn=cudnn or None)
    return replace(linker.finish(framework), code=installation.code(entry))


def _onnxruntime(linker: DllLinker, package: str) -> Framework:
    installation, capi = linker.installation, f"{package}/capi"
    framework, kind = onnxruntime.describe(installation, package, "onnxruntime_providers_{}.dll")
    linker.load(f"{capi}/onnxruntime_pybind11_state.pyd")
    if kind != "cuda":
        return linker.finish(framework)
    provider = f"{capi}/onnxruntime_providers_cuda.dll"
    dll = linker.open(provider, "onnxruntime", "altered")
    linked = " ".join(dll.image.needed if dll and dll.image else ())
    framework = onnxruntime.with_versions(framework, linked, "cublas64_", "cudnn64_")
    if framework.cudnn:
        linker.open_cudnn(framework.cudnn, os.path.basename(provider))
    return replace(linker.finish(framework), code=installation.code(provider))


def _cupy(linker: DllLinker, package: str) -> Framework:
    installation = linker.installation
    framework = cupy.describe(installation, package, "")
    site, chosen = installation.site, [t.root for t in linker.toolkits if t.selected_by]
    folders = [f"{root}/{below}" for root in chosen for below in ("bin", "bin/x64")]
    linker.add_folders(
        [*folders, f"{package}/.data/lib", *site.glob("cupy*.libs")], "CuPy's folders"
    )
    linker.load(installation.largest(package, "*core/core.*pyd") or f"{package}/_core/core.pyd")
    version, cuda = release(framework.version), release(framework.toolkit)
    wheels = [*site.glob("nvidia/*/bin"), *site.glob("nvidia/*/bin/x86_64")] * (version >= (14,))
    for stem in (*cupy.ESSENTIAL, *cupy.OPTIONAL) if cuda and version >= (13,) else ():
        name = cuda_libraries.dll(stem, cuda[0])
        if name is None:
            continue
        copies = (file_in(folder, name, installation.reader) for folder in wheels)
        if brought := next(filter(None, copies), None):
            linker.process.attempt(brought, "safe")
        if version >= (14,):  # cuda-pathfinder looks on PATH too
            linker.process.attempt(name, "standard")
        linker.open(name, "cupy", "safe", "opened" if stem in cupy.ESSENTIAL else "optional")
    kernels = installation.largest(package, "cuda/cub.*pyd", "cuda/thrust.*pyd")
    return replace(linker.finish(framework), code=installation.code(kernels))


def _jax(linker: DllLinker, package: str) -> Framework:
    return jax.describe(linker.installation, package)


# For each, the file that shows that it is built, and its probe.
PROBES = {
    "torch": (torch.BUILT, _torch),
    "tensorflow": ("../tensorflow*/python/_pywrap_tensorflow*.pyd", _tensorflow),
    "jax": (jax.BUILT, _jax),
    "onnxruntime": (onnxruntime.BUILT, _onnxruntime),
    "cupy": ("*core/core.*pyd", _cupy),
}
