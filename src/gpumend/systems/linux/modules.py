"""GPU kernel modules: loaded, installed, and registered with DKMS."""

from __future__ import annotations

import re
from collections.abc import Iterable

from gpumend.binaries.kmod import read_module
from gpumend.model.machine import KernelModule, ModuleFile
from gpumend.probes.reader import Reader
from gpumend.systems.linux.blacklists import read_blocks
from gpumend.systems.linux.host import EFI_VARIABLES

# Debian names its modules after the package: nvidia-current, nvidia-tesla-470-uvm.
_FLAVOUR = r"(?:[-_](?:current|tesla|legacy|open|srv|[0-9]+(?:xx)?))*"
_FILE_NAMES = {
    "nvidia": f"nvidia{_FLAVOUR}",
    "nvidia_uvm": f"nvidia{_FLAVOUR}[-_]uvm",
    "nouveau": "nouveau",
    "amdgpu": "amdgpu",
}
_BY_VENDOR = {"nvidia": ("nvidia", "nvidia_uvm", "nouveau"), "amd": ("amdgpu",)}
_ROOTS = ("/lib/modules", "/usr/lib/modules", "/run/booted-system/kernel-modules/lib/modules")
_SIGNING_KEYS = (
    "/var/lib/shim-signed/mok/MOK.der",
    "/var/lib/dkms/mok.pub",
    "/etc/pki/akmods/certs/public_key.der",
)


def read_modules(
    reader: Reader, kernel: str, vendors: set[str], library_version: str | None = None
) -> tuple[KernelModule, ...]:
    names = [name for vendor in sorted(vendors) for name in _BY_VENDOR.get(vendor, ())]
    if not names:
        return ()
    loaded = loaded_modules(reader, names)
    installed = _installed(reader, names)
    blocks = read_blocks(reader.about("blacklist"))
    modules = []
    for name in names:
        is_loaded = name in loaded
        version, open_source = _loaded_nvidia(reader) if name == "nvidia" else (None, None)
        settled = is_loaded and (not version or library_version in (None, version))
        files = [_describe(reader, name, file, kernel, settled) for file in installed[name]]
        dkms = _dkms(reader, name)
        modules.append(
            KernelModule(
                name=name,
                loaded=is_loaded or version is not None,
                version=version,
                open_source=open_source,
                files=tuple(files),
                blocked_by=tuple(blocks.get(name, ())),
                dkms=dkms,
                akmod=bool(reader.glob("/usr/src/akmods", f"{name}*kmod*")),
                build_errors=() if is_loaded else _build_errors(reader.quietly(), dkms),
                firmware_present=_firmware_present(reader, name, version),
            )
        )
    return tuple(modules)


def loaded_modules(reader: Reader, names: Iterable[str]) -> set[str]:
    listed = {line.partition(" ")[0] for line in reader.quietly().lines("/proc/modules")}
    return {name for name in names if name in listed or reader.exists(f"/sys/module/{name}")}


def _loaded_nvidia(reader: Reader) -> tuple[str | None, bool | None]:
    banner = reader.quietly().text("/proc/driver/nvidia/version") or ""
    match = re.search(r"NVRM version:.*?\s([0-9]{3,}\.[0-9.]+)", banner)
    version = reader.quietly().text("/sys/module/nvidia/version") or (match[1] if match else None)
    return version, "Open Kernel Module" in banner if banner else None


def _installed(reader: Reader, names: list[str]) -> dict[str, list[ModuleFile]]:
    found: dict[str, list[ModuleFile]] = {name: [] for name in names}
    root = next(filter(reader.exists, _ROOTS), _ROOTS[0])
    for kernel in reader.names(root):
        folder = f"{root}/{kernel}"
        index = reader.text(f"{folder}/modules.dep") or ""
        paths = [
            line.partition(":")[0]
            for line in index.splitlines()
            if "/nvidia" in line or "amdgpu" in line or "nouveau" in line
        ]
        # A module is still installed when depmod has not listed it.
        paths += [path[len(folder) + 1 :] for path in reader.glob(folder, "updates/dkms/*.ko*")]
        for name in names:
            pattern = re.compile(rf"(?:.*/)?{_FILE_NAMES[name]}\.ko(?:\.(?:xz|gz|zst))?")
            for path in filter(pattern.fullmatch, paths):
                if reader.exists(f"{folder}/{path}"):
                    in_tree = path.startswith("kernel/drivers/gpu/")
                    found[name].append(ModuleFile(kernel, f"{folder}/{path}", in_tree))
                    break
    return found


def _describe(
    reader: Reader, name: str, file: ModuleFile, kernel: str, settled: bool
) -> ModuleFile:
    # Unpacking takes a second, and is worth it only when something is wrong with the module.
    slow = not file.path.endswith(".ko") and (settled or file.kernel != kernel)
    if slow or file.in_tree or name == "nvidia_uvm":
        return file
    with reader.about("module-detail").guard(file.path):
        info = read_module(file.path, reader)
        licence = info.fields.get("license")
        return ModuleFile(
            kernel=file.kernel,
            path=file.path,
            version=info.fields.get("version"),
            open_source="GPL" in licence if licence else None,
            signed=info.signed,
        )
    return file


def _dkms(reader: Reader, name: str) -> tuple[str, ...]:
    if name not in ("nvidia", "amdgpu"):
        return ()
    entries = [path.split("/")[-2:] for path in reader.glob("/var/lib/dkms", f"{name}*/[0-9]*")]
    return tuple("/".join(entry) for entry in entries if re.fullmatch(_FILE_NAMES[name], entry[0]))


def _build_errors(reader: Reader, dkms: tuple[str, ...]) -> tuple[str, ...]:
    lines = (
        line for entry in dkms for line in reader.lines(f"/var/lib/dkms/{entry}/build/make.log")
    )
    return tuple([line.strip()[:200] for line in lines if "error:" in line.lower()][:2])


def _firmware_present(reader: Reader, name: str, version: str | None) -> bool | None:
    if name == "amdgpu":
        pattern = "amdgpu/*"
    elif version:
        pattern = f"nvidia/{version}/gsp*"
    else:
        return None
    folders = ("/lib/firmware", "/lib/firmware/updates", "/run/current-system/firmware")
    trial = reader.quietly()
    if any(trial.glob(folder, pattern) for folder in folders):
        return True
    reader.about("module-detail").adopt(trial.gaps)
    return None if trial.gaps else False


def kernel_installed(reader: Reader, kernel: str) -> bool | None:
    return reader.quietly().any_exists([f"{root}/{kernel}/modules.dep" for root in _ROOTS])


def headers_installed(reader: Reader, kernel: str) -> bool | None:
    return reader.quietly().any_exists([f"{root}/{kernel}/build" for root in _ROOTS])


def signing_key(reader: Reader) -> tuple[str | None, bool | None]:
    """The certificate that local builds are signed with, and whether the firmware trusts it."""
    quiet = reader.quietly()
    path = next(filter(quiet.exists, _SIGNING_KEYS), None)
    key = quiet.data(path) if path else None
    lists = [*quiet.glob(EFI_VARIABLES, "MokListRT*"), "/sys/firmware/efi/mok-variables/MokListRT"]
    enrolled = b"".join(quiet.data(name) or b"" for name in lists)
    return path, key in enrolled if key and enrolled else None


def newest_kernel(reader: Reader) -> str | None:
    reader = reader.quietly()
    names = reader.names("/lib/modules")
    images = ("/boot/vmlinuz-{}", "/lib/modules/{}/vmlinuz")
    bootable = [name for name in names if any(reader.exists(i.format(name)) for i in images)]
    return max(
        bootable, key=lambda name: [int(n) for n in re.findall(r"[0-9]{1,9}", name)], default=None
    )
