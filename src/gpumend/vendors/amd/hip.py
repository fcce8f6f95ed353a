"""AMD's HIP runtime, which comes with the driver, and what the SDK's hipInfo says of the cards."""

from __future__ import annotations

import re
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import replace

from gpumend.model.driver import DriverAnswer, DriverApi, DriverDevice, DriverLibrary
from gpumend.model.facts import Facts
from gpumend.model.machine import Gpu, KfdNode, Toolkit
from gpumend.model.names import FoundBy, Vendor
from gpumend.model.settings import MASKS
from gpumend.probes.interfaces import Examination, Inquiry
from gpumend.probes.library_search import LibrarySearch

_MOST = 1 << 20


class HipInquiry(Inquiry):
    """It asks only in `finish`, because hipInfo is in a toolkit that must be found first."""

    def __init__(self, examination: Examination, system32: str) -> None:
        self._examination, self._system32 = examination, system32

    def finish(self, facts: Facts, elsewhere: LibrarySearch | None) -> Facts:
        hip = _read_hip(self._examination, self._system32, facts.toolkits)
        gpus, order = _with_hip_order(facts.gpus, hip)
        return replace(facts, gpus=gpus, hip=hip, kernel=replace(facts.kernel, kfd=order))


def _read_hip(examination: Examination, system32: str, toolkits: tuple[Toolkit, ...]) -> DriverApi:
    reader, variables, timeout = examination.reader, examination.variables, examination.timeout
    runtimes = [
        DriverLibrary(path, "System32", version=number[1] or "5", found_by=FoundBy.SYSTEM_FOLDER)
        for path in reversed(reader.glob(system32, "amdhip64*.dll"))
        if (number := re.search(r"amdhip64(?:_([0-9]+))?\.dll$", path))
    ]
    tools = filter(reader.is_file, (f"{toolkit.root}/bin/hipInfo.exe" for toolkit in toolkits))
    answer = next((_ask(tool, variables, timeout) for tool in tools), None)
    return DriverApi(next(iter(runtimes), None), tuple(runtimes[1:]), answer)


def _ask(tool: str, variables: Mapping[str, str], timeout: float) -> DriverAnswer:
    """Run hipInfo with no mask, so that it gives the numbers that a mask is written in."""
    unmasked = {name: value for name, value in variables.items() if name not in MASKS}
    with tempfile.TemporaryFile() as output:
        try:
            child = subprocess.Popen(
                [tool], stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=unmasked
            )
            status = child.wait(timeout)
        except subprocess.TimeoutExpired:
            child.kill()
            return DriverAnswer("timeout", tool, waited=timeout)
        except OSError as error:
            return DriverAnswer("unasked", f"{tool}: {error.strerror}")
        output.seek(0)
        text = output.read(_MOST).decode(errors="replace")
    devices = parse_hip_info(text)
    if status and not devices:
        last = text.strip().rpartition("\n")[2][:200]
        return DriverAnswer("crashed", f"{tool} ended with status {status:#x}: {last}".rstrip(": "))
    return DriverAnswer("answered", tool, 0, devices=devices)


def parse_hip_info(text: str) -> tuple[DriverDevice, ...]:
    devices = []
    for block in re.split(r"(?m)^device# +[0-9]+\s*$", text)[1:]:
        fields = dict(re.findall(r"(?m)^(\w+): +(.*?)\s*$", block))
        arch = re.match(r"gfx[0-9a-f]+", fields.get("gcnArchName", ""))
        size = re.match(r"([0-9]{1,6}\.[0-9]{1,6}) GB", fields.get("totalGlobalMem", ""))
        place = [fields.get(f"pci{part}ID", "") for part in ("Bus", "Device")]
        is_placed = all(re.fullmatch("[0-9]{1,3}", number) for number in place)
        devices.append(
            DriverDevice(
                name=fields.get("Name"),
                slot="0000:{:02x}:{:02x}.0".format(*map(int, place)) if is_placed else None,
                arch=arch[0] if arch else None,
                memory_total=int(float(size[1]) * 2**30) if size else None,
                integrated={"0": False, "1": True}.get(fields.get("isIntegrated", "")),
            )
        )
    return tuple(devices)


def _with_hip_order(
    gpus: tuple[Gpu, ...], hip: DriverApi
) -> tuple[tuple[Gpu, ...], tuple[KfdNode, ...]]:
    """Add HIP's word to the cards, and return its order. That of several is known from hipInfo."""
    merged = {gpu.slot: gpu for gpu in gpus}
    unmatched = [gpu for gpu in gpus if gpu.vendor == Vendor.AMD and gpu.module]
    if not hip.devices and len(unmatched) == 1:
        return gpus, (KfdNode(0, unmatched[0].slot, unmatched[0].arch),)
    nodes = []
    for index, device in enumerate(hip.devices):
        name = re.sub(r"^AMD |\(TM\)", "", device.name or "AMD GPU")
        likeness = {
            g: (g.slot == device.slot, g.name == name, g.arch == device.arch) for g in unmatched
        }
        alike = [gpu for gpu in unmatched if any(likeness[gpu]) or not gpu.arch]
        gpu = max(alike, key=likeness.__getitem__, default=None)
        unmatched = [other for other in unmatched if other is not gpu]
        gpu = gpu or Gpu(f"HIP {index}", Vendor.AMD, name, module="amdkmdag")
        merged[gpu.slot] = replace(
            gpu,
            arch=device.arch or gpu.arch,
            arch_source="driver" if device.arch else gpu.arch_source,
            integrated=gpu.integrated or bool(device.integrated),
            memory_total=gpu.memory_total or device.memory_total,
        )
        nodes.append(KfdNode(index, gpu.slot, device.arch))
    return tuple(merged.values()), tuple(nodes)
