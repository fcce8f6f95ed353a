"""What keeps a module from loading: modprobe's configuration and the kernel's command line."""

from __future__ import annotations

import os
from collections.abc import Iterator

from gpumend.model.machine import Setting
from gpumend.probes.reader import Reader

# Highest priority first: a file hides those of its name in later folders.
_FOLDERS = ("/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib")
_LISTS = ("modprobe.blacklist", "module_blacklist", "rd.driver.blacklist")


def read_blocks(reader: Reader) -> dict[str, list[Setting]]:
    """Find the settings that block each module. Its name is spelt with underscores."""
    blocks: dict[str, list[Setting]] = {}
    for name, setting in (*_configuration(reader), *_command_line(reader)):
        name = name.replace("-", "_").replace("nvidia_current", "nvidia")
        blocks.setdefault(name, []).append(setting)
    return blocks


def _configuration(reader: Reader) -> Iterator[tuple[str, Setting]]:
    files: dict[str, str] = {}
    for folder in _FOLDERS:
        for path in reader.glob(f"{folder}/modprobe.d", "*.conf"):
            files.setdefault(os.path.basename(path), path)
    for path in files.values():
        if reader.link_name(path) == "null":  # the way to mask a packaged file
            continue
        for number, line in enumerate((reader.text(path) or "").split("\n"), 1):
            words = line.partition("#")[0].split()
            if _blocks(words):
                yield words[1], Setting(path, number, " ".join(words))


def _blocks(words: list[str]) -> bool:
    match words:
        case ["blacklist", _, *_] | ["alias", _, "off"]:
            return True
        case ["install", _, program]:
            return os.path.basename(program) in ("false", "true")
        case ["options", "amdgpu" | "nouveau", *options]:
            return "modeset=0" in options
    return False


def _command_line(reader: Reader) -> Iterator[tuple[str, Setting]]:
    for word in (reader.text("/proc/cmdline") or "").split():
        key, _, value = word.partition("=")
        if key in _LISTS:
            names = value.strip('"').split(",")
        elif word == "nomodeset":  # NVIDIA's own module computes without mode setting
            names = ["amdgpu", "nouveau"]
        elif word in ("amdgpu.modeset=0", "nouveau.modeset=0"):
            names = [word.partition(".")[0]]
        else:
            continue
        yield from ((name, Setting("/proc/cmdline", 1, word)) for name in names)
