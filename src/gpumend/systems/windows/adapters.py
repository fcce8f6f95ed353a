"""Cards and their drivers, from the registry."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from gpumend import win32
from gpumend.knowledge import cards
from gpumend.model.machine import Gpu
from gpumend.model.names import Vendor
from gpumend.probes.reader import Reader

_DISPLAY = "{4d36e968-e325-11ce-bfc1-08002be10318}"
_CLASS = rf"HKLM\SYSTEM\CurrentControlSet\Control\Class\{_DISPLAY}"
_PCI = r"HKLM\SYSTEM\CurrentControlSet\Enum\PCI"
_VENDORS = {0x10DE: Vendor.NVIDIA, 0x1002: Vendor.AMD, 0x8086: Vendor.INTEL}
_IDS = re.compile(r"(?i)VEN_([0-9a-f]{4})&DEV_([0-9a-f]{4})(?:.*&REV_([0-9a-f]{2}))?")
_SERVICES = {Vendor.NVIDIA: "nvlddmkm", Vendor.AMD: "amdkmdag", Vendor.INTEL: "igfx"}
Values = dict[str, Any]


def read_adapters(reader: Reader) -> tuple[Gpu, ...]:
    """A driver's entry outlives its card, so the bus decides wherever it lists one."""
    drivers: dict[str, Values] = {}
    with reader.guard(_CLASS):
        for number in filter(str.isdigit, win32.subkeys(_CLASS)):
            with reader.guard(rf"{_CLASS}\{number}"):
                drivers[rf"{_DISPLAY}\{number}"] = win32.values(rf"{_CLASS}\{number}")
    found: list[Gpu | None] = []
    devices = list(_devices(reader.quietly()))
    for instance, device in devices:
        is_present, problem = win32.device_state(instance)
        if is_present:
            driver = drivers.get(_text(device, "driver").lower(), {})
            found.append(_gpu(len(found), instance, device, driver, problem))
    if not devices:
        for driver in drivers.values():
            found.append(_gpu(len(found), _text(driver, "matchingdeviceid"), {}, driver, None))
    return tuple(filter(None, found))


def _devices(reader: Reader) -> Iterator[tuple[str, Values]]:
    with reader.guard(_PCI):
        for model in win32.subkeys(_PCI):
            if not (ids := _IDS.search(model)) or int(ids[1], 16) not in _VENDORS:
                continue
            with reader.guard(model):
                for instance in win32.subkeys(rf"{_PCI}\{model}"):
                    values = win32.values(rf"{_PCI}\{model}\{instance}")
                    is_display = "CC_03" in str(values.get("compatibleids")).upper()
                    if is_display or _text(values, "classguid").lower() == _DISPLAY:
                        yield rf"PCI\{model}\{instance}", values


def _text(values: Values, name: str) -> str:
    value = values.get(name)
    return value if isinstance(value, str) else ""


def _gpu(number: int, ids: str, device: Values, driver: Values, problem: int | None) -> Gpu | None:
    """Describe a card. A virtual adapter, such as Remote Desktop's, gives None."""
    title, card, pci_id = _text(driver, "driverdesc"), None, None
    if match := _IDS.search(ids):
        maker, model = int(match[1], 16), int(match[2], 16)
        card = cards.by_pci_id(maker, model, int(match[3], 16) if match[3] else None)
        pci_id, vendor = f"{maker:04x}:{model:04x}", _VENDORS.get(maker)
    else:
        vendor = next((name for name in _SERVICES if title.lower().startswith(name)), None)
    if vendor is None:
        return None
    if card is None or card.arch is None:
        with suppress(cards.UnknownCard):
            card = cards.by_name(title)
    provider = f"{_text(driver, 'providername')} {_text(device, 'service')}".lower()
    has_driver = bool(driver) and "basicdisplay" not in provider and "microsoft" not in provider
    name = re.sub(r"^(?:AMD|NVIDIA|Intel\(R\)) |\(TM\)", "", title) if has_driver else ""
    if not name:
        name = card.name if card else f"device {pci_id}"
    slot = f"adapter {number}"
    if place := re.search(r"\((\d+),(\d+),(\d+)\)$", _text(device, "locationinformation")):
        slot = "0000:{:02x}:{:02x}.{}".format(*map(int, place.groups()))
    memory = driver.get("hardwareinformation.qwmemorysize")
    memory = int.from_bytes(memory[:8], "little") if isinstance(memory, bytes) else memory
    return Gpu(
        slot=slot,
        vendor=vendor,
        name=name,
        arch=card.arch if card else None,
        pci_id=pci_id,
        integrated=card.integrated if card else False,
        module=_SERVICES[vendor] if has_driver and not problem else None,
        memory_total=memory if isinstance(memory, int) and memory else None,
        driver_version=_version(vendor, driver) if has_driver else None,
        problem=problem or None,
    )


def _version(vendor: Vendor, driver: Values) -> str:
    """Spell a driver's version as its maker does: Windows' 32.0.15.6094 is NVIDIA's 560.94."""
    version = _text(driver, "driverversion")
    if vendor == Vendor.NVIDIA and (parts := re.fullmatch(r"\d+\.\d+\.\d(\d)\.(\d{1,4})", version)):
        digits = parts[1] + parts[2].zfill(4)
        return f"{digits[:3]}.{digits[3:]}"
    return _text(driver, "radeonsoftwareversion") or version
