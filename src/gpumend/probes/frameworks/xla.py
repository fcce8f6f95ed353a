"""ptxas and libdevice, where XLA looks for them when it compiles."""

from __future__ import annotations

import os
import re

from gpumend.model.environment import Tool
from gpumend.probes.frameworks.context import Context
from gpumend.probes.reader import Reader
from gpumend.probes.toolkits import compiler_version, unwrapped
from gpumend.probes.variables import programs

_FILES = {"ptxas": "bin/ptxas", "libdevice": "nvvm/libdevice/libdevice*.bc"}


def read_tools(context: Context, roots: list[str], *, flag_beats_path: bool) -> tuple[Tool, ...]:
    """`roots` are the build's own candidates. XLA reads neither CUDA_HOME nor CUDA_DIR."""
    flag = re.findall(
        r"""--xla_gpu_cuda_data_dir=("[^"]*"|'[^']*'|\S+)""", context.variables.get("XLA_FLAGS", "")
    )
    given = [root.strip("\"'") for root in flag[-1:]]
    roots = list(dict.fromkeys([*given, *roots]))
    others = [toolkit.root for toolkit in context.toolkits if toolkit.kind == "cuda"]
    others += [os.path.dirname(f.rstrip("/")) for f in context.process.search.library_path]
    others += [*context.site.glob("nvidia/cu*"), context.site.interpreter.prefix]

    searched, quiet = context.reader.quietly(), context.reader.quietly()

    def within(places: list[str], name: str, reader: Reader = searched) -> list[str]:
        return [path for root in places for path in reader.glob(root, _FILES[name])]

    on_path = (unwrapped(quiet, path) for path in programs("ptxas", context.variables, quiet))
    assemblers = [*filter(quiet.exists, on_path), *within(roots, "ptxas")]
    if flag_beats_path:
        assemblers = [*within(given, "ptxas"), *assemblers]
    bitcode = [*within(roots, "libdevice"), *filter(quiet.exists, ["./libdevice.10.bc"])]
    tools = []
    for name, paths in (("ptxas", assemblers), ("libdevice", bitcode)):
        path = next(iter(paths), None)
        if path is None and searched.gaps:  # it may be in a place that could not be read
            context.reader.adopt(searched.gaps)
            continue
        is_program = name == "ptxas"
        places = () if path else dict.fromkeys([*others, *context.strays.roots()])
        tools.append(
            Tool(
                name=name,
                path=path,
                version=compiler_version(context.reader.quietly(), path)
                if path and is_program
                else None,
                searched=("PATH", *roots) if is_program else tuple(roots),
                elsewhere=tuple(root for root in places if within([root], name, quiet)),
            )
        )
    return tuple(tools)
