"""What both Linux's probe and the vendors' need to know of the running kernel."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from gpumend.probes.reader import Reader

MODULE_FOLDERS = (
    "/lib/modules",
    "/usr/lib/modules",
    "/run/booted-system/kernel-modules/lib/modules",
)
_CONTAINER_MARKS = {
    "/.dockerenv": "Docker",
    "/run/.containerenv": "Podman",
    "/.singularity.d": "Apptainer",
}


def kernel_release(reader: Reader) -> str:
    if release := reader.text("/proc/sys/kernel/osrelease"):
        return release
    return os.uname().release if reader.is_live else ""


def container_of(reader: Reader, variables: Mapping[str, str]) -> str | None:
    if "KUBERNETES_SERVICE_HOST" in variables:
        return "Kubernetes"
    for path, name in _CONTAINER_MARKS.items():
        if reader.exists(path):
            return name
    quiet = reader.quietly()
    declared = quiet.text("/run/systemd/container") or variables.get("container")
    if declared and declared != "wsl":
        return declared
    groups = quiet.text("/proc/1/cgroup") or ""
    if "/kubepods" in groups:
        return "Kubernetes"
    return "Docker" if "/docker" in groups else None


def wsl_version(reader: Reader, kernel: str) -> int | None:
    banner = f"{kernel} {reader.text('/proc/version') or ''}"
    if "microsoft" in banner or "WSL2" in banner or reader.exists("/dev/dxg"):
        return 2
    return 1 if "Microsoft" in banner else None


def loaded_modules(reader: Reader, names: Iterable[str]) -> set[str]:
    listed = {line.partition(" ")[0] for line in reader.quietly().lines("/proc/modules")}
    return {name for name in names if name in listed or reader.exists(f"/sys/module/{name}")}


def kernel_installed(reader: Reader, kernel: str) -> bool | None:
    return reader.quietly().any_exists([f"{root}/{kernel}/modules.dep" for root in MODULE_FOLDERS])
