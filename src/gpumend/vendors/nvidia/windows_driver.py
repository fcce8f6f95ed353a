"""Finds the driver's own nvcuda.dll and nvml.dll on Windows, and asks them to start.

No other copy is started, because it belongs to a program or to ZLUDA.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from gpumend.model.driver import DriverApi, DriverLibrary
from gpumend.model.facts import Facts
from gpumend.model.machine import Gpu, KernelModule
from gpumend.model.names import FoundBy, Vendor
from gpumend.probes.interfaces import Examination, Inquiry
from gpumend.probes.library_search import LibrarySearch
from gpumend.probes.reader import Reader
from gpumend.probes.variables import program_files
from gpumend.vendors.nvidia.answers import with_answers
from gpumend.vendors.nvidia.child import Question


class WindowsInquiry(Inquiry):
    """Construction starts the children, so that they work while files are read."""

    def __init__(self, examination: Examination, system32: str) -> None:
        reader, self._waiting = examination.reader, examination.waiting
        older_nvml = f"{program_files(examination.variables)}/NVIDIA Corporation/NVSMI/nvml.dll"
        places = {"cuda": [f"{system32}/nvcuda.dll"], "nvml": [f"{system32}/nvml.dll", older_nvml]}
        variables = _without_dead_shares(reader, examination.variables)
        self._questions: dict[str, Question] = {}
        for api, paths in places.items():
            if path := next(filter(reader.is_file, paths), None):
                self._questions[api] = Question(api, path, examination.timeout, variables)

    def finish(self, facts: Facts, elsewhere: LibrarySearch | None) -> Facts:
        own = (gpu for gpu in facts.gpus if gpu.vendor == Vendor.NVIDIA)
        version = next((gpu.driver_version for gpu in own), None)
        cuda, nvml = self._result("cuda", version), self._result("nvml", version)
        modules = (KernelModule("nvidia", True, version),) if version else ()
        return replace(
            facts,
            gpus=with_answers(_placed(facts.gpus, cuda), cuda, nvml),
            kernel=replace(facts.kernel, modules=modules),
            cuda=cuda,
            nvml=nvml,
        )

    def _result(self, api: str, version: str | None) -> DriverApi:
        question = self._questions.get(api)
        if question is None:
            return DriverApi()
        library = DriverLibrary(
            question.library, "System32", version=version, found_by=FoundBy.SYSTEM_FOLDER
        )
        return DriverApi(library, answer=question.answer(self._waiting))

    def abandon(self) -> None:
        for question in self._questions.values():
            question.abandon()


def _without_dead_shares(reader: Reader, variables: Mapping[str, str]) -> dict[str, str]:
    """Drop the folders on which the child would hang, for which the driver would get the blame."""
    folders = variables.get("PATH", "").split(";")
    return {**variables, "PATH": ";".join(f for f in folders if not reader.hangs(f.strip('"')))}


def _placed(gpus: tuple[Gpu, ...], cuda: DriverApi) -> tuple[Gpu, ...]:
    """Give the driver's address to each card for which the registry has none."""
    free = [d for d in cuda.devices if d.slot and d.slot not in {gpu.slot for gpu in gpus}]
    placed = []
    for gpu in gpus:
        is_unplaced = gpu.vendor == Vendor.NVIDIA and ":" not in gpu.slot
        device = next((d for d in free if is_unplaced and gpu.arch in (d.arch, None)), None)
        free = [other for other in free if other is not device]
        placed.append(replace(gpu, slot=device.slot) if device and device.slot else gpu)
    return tuple(placed)
