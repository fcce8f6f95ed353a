"""The processes that use a card, from DRM's fdinfo, and the name of any process."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from gpumend.model.machine import Gpu, KfdNode
from gpumend.model.monitor import GpuProcess
from gpumend.monitor.interfaces import CardStatus, SensorAnswer, SensorSource, VendorSensors
from gpumend.probes.reader import Reader

_SEARCH_EVERY = 5.0  # seconds; it takes a look at every descriptor of every process
_UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20}
_MEMORY = ("drm-resident-vram", "drm-memory-vram", "drm-resident-local0", "drm-resident-vram0")


class Client(NamedTuple):
    slot: str
    id: str
    memory: int | None
    busy: dict[str, float]  # by engine: nanoseconds or, where it has a clock, cycles
    clocks: dict[str, int]  # by engine: the cycles that have passed


def parse_fdinfo(text: str) -> Client | None:
    fields = dict(re.findall(r"(?m)^(drm-[\w-]+):[ \t]*(.*)$", text))
    if "drm-pdev" not in fields:
        return None
    sizes = (re.fullmatch(r"([0-9]{1,19}) ?([KM]iB|)", fields.get(key, "")) for key in _MEMORY)

    def counters(prefix: str) -> dict[str, int]:
        found = {k: re.fullmatch(r"([0-9]{1,20})(?: ns)?", v) for k, v in fields.items()}
        return {k[len(prefix) :]: int(m[1]) for k, m in found.items() if m and k.startswith(prefix)}

    capacities, clocks = counters("drm-engine-capacity-"), counters("drm-total-cycles-")
    busy = counters("drm-cycles-" if clocks else "drm-engine-")
    return Client(
        fields["drm-pdev"],
        fields.get("drm-client-id", ""),
        next((int(size[1]) * _UNITS[size[2]] for size in sizes if size), None),
        {k: n / (capacities.get(k) or 1) for k, n in busy.items() if not k.startswith("capacity-")},
        clocks,
    )


def load_between(old: Client, new: Client, seconds: float) -> float:
    """Gives the load of the client's busiest engine, in percent."""
    shares = [0.0]
    for engine, busy in new.busy.items():
        passed = (
            new.clocks.get(engine, 0) - old.clocks.get(engine, 0) if new.clocks else seconds * 1e9
        )
        if passed > 0:
            shares.append((busy - old.busy.get(engine, 0)) / passed)
    return 100 * max(shares)


class Clients(SensorSource):
    """Only root sees other users' descriptors, but a vendor's driver may tell of everyone's."""

    def __init__(
        self,
        gpus: Sequence[Gpu],
        vendors: Mapping[str, VendorSensors],
        nodes: Mapping[str, KfdNode],
    ) -> None:
        self._gpus, self._vendors, self._nodes = gpus, vendors, nodes  # the last two by slot
        self._files: list[tuple[int, str]] = []
        self._searched = self._read = -_SEARCH_EVERY
        self._last: dict[tuple[str, str], Client] = {}

    def _search(self) -> Iterator[tuple[int, str]]:
        for pid in filter(str.isdecimal, Reader().names("/proc")):
            for descriptor in Reader().names(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    if os.readlink(f"/proc/{pid}/fd/{descriptor}").startswith("/dev/dri/"):
                        yield int(pid), f"/proc/{pid}/fdinfo/{descriptor}"

    def _from_descriptors(self, reader: Reader) -> dict[tuple[str, int], GpuProcess]:
        """Gives the processes by slot and process number."""
        now = time.monotonic()
        if now - self._searched >= _SEARCH_EVERY:
            self._files, self._searched = list(self._search()), now
        found: dict[tuple[str, int], GpuProcess] = {}
        seen = {}
        for pid, path in self._files:
            client = parse_fdinfo(reader.text(path) or "")
            if client is None or (key := (client.slot, client.id)) in seen:  # a copied descriptor
                continue
            seen[key], old = client, found.get((client.slot, pid), GpuProcess(pid))
            load = old.load_percent
            if before := self._last.get(key):
                load = round(
                    min(100, (load or 0) + load_between(before, client, now - self._read)), 1
                )
            memory = (old.memory_bytes or 0) + (client.memory or 0)
            found[client.slot, pid] = replace(old, memory_bytes=memory, load_percent=load)
        self._last, self._read = seen, now
        return found

    def read(self) -> SensorAnswer:
        reader = Reader()
        found = self._from_descriptors(reader)
        cards = []
        for gpu in self._gpus:
            processes = {pid: process for (slot, pid), process in found.items() if slot == gpu.slot}
            held = self._vendors[gpu.slot].process_memory(reader, self._nodes.get(gpu.slot))
            for pid, size in held.items():
                old = processes.get(pid, GpuProcess(pid))
                processes[pid] = replace(old, memory_bytes=max(size, old.memory_bytes or 0))
            active = tuple(p for p in processes.values() if p.memory_bytes or p.load_percent)
            cards.append(CardStatus(gpu, processes=active))
        return SensorAnswer(cards)


@lru_cache(256)
def _user(number: int) -> str:
    import pwd

    with suppress(KeyError):
        return pwd.getpwuid(number).pw_name
    return str(number)


def named(process: GpuProcess) -> GpuProcess:
    reader, folder = Reader(), f"/proc/{process.pid}"
    with suppress(OSError):
        return replace(
            process,
            user=_user(os.stat(folder).st_uid),
            name=reader.text(f"{folder}/comm", 64),
            command=(reader.text(f"{folder}/cmdline", 400) or "").replace("\0", " "),
        )
    return process
