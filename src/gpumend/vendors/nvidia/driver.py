"""Finds libcuda and NVML on Linux as the examined Python would, and asks them to start."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from gpumend.binaries.loader import Process
from gpumend.binaries.route import NO_ROUTE, Route
from gpumend.model.driver import DriverApi, DriverKind, DriverLibrary
from gpumend.model.facts import Facts
from gpumend.model.machine import Gpu
from gpumend.model.names import Vendor
from gpumend.probes.interfaces import Examination, Inquiry
from gpumend.probes.reader import Reader, note_unread
from gpumend.vendors.nvidia.answers import with_answers, with_holders
from gpumend.vendors.nvidia.child import Question
from gpumend.vendors.nvidia.on_demand import Startup, loads_on_demand, read_startup

if TYPE_CHECKING:
    from gpumend.probes.library_search import LibrarySearch

_SONAMES = {"cuda": "libcuda.so.1", "nvml": "libnvidia-ml.so.1"}
_STUB = 34  # CUDA_ERROR_STUB_LIBRARY


class LinuxInquiry(Inquiry):
    """Construction starts the children, so that they work while files are read."""

    def __init__(self, examination: Examination, process: Process) -> None:
        self._reader, self._waiting, self._process = (
            examination.reader,
            examination.waiting,
            process,
        )
        self._unread: dict[str, tuple[str, ...]] = {}
        self._libraries = {api: self._chosen(soname) for api, soname in _SONAMES.items()}
        self._questions: dict[str, Question] = {}
        startup = Startup()
        if self._reader.is_live and any(self._libraries.values()):
            startup = read_startup(self._reader)
        self._awaited = {"cuda": startup.cuda, "nvml": startup.nvml}
        for api, library in self._libraries.items():
            if self._reader.is_live and library and not library.defect and not self._awaited[api]:
                variables = _without_dead_mounts(self._reader, examination.variables)
                self._questions[api] = Question(
                    api, library.path, examination.timeout, variables, confined=not startup.complete
                )

    def finish(self, facts: Facts, elsewhere: LibrarySearch | None) -> Facts:
        is_expected = bool(facts.host.wsl) or _has_card(facts.gpus)
        if not is_expected:
            elsewhere = None
        cuda, nvml = self._result("cuda", elsewhere), self._result("nvml", elsewhere)
        if is_expected:
            self._note_gaps(cuda)
        gpus = tuple(with_holders(gpu, nvml) for gpu in with_answers(facts.gpus, cuda, nvml))
        on_demand = _has_card(gpus) and loads_on_demand(self._reader)
        kernel = replace(facts.kernel, loads_on_demand=on_demand)
        return replace(facts, gpus=gpus, kernel=kernel, cuda=cuda, nvml=nvml)

    def _chosen(self, soname: str) -> DriverLibrary | None:
        process = self._process.fork()
        if loaded := process.open(soname):
            return _describe(self._reader, loaded.path, loaded.route)
        failure = process.failures[-1]
        self._unread[soname] = failure.unread
        if not failure.path:
            return None
        route = failure.route
        return DriverLibrary(
            failure.path, route.via, found_by=route.found_by, defect=failure.reason
        )

    def _result(self, api: str, elsewhere: LibrarySearch | None) -> DriverApi:
        """`elsewhere` widens the search for other copies, which matter only if this one fails."""
        library, question = self._libraries[api], self._questions.get(api)
        answer = question.answer(self._waiting) if question else None
        if library and answer and api == "cuda" and answer.status == _STUB:
            library = replace(library, kind="stub")
        working = answer is not None and answer.status == 0
        others = {self._reader.realpath(library.path): library} if library else {}
        for other in self._copies(_SONAMES[api], None if working else elsewhere):
            others.setdefault(self._reader.realpath(other.path), other)
        awaits = self._awaited[api] if library else None
        rest = tuple(other for other in others.values() if other is not library)
        return DriverApi(library, rest, answer, awaits)

    def _note_gaps(self, cuda: DriverApi) -> None:
        unread = self._unread.get(_SONAMES["cuda"], ())
        note_unread(self._reader.about("driver-library"), self._process.unread, unread)
        if cuda.awaits == "nodes":
            reason = "that would make device nodes"
        elif cuda.awaits:
            reason = f"that would load the {cuda.awaits} module"
        elif cuda.library and not self._reader.is_live:
            reason = "it is not the running machine's"
        else:
            return
        self._reader.about("driver-start").gap(
            "the driver", f"it was not started, because {reason}"
        )

    def _copies(self, soname: str, elsewhere: LibrarySearch | None) -> Iterator[DriverLibrary]:
        for path, route in self._process.places(soname, self._process.executable):
            if self._reader.quietly().exists(path):
                yield _describe(self._reader, path, route)
        if elsewhere:
            for path in elsewhere.copies(soname):
                yield _describe(self._reader, path, NO_ROUTE)

    def abandon(self) -> None:
        for question in self._questions.values():
            question.abandon()


def _has_card(gpus: tuple[Gpu, ...]) -> bool:
    return any(gpu.vendor == Vendor.NVIDIA for gpu in gpus)


def _without_dead_mounts(reader: Reader, variables: Mapping[str, str]) -> dict[str, str]:
    """Drop the paths on which the child would hang, for which the driver would get the blame."""
    kept = dict(variables)
    for name, separators in (("LD_LIBRARY_PATH", "[:;]"), ("LD_PRELOAD", "[: ]")):
        entries = re.split(separators, kept[name]) if kept.get(name) else []
        alive = [entry for entry in entries if not reader.hangs(entry or ".")]
        if alive != entries:
            kept[name] = ":".join(alive)
    for name in ("HOME", "CUDA_CACHE_PATH", "CUDA_MPS_PIPE_DIRECTORY"):
        if kept.get(name) and reader.hangs(kept[name]):
            kept[name] = os.devnull
    return kept


def _describe(reader: Reader, path: str, route: Route) -> DriverLibrary:
    real = reader.realpath(path)
    folders = os.path.dirname(real).split("/")[-2:]
    version = re.search(r"\.so\.([0-9]{3,}\.[0-9.]+)$", real)
    kind: DriverKind = "driver"
    if "stubs" in folders:
        kind = "stub"
    elif real.startswith("/usr/lib/wsl/"):
        kind = "wsl"
    elif any(folder in ("compat", "cuda-compat") for folder in folders):
        kind = "compat"
    is_linked_away = os.path.dirname(real) != reader.realpath(os.path.dirname(path))
    return DriverLibrary(
        path,
        route.via,
        kind,
        version[1] if version else None,
        links_to=real if is_linked_away else None,
        found_by=route.found_by,
    )
