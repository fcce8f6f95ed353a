"""AMD's HIP runtime, which comes with the driver, and what the SDK's hipInfo says of the cards."""

from __future__ import annotations

import re
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import replace

from gpumend.model.driver import DriverAnswer, DriverApi, DriverDevice, DriverLibrary
from gpumend.model.machine import Gpu, KfdNode, Toolkit
from gpumend.model.names import FoundBy
from gpumend.model.settings import MASKS
from gpumend.probes.reader import Reader

_MOST = 1 << 20


def read_hip(
    reader: Reader,
    system32: str,
    toolkits: tuple[Toolkit, ...],
    variables: Mapping[str, str],
    timeout: float,
) -> DriverApi:
    runtimes = [
        DriverLibrary(path, "System32", version=number[1] or "5", found_by=FoundBy.SYSTEM_FOLDER)
        for path in reversed(reader.glob(system32, "amdhip64*.dll"))
        if (number := re.search(r"amdhip64(?:_([0-9]+))?\.dll$", path))
    ]
    tools = filter(reader.is_file, (f"{toolkit.root}/bin/hipInfo.exe" for toolkit in toolkits))
    answer = next((_ask(tool, variables, timeout) for tool in tools), None)
    return DriverApi(next(iter(runtimes), None), tuple(runtimes[1:]), answer)


def _ask(tool: str, variables: Mapping[str, str], timeout: float) -> DriverAnswer:
    """With no mask, so that it gives the numbers that a mask is written in."""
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


def with_hip_order(
    gpus: tuple[Gpu, ...], hip: DriverApi
) -> tuple[tuple[Gpu, ...], tuple[KfdNode, ...]]:
    """The cards with HIP's word on them, and their order. Without hipInfo, several have none."""
    merged = {gpu.slot: gpu for gpu in gpus}
    waiting = [gpu for gpu in gpus if gpu.vendor == "amd" and gpu.module]
    if not hip.devices and len(waiting) == 1:
        return gpus, (KfdNode(0, waiting[0].slot, waiting[0].arch),)
    nodes = []
    for index, device in enumerate(hip.devices):
        name = re.sub(r"^AMD |\(TM\)", "", device.name or "AMD GPU")
        likeness = {
            g: (g.slot == device.slot, g.name == name, g.arch == device.arch) for g in waiting
        }
        alike = [gpu for gpu in waiting if any(likeness[gpu]) or not gpu.arch]
        gpu = max(alike, key=likeness.__getitem__, default=None)
        waiting = [other for other in waiting if other is not gpu]
        gpu = gpu or Gpu(f"HIP {index}", "amd", name, module="amdkmdag")
        merged[gpu.slot] = replace(
            gpu,
            arch=device.arch or gpu.arch,
            arch_source="driver" if device.arch else gpu.arch_source,
            integrated=gpu.integrated or bool(device.integrated),
            memory_total=gpu.memory_total or device.memory_total,
        )
        nodes.append(KfdNode(index, gpu.slot, device.arch))
    return tuple(merged.values()), tuple(nodes)
