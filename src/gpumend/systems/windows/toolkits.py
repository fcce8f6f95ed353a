"""CUDA toolkits and HIP SDKs on Windows."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from gpumend import slashes
from gpumend.model.machine import Toolkit
from gpumend.model.versions import release
from gpumend.probes.reader import Reader
from gpumend.probes.toolkits import read_cuda, with_libraries
from gpumend.probes.variables import program_files, programs


def read_toolkits(reader: Reader, variables: Mapping[str, str]) -> tuple[Toolkit, ...]:
    """Of each kind, the one that is named comes first, and then the newest."""
    found: dict[str, Toolkit] = {}
    for roots, read in ((_cuda_roots, _cuda), (_hip_roots, _hip_sdk)):
        selected = False
        for root, reason in roots(reader, variables):
            root = slashes.normpath(root.strip('"'))
            if root.lower() not in found and (toolkit := read(reader, root)):
                found[root.lower()] = replace(toolkit, selected_by=None if selected else reason)
                selected = selected or reason is not None
    return tuple(found.values())


def _newest_first(reader: Reader, folder: str) -> list[str]:
    names = sorted(reader.names(folder), key=lambda name: release(name.lstrip("v")), reverse=True)
    return [f"{folder}/{name}" for name in names]


def _cuda_roots(reader: Reader, variables: Mapping[str, str]) -> Iterator[tuple[str, str | None]]:
    yield from ((variables[n], n) for n in ("CUDA_HOME", "CUDA_PATH") if variables.get(n))
    for nvcc in programs("nvcc", variables, reader.about("variable"))[:1]:
        yield f"{nvcc}/../..", "PATH"
    usual = f"{program_files(variables)}/NVIDIA GPU Computing Toolkit/CUDA"
    yield from ((root, None) for root in _newest_first(reader, usual))


def _hip_roots(reader: Reader, variables: Mapping[str, str]) -> Iterator[tuple[str, str | None]]:
    if named := variables.get("HIP_PATH"):
        yield named, "HIP_PATH"
    usual = f"{program_files(variables)}/AMD/ROCm"
    yield from ((root, None) for root in _newest_first(reader, usual))


def _numbered(root: str) -> str | None:
    match = re.fullmatch(r"v?([0-9]+\.[0-9.]+)", os.path.basename(root))
    return match[1] if match else None


def _cuda(reader: Reader, root: str) -> Toolkit | None:
    nvcc = f"{root}/bin/nvcc.exe" if reader.exists(f"{root}/bin/nvcc.exe") else None
    toolkit = read_cuda(reader, root, None)
    if toolkit is None and reader.exists(f"{root}/bin") and _numbered(root):
        toolkit = Toolkit("cuda", root, _numbered(root))
    return replace(toolkit, compiler=nvcc, max_gcc=None) if toolkit else None


def _hip_sdk(reader: Reader, root: str) -> Toolkit | None:
    record = reader.fields(f"{root}/bin/.hipVersion", "=")
    recorded = ".".join(filter(None, (record.get(f"HIP_VERSION_{p}") for p in ("MAJOR", "MINOR"))))
    toolkit = with_libraries(reader, Toolkit("rocm", root, recorded or _numbered(root)), "bin")
    return toolkit if toolkit.libraries or reader.exists(f"{root}/bin/hipInfo.exe") else None
