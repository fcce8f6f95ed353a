"""The release of a cuDNN or cuBLAS library, whose soname gives only the major version."""

from __future__ import annotations

import os
import re

from gpumend.binaries.loader import Loaded
from gpumend.probes.frameworks.context import Context

# The header beside the library in a wheel, and the macros that hold the version.
_HEADERS = {
    "libcudnn": ("cudnn_version.h", r"CUDNN_(?:MAJOR|MINOR|PATCHLEVEL)"),
    "libcublas": ("cublas_api.h", r"CUBLAS_VER_(?:MAJOR|MINOR|PATCH)"),
}


def read(context: Context, library: Loaded) -> str | None:
    stem, _, major = (library.linkage.soname or library.name).partition(".so.")
    if stem not in _HEADERS:
        return None
    real = context.reader.realpath(library.path)
    if match := re.search(r"\.so\.([0-9]+\.[0-9.]+)$", real):
        return match[1]
    header, macros = _HEADERS[stem]
    version = header_version(context, f"{os.path.dirname(real)}/../include/{header}", macros)
    return version if version and version.partition(".")[0] == major else major or None


def header_version(context: Context, path: str, macros: str) -> str | None:
    text = context.reader.quietly().text(path, 1 << 14) or ""
    return ".".join(re.findall(rf"#define {macros}\s+([0-9]+)", text)) or None


def cudnn_header_version(context: Context, path: str) -> str | None:
    return header_version(context, path, _HEADERS["libcudnn"][1])
