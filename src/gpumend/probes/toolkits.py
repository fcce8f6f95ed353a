"""CUDA toolkits and ROCm installs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from gpumend.binaries.elf import Elf
from gpumend.binaries.source import open_source
from gpumend.model.machine import Toolkit
from gpumend.probes.reader import Reader
from gpumend.probes.variables import programs


def read_toolkits(
    reader: Reader, variables: Mapping[str, str], prefix: str | None
) -> tuple[Toolkit, ...]:
    found: dict[str, Toolkit] = {}
    for roots, read in (
        (_cuda_roots(reader, variables, prefix), read_cuda),
        (_rocm_roots(reader, variables), _rocm),
    ):
        selected = False
        for root, reason in roots:
            real = reader.realpath(root)
            if real in found:
                continue
            if not reader.can_enter(root):
                # A build would take the one that is named, whether or not it can be read.
                is_unread = not reader.is_absent(f"{root}/.")
                selected = selected or (is_unread and reason is not None)
                continue
            if toolkit := read(reader, root, None if selected else reason):
                found[real] = toolkit
                selected = selected or reason is not None
    return tuple(found.values())


def _cuda_roots(
    reader: Reader, variables: Mapping[str, str], prefix: str | None
) -> Iterator[tuple[str, str | None]]:
    """Yield the folders in the order that PyTorch's extension builder tries, and then the rest."""
    yield from (
        (variables[name], name) for name in ("CUDA_HOME", "CUDA_PATH") if variables.get(name)
    )
    for nvcc in programs("nvcc", variables, reader.about("variable"))[:1]:
        yield _root(reader, nvcc), "PATH"
        yield _root(reader, unwrapped(reader, nvcc)), "PATH"
    yield "/usr/local/cuda", "default"
    others = [*reader.glob("/usr/local", "cuda-*"), *reader.glob("/opt", "cuda*"), "/usr/lib/cuda"]
    if prefix:
        others.append(prefix)
    yield from ((root, None) for root in others)


def _rocm_roots(reader: Reader, variables: Mapping[str, str]) -> Iterator[tuple[str, str | None]]:
    yield from (
        (variables[name], name) for name in ("ROCM_PATH", "ROCM_HOME") if variables.get(name)
    )
    for hipcc in programs("hipcc", variables, reader.about("variable"))[:1]:
        yield _root(reader, hipcc), "PATH"
    yield "/opt/rocm", "default"
    yield from ((root, None) for root in reader.glob("/opt", "rocm-*"))


def unwrapped(reader: Reader, program: str) -> str:
    """Return the program behind the two-line script that distributions put on PATH."""
    match = re.match(r"(?s)#!.*?\bexec (/\S+)", reader.quietly().text(program, 512) or "")
    return match[1] if match else program


def _root(reader: Reader, program: str) -> str:
    return os.path.dirname(os.path.dirname(reader.realpath(program)))


def _header(reader: Reader, root: str, name: str) -> str:
    paths = [f"{root}/include/{name}", *reader.glob(root, f"targets/*/include/{name}")]
    return next(filter(None, (reader.text(path, 1 << 15) for path in paths)), "")


def _named_version(reader: Reader, root: str) -> str | None:
    match = re.search(r"(?:cuda|rocm)-([0-9]+\.[0-9.]+)$", reader.realpath(root))
    return match[1] if match else None


def read_cuda(reader: Reader, root: str, selected_by: str | None) -> Toolkit | None:
    nvcc = f"{root}/bin/nvcc" if reader.exists(f"{root}/bin/nvcc") else None
    record = reader.text(f"{root}/version.json") or reader.text(f"{root}/version.txt") or ""
    number = re.search(
        r"CUDART_VERSION\s+([0-9]{4,5})", _header(reader, root, "cuda_runtime_api.h")
    )
    if number:
        version: str | None = f"{int(number[1]) // 1000}.{int(number[1]) % 1000 // 10}"
    elif match := re.search(
        r'(?s)(?:"cuda".*?"version"\s*:\s*"|CUDA Version )([0-9]+\.[0-9]+)', record
    ):
        version = match[1]
    else:
        version = _named_version(reader, root)
    if version is None and nvcc:
        version = compiler_version(reader.quietly(), nvcc)
    if version is None:
        return None
    config = _header(reader, root, "crt/host_config.h")
    limit = re.search(r"#if __GNUC__ > ([0-9]{1,2})\b", config)
    return Toolkit("cuda", root, version, nvcc, selected_by, int(limit[1]) if limit else None)


def _rocm(reader: Reader, root: str, selected_by: str | None) -> Toolkit | None:
    hipcc = f"{root}/bin/hipcc" if reader.exists(f"{root}/bin/hipcc") else None
    recorded = (reader.text(f"{root}/.info/version", 64) or "").partition("-")[0]
    version = recorded or _named_version(reader, root)
    toolkit = Toolkit("rocm", root, version, hipcc, selected_by)
    return with_libraries(reader, toolkit, "lib") if version or hipcc else None


def with_libraries(reader: Reader, toolkit: Toolkit, below: str) -> Toolkit:
    """Add which of AMD's libraries the toolkit has in its folder `below`."""
    from gpumend.probes.frameworks.blas import kernel_targets

    folder, quiet = f"{toolkit.root}/{below}", reader.quietly()
    pattern = r"(?:lib)?(amdhip64|rocblas|hipblaslt|rocsparse|miopen)(?:_[0-9]+)?\.(?:dll|so)"
    matches = (re.fullmatch(pattern, name.lower()) for name in quiet.names(folder))
    return replace(
        toolkit,
        libraries=tuple(sorted({match[1] for match in matches if match})),
        blas_targets=kernel_targets(quiet.names(f"{folder}/rocblas/library")),
    )


def compiler_version(reader: Reader, path: str) -> str | None:
    """Read the release that nvcc or ptxas would print from the program's constants."""
    with reader.guard(path), open_source(path, reader) as source:
        for _, constants in Elf(source).sections(".rodata"):
            for offset in range(0, constants.size, 1 << 20):
                chunk = constants.peek(offset, (1 << 20) + 128)
                if match := re.search(rb"compilation tools, release [0-9.]+, V([0-9.]+)", chunk):
                    return match[1].decode()
    return None
