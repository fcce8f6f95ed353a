"""What a TensorFlow records of its own build."""

from __future__ import annotations

import re
from typing import NamedTuple

from gpumend.probes.reader import Reader

_CUDA_HEADERS = (
    "include/third_party/gpus/cuda/cuda_config.h",
    "include/external/local_config_cuda/cuda/cuda/cuda_config.h",
)


class BuildRecord(NamedTuple):
    core: str  # the folder that holds its code
    path: str  # of build_info.py
    text: str
    macros: dict[str, str]  # of its CUDA header

    def value(self, key: str) -> str | None:
        """Reads build_info.py, which has held assignments, a dict and a list of pairs."""
        match = re.search(rf"""\b{key}['"]?\s*[=:,]\s*['"]?([\w.]+)""", self.text)
        return match[1] if match else None


def read_build_record(reader: Reader, package: str) -> BuildRecord:
    # 1.15 to 2.1 keep everything but the entry point in a second package.
    core = f"{package}_core" if reader.is_folder(f"{package}_core/python") else package
    path = f"{core}/python/platform/build_info.py"
    text = reader.text(path) or ""
    return BuildRecord(core, path, text, read_macros(reader, core, *_CUDA_HEADERS))


def read_macros(reader: Reader, core: str, *headers: str) -> dict[str, str]:
    """Reads the first of these headers that is there."""
    text = next(filter(None, (reader.text(f"{core}/{name}") for name in headers)), "")
    return dict(re.findall(r'(?m)^#define (\w+) +"?([^"\n]+?)"?\r?$', text))
