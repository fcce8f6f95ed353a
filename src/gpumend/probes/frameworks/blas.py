"""The kernel files that rocBLAS and hipBLASLt load for each gfx target."""

from __future__ import annotations

import os
import re

from gpumend.model.code import target_order
from gpumend.model.environment import BlasKernels, Framework
from gpumend.probes.frameworks.installation import Installation

_LIBRARIES = {"rocBLAS": "ROCBLAS_TENSILE_LIBPATH", "hipBLASLt": "HIPBLASLT_TENSILE_LIBPATH"}
_TARGET = r"(gfx[0-9]+-(?:[0-9]+-)?generic|gfx[0-9a-f]{3,4})"


def read_blas(installation: Installation, framework: Framework) -> tuple[BlasKernels, ...]:
    found = []
    for title, variable in _LIBRARIES.items():
        name = title.lower()
        library = framework.library(f"lib{name}")
        if library is None or library.path is None:
            continue
        beside = os.path.dirname(installation.reader.realpath(library.path))
        places = [
            place
            for pattern in (f"{name}/library", f"{name}/*/library", "library")
            for place in installation.reader.glob(beside, pattern)
        ]
        chosen = installation.variables.get(variable)
        folder = chosen or next(iter(places), f"{beside}/{name}/library")
        reader = installation.reader.about("device-code" if title == "rocBLAS" else "library-code")
        trial = reader.quietly()
        names = trial.names(folder)
        reader.adopt(trial.gaps)
        if not trial.gaps:
            set_by = variable if chosen else None
            found.append(BlasKernels(title, folder, kernel_targets(names), set_by))
    return tuple(found)


def kernel_targets(names: list[str]) -> tuple[str, ...]:
    # Old releases have one index for all targets, and only the code objects tell them apart.
    shared = any(name in ("TensileLibrary.dat", "TensileLibrary.yaml") for name in names)
    pattern = rf".*{_TARGET}" if shared else rf"(?:TensileLibrary_(?:lazy_)?)?{_TARGET}(?:$|[.-])"
    targets = {match[1] for name in names if (match := re.match(pattern, name))}
    return tuple(sorted(targets, key=target_order))
