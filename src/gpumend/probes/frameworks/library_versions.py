"""The release of a cuDNN or cuBLAS library, whose soname gives only the major version."""

from __future__ import annotations

import os
import re

from gpumend.probes.reader import Reader

# The header beside the library in a wheel, and the macros that hold the version.
_HEADERS = {
    "libcudnn": ("cudnn_version.h", ("CUDNN_MAJOR", "CUDNN_MINOR", "CUDNN_PATCHLEVEL")),
    "libcublas": ("cublas_api.h", ("CUBLAS_VER_MAJOR", "CUBLAS_VER_MINOR", "CUBLAS_VER_PATCH")),
}


def read(reader: Reader, path: str, soname: str) -> str | None:
    stem, _, major = soname.partition(".so.")
    if stem not in _HEADERS:
        return None
    real = reader.realpath(path)
    if match := re.search(r"\.so\.([0-9]+\.[0-9.]+)$", real):
        return match[1]
    header, macros = _HEADERS[stem]
    version = _header_version(reader, f"{os.path.dirname(real)}/../include/{header}", macros)
    if version and version.partition(".")[0] == major:
        return version
    return major or None


def cudnn_header_version(reader: Reader, path: str) -> str | None:
    return _header_version(reader, path, _HEADERS["libcudnn"][1])


def _header_version(reader: Reader, path: str, macros: tuple[str, ...]) -> str | None:
    numbers = re.findall(r"#define (\w+)\s+([0-9]+)", reader.quietly().text(path, 1 << 14) or "")
    return ".".join(number for name, number in numbers if name in macros) or None
