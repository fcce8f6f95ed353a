"""ptxas and libdevice, where XLA looks for them when it compiles."""

from __future__ import annotations

import os
import re

from gpumend.model.environment import Tool
from gpumend.probes.frameworks.linker import Linker
from gpumend.probes.reader import Reader
from gpumend.probes.toolkits import compiler_version, unwrapped
from gpumend.probes.variables import programs

_FILES = {"ptxas": "bin/ptxas", "libdevice": "nvvm/libdevice/libdevice*.bc"}
_FLAG = r"""--xla_gpu_cuda_data_dir=("[^"]*"|'[^']*'|\S+)"""


def read_tools(linker: Linker, roots: list[str], *, flag_beats_path: bool) -> tuple[Tool, ...]:
    """`roots` are the build's own candidates. XLA reads neither CUDA_HOME nor CUDA_DIR."""
    reader, variables = linker.installation.reader, linker.installation.variables
    given = [root.strip("\"'") for root in re.findall(_FLAG, variables.get("XLA_FLAGS", ""))[-1:]]
    roots = list(dict.fromkeys([*given, *roots]))
    searched, quiet = reader.quietly(), reader.quietly()
    on_path = (unwrapped(quiet, path) for path in programs("ptxas", variables, quiet))
    assemblers = [*filter(quiet.exists, on_path), *_within(searched, roots, "ptxas")]
    if flag_beats_path:
        assemblers = [*_within(searched, given, "ptxas"), *assemblers]
    bitcode = _within(searched, roots, "libdevice")
    bitcode += filter(quiet.exists, ["./libdevice.10.bc"])
    tools = []
    for name, paths, places in (
        ("ptxas", assemblers, ("PATH", *roots)),
        ("libdevice", bitcode, tuple(roots)),
    ):
        if paths:
            version = compiler_version(quiet, paths[0]) if name == "ptxas" else None
            tools.append(Tool(name, paths[0], version, places))
        elif searched.gaps:  # it may be in a place that could not be read
            reader.adopt(searched.gaps)
        else:
            elsewhere = (root for root in _other_roots(linker) if _within(quiet, [root], name))
            tools.append(Tool(name, searched=places, elsewhere=tuple(elsewhere)))
    return tuple(tools)


def _within(reader: Reader, roots: list[str], name: str) -> list[str]:
    return [path for root in roots for path in reader.glob(root, _FILES[name])]


def _other_roots(linker: Linker) -> list[str]:
    site = linker.installation.site
    roots = [toolkit.root for toolkit in linker.installation.toolkits if toolkit.kind == "cuda"]
    roots += [os.path.dirname(folder.rstrip("/")) for folder in linker.search_folders()]
    roots += [*site.glob("nvidia/cu*"), site.interpreter.prefix, *linker.other_roots()]
    return list(dict.fromkeys(roots))
