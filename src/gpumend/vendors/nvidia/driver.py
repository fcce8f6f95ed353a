"""Finds libcuda and NVML as the examined Python would, and asks them to start."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from gpumend.binaries.loader import Process
from gpumend.binaries.route import NO_ROUTE, Route
from gpumend.model.driver import DriverApi, DriverDevice, DriverKind, DriverLibrary
from gpumend.model.machine import PLATFORM, Gpu
from gpumend.probes.library_search import LibrarySearch
from gpumend.probes.reader import Reader, note_unread
from gpumend.vendors.nvidia.child import Question
from gpumend.vendors.nvidia.on_demand import Startup, read_startup

_SONAMES = {"cuda": "libcuda.so.1", "nvml": "libnvidia-ml.so.1"}
_STUB = 34  # CUDA_ERROR_STUB_LIBRARY


class DriverProbe:
    """Construction starts the children, so that they work while files are read."""

    def __init__(
        self, reader: Reader, process: Process, variables: Mapping[str, str], timeout: float
    ) -> None:
        self._reader, self._process = reader, process
        self._unread: dict[str, tuple[str, ...]] = {}
        self._libraries = {api: self._chosen(soname) for api, soname in _SONAMES.items()}
        startup = read_startup(reader) if any(self._libraries.values()) else Startup()
        self._awaited = {"cuda": startup.cuda, "nvml": startup.nvml}
        self._questions = {
            api: Question(
                api,
                library.path,
                timeout,
                _without_dead_mounts(reader, variables),
                confined=not startup.complete,
            )
            for api, library in self._libraries.items()
            if library and not library.defect and not self._awaited[api]
        }

    def _chosen(self, soname: str) -> DriverLibrary | None:
        process = self._process.fork()
        if loaded := process.open(soname):
            return _describe(self._reader, loaded.path, loaded.route)
        failure = process.failures[-1]
        self._unread[soname] = failure.unread
        return (
            DriverLibrary(
                failure.path,
                failure.route.via,
                found_by=failure.route.found_by,
                defect=failure.reason,
            )
            if failure.path
            else None
        )

    def result(
        self, api: str, strays: LibrarySearch | None, waiting: Callable[[str], None]
    ) -> DriverApi:
        """`strays` widens the search for other copies, which matter only when this one fails."""
        library, question = self._libraries[api], self._questions.get(api)
        answer = question.answer(waiting) if question else None
        if library and answer and api == "cuda" and answer.status == _STUB:
            library = replace(library, kind="stub")
        working = answer is not None and answer.status == 0
        others = {self._reader.realpath(library.path): library} if library else {}
        for other in self._copies(_SONAMES[api], None if working else strays):
            others.setdefault(self._reader.realpath(other.path), other)
        awaits = self._awaited[api] if library else None
        if api == "cuda" and strays:
            unread = self._unread.get(_SONAMES[api], ())
            note_unread(self._reader.about("driver-library"), self._process.unread, unread)
            if awaits:
                change = "make device nodes" if awaits == "nodes" else f"load the {awaits} module"
                reason = f"it was not started, because that would {change}"
                self._reader.about("driver-start").gap("the driver", reason)
        rest = tuple(other for other in others.values() if other is not library)
        return DriverApi(library, rest, answer, awaits)

    def _copies(self, soname: str, strays: LibrarySearch | None) -> Iterator[DriverLibrary]:
        for path, route in self._process.places(soname, self._process.executable):
            if self._reader.quietly().exists(path):
                yield _describe(self._reader, path, route)
        yield from (
            _describe(self._reader, path, NO_ROUTE)
            for path in (strays.copies(soname) if strays else ())
        )

    def abandon(self) -> None:
        for question in self._questions.values():
            question.abandon()


def _without_dead_mounts(reader: Reader, variables: Mapping[str, str]) -> dict[str, str]:
    """The child would hang on such a path, and the driver would get the blame."""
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
    elsewhere = os.path.dirname(real) != reader.realpath(os.path.dirname(path))
    return DriverLibrary(
        path,
        route.via,
        kind,
        version[1] if version else None,
        links_to=real if elsewhere else None,
        found_by=route.found_by,
    )


def with_answers(gpus: tuple[Gpu, ...], cuda: DriverApi, nvml: DriverApi) -> tuple[Gpu, ...]:
    """The driver's word on each card, and cards that only the driver shows (WSL, Jetson)."""
    merged = {gpu.slot: gpu for gpu in gpus}
    held = [gpu.slot for gpu in gpus if gpu.module in ("nvidia", "nvlddmkm")]
    # NVML lists cards in bus order, which places those whose address it does not give.
    in_order = len(held) == len(nvml.devices)
    devices = [
        replace(device, slot=device.slot or (held[index] if in_order else None))
        for index, device in enumerate(nvml.devices)
    ]
    for device in (*cuda.devices, *devices):
        # A Jetson's driver makes up an address for its GPU.
        slot = PLATFORM if PLATFORM in merged and device.slot not in merged else device.slot
        if slot:
            merged[slot] = _merge(merged.get(slot), device, slot)
    if not any(gpu.vendor == "nvidia" for gpu in merged.values()):
        for index, device in enumerate(cuda.devices or devices):
            merged[f"GPU {index}"] = _merge(None, device, f"GPU {index}")
    return tuple(merged.values())


def _merge(gpu: Gpu | None, device: DriverDevice, slot: str) -> Gpu:
    gpu = gpu or Gpu(slot, "nvidia", "NVIDIA GPU", module="nvidia")
    return replace(
        gpu,
        name=(device.name or gpu.name).removeprefix("NVIDIA "),
        arch=device.arch or gpu.arch,
        arch_source="driver" if device.arch else gpu.arch_source,
        memory_total=device.memory_total or gpu.memory_total,
        memory_used=device.memory_used,
        uuid=device.uuid or gpu.uuid,
    )
