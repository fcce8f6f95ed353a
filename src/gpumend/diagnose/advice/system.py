"""Steps that need root, in this distribution's own commands."""

from __future__ import annotations

from gpumend.diagnose.situation import Situation, sharing_a_driver
from gpumend.model.actions import Action, Await, Edit, Run
from gpumend.model.findings import Step
from gpumend.model.machine import Gpu, Setting
from gpumend.model.versions import release
from gpumend.planner.request import Driver
from gpumend.vendors.nvidia import driver_choice
from gpumend.vendors.nvidia import tables as nvidia
from gpumend.vendors.nvidia.driver_choice import PACKAGE_STAYS
from gpumend.vendors.nvidia.driver_choice import REBOOT as REBOOT

REMOVE_OLDER = (Step("No one driver supports all these cards, so remove or hide the older"),)
INSTALLS = Run(lasting=PACKAGE_STAYS)
BUILDS = Run(lasting="the module stays built")
LOADS = Run(lasting="the module stays loaded until the next start")


def as_root(text: str, command: tuple[str, ...], action: Action | None = None) -> Step:
    return Step(text, command, root=bool(command)).doing(action if command else None)


def initramfs(situation: Situation) -> Step:
    command = situation.distribution.command("initramfs")
    return as_root("Rebuild the initramfs", command, Run(rebuilds=True))


def branch_limit(gpus: list[Gpu]) -> int | None:
    """The newest driver branch that supports all these cards, where there is a limit."""
    return driver_choice.window((gpu.arch for gpu in gpus), "linux").last


def install_driver(situation: Situation) -> tuple[Step, ...]:
    """The driver that serves the cards and, where one can, every installed build."""
    archs = [gpu.arch for gpu in sharing_a_driver(situation.cards("nvidia"))]
    toolkits = [release(f.toolkit) for f in situation.frameworks if f.backend == "cuda"]
    branches = [nvidia.branch_for_cuda(nvidia.least_cuda(cuda)) or 0 for cuda in toolkits if cuda]
    wanted = driver_choice.window(archs, situation.host.system, (max([0, *branches]),))
    version, is_open = situation.installed_driver
    installed = Driver(version, is_open) if version else None
    if situation.on_windows:
        return driver_choice.for_windows("nvidia", str(wanted))
    if situation.host.wsl:
        branch = driver_choice.choose(wanted, installed)[0]
        return (
            Step(
                f"In Windows, install NVIDIA's driver {branch} or later; then run `wsl --shutdown`"
            ),
        )
    return driver_choice.install(situation.host, wanted, installed)


def unblock(situation: Situation, blocks: tuple[Setting, ...]) -> tuple[Step, ...]:
    steps = []
    for block in blocks:
        if block.file == "/proc/cmdline":
            text = f"Take {block.text} off the kernel's command line, in the boot loader's settings"
            steps.append(Step(text))
        elif block.file.endswith("blacklist-nvidia.conf") and "/lib/" in block.file:
            steps.append(
                as_root("Switch the laptop out of Intel-only mode", ("prime-select", "on-demand"))
            )
        else:
            command = ("sed", "-i.bak", f"{block.line}s/^/# /", block.file)
            steps.append(
                as_root(
                    f"Comment out `{block.text}`", command, Edit(block.file, block.text, block.line)
                )
            )
    in_files = any(block.file != "/proc/cmdline" for block in blocks)
    return (*dict.fromkeys(steps), *[initramfs(situation)] * in_files, REBOOT)


def rebuild_module(situation: Situation, uses_dkms: bool) -> tuple[Step, ...]:
    distribution, kernel = situation.distribution, situation.host.kernel
    rebuild = (
        ("dkms", "autoinstall", "-k", kernel) if uses_dkms else distribution.command("rebuild")
    )
    steps = []
    if not situation.kernel.headers_installed:
        steps.append(
            as_root(
                "Install the running kernel's headers", distribution.install("headers"), INSTALLS
            )
        )
    return (*steps, as_root("Build the module for it", rebuild, BUILDS), REBOOT)


def enrol_key(situation: Situation, signed: bool, dkms: tuple[str, ...]) -> tuple[Step, ...]:
    key, steps = situation.kernel.signing_key, []
    if not signed and dkms:
        for verb, text in (("build", "Rebuild the module, which DKMS then signs"), ("install", "")):
            steps.append(as_root(text, ("dkms", verb, "--force", dkms[-1]), BUILDS))
    elif not signed:
        steps.append(
            as_root(
                "Rebuild the module so that it is signed",
                situation.distribution.command("rebuild"),
                BUILDS,
            )
        )
    if situation.kernel.signing_key_enrolled:
        return (*steps, REBOOT)
    if key is None:
        ids = situation.host.distribution_ids
        key = "/var/lib/shim-signed/mok/MOK.der" if "ubuntu" in ids else "/var/lib/dkms/mok.pub"
        key = "/etc/pki/akmods/certs/public_key.der" if ids[:1] == ("fedora",) and not dkms else key
    return (
        *steps,
        as_root(
            "Ask the firmware to trust this machine's signing key",
            ("mokutil", "--import", key),
            Await(),
        ),
        Step("Restart, and choose Enroll MOK on the blue screen (or turn Secure Boot off instead)"),
    )
