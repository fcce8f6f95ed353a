"""Why a vendor's kernel module does not hold its card."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gpumend.diagnose import phrases, unknowns
from gpumend.diagnose.advice import system
from gpumend.diagnose.advice.system import REBOOT, as_root
from gpumend.diagnose.cards import why_unsupported
from gpumend.diagnose.situation import Situation, is_driven, is_minor
from gpumend.model.actions import Edit, Remark
from gpumend.model.causes import Cause
from gpumend.model.findings import Finding, Step
from gpumend.model.machine import Gpu, KernelModule
from gpumend.vendors.nvidia.branches import why_unserved

READ_LOG = as_root("Read the driver's own reason", ("dmesg", "--level=err,warn"))


def _is_known(situation: Situation, module: KernelModule) -> bool:
    """Whether it is known if the running kernel has the module."""
    return situation.module_file(module) is not None or not situation.unread("modules")


def _awaits_first_use(situation: Situation, module: KernelModule, gpus: list[Gpu]) -> bool:
    """Whether nothing is known to keep the first CUDA program from loading the module."""
    return (
        situation.kernel.loads_on_demand
        and not (module.loaded or module.blocked_by)
        and not any(gpu.module for gpu in gpus)
    )


def _state(gpus: list[Gpu]) -> tuple[str, ...]:
    return tuple(f"{gpu.slot} is bound to {gpu.module or 'no driver'}" for gpu in gpus)


def nvidia_module(situation: Situation) -> Iterator[Finding]:
    cards = [gpu for gpu in situation.cards("nvidia") if not is_driven(gpu)]
    stranded = [g for g in cards if why_unsupported(situation, g) or why_unserved(situation, g)]
    if not (unbound := [gpu for gpu in cards if gpu not in stranded]):
        return
    module = situation.kernel.module("nvidia")
    severity = situation.severity(unbound)
    cause = _why_not_loaded(situation, module, unbound)
    if cause.id == Cause.DRIVER_NOT_LOADED and _awaits_first_use(situation, module, unbound):
        yield unknowns.not_started(
            "The nvidia module is loaded on first use here, and nothing has used it yet.",
            (*cause.evidence, "gpumend loads no module, so it cannot tell whether this one starts"),
        )
        return
    held = [gpu for gpu in unbound if gpu.module == "nouveau"]
    nouveau = _nouveau(situation, held, [gpu for gpu in stranded if gpu.module == "nouveau"])
    if held and cause.id == Cause.DRIVER_NOT_LOADED and not module.blocked_by:
        yield replace(nouveau, severity=severity)
        return
    yield replace(cause, severity=severity)
    if held:
        # No step: with no module to take its place, blacklisting it would blank the screen.
        yield replace(nouveau, severity=severity, steps=(), follows_from=cause.id)


def _nouveau(situation: Situation, held: list[Gpu], stranded: list[Gpu]) -> Finding:
    blocks = situation.kernel.module("nouveau").blocked_by
    evidence = [*_state(held), *map(phrases.setting, blocks)]
    steps = [system.initramfs(situation), REBOOT]
    if blocks:
        evidence.append(
            "it loaded all the same: the initramfs is older than that, or there was no restart"
        )
    else:
        path, line = "/etc/modprobe.d/blacklist-nouveau.conf", "blacklist nouveau"
        blacklist = Step("Blacklist nouveau", ("tee", "--append", path), root=True, stdin=line)
        steps.insert(0, blacklist.doing(Edit(path, line)))
    way_back = (
        f"Note the way back from a black screen. {situation.distribution.console}. Then run "
        "`gpumend undo`, or delete the blacklist and rebuild the initramfs"
    )
    steps.insert(0, Step(way_back).doing(Remark()))
    for kernel in situation.kernels_without("nvidia"):
        text = f"First make sure that kernel {kernel} has NVIDIA's module"
        steps.insert(0, Step(text, ("modinfo", "-k", kernel, "nvidia")))
    if _signatures_enforced(situation) is not False and not situation.kernel.signing_key_enrolled:
        text = (
            "First try NVIDIA's module. Go on only if the answer is 'No such device'; 'Key was "
            "rejected' means that Secure Boot refuses it"
        )
        steps.insert(0, as_root(text, ("modprobe", "nvidia")))
    if stranded:
        steps = [
            Step(
                f"Only nouveau can drive the {phrases.cards(stranded)}: move the screen off that "
                "card and remove it, then check again"
            )
        ]
    if situation.host.container:
        steps = [Step("On the host, replace nouveau with NVIDIA's driver")]
    summary = f"nouveau holds the {phrases.cards(held)}, and CUDA cannot use it."
    return Finding(Cause.DRIVER_NOUVEAU, "error", summary, tuple(evidence), tuple(steps))


def amd_module(situation: Situation) -> Iterator[Finding]:
    cards = [gpu for gpu in situation.cards("amd") if not why_unsupported(situation, gpu)]
    cards = [gpu for gpu in cards if not is_minor(gpu)] or cards
    in_topology = {node.slot for node in situation.kernel.kfd}
    if unbound := [gpu for gpu in cards if gpu.module != "amdgpu"]:
        cause = _why_not_loaded(situation, situation.kernel.module("amdgpu"), unbound)
        yield replace(cause, severity=situation.severity(unbound))
    elif (
        situation.host.container
        or situation.kernel.kfd_withheld
        or any(gap.topic == "kfd" for gap in situation.facts.gaps)
    ):
        return  # a container or a job is not shown the nodes of cards that it was not given
    elif left_out := [gpu for gpu in cards if gpu.slot not in in_topology]:
        yield replace(_not_in_topology(situation, left_out), severity=situation.severity(left_out))


def _not_in_topology(situation: Situation, gpus: list[Gpu]) -> Finding:
    evidence = tuple(
        f"{gpu.slot} is bound to amdgpu, but is not in the KFD topology" for gpu in gpus
    )
    ids = {(gpu.pci_id or "")[5:] for gpu in gpus}
    if refused := [event for event in situation.events("no-atomics") if event.detail in ids]:
        return Finding(
            Cause.ROCM_PCIE_ATOMICS,
            "error",
            f"The {phrases.cards(gpus)} is in a slot without PCIe atomics, so the kernel offers "
            "no compute on it.",
            (f"kernel log: {refused[-1].text}", *evidence),
            (
                Step(
                    "Move the card to a slot wired to the processor, not to the chipset or a riser"
                ),
            ),
        )
    summary = f"amdgpu drives the {phrases.cards(gpus)}, but did not start its compute side."
    return Finding(Cause.DRIVER_INIT_FAILED, "error", summary, evidence, (READ_LOG,))


def _why_not_loaded(situation: Situation, module: KernelModule, gpus: list[Gpu]) -> Finding:
    name, state = module.name, _state(gpus)
    if situation.host.container:
        summary = f"The host has not loaded {name} for the {phrases.cards(gpus)}."
        return Finding(
            Cause.DRIVER_NOT_LOADED,
            "error",
            summary,
            state,
            (Step("Run gpumend on the host, not in this container"),),
        )
    look = not module.loaded and _is_known(situation, module)
    if look and (cause := not_installed(situation, module, gpus) or _rejected(situation, module)):
        return replace(cause, evidence=(*cause.evidence, *state))
    if module.blocked_by and (not module.loaded or name == "amdgpu"):
        evidence = (*map(phrases.setting, module.blocked_by), *state)
        summary = f"The {name} module is installed, but it is kept from loading."
        if not _is_known(situation, module):
            summary = f"The {name} module is kept from loading."
        return Finding(
            Cause.DRIVER_NOT_LOADED,
            "error",
            summary,
            evidence,
            system.unblock(situation, module.blocked_by),
        )
    if module.loaded and name == "amdgpu":
        return _amdgpu_gave_up(situation, module, gpus)
    if module.loaded:
        summary = f"The {name} module is loaded, but it has not taken the {phrases.cards(gpus)}."
        return Finding(Cause.DRIVER_NOT_LOADED, "error", summary, state, (READ_LOG,))
    file = situation.module_file(module)
    unread = unknowns.gap_lines(situation.unread("modules", "blacklist"))
    summary = f"The {name} module is not loaded, and whether it is installed could not be read."
    found = []
    if file:
        summary = f"The {name} module is installed, but it is not loaded."
        found = [f"{file.path} exists" + ("" if unread else ", and nothing blacklists it")]
    return Finding(
        Cause.DRIVER_NOT_LOADED,
        "error",
        summary,
        (*found, *unread, *state),
        (as_root("Load it, or restart the machine", ("modprobe", name), system.LOADS),),
    )


def not_installed(situation: Situation, module: KernelModule, gpus: list[Gpu]) -> Finding | None:
    kernel = situation.host.kernel
    if situation.module_file(module):
        return None
    if module.files and situation.kernel.installed is False:
        summary = "An update has removed the running kernel's modules."
        gone = (f"/lib/modules/{kernel} is gone, and {module.files[-1].kernel} has the module",)
        return Finding(Cause.DRIVER_NOT_BUILT_FOR_KERNEL, "error", summary, gone, (REBOOT,))
    if module.dkms or module.akmod or (module.files and module.name == "nvidia"):
        built = phrases.listed(file.kernel for file in module.files)
        evidence = [
            f"the running kernel is {kernel}; the module exists "
            f"{f'only for {built}' if built else 'for no kernel'}"
        ]
        if situation.kernel.headers_installed is False:
            evidence.append("this kernel's headers are not installed")
        evidence += [f"DKMS's last build: {line}" for line in module.build_errors]
        steps = system.rebuild_module(situation, bool(module.dkms))
        if module.build_errors and situation.kernel.headers_installed:
            steps = (
                Step(
                    "This driver does not compile for this kernel: update the driver, or boot "
                    "the older kernel"
                ),
            )
        elif not module.dkms and not module.akmod:
            steps = system.install_driver(situation)  # its modules come ready-built
        summary = f"The {module.name} driver has no module for the running kernel."
        return Finding(Cause.DRIVER_NOT_BUILT_FOR_KERNEL, "error", summary, tuple(evidence), steps)
    evidence = [f"/lib/modules/{kernel} has no {module.name} module, and DKMS knows of none"]
    if module.name == "nvidia":
        steps = system.install_driver(situation)
    else:
        package = situation.distribution.install("kernel_modules")
        steps = (
            as_root(
                "Install the kernel's full set of modules, which includes amdgpu",
                package,
                system.INSTALLS,
            ),
            REBOOT,
        )
    summary = (
        f"No {phrases.VENDORS[gpus[0].vendor]} driver is installed for the {phrases.cards(gpus)}."
    )
    return Finding(Cause.DRIVER_MISSING, "error", summary, tuple(evidence), steps)


def _signatures_enforced(situation: Situation) -> bool | None:
    host = situation.host
    return host.secure_boot if host.signatures_enforced is None else host.signatures_enforced


def _rejected(situation: Situation, module: KernelModule) -> Finding | None:
    file = situation.module_file(module)
    if not _signatures_enforced(situation) or file is None or file.in_tree:
        return None
    # The kernel does not say which module it refused, but a signed one is not called unsigned.
    refusals = situation.events("signature-rejected")
    logged = [
        f"kernel log: {e.text}" for e in refusals if not (file.signed and "unsigned" in e.text)
    ]
    built_here = module.dkms or module.akmod or "akmods" in (situation.kernel.signing_key or "")
    if file.signed is False:
        why = f"{file.path} is not signed"
    elif built_here and situation.kernel.signing_key_enrolled is False:
        why = (
            f"it is signed with {situation.kernel.signing_key}, which is not enrolled in "
            "the firmware"
        )
    elif logged and not module.blocked_by:
        why = "the kernel does not trust the module's signature"
    else:
        return None
    return Finding(
        Cause.DRIVER_SECURE_BOOT,
        "error",
        f"Secure Boot keeps the {module.name} module from loading.",
        ("the kernel loads only modules with a trusted signature", why, *logged[-1:]),
        system.enrol_key(situation, file.signed is not False, module.dkms),
    )


def _amdgpu_gave_up(situation: Situation, module: KernelModule, gpus: list[Gpu]) -> Finding:
    slots = {None, *(gpu.slot for gpu in gpus)}
    logged = [event for event in situation.events("amd-firmware") if event.slot in slots]
    if logged or module.firmware_present is False:
        evidence = [f"kernel log: {event.text}" for event in logged[-3:]] or [
            "/lib/firmware/amdgpu is empty or absent"
        ]
        install = as_root(
            "Install or update AMD's firmware",
            situation.distribution.install("amd_firmware"),
            system.INSTALLS,
        )
        return Finding(
            Cause.DRIVER_FIRMWARE_MISSING,
            "error",
            f"amdgpu lacks the firmware for the {phrases.cards(gpus)}.",
            (*evidence, *_state(gpus)),
            (install, system.initramfs(situation), REBOOT),
        )
    fatal = [
        f"kernel log: {e.text}" for e in situation.events("amd-init-failed") if e.slot in slots
    ]
    return Finding(
        Cause.DRIVER_NOT_LOADED,
        "error",
        f"The amdgpu module is loaded, but it has not taken the {phrases.cards(gpus)}.",
        (*fatal, *_state(gpus)),
        (
            READ_LOG,
            Step(
                f"If the card is newer than kernel {situation.host.kernel}, update the kernel and "
                "its firmware"
            ),
        ),
    )


def intel_module(situation: Situation) -> Iterator[Finding]:
    if unbound := [gpu for gpu in situation.cards("intel") if gpu.module not in ("i915", "xe")]:
        yield Finding(
            Cause.DRIVER_NOT_LOADED,
            situation.severity(unbound),
            f"Neither i915 nor xe has taken the {phrases.cards(unbound)}.",
            _state(unbound),
            (
                READ_LOG,
                Step("If the card is newer than the kernel, update the kernel and its firmware"),
            ),
        )
