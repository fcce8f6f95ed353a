"""How CuPy's builds are named and installed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from gpumend.model.names import Vendor
from gpumend.planner.candidates import Candidate, provider
from gpumend.planner.interfaces import ProgramBuilds


class CuPyBuilds(ProgramBuilds):
    packages = r"cupy-(?:cuda\d+x?|rocm[\d-]+)"
    tracked: Mapping[str, str] = {"cupy-cuda11x": "0", "cupy-cuda12x": "0", "cupy-cuda13x": "0"}
    metadata_package = "cupy-cuda{major}x"
    runs_from_ptx = True

    def shares_libraries(self, candidate: Candidate, chosen: Sequence[Candidate]) -> bool:
        is_cuda = candidate.build.vendor is Vendor.NVIDIA
        return is_cuda and provider(chosen) not in (None, candidate)


PART = CuPyBuilds("cupy", "CuPy")
